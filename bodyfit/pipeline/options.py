"""The options that say how a take is cleaned and solved, and how layers of them combine. Later layers win."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from bodyfit.capture.edits import Edit, parse_edit
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.fit import UP_AXES
from bodyfit.capture.records import Record, lower_case
from bodyfit.capture.settings import Lambdas, Preset, Settings, Solver
from bodyfit.capture.wording import count_phrase


def _parse_frame_range(value: Any) -> Any:
    if isinstance(value, slice | range) and value.step in (None, 1):
        value = (value.start or 0, value.stop)
    elif not (isinstance(value, tuple | list) and len(value) == 2):
        first, colon, last = str(value).partition(":")
        first = first.strip()
        last = last.strip()
        if not (colon and (first or "0").isdecimal() and (last or "0").isdecimal()):
            raise InputError(f"{value!r} is not a range of frames. Write A:B, counting from 0 and leaving B out.")
        value = (int(first or 0), int(last) if last else None)
    if value[0] < 0 or (value[1] is not None and value[1] <= value[0]):
        raise InputError(f"{value[0]}:{value[1]} holds no frames. Write A:B, counting from 0 and leaving B out.")
    return value


def _parse_up_axis(value: Any) -> str:
    axis = str(value).strip().lower()
    if not axis.startswith(("+", "-")):
        axis = f"+{axis}"
    if axis not in UP_AXES:
        raise unknown("axis", str(value), UP_AXES)
    return axis


def parse_edit_lines(lines: Sequence[str]) -> list[Edit]:
    """The edits in some lines of an edit list, without its blank lines and comments."""
    return [edit for edit in map(parse_edit, lines) if edit]


MirrorAxis = Annotated[Literal["x", "y", "z"], BeforeValidator(lower_case)]
"""The axis to negate in markers that were exported mirrored."""
Rate = Annotated[float, Field(gt=0, lt=1e5)]
"""Frames a second."""
DetectionRate = Annotated[float, Field(ge=0)]
"""Frames a second. Zero turns detection off."""
OneOrMore = Annotated[tuple[str, ...], BeforeValidator(lambda texts: (texts,) if isinstance(texts, str) else texts)]
FrameRange = Annotated[
    tuple[int, int | None],
    BeforeValidator(_parse_frame_range),
    PlainSerializer(lambda span: f"{span[0]}:{span[1] or ''}"),
]


class Layer(Record):
    """Options from one source, such as a session's file or a command. One that is None is left to other layers."""

    preset: Preset | None = None
    solver: Solver | None = None
    lambdas: Lambdas = {}
    priors: tuple[Path, ...] | None = None
    up_axis: Annotated[str, BeforeValidator(_parse_up_axis)] | None = None
    edit: Annotated[OneOrMore, AfterValidator(lambda lines: tuple(map(str, parse_edit_lines(lines))))] = ()
    """Lines of an edit list. Those of all the layers apply, in order."""
    repair: bool | None = None
    registration: Path | None = None
    """A marker file, such as a T-pose, that shows where the markers now sit."""

    def over(self, settings: Settings) -> Settings:
        """These settings, with this layer's in their place where it has any."""
        lambdas = {name: value for name, value in sorted((settings.lambdas | self.lambdas).items()) if value != 1}
        priors = settings.priors if self.priors is None else self.priors
        return Settings(
            preset=self.preset or settings.preset, solver=self.solver or settings.solver, lambdas=lambdas, priors=priors
        )

    def __str__(self) -> str:
        fields = self.model_dump(mode="json", exclude_defaults=True, include={*Layer.model_fields, "frames"})
        edits = fields.pop("edit", [])
        assignments = [f"{key}={value}" for key, value in (fields.pop("lambdas", {}) | fields).items()]
        return " ".join([*assignments, *edits])


class Override(Layer):
    """A layer for the takes that match a glob, or for some of their frames."""

    takes: OneOrMore = ("*",)
    frames: FrameRange | None = None


class Cleaning(Record):
    """What is done to a take before it is solved."""

    edits: tuple[str, ...] = ()
    """Lines that apply after those of the take's edit file."""
    repair: bool = True
    registration: Path | None = None


def cleaning_of(layers: Sequence[Layer]) -> Cleaning:
    """The edits of all the layers in order, and the last word of any on repair and registration."""
    chosen: dict[str, Any] = {}
    for layer in layers:
        chosen |= layer.model_dump(include={"repair", "registration"}, exclude_none=True)
    return Cleaning(edits=tuple(line for layer in layers for line in layer.edit), **chosen)


def schedule_of(layers: Sequence[Layer], first: int, last: int) -> dict[int, Settings]:
    """The solver's settings over frames `first:last` of a take.

    Returns:
        The settings from each frame at which they change. `first` counts as frame 0.
    """
    spans = [(isinstance(layer, Override) and layer.frames) or (0, None) for layer in layers]
    edges = {first} | {edge for span in spans for edge in span if edge is not None and first < edge < last}
    schedule: dict[int, Settings] = {}
    for edge in sorted(edges):
        settings = Settings()
        for layer, (start, stop) in zip(layers, spans, strict=True):
            if start <= edge < (stop or last):
                settings = layer.over(settings)
        if not schedule or settings != next(reversed(schedule.values())):
            schedule[edge - first] = settings
    return schedule


def clip_frames(frames: tuple[int, int | None] | None, frame_count: int, take_name: str) -> tuple[int, int]:
    """The part of a range of frames that a take has. None is the whole take.

    Raises:
        InputError: The range begins after the take's end.
    """
    first, last = frames or (0, None)
    if first >= frame_count:
        raise InputError(f"--frames begins at {first}, but {take_name} has {count_phrase(frame_count, 'frame')}.")
    return first, min(last or frame_count, frame_count)
