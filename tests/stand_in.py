"""Files in the SMPL family's format, none of which is here: of another topology, rest pose and joint placement."""

import igl
import numpy as np
from scipy.spatial import KDTree

from bodyfit.body.meshes import posed_points
from bodyfit.body.model import default_body
from bodyfit.body.sites import joint_weights, nearest_on_surface, proxy_anchors, vertex_normals
from bodyfit.body.skeleton import JOINT, PARENTS, to_world
from bodyfit.body.skinning import Pose
from bodyfit.body.smpl_parameters import JOINT_COUNTS, shared_joints
from bodyfit.geometry.rotations import from_axis_angle, mirror_rotations

BETAS = 20


def stand_in(name, arm_drop=0.0):
    """The default body's proxy, subdivided, with plain skinning and made-up pose correctives."""
    body = default_body()
    rng = np.random.default_rng(0)
    count = JOINT_COUNTS[name]
    coarse, faces = igl.upsample(
        proxy_anchors(body).blend(body.template).astype(float), body.proxy_faces.astype(np.int64)
    )
    anchors = nearest_on_surface(body.template, body.faces, coarse)
    local = np.tile(np.eye(3), (52, 1, 1))
    for joint, turn in (("shoulder", (0, 0, -arm_drop)), ("hip", (0, 0, 0.06))):
        local[JOINT[f"left_{joint}"]] = from_axis_angle(np.array(turn))
        local[JOINT[f"right_{joint}"]] = mirror_rotations(local[JOINT[f"left_{joint}"]])
    rest = Pose(np.tile(to_world(local), (BETAS + 1, 1, 1, 1)), np.tile([0, -0.24, 0.02], (BETAS + 1, 1)))
    points = posed_points(body, np.eye(BETAS + 1, BETAS, -1), rest)
    vertices = anchors.blend(points)
    shared = shared_joints(count)
    joints = (
        points[:, -52:][:, : len(shared)]
        + 0.004 * rng.normal(size=(len(shared), 3)) * (np.arange(len(shared)) < 22)[:, None]
    )

    regressor = np.zeros((count, len(coarse)))
    weights = np.zeros((len(coarse), count))
    for row, own in zip(shared, joints.swapaxes(0, 1), strict=True):
        near = KDTree(vertices[0]).query(own[0], 400 if row < 20 else 80)[1]
        system = np.vstack([vertices[:, near].mT.reshape(-1, len(near)), 10 * np.ones(len(near))])
        regressor[row, near] = np.linalg.lstsq(system, np.r_[own.ravel(), 10], rcond=1e-5)[0]
    owners = shared if count > 24 else np.r_[:22, [22] * 15, [23] * 15]
    np.add.at(weights.T, owners, joint_weights(anchors.blend(body.skin_weights)).T)
    parents = np.full(count, JOINT["head"]) if count > 24 else np.r_[:22, 20, 21]
    parents[shared] = shared[PARENTS[: len(shared)]]
    extra = np.setdiff1d(np.arange(count), shared)
    regressor[extra] = regressor[parents[extra]]
    parents[0] = -1

    seams = 4 * weights[:, 1:] * weights[:, parents[1:]]
    bulges = (
        seams[:, None, :, None]
        * vertex_normals(vertices[0], faces)[..., None, None]
        * rng.normal(0, 0.003, (count - 1, 9))
    )
    shapes = (vertices[1:] - vertices[0]).transpose(1, 2, 0)
    return {
        "v_template": vertices[0],
        "f": faces.astype(np.uint32),
        "shapedirs": np.concatenate([shapes[..., :10], 0 * shapes[..., :10]], axis=-1) if name == "smplx" else shapes,
        "posedirs": np.float32(bulges.reshape(len(coarse), 3, -1)),
        "J_regressor": regressor,
        "weights": weights,
        "kintree_table": np.stack([parents, np.arange(count)]).astype(np.uint32),
    }


def smpl_forward(model, betas, rotations, transl):
    """One frame, by the equations of the SMPL paper. Returns the vertices and the joints."""
    shaped = model["v_template"] + model["shapedirs"][..., : len(betas)] @ betas
    joints = model["J_regressor"] @ shaped
    chain = []
    for joint, parent in enumerate(model["kintree_table"][0].astype(np.int32)):
        own = np.eye(4)
        own[:3, :3] = rotations[joint]
        own[:3, 3] = joints[joint] - (joints[parent] if joint else 0)
        chain.append(chain[parent] @ own if joint else own)
    turns = np.array(chain)[:, :3, :3]
    posed = np.array(chain)[:, :3, 3] + transl
    bulged = shaped + model["posedirs"] @ (rotations[1:] - np.eye(3)).ravel()
    each = np.einsum("jab,vjb->vja", turns, bulged[:, None] - joints, optimize=True) + posed
    return np.einsum("vj,vja->va", model["weights"], each), posed
