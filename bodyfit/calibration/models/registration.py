"""Registering another body model, such as SMPL-X, so that it can be used as a `Body`.

Our body is fitted to the model's template and draped onto its surface. Each of our sites and collision proxy's vertices
then goes to the nearest point of that surface. It is always the first shipped body that is fitted, so that stored fits
and subjects keep their meaning if a model is registered again.
"""

import igl
import numpy as np
from jaxtyping import Float
from scipy.sparse import eye_array
from scipy.sparse.linalg import splu

from bodyfit.body.model import Body, first_body
from bodyfit.body.placement import skin_jacobians
from bodyfit.body.sites import Anchors, nearest_on_surface, proxy_anchors, t_posed_sites
from bodyfit.body.skeleton import (
    BODY_JOINT_COUNT,
    CARRIERS,
    FINGERS,
    JOINT,
    JOINT_COUNT,
    JOINT_NAMES,
    PARENTS,
    SIDES,
    SUBTREE,
    TWIST_HOSTS,
    to_local,
)
from bodyfit.body.skinning import Pose, bone_orientations
from bodyfit.calibration.scan.figure import Figure, at_points
from bodyfit.calibration.scan.shape import ROUGH_SCALES, Cloud
from bodyfit.calibration.shape_prior import standard_prior
from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Traits
from bodyfit.geometry.arrays import as_float32, dot, unit
from bodyfit.geometry.rotations import frame_from, rotate, rotation_between
from bodyfit.io.scans import on_triangles
from bodyfit.io.smpl_files import ModelFile

NEARLY_A_T_POSE = np.cos(np.radians(25))
WORST_REGISTRATION = 0.012
"""Metres: the largest mean distance from the model's template to our fitted body."""
STIFFNESSES = (30.0, 10.0, 3.0)
"""The weight of smoothness in each round of draping."""


def register_model(model: ModelFile, digest: str, source: str) -> Body:
    """Make a `Body` of another model.

    Args:
        model: Its template, shape and pose directions, skin weights and joint regressor, in metres.
        digest: The SHA-256 of its file.
        source: Where that file is.

    Raises:
        InputError: Its template is not of a human shape.
    """
    ours = first_body()
    vertex_count = len(model.vertices)
    joints = model.regressor @ model.vertices
    turns = _turns_to_t_pose(joints)
    figure = _fit_our_body(model, joints, turns)
    vertices = _drape(figure, model)
    on_theirs = nearest_on_surface(model.vertices, model.faces, vertices)

    def with_joints(points: Float[np.ndarray, "... V 3"], offsets: np.ndarray | float) -> Float[np.ndarray, "... P 3"]:
        """A model without fingers gets their joints from ours, fixed to its wrists."""
        regressed = model.regressor @ points
        return as_float32(
            np.concatenate([points, regressed, regressed[..., CARRIERS[len(joints) :], :] + offsets], axis=-2)
        )

    our_joints = figure.points[-JOINT_COUNT:]
    template = with_joints(model.vertices, our_joints[len(joints) :] - joints[CARRIERS[len(joints) :]])
    carriers = np.r_[: len(joints), CARRIERS[len(joints) :]]
    bone_count = JOINT_COUNT + len(TWIST_HOSTS)
    weights = np.concatenate([model.weights @ np.eye(len(joints), bone_count), np.eye(bone_count)[carriers]])

    def transfer(anchors: Anchors) -> Anchors:
        """Anchors on our mesh as anchors on theirs. Those at a joint stay at that joint."""
        nearest = nearest_on_surface(model.vertices, model.faces, anchors.blend(np.r_[vertices, our_joints]))
        at_joint = anchors.corners[:, :1] >= ours.vertex_count
        corners = np.where(at_joint, anchors.corners - ours.vertex_count + vertex_count, nearest.corners)
        return Anchors(corners, as_float32(np.where(at_joint, anchors.shares, nearest.shares)))

    sites = transfer(Anchors(ours.site_corners, ours.site_shares))
    proxy = transfer(proxy_anchors(ours))
    rest_joints = template[-JOINT_COUNT:]
    children = [list(PARENTS).index(host) for host in TWIST_HOSTS]
    twist_axes = unit(rotate(turns[TWIST_HOSTS], rest_joints[children] - rest_joints[TWIST_HOSTS]))
    beta_count = len(model.shape_directions)
    proxy_turns = skin_jacobians(ours, proxy_anchors(ours).blend(ours.skin_weights), figure.pose.at(np.newaxis))[0]
    return Body(
        name=model.name,
        digest=digest,
        template=template,
        shape_directions=with_joints(model.shape_directions, 0),
        skin_weights=as_float32(weights),
        faces=model.faces,
        bind_turns=as_float32(bone_orientations(turns.mT, twist_axes).mT),
        twist_axes=as_float32(twist_axes),
        sex_means=np.zeros((2, beta_count), np.float32),
        sex_covariances=np.tile(np.eye(beta_count, dtype=np.float32), (2, 1, 1)),
        proxy_corners=proxy.corners,
        proxy_shares=proxy.shares,
        proxy_offsets=as_float32(rotate(proxy_turns, ours.proxy_offsets)),
        proxy_faces=ours.proxy_faces,
        site_names=ours.site_names,
        site_corners=sites.corners,
        site_shares=sites.shares,
        pose_directions=np.pad(model.pose_directions, ((0, 0), (0, JOINT_COUNT), (0, 0))),
        counterpart_corners=on_theirs.corners,
        counterpart_shares=as_float32(on_theirs.shares),
        source=source,
    )


