"""Compiled programs on disk. Like JAX's own cache, the folder holds machine code, so it must be a private one."""

import hashlib
import os
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from bodyfit.io.files import writing


def read_entry(key: str) -> Any:
    """What was stored under the key, or None if it is absent or damaged."""
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        return pickle.loads(_path(key).read_bytes())
    return None


def write_entry(key: str, value: Any) -> None:
    """Does nothing if the folder can't be written to."""
    with suppress(OSError), writing(_path(key)) as file:
        pickle.dump(value, file)


@cache
def source_digest() -> str:
    """Of all of the package's Python files."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def _path(key: str) -> Path:
    chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR", "")
    folder = Path(chosen) if chosen and "://" not in chosen else user_cache_path("bodyfit") / "compiled"
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()}.program"
