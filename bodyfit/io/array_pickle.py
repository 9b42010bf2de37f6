"""Pickles of plain values and arrays. No class or function that one names is ever imported or called."""

import pickle
import pickletools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse

from bodyfit.capture.errors import InputError
from bodyfit.io.files import check_size

HARMLESS = ("numpy", "scipy", "chumpy", "omegaconf", "pathlib", "typing", "collections")
"""Model files and MoSh++'s results name these packages' classes."""
BUILT_IN = {
    *("object", "type", "bool", "int", "long", "float", "complex", "str", "unicode", "bytes", "bytearray"),
    *("tuple", "list", "set", "frozenset", "dict", "slice"),
}
OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
LARGEST_TUPLE = 10_000
"""Items, with those of the tuples within it."""


class _Placeholder:
    """Stands in for an object, and only keeps what the pickle says of it."""

    name = ""
    state: Any = ()
    arguments: tuple = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text.encode("latin-1")
        if module in ("copyreg", "copy_reg") and name == "_reconstructor":
            return lambda kind, *_: kind()
        if module.split(".")[0] in HARMLESS or (module in ("builtins", "__builtin__") and name in BUILT_IN):
            return type("Placeholder", (_Placeholder,), {"name": name})
        raise InputError(f"it would run {module}.{name}, and a pickle may hold only numbers and arrays.")


def read_array_pickle(path: Path, keys: Collection[str] | None = None) -> dict[str, Any]:
    """Read a pickled dict, or those of `keys` that it has, as Python 2 or 3 wrote it.

    NumPy's, SciPy's and chumpy's arrays become NumPy's, and other objects None, also in a dict within it.

    Raises:
        InputError: It names code outside the `HARMLESS` packages, or is built to exhaust memory or the stack.
    """
    with path.open("rb") as handle:
        _check_structure(handle)
        handle.seek(0)
        document = _Unpickler(handle, encoding="latin-1").load()
    return {
        key: {name: _plain(inner) for name, inner in value.items()} if isinstance(value, dict) else _plain(value)
        for key, value in document.items()
        if keys is None or key in keys
    }


def _instructions(handle: BinaryIO) -> Iterator[tuple[pickletools.OpcodeInfo, Any]]:
    """Each opcode with its argument. `pickletools.genops` fails on the strings in which Python 2 wrote arrays."""
    while True:
        opcode = OPCODES.get(handle.read(1))
        if opcode is None:
            raise InputError("it is no pickle, or is cut short. Copy or download it again.")
        if opcode.name == "STOP":
            return
        if opcode.name == "STRING":
            yield opcode, handle.readline()
        else:
            yield opcode, opcode.arg and opcode.arg.reader(handle)


def _check_structure(handle: BinaryIO) -> None:
    """Run the pickle on the sizes of its objects alone, and refuse one that would overwhelm the unpickler.

    That makes room for the highest memo index that it is given, and hashes tuples with no limit on their depth.
    """
    sizes: list[int] = []
    marks: list[int] = []
    memo: dict[Any, int] = {}
    for opcode_index, (opcode, argument) in enumerate(_instructions(handle)):
        name = opcode.name
        operands = opcode.stack_before
        if name == "MARK":
            marks.append(len(sizes))
        elif name.endswith("PUT") or name == "MEMOIZE":
            memo[len(memo) if argument is None else argument] = sizes[-1]
        elif name.endswith("GET") or name == "DUP":
            sizes.append(sizes[-1] if argument is None else memo[argument])
        else:
            if pickletools.markobject in operands:
                first = marks.pop() - operands.index(pickletools.markobject)
            else:
                first = len(sizes) - len(operands)
            size = 1 + sum(sizes[first:]) if "TUPLE" in name else max(sizes[first : first + 1], default=1)
            sizes[first:] = [size] * len(opcode.stack_after)
        if max(sizes[-1:], default=0) > LARGEST_TUPLE or (name.endswith("PUT") and int(argument or 0) > opcode_index):
            raise InputError("it is a damaged pickle, or is nested too deeply. Copy or download it again.")


def _plain(value: Any) -> Any:
    if not isinstance(value, _Placeholder):
        return value
    if value.name in ("_reconstruct", "_frombuffer", "scalar"):
        return _array(value)
    if value.name == "Ch":
        return _plain(value.state["x"])
    if value.name == "Select":
        chosen = _plain(value.state["a"]).ravel()[_plain(value.state["idxs"])]
        return chosen.reshape(value.state.get("preferred_shape") or -1)
    if value.name[:4] in ("csc_", "csr_", "coo_"):
        return _dense(value.name[:3], value.state)
    return None


def _dense(layout: str, state: dict[str, Any]) -> np.ndarray:
    """A sparse matrix, from the attributes that any release of SciPy gives it."""
    shape = tuple(int(_plain(size)) for size in state.get("_shape") or state["shape"])
    check_size(8 * shape[0] * shape[1])
    if layout == "coo":
        places = tuple(map(_plain, state.get("coords") or (state["row"], state["col"])))
        return scipy.sparse.coo_array((_plain(state["data"]), places), shape).toarray()
    kind = scipy.sparse.csc_array if layout == "csc" else scipy.sparse.csr_array
    matrix = kind(tuple(_plain(state[key]).copy() for key in ("data", "indices", "indptr")), shape)
    matrix.check_format()
    return matrix.toarray()


def _array(placeholder: _Placeholder) -> np.ndarray | None:
    """From the three ways in which NumPy pickles one: `_reconstruct`, `scalar` and `_frombuffer`."""
    if placeholder.state:
        _, shape, kind, is_fortran, content = placeholder.state
    elif len(placeholder.arguments) == 2:
        kind, content = placeholder.arguments
        shape = ()
        is_fortran = False
    else:
        content, kind, shape, order = placeholder.arguments
        is_fortran = order == "F"
    dtype = np.dtype(kind.arguments[0].replace("O8", "O")).newbyteorder(kind.state[1])
    if dtype.kind not in "fiub":
        return None
    content = content.encode("latin-1") if isinstance(content, str) else content
    return np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran else "C")
