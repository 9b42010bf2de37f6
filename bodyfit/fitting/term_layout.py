"""A term taken apart into its numbers, which a compiled program takes as arguments, and the rest, which is compiled in.

So other weights, cameras or subjects need no new program.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.fitting.term import Term
from bodyfit.geometry.arrays import Array


class TermLayout(NamedTuple):
    kind: type[Term]
    structure: Any
    """JAX's tree of the term's attributes."""
    constants: tuple[Any, ...]
    """Each leaf of that tree that is a string, an integer or a function. None stands for an array or a float."""
    token: object | None
    """Equal to no other, for a term that runs code from outside bodyfit. That code may read variables that have
    changed, so its trace is never used again."""

    def joined(self, weight: Array, arrays: list[Array]) -> Term:
        numbers = iter(arrays)
        leaves = [next(numbers) if constant is None else constant for constant in self.constants]
        term = object.__new__(self.kind)
        vars(term).update(jax.tree.unflatten(self.structure, leaves), weight=weight)
        return term


def split_term(term: Term) -> tuple[TermLayout, list[Array]]:
    attributes = {name: value for name, value in vars(term).items() if name not in ("weight", "data")}
    leaves, structure = jax.tree.flatten(attributes)
    constants = []
    arrays = []
    for leaf in leaves:
        if isinstance(leaf, str | int) or callable(leaf):
            constants.append(leaf)
        elif np.asarray(leaf).dtype.kind in "biuf":
            constants.append(None)
            arrays.append(leaf)
        else:
            raise InputError(
                f"{type(term).__name__} holds a {type(leaf).__name__}. A term's attributes must be numbers, arrays of "
                "numbers, strings or functions, or tuples, lists and dicts of those."
            )
    code = [term, *filter(callable, constants)]
    built_in = all(type(piece).__module__.startswith("bodyfit.") for piece in code)
    return TermLayout(type(term), structure, tuple(constants), None if built_in else object()), arrays
