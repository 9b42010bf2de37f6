"""An animated skeleton of any layout."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True)
class Motion:
    """Parents come before their children. Lengths are in the file's own unit."""

    source: str
    fps: float
    names: tuple[str, ...]
    parents: Int[np.ndarray, " N"]
    offsets: Float[np.ndarray, "N 3"]
    """Each joint from its parent, with every rotation zero."""
    rotations: Float[np.ndarray, "T N 3 3"]
    """Parent-relative."""
    root: Float[np.ndarray, "T 3"]
