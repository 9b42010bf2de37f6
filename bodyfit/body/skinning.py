"""Linear blend skinning, written as a linear map of the bones' world orientations.

A point p with skin weights w is at  Σ_b w_b (G_b B_b (p − j_b) + q_b),  where G is a bone's world orientation, B its
turn from the bind pose to the T-pose, j its joint in the bind pose and q that joint as posed. Each q is itself a sum
of G_parent · offset along the chain, so the whole is

    x = Σ_b G_b c_b + pelvis,

with *levers* c that depend on the subject alone. Posing any set of points is then one matrix product.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.model import Body
from bodyfit.body.skeleton import (
    BODY_JOINT_COUNT,
    JOINT,
    JOINT_COUNT,
    PARENTS,
    SIDES,
    SUBTREE,
    TWIST_HOSTS,
    bone_joints,
    to_world,
    with_hands,
)
from bodyfit.geometry.arrays import Array, namespace
from bodyfit.geometry.rotations import about_axis, compose, from_axis_angle, half_twist, rotate, transpose

LARGEST_TWIST = np.radians(125)
"""Of a thigh, an upper arm or a forearm about its own axis, in radians."""


class Pose(NamedTuple):
    """A posed skeleton, in one frame or many."""

    world: Float[Array, "... J 3 3"]
    """Each joint's orientation in the world: 52, or the first 22 where the fingers are held still."""
    pelvis: Float[Array, "... 3"]
    """Its joint's position in the world, in metres."""

    def at(self, frames: int | slice | np.ndarray | None) -> "Pose":
        return Pose(self.world[frames], self.pelvis[frames])


def bone_orientations(world: Float[Array, "... J 3 3"], twist_axes: Float[Array, "helpers 3"]) -> Array:
    """The world orientations G of the skinning bones: the joints' own, and then the twist helpers'.

    A helper is its host turned back about `twist_axes` by half of the host's twist relative to its parent.
    """
    hosts = world[..., TWIST_HOSTS, :, :]
    cosine, sine = half_twist(compose(transpose(world[..., PARENTS[TWIST_HOSTS], :, :]), hosts), twist_axes)
    return namespace(world).concatenate([world, compose(hosts, about_axis(twist_axes, cosine, -sine))], axis=-3)


def is_overtwisted(
    body: Body, world: Float[np.ndarray, "T J 3 3"], limit: float = LARGEST_TWIST
) -> Bool[np.ndarray, " T"]:
    """Whether, in each frame, a thigh, an upper arm or a forearm is twisted by over `limit` radians.

    Arms overhead come near the default limit.
    """
    local = transpose(world[:, PARENTS[TWIST_HOSTS]]) @ world[:, TWIST_HOSTS]
    return (half_twist(local, body.twist_axes)[0] < np.cos(limit / 2)).any(axis=1)


def apply_levers(levers: Float[Array, "S bones 3"], bones: Float[Array, "... bones 3 3"]) -> Float[Array, "... S 3"]:
    """Σ_b G_b c_b: the points with levers c under bone orientations G, in metres from the pelvis."""
    width = 3 * bones.shape[-3]
    return levers.reshape(len(levers), width) @ transpose(bones).reshape(*bones.shape[:-3], width, 3)


def pose_points(body: Body, levers: Float[np.ndarray, "S bones 3"], pose: Pose) -> Float[np.ndarray, "... S 3"]:
    """The world positions of the points that have these levers, in metres, as float32."""
    bones = bone_orientations(pose.world, body.twist_axes).astype(np.float32)
    return apply_levers(levers, bones) + pose.pelvis[..., None, :].astype(np.float32)


def levers_of(
    body: Body,
    joints: Float[np.ndarray, "... J 3"],
    points: Float[np.ndarray, "... S 3"],
    weights: Float[np.ndarray, "S bones"],
) -> Float[np.ndarray, "... S bones 3"]:
    """The levers of bind-pose points. They are linear in the joints and the points.

        c_b = w_b B_b (p − j_b) + Σ_k W_k B_b (j_k − j_b),

    where k runs over the children of b, and W_k is the point's weight on k and all the bones beyond it.

    Args:
        body: The model, for its rotations B.
        joints: The joints j in the bind pose, in metres.
        points: The points p in the bind pose.
        weights: Their skin weights w.
    """
    pivots = bone_joints()
    turned_points = np.einsum("bij,...sj->...sbi", body.bind_turns, points, optimize=True)
    from_pivots = weights[..., None] * (
        turned_points - rotate(body.bind_turns, joints[..., pivots, :])[..., None, :, :]
    )
    parents = PARENTS[1:]
    offsets = rotate(body.bind_turns[parents], joints[..., 1:, :] - joints[..., parents, :])
    weight_beyond = weights @ SUBTREE[1:, pivots].T.astype(np.float32)
    offsets_by_bone = np.eye(len(pivots), dtype=np.float32)[parents][..., None] * offsets[..., None, :]
    chain = weight_beyond @ offsets_by_bone.reshape(*offsets.shape[:-1], -1)
    return (from_pivots + chain.reshape(from_pivots.shape)).astype(np.float32)


def point_levers(body: Body, betas: Float[np.ndarray, " B"], which: slice) -> Float[np.ndarray, "S bones 3"]:
    """The levers of a slice of the body's points, on one shape."""
    shaped = body.shaped(betas)
    return levers_of(body, shaped[-JOINT_COUNT:], shaped[which], body.skin_weights[which])


def vertex_levers(body: Body, betas: Float[np.ndarray, " B"]) -> Float[np.ndarray, "V bones 3"]:
    """The levers of all the mesh's vertices, on one shape."""
    return point_levers(body, betas, slice(body.vertex_count))


def joint_levers(body: Body, betas: Float[np.ndarray, " B"]) -> Float[np.ndarray, "J bones 3"]:
    """The levers of the 52 joints, on one shape."""
    return point_levers(body, betas, slice(body.vertex_count, None))


def t_pose() -> Pose:
    """The zero pose, with the pelvis at the origin."""
    return Pose(np.tile(np.eye(3), (JOINT_COUNT, 1, 1)), np.zeros(3))


def pose_from_parameters(
    body: Body, betas: np.ndarray, poses: Float[np.ndarray, "... J 3"], transl: Float[np.ndarray, "... 3"]
) -> Pose:
    """A pose from SMPL's convention: parent-relative axis-angles in radians, and the pelvis at J₀(β) + transl."""
    return Pose(to_world(from_axis_angle(poses)), body.rest_pelvis(betas) + transl)


def hold_fingers(levers: Float[np.ndarray, "... bones 3"], hand: Float[np.ndarray, "15 3 3"]) -> np.ndarray:
    """Fold the fingers' levers into the wrists', which leaves those of 22 joints and the twist helpers.

    Args:
        levers: Over all the bones.
        hand: The left hand's local rotations, in which both hands are held.
    """
    in_wrist = to_world(with_hands(t_pose().world[:BODY_JOINT_COUNT], hand)).astype(np.float32)
    held = np.concatenate([levers[..., :BODY_JOINT_COUNT, :], levers[..., JOINT_COUNT:, :]], axis=-2)
    for side in SIDES:
        wrist = JOINT[f"{side}_wrist"]
        fingers = np.flatnonzero(SUBTREE[wrist])[1:]
        held[..., wrist, :] += np.einsum("fij,...fj->...i", in_wrist[fingers], levers[..., fingers, :], optimize=True)
    return held
