"""Work that a compiled program may skip."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Bool


@jax.custom_batching.custom_vmap
def in_any_lane(needed: Bool[jax.Array, ""]) -> Bool[jax.Array, ""]:
    """Whether any lane of a `vmap` needs some work. Outside `vmap`, `needed` itself.

    A branch whose condition differed by lane would always run, and on a copy of its constants for each lane.
    """
    return needed


in_any_lane.def_vmap(lambda _lanes, _batched, needed: (needed.any(), False))


def run_if[Result](needed: Bool[jax.Array, ""], work: Callable[..., Result], *arguments: Any) -> Result:
    """Run `work(*arguments)` only if it is needed, inside a compiled program.

    Returns:
        Its result or, if it was skipped, zeros of the same shapes. Under `vmap` it runs in every lane if any needs it,
        so the caller must accept either where `needed` is false.
    """
    traced = jax.jit(work)  # Or it would be traced twice.

    def skip(*_: Any) -> Result:
        return jax.tree.map(jnp.zeros_like, traced.eval_shape(*arguments))

    return jax.lax.cond(in_any_lane(needed), traced, skip, *arguments)
