"""What the public calls accept."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from bodyfit.capture.progress import Progress

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]
QUIET = Progress()


def globs_of(globs: str | Sequence[str]) -> Sequence[str]:
    return [globs] if isinstance(globs, str) else globs


def paths_of(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
