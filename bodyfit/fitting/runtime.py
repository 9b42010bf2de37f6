"""Where the solver's programs run, and how they are compiled and cached. None of it changes JAX's configuration.

JAX's own disk cache is a setting of the whole process, so the programs are compiled ahead of time and stored by
`io.program_cache`. Each is stored under its lowered text. Tracing takes a second, so for bodyfit's own code a second
entry leads from the source and the arguments' shapes straight to the first.
"""

import hashlib
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, wraps
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from bodyfit.capture.errors import InputError
from bodyfit.io.program_cache import read_entry, source_digest, write_entry

GPU_LANES = 512
MOST_LANES = 4096
PROGRAMS_HELD = 64
"""In memory, for each function."""


def lane_count() -> int:
    """How many runs of frames are solved at once. With one, the CPU solves them."""
    given = os.environ.get("BODYFIT_LANES") or str(GPU_LANES if jax.default_backend() == "gpu" else 1)
    if not (given.isdecimal() and 1 <= int(given) <= MOST_LANES):
        raise InputError(f"BODYFIT_LANES is {given!r}. Set it to a whole number from 1 to {MOST_LANES}, or unset it.")
    return int(given)


@cache
def processor() -> Any:
    """The CPU, which does all the work that comes a frame at a time: a GPU is slower at that."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise InputError(
            "bodyfit needs JAX's CPU backend too. Add `cpu` to JAX_PLATFORMS, as in `cuda,cpu`."
        ) from error


def in_32_bits[Tree](tree: Tree) -> Tree:
    """With every leaf a NumPy array of float32 or, if it is whole, of int32."""

    def convert(leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        return np.asarray(array, {"f": np.float32, "b": bool}.get(array.dtype.kind, np.int32), order="C")

    return jax.tree.map(convert, tree)


def on_processor[Tree](tree: Tree) -> Tree:
    """Copied once to where the programs run, for arguments that serve many calls."""
    return jax.device_put(in_32_bits(tree), processor())


def compiled(function: Callable[..., Any], name: str | None = None, accelerated: bool = False) -> Any:
    """`jax.jit` in full float32, whatever the caller's JAX settings, with a cache on disk.

    Args:
        function: Of trees of arrays. An argument whose `is_built_in` is False brings code from outside bodyfit.
        name: Unique in the package. With it, another process need not trace the function to find its program.
        accelerated: Whether to run on JAX's first device rather than on the CPU.
    """

    @lru_cache(PROGRAMS_HELD)
    def program_for(structure: Any, shapes: tuple[Any, ...], built_in: bool) -> Any:
        device = jax.local_devices()[0] if accelerated else processor()
        shortcut = f"{name} {source_digest()} {structure} {shapes}" if name and built_in else None

        def flat(*leaves: jax.Array) -> Any:
            return function(*jax.tree.unflatten(structure, leaves))

        return _program(flat, shapes, device, shortcut)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        built_in = all(getattr(argument, "is_built_in", True) for argument in arguments)
        leaves, structure = jax.tree.flatten(arguments)
        leaves = [leaf if hasattr(leaf, "dtype") else np.asarray(leaf) for leaf in leaves]
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        with jax.enable_x64(False), jax.disable_jit(False):
            if accelerated:
                leaves = jax.device_put(leaves, jax.local_devices()[0])
            return program_for(structure, shapes, built_in)(*leaves)

    return call


def _program(function: Callable[..., Any], shapes: tuple[Any, ...], device: Any, shortcut: str | None) -> Any:
    machine = _machine(device)
    known = shortcut and read_entry(f"{machine} {shortcut}")
    program = known and _load(device, *known)
    if program:
        return program

    sharding = jax.sharding.make_single_device_sharding(device)
    with _standard_settings(device):
        arguments = [
            jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype), sharding=sharding)
            for shape, dtype in shapes
        ]
        # Unused arguments are kept, or functions that take different ones could have the same text.
        lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    key = f"{machine} {hashlib.sha256(lowered.as_text().encode()).hexdigest()}"
    program = _load(device, key, lowered.in_tree, lowered.out_tree)
    if not program:
        program = lowered.compile()
        with suppress(ValueError, NotImplementedError, RuntimeError):  # Not every program can be stored.
            write_entry(key, serialize_executable.serialize(program)[0])
    if shortcut:
        write_entry(f"{machine} {shortcut}", (key, lowered.in_tree, lowered.out_tree))
    return program


def _load(device: Any, key: str, in_tree: Any, out_tree: Any) -> Any:
    stored = read_entry(key)
    if stored is None:
        return None
    _register_lapack()
    with suppress(RuntimeError):  # XLA refuses a program that another processor's instructions are in.
        return serialize_executable.deserialize_and_load(stored, in_tree, out_tree, device.client, [device])
    return None


@cache
def _register_lapack() -> None:
    """JAX finds LAPACK's routines only when it lowers a call to one. A stored program would crash without them."""
    with _standard_settings(processor()), jax.default_device(processor()):
        jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


@cache
def _machine(device: Any) -> str:
    """All that the machine code depends on, besides the program."""
    instructions = np.show_config(mode="dicts").get("SIMD Extensions")
    hardware = f"{platform.machine()} {instructions} {device.device_kind} {device.id}"
    return f"{hardware} {jax.__version__} {device.client.platform_version} {os.environ.get('XLA_FLAGS')}"


@contextmanager
def _standard_settings(device: Any) -> Iterator[None]:
    """For this thread alone.

    A GPU would by default round matrix products to ten bits. A CPU never does, but if it is asked for float32, XLA
    takes ten times as long over a matrix times a vector.
    """
    with (
        jax.default_matmul_precision("default" if device.platform == "cpu" else "float32"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield
