"""A subject's markers and keypoints on their body."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors, joint_weights, named_sites, nearest_on_surface, site_joints, vertex_normals
from bodyfit.body.skeleton import JOINT, JOINT_COUNT, JOINT_NAMES, PARENTS
from bodyfit.body.skinning import Pose, bone_orientations, levers_of
from bodyfit.capture.subject import Placement, Subject
from bodyfit.capture.take import TakeData
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.rotations import rotate, transpose


class BoundSites(NamedTuple):
    """K markers and then the keypoints, S in all, attached to one shape in its bind pose. Lengths are in metres."""

    betas: Float[np.ndarray, " B"]
    sites: tuple[str, ...]
    points: Float[np.ndarray, "S 3"]
    weights: Float[np.ndarray, "S bones"]
    """Skin weights."""
    levers: Float[np.ndarray, "S bones 3"]
    """Pose the points, as in `body.skinning`."""
    shows: Float[np.ndarray, "S J"]
    """How much each point tells of each joint's own rotation, from 0 to 1."""
    skin: Anchors
    """The nearest place on the skin to each marker."""
    normals: Float[np.ndarray, "K 3"]
    standoffs: Float[np.ndarray, " K"]
    """From that place to each marker, along the skin's normal."""
    wands: Bool[np.ndarray, " K"]
    """Whether each marker moves with its bone and not with the skin, as 3D keypoints do too."""
    noise: Float[np.ndarray, " K"]
    """Of those markers that are 3D keypoints. Zero for the others."""


def offset_axes(body: Body, sites: Sequence[str]) -> Float[np.ndarray, "S 3 3"]:
    """Takes each site's offset from the T-pose's axes to the bind pose's."""
    return transpose(body.bind_turns[site_joints(body, sites)])


def site_normals(body: Body, sites: Sequence[str]) -> Float[np.ndarray, "S 3"]:
    """The mean body's unit skin normals at these sites, in the axes of the sites' offsets."""
    normals = named_sites(body, sites).blend(_template_normals(body))
    return unit(rotate(transpose(offset_axes(body, sites)), normals))


@cache
def _template_normals(body: Body) -> Float[np.ndarray, "P 3"]:
    return vertex_normals(body.template, body.faces)


def bind_sites(
    body: Body,
    betas: Float[np.ndarray, " B"],
    markers: Sequence[Placement],
    keypoints: Sequence[Placement] = (),
    on_skin: bool = False,
) -> BoundSites:
    """Attach markers and keypoints to a shape.

    A marker takes the skin weights of the nearest skin, a wand moves rigidly with its site's bone, and a keypoint takes
    its site's weights.

    Args:
        body: The model.
        betas: The shape.
        markers: Where each marker is.
        keypoints: Where each keypoint is.
        on_skin: Move each marker but the wands onto the skin, without its stand-off.
    """
    placements = [*markers, *keypoints]
    count = len(markers)
    sites = [placement.site for placement in placements]
    shaped = body.shaped(betas)
    nominal = named_sites(body, sites)
    joints = site_joints(body, sites)
    offsets = np.array([placement.offset_mm for placement in placements]) / 1000
    points = nominal.blend(shaped) + rotate(offset_axes(body, sites), offsets)
    weights = nominal.blend(body.skin_weights)

    skin = nearest_on_surface(shaped, body.faces, points[:count]) if count else named_sites(body, [])
    normals = unit(skin.blend(vertex_normals(shaped, body.faces)))
    standoffs = dot(normals, points[:count] - skin.blend(shaped))
    wands = np.array([not marker.on_skin for marker in markers], bool)[:, None]
    weights[:count] = np.where(wands, np.eye(weights.shape[1])[joints[:count]], skin.blend(body.skin_weights))
    noise = np.array([marker.noise_mm or 0 for marker in markers]) / 1000
    at_joint = np.array([site in JOINT for site in sites]) & (joints > 0)
    # On the joint's own bone, a 3D keypoint's offset would let a hand that nothing else holds turn to reach it.
    with_parent = np.flatnonzero(at_joint[:count] & (noise > 0))
    weights[with_parent] = np.eye(weights.shape[1])[PARENTS[joints[with_parent]]]
    if on_skin:
        points[:count] = np.where(wands, points[:count], skin.blend(shaped))

    # A joint's centre is not moved by that joint's own rotation, only by its parent's.
    shows = joint_weights(weights)
    shows[at_joint] = np.eye(JOINT_COUNT)[PARENTS[joints[at_joint]]]
    levers = levers_of(body, shaped[-JOINT_COUNT:], points, weights)
    return BoundSites(
        np.asarray(betas), tuple(sites), points, weights, levers, shows, skin, normals, standoffs, wands[:, 0], noise
    )


def placement_at(body: Body, betas: Float[np.ndarray, " B"], point: Float[np.ndarray, " 3"], joint: int) -> Placement:
    """Describe a point as an offset from the nearest named site on the same bone.

    Args:
        body: The model.
        betas: The shape.
        point: In the bind pose, in metres.
        joint: The one that the point moves with.
    """
    on_bone = zip(body.site_names, site_joints(body, body.site_names) == joint, strict=True)
    names = [name for name, moves_with_it in on_bone if moves_with_it and name not in JOINT] or [JOINT_NAMES[joint]]
    offsets = point - named_sites(body, names).blend(body.shaped(betas))
    nearest = int(dot(offsets, offsets).argmin())
    offset = rotate(transpose(offset_axes(body, [names[nearest]])[0]), offsets[nearest])
    return Placement(site=names[nearest], offset_mm=np.clip(1000 * offset, -500, 500).tolist())


def skin_jacobians(body: Body, weights: Float[np.ndarray, "S bones"], poses: Pose) -> Float[np.ndarray, "T S 3 3"]:
    """The skinning's Jacobian by a bind-pose point, Σ_b w_b G_b B_b, for these skin weights in each pose."""
    bones = bone_orientations(poses.world, body.twist_axes) @ body.bind_turns
    return (weights @ bones.reshape(*bones.shape[:2], 9)).reshape(len(bones), -1, 3, 3)


def offset_jacobians(body: Body, bound: BoundSites, poses: Pose) -> Float[np.ndarray, "T S 3 3"]:
    """The Jacobian of each site's world position by its placement's offset, in each pose."""
    return skin_jacobians(body, bound.weights, poses) @ offset_axes(body, bound.sites)


def bind_subject(body: Body, subject: Subject, take: TakeData, on_skin: bool = False) -> BoundSites:
    """`bind_sites` for a take, with the subject's soft tissue. A keypoint that the subject lacks stays on its site."""
    markers = [subject.markers[label] for label in take.markers.labels]
    keypoints = [subject.keypoints.get(name, Placement(site=KEYPOINT_SITES[name].site)) for name in take.keypoint_names]
    bound = bind_sites(body, np.array(subject.betas), markers, keypoints, on_skin)
    for row, label in enumerate(() if on_skin else take.markers.labels):
        for joint, lever_mm in subject.soft_tissue_mm.get(label, {}).items():
            bound.levers[row, JOINT[joint]] += np.divide(lever_mm, 1000)
    return bound