def _turns_to_t_pose(joints: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "J 3 3"]:
    """World rotations that take each of the model's bones from its rest pose to our T-pose.

    They come from its joints alone, so that stored fits never depend on how well the meshes were matched. A model that
    rests near a T-pose, as the real ones do, is not turned, so a fit's poses are its own parameters.
    """
    ours = t_posed_sites(first_body(), np.zeros(1), JOINT_NAMES)
    turns = np.tile(np.eye(3), (JOINT_COUNT, 1, 1))

    def bones(start: str, end: str) -> np.ndarray:
        """The vector between two joints: theirs, then ours."""
        return np.array([skeleton[JOINT[end]] - skeleton[JOINT[start]] for skeleton in (joints, ours)])

    chain = [("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist")]
    if all(dot(*unit(bones(f"left_{start}", f"left_{end}"))) > NEARLY_A_T_POSE for start, end in chain):
        return turns
    fingers = []
    if len(joints) > BODY_JOINT_COUNT:
        fingers = [(f"{finger}{number}", f"{finger}{number + 1}") for finger in FINGERS for number in (1, 2)]
    for side in SIDES:
        for start, end in (*chain, *fingers):
            theirs, wanted = bones(f"{side}_{start}", f"{side}_{end}")
            joint = JOINT[f"{side}_{start}"]
            turns[SUBTREE[joint]] = rotation_between(turns[joint] @ theirs, wanted) @ turns[joint]
            forearm = bones(f"{side}_elbow", f"{side}_wrist")[0]
            # A bent elbow fixes the upper arm's twist, and the knuckles fix the forearm's.
            if start == "shoulder" and dot(unit(theirs), unit(forearm)) < 0.95:
                turns[SUBTREE[joint]] = frame_from(wanted, np.eye(3)[2]) @ frame_from(theirs, forearm).T
            if start == "elbow" and fingers:
                frames = frame_from(
                    bones(f"{side}_wrist", f"{side}_middle1"), bones(f"{side}_pinky1", f"{side}_index1")
                )
                hand = frames[1] @ frames[0].T
                turns[SUBTREE[joint]] = hand
                turns[joint] = rotation_between(hand @ theirs, wanted) @ hand
        turns[SUBTREE[JOINT[f"{side}_ankle"]]] = np.eye(3)
    return turns


def _fit_our_body(model: ModelFile, joints: Float[np.ndarray, "N 3"], turns: Float[np.ndarray, "J 3 3"]) -> Figure:
    """Our body in the shape and pose of their template: fitted to its joints first, and then to its surface."""
    ours = first_body()
    figure = Figure(ours, np.zeros(24), Pose(turns.mT, joints[0].astype(float)))
    # Models disagree on where the spine's joints are.
    names = JOINT_NAMES[: len(joints)]
    shared = np.flatnonzero([not name.endswith(("collar", "pelvis")) and "spine" not in name for name in names])
    for _ in range(5):
        cost = figure.point_to_point_cost(at_points(ours.vertex_count + shared), joints[shared], 0.015)
        cost = cost.plus(figure.pose_prior_cost(to_local(turns.mT))).plus(standard_prior(figure.betas, figure.size))
        figure = figure.improved(cost)
    cloud = Cloud(on_triangles(model.vertices[model.faces].astype(float)))
    figure = cloud.fit_roughly(figure, to_local(figure.pose.world), ROUGH_SCALES[2:], 4000, 48)
    figure, _ = cloud.fit_closely(figure, Traits(), to_local(figure.pose.world), (6000,) * 8)
    miss = np.abs(cloud.signed_distances(figure, 4000)[1]).mean()
    if miss > WORST_REGISTRATION:
        raise InputError(
            f"its template is {1000 * miss:.0f} mm from the nearest human shape, so sites can't be placed."
        )
    return figure


def _drape(figure: Figure, model: ModelFile) -> Float[np.ndarray, "V 3"]:
    """Our vertices, moved smoothly the rest of the way onto their surface.

    Each round solves (I + stiffness · L) d = nearest points − start for the displacements d, with L the mesh's graph
    Laplacian.
    """
    body = figure.body
    start = figure.points[: body.vertex_count]
    adjacency = igl.adjacency_matrix(body.faces.astype(np.int64))
    laplacian = eye_array(len(start)).multiply(adjacency.sum(1)) - adjacency
    vertices = start
    for stiffness in STIFFNESSES:
        targets = nearest_on_surface(model.vertices, model.faces, vertices).blend(model.vertices)
        factors = splu((eye_array(len(start)) + stiffness * laplacian).tocsc())
        vertices = start + factors.solve(np.float64(targets - start))
    return vertices
