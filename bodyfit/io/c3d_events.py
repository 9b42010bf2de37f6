"""Events in a C3D file's EVENT and EVENT_CONTEXT groups, such as a foot's strikes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bodyfit.io.c3d_parameters import Parameters

TEXT_LISTS = {"label": "LABELS", "context": "CONTEXTS", "subject": "SUBJECTS", "description": "DESCRIPTIONS"}
CONTEXT_COLOURS = {"Left": (192, 0, 0), "Right": (0, 192, 0)}
OTHER_COLOUR = (0, 0, 192)


class Event(NamedTuple):
    """Something that happened at one moment."""

    label: str
    """Gait software looks for "Foot Strike" and "Foot Off"."""
    context: str
    """Such as "Left", "Right" or "General"."""
    time: float
    """Seconds. In a file they count from frame 1, even if the file begins later."""
    subject: str = ""
    description: str = ""
    icon: int = 0
    """Vicon's are 1 for a strike, and 2 for a foot off."""
    generic: int = 0


def read_events(parameters: Parameters) -> list[Event]:
    """The events of the EVENT group. Each time is stored as minutes and seconds."""
    clock = parameters.listed("EVENT:TIMES")
    times = [60 * minutes + seconds for minutes, seconds in zip(clock[::2], clock[1::2], strict=False)]
    texts = {field: parameters.texts(f"EVENT:{name}") + [""] * len(times) for field, name in TEXT_LISTS.items()}
    icons = parameters.listed("EVENT:ICON_IDS") + [0] * len(times)
    flags = parameters.listed("EVENT:GENERIC_FLAGS") + [0] * len(times)
    return [
        Event(time=time, icon=int(icons[n]), generic=int(flags[n]), **{field: texts[field][n] for field in texts})
        for n, time in enumerate(times[: parameters.count("EVENT:USED")])
    ]


def put_events(parameters: Parameters, events: Sequence[Event]) -> None:
    """Make these the file's events, and declare any context that is new."""
    parameters.put("EVENT:USED", np.uint16(len(events)))
    for field, name in TEXT_LISTS.items():
        parameters.put_list(f"EVENT:{name}", [getattr(event, field) for event in events])
    times = np.array([divmod(event.time, 60) for event in events], np.float32)
    parameters.put_list("EVENT:TIMES", times.reshape(-1, 2))
    parameters.put_list("EVENT:ICON_IDS", np.array([event.icon for event in events], np.int16))
    parameters.put_list("EVENT:GENERIC_FLAGS", np.array([event.generic for event in events], np.uint8))
    _declare_contexts(parameters, [event.context for event in events])


def _declare_contexts(parameters: Parameters, contexts: Sequence[str]) -> None:
    known = parameters.texts("EVENT_CONTEXT:LABELS")[: parameters.count("EVENT_CONTEXT:USED")]
    added = [context for context in dict.fromkeys(contexts) if context not in known]
    if not added:
        return
    labels = known + added
    descriptions = parameters.texts("EVENT_CONTEXT:DESCRIPTIONS")[: len(known)]
    colours = np.array([CONTEXT_COLOURS.get(label, OTHER_COLOUR) for label in labels], np.int16)
    icons = np.zeros(len(labels), np.int16)
    for name, values in (("COLOURS", colours), ("ICON_IDS", icons)):
        own = parameters.listed(f"EVENT_CONTEXT:{name}")[: values[: len(known)].size]
        values.flat[: len(own)] = own
        parameters.put_list(f"EVENT_CONTEXT:{name}", values)
    parameters.put("EVENT_CONTEXT:USED", np.uint16(len(labels)))
    parameters.put_list("EVENT_CONTEXT:LABELS", labels)
    parameters.put_list("EVENT_CONTEXT:DESCRIPTIONS", descriptions + [""] * (len(labels) - len(descriptions)))
