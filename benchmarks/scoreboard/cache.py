"""Results that are kept between runs, under `build/score`. A result's key is its function's arguments and source."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from joblib import Memory

ROOT = Path(__file__).parents[2]
MEMORY = Memory(ROOT / "build" / "score", verbose=0)


def digest(patterns: Iterable[str], root: Path = ROOT) -> str:
    """The SHA-256 of the files that match these globs. As an argument, it ties a kept result to them."""
    total = hashlib.sha256()
    for pattern in patterns:
        paths = sorted(root.glob(pattern))
        if not paths:
            raise FileNotFoundError(f"Nothing matches {root / pattern}.")
        for path in paths:
            total.update(path.read_bytes())
    return total.hexdigest()
