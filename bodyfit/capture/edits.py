"""Edits: corrections to a recording, made by a person or by the automatic repair, and their one-line text form."""

import math
import re
from enum import IntEnum, auto
from typing import NamedTuple

from bodyfit.capture.errors import InputError, unknown

EXAMPLES = {
    "swap": "swap LKNE RKNE 120:180",
    "rename": "rename *12 LHEE 300:340",
    "drop": "drop LTOE 50:53",
    "interpolate": "interpolate RASI 400:420",
    "move": "move LTHI 1200: 12 -30 4",
    "mirror": "mirror cam2 200:260",
    "keep": "keep RFIN 90:110",
    "repair": "repair off",
}
_WORD = re.compile(r'"([^"]*)"|(#.*)|([^\s,;|"]+)')
_PLAIN = re.compile(r'[^\s,;|"#][^\s,;|"]*')


class Cause(IntEnum):
    """Why an edit was made. A report lists equally severe repairs of one action in this order."""

    GIVEN = auto()
    """A person wrote it."""
    SPIKE = auto()
    DUPLICATE = auto()
    GHOST = auto()
    BAD_VIEW = auto()
    STUCK = auto()
    OTHER_PERSON = auto()
    SWAPPED = auto()
    UNNAMED = auto()
    REGISTERED = auto()
    MOVED = auto()
    MIRRORED_ARMS = auto()
    MIRRORED_EARS = auto()
    MIRRORED_HANDS = auto()
    MIRRORED_LEGS = auto()


REASONS = {
    Cause.SPIKE: "a spike",
    Cause.DUPLICATE: "another point is this marker",
    Cause.GHOST: "far from its place on the body",
    Cause.BAD_VIEW: "it misses the other views",
    Cause.STUCK: "stuck",
    Cause.OTHER_PERSON: "on another person",
    Cause.SWAPPED: "swapped",
    Cause.UNNAMED: "unnamed",
    Cause.REGISTERED: "as in the registration take",
    Cause.MOVED: "it sits elsewhere on the body",
    Cause.MIRRORED_ARMS: "left and right arms swapped",
    Cause.MIRRORED_EARS: "left and right ears swapped",
    Cause.MIRRORED_HANDS: "left and right hands swapped",
    Cause.MIRRORED_LEGS: "left and right legs swapped",
}
"""The comment that the repair writes after each of its edits."""


class Edit(NamedTuple):
    """One action of `EXAMPLES`, on some markers or a camera, over a span of frames."""

    action: str
    labels: tuple[str, ...]
    first: int = 0
    last: int | None = None
    """Rows of the file, from 0 and without `last`. None is the end."""
    shift_mm: tuple[float, ...] = ()
    """Of a marker that was moved: toward the subject's left, up and forward, in the T-pose."""
    reason: str = ""
    """A comment for people. Code decides by `cause`."""
    cause: Cause = Cause.GIVEN

    @property
    def frames(self) -> slice:
        return slice(self.first, self.last)

    def because(self, cause: Cause) -> "Edit":
        """This edit as one of the repair's, with its cause and the comment for that."""
        return self._replace(cause=cause, reason=REASONS[cause])

    def later_by(self, frames: int) -> "Edit":
        """This edit shifted in time, and cut off at frame 0."""
        last = None if self.last is None else max(self.last + frames, 0)
        return self._replace(first=max(self.first + frames, 0), last=last)

    def __str__(self) -> str:
        words = [self.action, *(label if _PLAIN.fullmatch(label) else f'"{label}"' for label in self.labels)]
        if self.action != "repair":
            words.append(f"{self.first}:{'' if self.last is None else self.last}")
        words += [f"{mm:g}" for mm in self.shift_mm]
        line = " ".join(words)
        return f"{line}  # {self.reason}" if self.reason else line


REPAIR_OFF = Edit("repair", ("off",))


def parse_edit(line: str) -> Edit | None:
    """Read one line of an edit list, such as `swap LKNE RKNE 120:180  # crossed`.

    Returns:
        The edit, or None for a blank line or a comment.

    Raises:
        InputError: The line is not like one of `EXAMPLES`.
    """
    tokens = _WORD.findall(line)
    words = [quoted or plain for quoted, _, plain in tokens if quoted or plain]
    if not words:
        return None
    action = words[0].lower()
    if action not in EXAMPLES:
        raise unknown("edit", words[0], EXAMPLES)
    label_count = 2 if action in ("swap", "rename") else 1
    reason = tokens[-1][1].lstrip("# ").strip()
    labels = tuple(words[1 : 1 + label_count])
    span, *rest = words[1 + label_count :] or [":"]
    frames = re.fullmatch(r"(\d{0,9})(?:(:)(\d{0,9}))?", span)
    try:
        shift = tuple(map(float, rest))
    except ValueError:
        frames = None
    if action == "repair" and [word.lower() for word in words[1:]] == ["off"]:
        return REPAIR_OFF
    shift_length = 3 if action == "move" else 0
    if not frames or action == "repair" or len(labels) < label_count or len(shift) != shift_length:
        raise InputError(f"{line.strip()!r} is not like `{EXAMPLES[action]}`. Frames are A:B, from 0 and without B.")
    first = int(frames[1] or 0)
    last: int | None = first + 1
    if frames[2]:
        last = int(frames[3]) if frames[3] else None
    if (last is not None and last <= first) or not math.hypot(*shift) < 400:
        raise InputError(f"{line.strip()!r} covers no frames, or moves a marker by over 400 mm.")
    return Edit(action, labels, first, last, shift, reason)
