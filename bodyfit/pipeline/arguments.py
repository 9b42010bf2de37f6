"""The kinds of argument that the public calls accept, and their normal forms."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bodyfit.capture.progress import Progress

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Sequence[PathLike]
type Globs = str | Sequence[str]
type FrameSpan = str | slice | range | tuple[int, int | None]
"""`"A:B"` or `slice(A, B)`: rows counted from 0, without B."""
QUIET = Progress()


def globs_of(globs: Globs) -> Sequence[str]:
    """One glob or several, as a sequence."""
    return [globs] if isinstance(globs, str) else globs


def paths_of(paths: Paths) -> list[Path]:
    """One path or several, as a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def without_none(**arguments: Any) -> dict[str, Any]:
    """The arguments that were given, so that a record's own defaults apply to the rest."""
    return {name: value for name, value in arguments.items() if value is not None}
