"""What a benchmark holds: people in some frames of one camera, as the truth or as a method predicts them."""

from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float


class Parameters(NamedTuple):
    """A body model's parameters in each frame: local rotations, shape, and translation in metres."""

    kind: Literal["bodyfit", "smplx"]
    """A fit's own, of the model that the truth names; or SMPL-X's."""
    rotations: Float[np.ndarray, "T J 3 3"]
    betas: Float[np.ndarray, "T B"]
    transl: Float[np.ndarray, "T 3"]


class PersonSequence(NamedTuple):
    """One person, in metres, in the camera's frame. NaN in frames that they are not in."""

    joints: Float[np.ndarray, "T N 3"] | None
    parameters: Parameters | None = None
    boxes: Float[np.ndarray, "T 4"] | None = None


class Sequence(NamedTuple):
    """Everyone in some frames of one video."""

    persons: list[PersonSequence]
    frames: list[int] | None = None
    """The video's. None where they simply follow each other."""
    about: dict[str, Any] = {}


Sequences = dict[str, Sequence]
"""By subject/action."""
