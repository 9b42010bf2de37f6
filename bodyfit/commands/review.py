"""`bodyfit review`: takes and stretches marked as accepted or rejected."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from bodyfit.pipeline.arguments import PathLike, globs_of
from bodyfit.session.reviews import add_marks, marks_on
from bodyfit.session.saved import saved_in


def review(
    out: PathLike,
    takes: str | Sequence[str],
    verdict: Literal["accepted", "rejected", "cleared"],
    frames: str | slice | None = None,
    note: str = "",
) -> None:
    """Mark the current fits of some takes, or these frames of them."""
    add_marks(Path(out), marks_on(saved_in(Path(out), globs_of(takes)), verdict, frames, note))
