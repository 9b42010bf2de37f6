"""Which detector's order some keypoints are in. It is never guessed where two orders could be meant."""

import re
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import HANDS, KEYPOINT_SETS
from bodyfit.capture.errors import InputError, unknown


def point_names(
    keypoints: Float[np.ndarray, "... N 3"], count: int, told: str | None, path: str, note: Callable[[str], None]
) -> tuple[str, ...]:
    """The first `count` points are the pose, and any others OpenPose's hands. The set is `told`, or in the path."""
    plain = {re.sub("[^a-z0-9]", "", name): name for name in KEYPOINT_SETS}
    told = told and plain.get(re.sub("[^a-z0-9]", "", told.lower()), told)
    if told and told not in KEYPOINT_SETS:
        raise unknown("keypoint set", told, KEYPOINT_SETS)
    fitting = [name for name, names in KEYPOINT_SETS.items() if len(names) == count]
    in_path = [name for name in fitting if re.search(name.replace("_", "[ _-]?") + "(?![a-z0-9])", path.lower())]
    choices = [told] if told else in_path or fitting
    if len(choices) != 1 or choices[0] not in fitting:
        raise InputError(
            f"its {count} keypoints could be {' or '.join(fitting) or 'no known set'}. Say which with --keypoint-set."
        )
    names = KEYPOINT_SETS[choices[0]]
    if not _is_a_body(keypoints[..., :count, :].reshape(-1, count, 3), names):
        raise InputError(
            f"its keypoints are not in the order of {choices[0]}: the face would span the body. Check --keypoint-set."
        )
    if not told:
        note(f"its keypoints are read as {choices[0]}.")
    return (*names, *HANDS)[: keypoints.shape[-2]]


def _is_a_body(poses: Float[np.ndarray, "M N 3"], names: tuple[str, ...]) -> bool:
    """In the right order the eyes and ears lie close to the nose."""
    face = poses[:, [names.index(name) for name in ("nose", "left_eye", "right_eye", "left_ear", "right_ear")]]
    shoulders = poses[:, [names.index(name) for name in ("left_shoulder", "right_shoulder")]]
    usable = (face[:, 0, 2] > 0.3) & (shoulders[..., 2] > 0.3).all(1)
    reach, own = (
        np.linalg.norm(part[usable, :, :2] - face[usable, :1, :2], axis=-1) * (part[usable, :, 2] > 0.3)
        for part in (shoulders, face)
    )
    return not usable.any() or bool(
        np.median(own[:, 1:3].max(1) / (reach.min(1) + 1e-6)) < 0.45
        and np.median(own.max(1) / (reach.max(1) + 1e-6)) < 0.9
    )
