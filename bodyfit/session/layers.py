"""Which takes a layer of options applies to, and the layers that earlier commands left in an output folder.

The order is: defaults, session, subject, take, earlier commands, this command. Later ones win.
"""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.records import Record
from bodyfit.capture.wording import fold_name
from bodyfit.pipeline.options import DetectionRate, Override


class KeptOverrides(Record):
    """The content of `OUT/overrides.toml`: what earlier commands asked for."""

    format_version: Literal[1] = 1
    detection_rate: DetectionRate | None = None
    takes: dict[str, tuple[Override, ...]] = {}
    """By `subject/take`, oldest first."""
    files: dict[str, dict[Literal["edits", "layout"], Path]] = {}
    """By the recording that they were given for."""


def matches(globs: Sequence[str], subject: str, take: str) -> bool:
    """Whether any glob matches the take's name or, if it has a slash, `subject/take`. Letter case is ignored."""
    short_name = fold_name(take)
    full_name = fold_name(f"{subject}/{take}")
    return any(
        glob in (short_name, full_name) or fnmatchcase(full_name if "/" in glob else short_name, glob)
        for glob in map(fold_name, globs)
    )


def no_such_take(globs: Sequence[str], takes: Iterable[str], subjects: Iterable[str]) -> InputError:
    """The error for globs that match none of these takes and subjects."""
    return unknown("take", " or ".join(globs), [*sorted(set(takes)), *(f"{name}/*" for name in sorted(set(subjects)))])
