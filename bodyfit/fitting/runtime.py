"""Where the solver's programs run, and how they are compiled and cached."""

import os
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax
from platformdirs import user_cache_path

from bodyfit.capture.errors import InputError

GPU_LANES, MOST_LANES = 512, 4096


def lane_count() -> int:
    """How many runs of frames are solved at once. With one, the CPU solves them."""
    given = os.environ.get("BODYFIT_LANES") or str(GPU_LANES if jax.default_backend() == "gpu" else 1)
    if not (given.isdecimal() and 1 <= int(given) <= MOST_LANES):
        raise InputError(f"BODYFIT_LANES is {given!r}. Set it to a whole number from 1 to {MOST_LANES}, or unset it.")
    return int(given)


def processor() -> Any:
    """The CPU, which does all the work that comes a frame at a time: a GPU is slower at that."""
    return jax.local_devices(backend="cpu")[0]


def compiled(function: Callable[..., Any], accelerated: bool = False, **options: Any) -> Any:
    """`jax.jit`, in full float32 whatever the caller's JAX settings: a GPU would otherwise round to ten bits."""
    jitted = jax.jit(function, **options)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        _keep_compiled_programs()
        device = jax.local_devices()[0] if accelerated else processor()
        with jax.default_matmul_precision("float32"), jax.enable_x64(False), jax.default_device(device):
            return jitted(*(jax.device_put(arguments, device) if accelerated else arguments))

    return call


@cache
def _keep_compiled_programs() -> None:
    """Cache them on disk, unless the user has chosen a place already."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("bodyfit") / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
