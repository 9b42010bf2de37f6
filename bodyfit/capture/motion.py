"""An animated skeleton of any layout."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True)
class Motion:
    """A skeleton of N joints in T frames. Parents come before their children. Lengths are in the file's own unit."""

    source: str
    fps: float
    names: tuple[str, ...]
    parents: Int[np.ndarray, " N"]
    offsets: Float[np.ndarray, "N 3"]
    """Each joint from its parent, with every rotation zero."""
    rotations: Float[np.ndarray, "T N 3 3"]
    """Parent-relative."""
    located: Float[np.ndarray, "T known 3"]
    """Where the first joints are in the world: at least the root. The others follow from the rotations."""
    has_estimated_rest: bool = False
    """Whether the pose that the rotations count from was estimated, as the file holds no T-pose or A-pose."""

    @cached_property
    def rest(self) -> Float[np.ndarray, "N 3"]:
        """The joints' positions with every rotation zero."""
        rest = self.offsets.copy()
        for joint, parent in list(enumerate(self.parents))[1:]:
            rest[joint] += rest[parent]
        return rest

    @cached_property
    def turns(self) -> Float[np.ndarray, "T N 3 3"]:
        """Each joint's rotation in the world, from the rest pose."""
        turns = self.rotations.copy()
        for joint, parent in list(enumerate(self.parents))[1:]:
            turns[:, joint] = turns[:, parent] @ turns[:, joint]
        return turns

    @cached_property
    def positions(self) -> Float[np.ndarray, "T N 3"]:
        """Each joint's position in the world."""
        known = self.located.shape[1]
        positions = np.pad(self.located, ((0, 0), (0, len(self.names) - known), (0, 0)))
        for joint, parent in list(enumerate(self.parents))[known:]:
            positions[:, joint] = positions[:, parent] + self.turns[:, parent] @ self.offsets[joint]
        return positions
