"""How a body's bones turn from the pose that it is skinned in to the T-pose."""

import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import FINGERS, JOINT, JOINT_COUNT, JOINT_NAMES, PARENTS, SUBTREE, TWIST_HOSTS, other_side
from bodyfit.body.skinning import bone_orientations
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import frame_from, mirror_rotations, rotate, rotation_between, transpose

X, Y, Z = np.eye(3)


def binding(template: Float[np.ndarray, "P 3"], weights: Float[np.ndarray, "P bones"]) -> dict[str, np.ndarray]:
    """A body's `bind_turns` and `twist_axes`, from its points in the bind pose and its skin weights."""
    turns = turns_to_t_pose(template, weights)
    joints = template[-JOINT_COUNT:]
    children = [list(PARENTS).index(host) for host in TWIST_HOSTS]
    twist_axes = unit(rotate(turns[TWIST_HOSTS], joints[children] - joints[TWIST_HOSTS]))
    # The bind pose has world orientations turnsᵀ, and there every bone, helpers too, must leave the skin alone.
    return {"bind_turns": transpose(bone_orientations(transpose(turns), twist_axes)), "twist_axes": twist_axes}


def turns_to_t_pose(points: Float[np.ndarray, "P 3"], weights: np.ndarray) -> Float[np.ndarray, "J 3 3"]:
    """Each joint's world rotation from the bind pose to the T-pose."""
    joints = {name.removeprefix("left_"): points[JOINT[name] - JOINT_COUNT] for name in JOINT_NAMES}
    turns = np.tile(np.eye(3), (JOINT_COUNT, 1, 1))

    def rotate_limb(name: str, rotation: np.ndarray) -> np.ndarray:
        turns[SUBTREE[JOINT[f"left_{name}"]]] = rotation
        return rotation

    # The leg swings in until the shank is vertical, and the foot stays flat.
    rotate_limb("hip", rotation_between((joints["ankle"] - joints["knee"]) * (X + Y), -Y))
    rotate_limb("ankle", np.eye(3))
    upper_arm = joints["elbow"] - joints["shoulder"]
    forearm = joints["wrist"] - joints["elbow"]
    palm = joints["middle1"] - joints["wrist"]
    along_and_forward = frame_from(X, Z)
    rotate_limb("shoulder", along_and_forward @ frame_from(upper_arm, forearm).T)
    hand = along_and_forward @ frame_from(palm, joints["index1"] - joints["pinky1"]).T
    rotate_limb("elbow", rotation_between(hand @ forearm, X) @ hand)
    rotate_limb("wrist", hand)
    for finger in FINGERS[:-1]:
        last_phalanx = points[weights[:, JOINT[f"left_{finger}3"]] > 0.9]
        tip = last_phalanx[np.argsort(np.linalg.norm(last_phalanx - joints[f"{finger}3"], axis=1))[-10:]].mean(0)
        phalanges = np.diff([joints[f"{finger}1"], joints[f"{finger}2"], joints[f"{finger}3"], tip], axis=0)
        flat_direction = unit(unit(hand @ phalanges[0] * (X + Z)) + X)
        parent = hand
        for number, phalanx in enumerate(phalanges, 1):
            parent = rotate_limb(f"{finger}{number}", rotation_between(parent @ phalanx, flat_direction) @ parent)
    for name in JOINT_NAMES:
        if name.startswith("left"):
            turns[JOINT[other_side(name)]] = mirror_rotations(turns[JOINT[name]])
    return turns
