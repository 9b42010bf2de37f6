"""Another model made into a `Body`: ours is fitted to its template, and hands its sites and proxy over.

It is always the first shipped body, so that stored fits and subjects keep their meaning if a model is registered again.
"""

import igl
import numpy as np
from jaxtyping import Float
from scipy.sparse import eye_array
from scipy.sparse.linalg import splu

from bodyfit.body.model import Body, first_body
from bodyfit.body.placement import skin_turns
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
from bodyfit.calibration import priors as calibration_priors
from bodyfit.calibration.scan.figure import Figure, at_points
from bodyfit.calibration.scan.shape import ROUGH_REACHES, Cloud
from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Traits
from bodyfit.geometry.arrays import as_float32, dot, unit
from bodyfit.geometry.rotations import between, frame_from, rotate
from bodyfit.io.scans import on_triangles
from bodyfit.io.smpl_files import ModelFile

NEARLY_A_T_POSE = np.cos(np.radians(25))
WORST_REGISTRATION = 0.012
STIFFNESSES = (30.0, 10.0, 3.0)


def registered(model: ModelFile, digest: str, source: str) -> Body:
    ours = first_body()
    count = len(model.vertices)
    joints = model.regressor @ model.vertices
    turns = _turns_to_t_pose(joints)
    figure = _fitted(model, joints, turns)
    vertices = _draped(figure, model)
    on_theirs = nearest_on_surface(model.vertices, model.faces, vertices)

    def with_joints(own: Float[np.ndarray, "... V 3"], offsets: np.ndarray | float) -> Float[np.ndarray, "... P 3"]:
        """A model without fingers gets their joints from ours, fixed to its wrists."""
        found = model.regressor @ own
        return as_float32(np.concatenate([own, found, found[..., CARRIERS[len(joints) :], :] + offsets], axis=-2))

    our_joints = figure.points[-JOINT_COUNT:]
    template = with_joints(model.vertices, our_joints[len(joints) :] - joints[CARRIERS[len(joints) :]])
    carriers = np.r_[: len(joints), CARRIERS[len(joints) :]]
    bones = JOINT_COUNT + len(TWIST_HOSTS)
    weights = np.concatenate([model.weights @ np.eye(len(joints), bones), np.eye(bones)[carriers]])

    def handed_over(anchors: Anchors) -> Anchors:
        found = nearest_on_surface(model.vertices, model.faces, anchors.blend(np.r_[vertices, our_joints]))
        inner = anchors.corners[:, :1] >= ours.vertex_count
        corners = np.where(inner, anchors.corners - ours.vertex_count + count, found.corners)
        return Anchors(corners, as_float32(np.where(inner, anchors.shares, found.shares)))

    sites = handed_over(Anchors(ours.site_corners, ours.site_shares))
    proxy = handed_over(proxy_anchors(ours))
    at = template[-JOINT_COUNT:]
    children = [list(PARENTS).index(host) for host in TWIST_HOSTS]
    twist_axes = unit(rotate(turns[TWIST_HOSTS], at[children] - at[TWIST_HOSTS]))
    betas = len(model.shape_directions)
    proxy_turns = skin_turns(ours, proxy_anchors(ours).blend(ours.skin_weights), figure.pose.at(np.newaxis))[0]
    return Body(
        name=model.name,
        digest=digest,
        template=template,
        shape_directions=with_joints(model.shape_directions, 0),
        skin_weights=as_float32(weights),
        faces=model.faces,
        bind_turns=as_float32(bone_orientations(turns.mT, twist_axes).mT),
        twist_axes=as_float32(twist_axes),
        sex_means=np.zeros((2, betas), np.float32),
        sex_covariances=np.tile(np.eye(betas, dtype=np.float32), (2, 1, 1)),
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
    """From its joints alone, so that stored fits never depend on how well the meshes were matched.

    A model that rests near a T-pose, as the real ones do, is not turned, so a fit's poses are its own parameters.
    """
    ours = t_posed_sites(first_body(), np.zeros(1), JOINT_NAMES)
    turns = np.tile(np.eye(3), (JOINT_COUNT, 1, 1))

    def bones(start: str, end: str) -> np.ndarray:
        return np.array([own[JOINT[end]] - own[JOINT[start]] for own in (joints, ours)])

    chain = [("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist")]
    if all(dot(*unit(bones(f"left_{start}", f"left_{end}"))) > NEARLY_A_T_POSE for start, end in chain):
        return turns
    fingers = [(f"{f}{n}", f"{f}{n + 1}") for f in FINGERS for n in (1, 2)] * (len(joints) > BODY_JOINT_COUNT)
    for side in SIDES:
        for start, end in (*chain, *fingers):
            theirs, wanted = bones(f"{side}_{start}", f"{side}_{end}")
            joint = JOINT[f"{side}_{start}"]
            turns[SUBTREE[joint]] = between(turns[joint] @ theirs, wanted) @ turns[joint]
            if (
                start == "shoulder"
                and dot(unit(theirs), unit(forearm := bones(f"{side}_elbow", f"{side}_wrist")[0])) < 0.95
            ):
                turns[SUBTREE[joint]] = frame_from(wanted, np.eye(3)[2]) @ frame_from(theirs, forearm).T
            if start == "elbow" and fingers:
                frames = frame_from(
                    bones(f"{side}_wrist", f"{side}_middle1"), bones(f"{side}_pinky1", f"{side}_index1")
                )
                turns[SUBTREE[joint]] = hand = frames[1] @ frames[0].T
                turns[joint] = between(hand @ theirs, wanted) @ hand
        turns[SUBTREE[JOINT[f"{side}_ankle"]]] = np.eye(3)
    return turns


def _fitted(model: ModelFile, joints: Float[np.ndarray, "N 3"], turns: Float[np.ndarray, "J 3 3"]) -> Figure:
    ours = first_body()
    figure = Figure(ours, np.zeros(24), Pose(turns.mT, joints[0].astype(float)))
    # Models disagree on where the spine's joints are.
    shared = np.array(
        [
            n
            for n in range(len(joints))
            if not JOINT_NAMES[n].endswith(("collar", "pelvis")) and "spine" not in JOINT_NAMES[n]
        ]
    )
    for _ in range(5):
        cost = figure.pulled_to(at_points(ours.vertex_count + shared), joints[shared], 0.015)
        cost = cost.plus(figure.held_near(to_local(turns.mT))).plus(
            calibration_priors.adult_prior(figure.betas, figure.size)
        )
        figure = figure.improved(cost)
    cloud = Cloud(on_triangles(model.vertices[model.faces].astype(float)))
    figure = cloud.followed(figure, to_local(figure.pose.world), ROUGH_REACHES[2:], 4000, 48)
    figure, _ = cloud.refined(figure, Traits(), to_local(figure.pose.world), 8)
    miss = np.abs(cloud.signed_distances(figure, 4000)[1]).mean()
    if miss > WORST_REGISTRATION:
        raise InputError(
            f"its template is {1000 * miss:.0f} mm from the nearest human shape, so sites can't be placed."
        )
    return figure


def _draped(figure: Figure, model: ModelFile) -> Float[np.ndarray, "V 3"]:
    """Our vertices, moved smoothly the rest of the way onto their surface."""
    body = figure.body
    start = figure.points[: body.vertex_count]
    adjacency = igl.adjacency_matrix(body.faces.astype(np.int64))
    laplacian = eye_array(len(start)).multiply(adjacency.sum(1)) - adjacency
    vertices = start
    for stiffness in STIFFNESSES:
        targets = nearest_on_surface(model.vertices, model.faces, vertices).blend(model.vertices)
        vertices = start + splu((eye_array(len(start)) + stiffness * laplacian).tocsc()).solve(
            np.float64(targets - start)
        )
    return vertices
