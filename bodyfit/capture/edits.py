"""Corrections to a recording, one to a line, as a person writes them and as the repair lists them."""

import math
import re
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


class Edit(NamedTuple):
    action: str
    labels: tuple[str, ...]
    first: int = 0
    last: int | None = None
    """Rows of the file, from 0 and without `last`. None is the end."""
    shift_mm: tuple[float, ...] = ()
    """Of a marker that was moved: toward the subject's left, up and forward, in the T-pose."""
    reason: str = ""

    @property
    def frames(self) -> slice:
        return slice(self.first, self.last)

    def later_by(self, frames: int) -> "Edit":
        last = None if self.last is None else max(self.last + frames, 0)
        return self._replace(first=max(self.first + frames, 0), last=last)

    def __str__(self) -> str:
        words = [self.action, *(label if _PLAIN.fullmatch(label) else f'"{label}"' for label in self.labels)]
        words += [f"{self.first}:{'' if self.last is None else self.last}"] * (self.action != "repair")
        return " ".join([*words, *(f"{mm:g}" for mm in self.shift_mm)]) + f"  # {self.reason}" * bool(self.reason)


REPAIR_OFF = Edit("repair", ("off",))


def parsed(line: str) -> Edit | None:
    """None for a blank line or a comment."""
    found = _WORD.findall(line)
    words = [quoted or plain for quoted, _, plain in found if quoted or plain]
    if not words:
        return None
    action = words[0].lower()
    if action not in EXAMPLES:
        raise unknown("edit", words[0], EXAMPLES)
    count = 2 if action in ("swap", "rename") else 1
    reason = found[-1][1].lstrip("# ").strip()
    labels = tuple(words[1 : 1 + count])
    span, *rest = words[1 + count :] or [":"]
    frames = re.fullmatch(r"(\d{0,9})(?:(:)(\d{0,9}))?", span)
    try:
        shift = tuple(map(float, rest))
    except ValueError:
        frames = None
    if action == "repair" and [word.lower() for word in words[1:]] == ["off"]:
        return REPAIR_OFF
    if not frames or action == "repair" or len(labels) < count or len(shift) != 3 * (action == "move"):
        raise InputError(f"{line.strip()!r} is not like `{EXAMPLES[action]}`. Frames are A:B, from 0 and without B.")
    first = int(frames[1] or 0)
    last = int(frames[3]) if frames[3] else None if frames[2] else first + 1
    if (last is not None and last <= first) or not math.hypot(*shift) < 400:
        raise InputError(f"{line.strip()!r} covers no frames, or moves a marker by over 400 mm.")
    return Edit(action, labels, first, last, shift, reason)
