"""Pickles of plain values and NumPy arrays. No class or function that one names is ever imported or called."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.capture.errors import InputError


class _Stand:
    """Stands in for a dtype or an array, and only keeps what the pickle says of it."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: tuple) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar"):
            return _Stand
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: str(text).encode("latin-1")
        raise InputError(f"it would run {module}.{name}, and a pickle may hold only numbers and arrays.")


def read_array_pickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as handle:
        return {
            key: _array(value) if isinstance(value, _Stand) else value
            for key, value in _Unpickler(handle, encoding="latin-1").load().items()
        }


def _array(stand: _Stand) -> np.ndarray:
    if stand.state:
        _, shape, kind, fortran, content = stand.state
    elif len(stand.arguments) == 2:
        (kind, content), shape, fortran = stand.arguments, (), False
    else:
        content, kind, shape, order = stand.arguments
        fortran = order == "F"
    dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1])
    if dtype.kind not in "fiub":
        raise InputError("it holds an array of something other than numbers.")
    content = content.encode("latin-1") if isinstance(content, str) else content
    return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")
