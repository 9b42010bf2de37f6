"""A take as a 3D scene of skinned people, props and cameras, which the glTF and USD writers share.

The scene stands on the floor y = 0 with Y up, and is in metres. Quaternions are x, y, z, w.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.transform import Rotation

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.model import Body
from bodyfit.body.sites import vertex_normals
from bodyfit.body.skeleton import JOINT_COUNT, JOINT_NAMES, PARENTS, TWIST_HOSTS, bone_joints
from bodyfit.body.skinning import bone_orientations, levers_of, pose_points
from bodyfit.capture.fit import Status
from bodyfit.capture.props import Prop
from bodyfit.exports.bones import RestBones
from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.projection import Cameras
from bodyfit.geometry.rotations import frame_from, rotate

INFLUENCES = 8
"""Bones that each vertex keeps."""
BONE_NAMES = (*JOINT_NAMES, *(f"{JOINT_NAMES[host]}_twist" for host in TWIST_HOSTS))
BONE_PARENTS = np.r_[PARENTS, TWIST_HOSTS]
SKIN_COLOUR = (0.55, 0.6, 0.68)
PROP_COLOUR = (0.8, 0.35, 0.08)
"""Linear RGB."""
ROUGHNESS = 0.7
NEAREST = 0.05
FURTHEST = 200.0
"""The cameras' clipping planes, in metres."""


class Performer(NamedTuple):
    """Someone to be put in a scene."""

    name: str
    fit: Fit
    start: float
    """The take's time at the fit's first row, in seconds."""


class Track(NamedTuple):
    """The motion of a prop, or of a skeleton's bones, each in its parent's axes."""

    times: Float[np.ndarray, " T"]
    """Seconds from the scene's start."""
    rotations: Float[np.ndarray, "T ... 4"]
    positions: Float[np.ndarray, "T 3"]
    """Of the prop, or of the first bone."""


class Character(NamedTuple):
    """A skinned mesh. It is bound standing at the origin, and each bone has Y along its length."""

    name: str
    mesh: Mesh
    influences: Int[np.ndarray, "V 8"]
    weights: Float[np.ndarray, "V 8"]
    binds: Float[np.ndarray, "bones 4 4"]
    """From each bone's axes to the mesh's."""
    track: Track
    present: Bool[np.ndarray, " T"]
    """False while this person is out of a take that others are in."""

    @property
    def rests(self) -> Float[np.ndarray, "bones 4 4"]:
        """From each bone's axes to its parent's, in the bind pose."""
        return np.concatenate([self.binds[:1], np.linalg.inv(self.binds[BONE_PARENTS[1:]]) @ self.binds[1:]])


class RigidMesh(NamedTuple):
    """A prop."""

    name: str
    mesh: Mesh
    track: Track


class Camera(NamedTuple):
    """A calibrated camera. It looks down its own −Z with Y up, as it does in glTF and USD."""

    name: str
    rotation: Float[np.ndarray, " 4"]
    position: Float[np.ndarray, " 3"]
    focal: Float[np.ndarray, " 2"]
    centre: Float[np.ndarray, " 2"]
    size: Float[np.ndarray, " 2"]
    distortion: Float[np.ndarray, " D"]
    """These four are as in `Cameras`."""


class Scene(NamedTuple):
    """Everything in one take."""

    name: str
    fps: float
    characters: list[Character]
    props: list[RigidMesh]
    cameras: list[Camera]

    @staticmethod
    def of(name: str, performers: Sequence[Performer], cameras: Mapping[str, Cameras]) -> "Scene":
        """Stand a take on the first performer's floor. It begins with the earliest performer.

        Args:
            name: The take's.
            performers: Their fits have one world and one rate. Their props are added.
            cameras: One for each name, in that world.
        """
        rotation, translation = performers[0].fit.upright_transform("+y")
        earliest = min(performer.start for performer in performers)
        characters = []
        props: dict[tuple[str, ...], RigidMesh] = {}
        for person, fit, start in performers:
            times = start - earliest + np.arange(len(fit)) / fit.fps
            has_data = (fit.status & Status.NO_DATA.value) == 0
            present = has_data | (len(performers) == 1)
            characters.append(_character(person, fit, times, present, rotation, translation))
            for prop in fit.props:  # Everyone in a take has its props.
                props.setdefault((prop.name, *prop.labels), _rigid_mesh(prop.moved(rotation, translation), times))
        placed = [_camera(title, camera, rotation, translation) for title, camera in cameras.items()]
        return Scene(name, performers[0].fit.fps, characters, list(props.values()), placed)


