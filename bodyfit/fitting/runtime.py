"""Where the solver's programs run, and how they are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import jax
from platformdirs import user_cache_path

from bodyfit.capture.errors import InputError
from bodyfit.io.files import writing

GPU_LANES = 512
MOST_LANES = 4096
CPU_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
"""The older code generator compiles these programs a third sooner. Later releases of XLA may not have it."""

# Whichever platforms are asked for, the CPU is needed too.
_asked = jax.config.jax_platforms  # type: ignore[attr-defined]
if _asked and "cpu" not in _asked.split(","):
    jax.config.update("jax_platforms", f"{_asked},cpu")


def lane_count() -> int:
    """How many runs of frames are solved at once. With one, the CPU solves them."""
    given = os.environ.get("BODYFIT_LANES") or str(GPU_LANES if jax.default_backend() == "gpu" else 1)
    if not (given.isdecimal() and 1 <= int(given) <= MOST_LANES):
        raise InputError(f"BODYFIT_LANES is {given!r}. Set it to a whole number from 1 to {MOST_LANES}, or unset it.")
    return int(given)


def processor() -> Any:
    """The CPU, which does all the work that comes a frame at a time: a GPU is slower at that."""
    return jax.local_devices(backend="cpu")[0]


def compiled(function: Callable[..., Any], accelerated: bool = False) -> Any:
    """`jax.jit`, in full float32 whatever the caller's JAX settings: a GPU would otherwise round to ten bits."""
    jitted = jax.jit(function, compiler_options=None if accelerated else CPU_OPTIONS)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        _keep_compiled_programs()
        device = jax.local_devices()[0] if accelerated else processor()
        with jax.default_matmul_precision("float32"), jax.enable_x64(False), jax.default_device(device):
            return jitted(*(jax.device_put(arguments, device) if accelerated else arguments))

    return call


def traced_once(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """For the CPU, inside `compiled`. JAX finds a cached program by tracing it, which takes a second in each process.
    So the trace is cached too, under this name, the arguments' shapes and the package's source.
    """

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        key = hashlib.sha256(f"{_source_digest()} {jax.__version__} {structure} {shapes}".encode()).hexdigest()
        path = _keep_compiled_programs() / f"{name}-{key}-trace"
        try:
            trace = bytearray(path.read_bytes())
        except OSError:
            flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))
            trace = jax.export.export(flat, platforms=["cpu"])(*shapes).serialize()
            with suppress(OSError), writing(path) as file:
                file.write(trace)
        return jax.export.deserialize(trace).call(*leaves)

    return call


@cache
def _source_digest() -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))).hexdigest()


@cache
def _keep_compiled_programs() -> Path:
    """Cache them on disk, unless the user has chosen a place already. Returns a folder for the traces."""
    usual = user_cache_path("bodyfit") / "compiled"
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(usual))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    chosen = str(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
    return Path(chosen) if chosen and "://" not in chosen else usual
