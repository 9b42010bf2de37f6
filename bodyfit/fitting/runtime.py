"""How the solver's programs are compiled and cached."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax
from platformdirs import user_cache_path


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, in full float32 whatever the caller's JAX settings: a GPU would otherwise round to ten bits."""
    jitted = jax.jit(function, **options)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        _keep_compiled_programs()
        with jax.default_matmul_precision("float32"), jax.enable_x64(False):
            return jitted(*arguments)

    return call


@cache
def _keep_compiled_programs() -> None:
    """Cache them on disk, unless the user has chosen a place already."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("bodyfit") / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