def surface_normals(mesh: Mesh) -> Float[np.ndarray, "V 3"]:
    """A unit normal for every vertex, also one that is in no face."""
    normals = vertex_normals(mesh.vertices, mesh.faces)
    return np.where(normals.any(1, keepdims=True), normals, (0, 1, 0))


def skinning_misses(fit: Fit) -> Float[np.ndarray, "frames V"]:
    """Metres from a `Character`'s vertices to the fit's, in a dozen frames.

    Plain skinning has no pose correctives, and only `INFLUENCES` bones for each vertex.
    """
    body = fit.body
    rows = np.unique(np.linspace(0, len(fit) - 1, 12).astype(int))
    shaped = body.shaped(fit.betas)
    weights = np.zeros_like(body.skin_weights[: body.vertex_count])
    np.put_along_axis(weights, *_strongest_weights(body), axis=1)
    levers = levers_of(body, shaped[-JOINT_COUNT:], shaped[:-JOINT_COUNT], weights)
    return np.linalg.norm(pose_points(body, levers, fit.pose(rows)) - fit.vertices(rows), axis=-1)


def _character(
    name: str, fit: Fit, times: np.ndarray, present: np.ndarray, rotation: np.ndarray, translation: np.ndarray
) -> Character:
    body = fit.body
    shaped = body.shaped(fit.betas)
    shaped[:, 1] -= shaped[:-JOINT_COUNT, 1].min()
    axes = _bone_axes(RestBones.of(fit))[bone_joints()]
    binds = np.tile(np.eye(4), (len(BONE_NAMES), 1, 1))
    binds[:, :3, :3] = body.bind_turns.mT @ axes
    binds[:, :3, 3] = shaped[-JOINT_COUNT:][bone_joints()]
    quaternions = np.empty((len(fit), len(BONE_NAMES), 4), np.float32)
    for block in frame_blocks(len(fit)):
        world = bone_orientations(fit.pose(block).world, body.twist_axes) @ axes
        local = np.concatenate([rotation @ world[:, :1], world[:, BONE_PARENTS[1:]].mT @ world[:, 1:]], axis=1)
        quaternions[block] = _quaternions(local)
    track = Track(times, _without_flips(quaternions), fit.joints[:, 0] @ rotation.T + translation)
    return Character(name, Mesh(shaped[:-JOINT_COUNT], body.faces), *_strongest_weights(body), binds, track, present)


def _bone_axes(bones: RestBones) -> Float[np.ndarray, "J 3 3"]:
    """In the T-pose: Y along the bone, and Z forward, or up for a foot."""
    is_foot = np.array([name.endswith(("ankle", "foot")) for name in JOINT_NAMES])
    hints = np.where(is_foot[:, None], (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    return np.roll(frame_from(bones.ends - bones.starts, hints), 1, axis=-1)


def _strongest_weights(body: Body) -> tuple[Int[np.ndarray, "V 8"], Float[np.ndarray, "V 8"]]:
    """Each vertex's bones and their weights, the strongest first."""
    all_weights = body.skin_weights[: body.vertex_count]
    bones = np.argsort(-all_weights, axis=1)[:, :INFLUENCES]
    weights = np.take_along_axis(all_weights, bones, 1).clip(0)
    return bones, weights / weights.sum(1, keepdims=True)


def _rigid_mesh(prop: Prop, times: np.ndarray) -> RigidMesh:
    return RigidMesh(prop.name, prop.mesh, Track(times, _without_flips(_quaternions(prop.rotations)), prop.positions))


def _camera(name: str, camera: Cameras, rotation: np.ndarray, translation: np.ndarray) -> Camera:
    to_world = rotation @ camera.rotation[0].T * (1, -1, -1)
    position = rotate(rotation, camera.positions[0]) + translation
    lens = (camera.focal[0], camera.centre[0], camera.size[0], camera.distortion[0])
    return Camera(name, _quaternions(to_world), position, *lens)


def _quaternions(rotations: Float[np.ndarray, "... 3 3"]) -> Float[np.ndarray, "... 4"]:
    return (
        Rotation.from_matrix(rotations.reshape(-1, 3, 3), assume_valid=True).as_quat().reshape(*rotations.shape[:-2], 4)
    )


def _without_flips(quaternions: Float[np.ndarray, "T ... 4"]) -> Float[np.ndarray, "T ... 4"]:
    """The same rotations with no change of sign, which some players would take the long way round."""
    flips = np.einsum("...i,...i->...", quaternions[1:], quaternions[:-1]) < 0
    is_flipped = np.logical_xor.accumulate(np.concatenate([np.zeros((1, *flips.shape[1:]), bool), flips]))
    return np.where(is_flipped[..., None], -quaternions, quaternions)
