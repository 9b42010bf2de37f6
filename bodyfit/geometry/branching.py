"""Work that a compiled program may skip."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Bool

Result = TypeVar("Result")


@jax.custom_batching.custom_vmap
def in_any_lane(needed: Bool[jax.Array, ""]) -> Bool[jax.Array, ""]:
    """Under `vmap`, one answer for all. A branch that differed by lane would always run, on copies of its constants."""
    return needed


in_any_lane.def_vmap(lambda _lanes, _batched, needed: (needed.any(), False))


def if_so(needed: Bool[jax.Array, ""], work: Callable[..., Result], *arguments: Any) -> Result:
    """`work(*arguments)`, or zeros of its shapes. Where it is not needed, either must do."""
    traced = jax.jit(work)  # Or it would be traced twice.

    def skipped(*_: Any) -> Result:
        return jax.tree.map(jnp.zeros_like, traced.eval_shape(*arguments))

    return jax.lax.cond(in_any_lane(needed), traced, skipped, *arguments)
