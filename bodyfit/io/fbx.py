"""FBX animation, through ufbx, which opens no other file."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from bodyfit.capture.errors import InputError
from bodyfit.capture.extras import import_extra
from bodyfit.capture.motion import Motion
from bodyfit.io.files import check_points, reading


def read_fbx(path: Path) -> list[Motion]:
    """Read an FBX file's longest animation, in metres.

    Returns:
        The same motion three times, from each pose that may be its rest pose: as bound, with no rotations, and as
        saved.

    Raises:
        InputError: It is damaged or has no animation, or the `fbx` extra is not installed.
    """
    ufbx = import_extra("ufbx", "fbx")
    with reading(path, "an FBX file", "Export it again, with its animation baked."):
        scene = ufbx.load_memory(path.read_bytes(), ignore_geometry=True, ignore_embedded=True)
        if not len(scene.anim_stacks):
            raise InputError("it holds no animation. Export it again, with its animation baked.")
        fps = scene.settings.frames_per_second
        metres_per_unit = scene.settings.unit_meters
        nodes = sorted(map(_held, scene.nodes), key=lambda node: node.node_depth)
        names = tuple(node.name for node in nodes)
        index_of = {node.typed_id: index for index, node in enumerate(nodes)}
        parents = np.array([-1, *(index_of[_held(node.parent).typed_id] for node in nodes[1:])])
        world = _to_world(_sample_animation(scene, nodes, fps), parents)
        world[..., :3, 3] *= metres_per_unit
        rest_poses = _rest_poses(scene, nodes, parents, index_of)
        motions = [_motion(path, fps, names, parents, world, rest, metres_per_unit) for rest in rest_poses]
        scene.free()
        return motions


def _sample_animation(scene: Any, nodes: list[Any], fps: float) -> Float[np.ndarray, "T N 4 4"]:
    """The nodes' local transforms in every frame of the longest animation."""
    stack = max(map(_held, scene.anim_stacks), key=lambda stack: stack.time_end - stack.time_begin)
    frame_count = round((stack.time_end - stack.time_begin) * fps) + 1
    check_points(frame_count, len(nodes), bytes_each=128)
    times = (stack.time_begin + np.arange(frame_count) / fps).tolist()
    animation = stack.anim
    return np.stack([_matrices([node.evaluate_transform(animation, time) for time in times]) for node in nodes], axis=1)


def _rest_poses(
    scene: Any, nodes: list[Any], parents: np.ndarray, index_of: dict[int, int]
) -> list[Float[np.ndarray, "N 4 4"]]:
    saved = _matrices([node.local_transform for node in nodes])
    unrotated = saved.copy()
    unrotated[:, :3, :3] = [_without_rotation(node) for node in nodes]
    bound = _to_world(saved, parents)
    for pose in map(_held, scene.poses):
        if pose.is_bind_pose:
            for bone in pose.bone_poses:
                bound[index_of[_held(bone.bone_node).typed_id], :3] = np.transpose(bone.bone_to_world)
    return [bound, _to_world(unrotated, parents), _to_world(saved, parents)]


def _held(element: Any) -> Any:
    """ufbx 0.0.5 hands out an element that it has handed out before without counting the reference, and so crashes."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(element))
    return element


def _matrices(transforms: list[Any]) -> Float[np.ndarray, "N 4 4"]:
    translations, quaternions, scales = map(np.array, zip(*transforms, strict=True))
    matrices = np.tile(np.eye(4), (len(translations), 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(quaternions).as_matrix() * scales[:, None]
    matrices[:, :3, 3] = translations
    return matrices


def _without_rotation(node: Any) -> Float[np.ndarray, "3 3"]:
    """A node's scale and its joint orientation, which FBX calls the pre-rotation."""
    angles = next((prop.value_vec4[:3] for prop in node.props.props if prop.name == "PreRotation"), (0, 0, 0))
    return Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * np.array(node.local_transform.scale)


def _to_world(local: Float[np.ndarray, "... N 4 4"], parents: np.ndarray) -> Float[np.ndarray, "... N 4 4"]:
    world = local.copy()
    for node, parent in list(enumerate(parents))[1:]:
        world[..., node, :, :] = world[..., parent, :, :] @ local[..., node, :, :]
    return world


def _motion(
    path: Path,
    fps: float,
    names: tuple[str, ...],
    parents: np.ndarray,
    world: np.ndarray,
    rest: np.ndarray,
    metres_per_unit: float,
) -> Motion:
    def orientations(transforms: np.ndarray) -> np.ndarray:
        return transforms[..., :3, :3] / np.linalg.norm(transforms[..., :3, :3], axis=-2, keepdims=True)

    from_rest = orientations(world) @ orientations(rest).mT
    rest_positions = metres_per_unit * rest[:, :3, 3]
    rotations = np.concatenate([from_rest[:, :1], from_rest[:, parents[1:]].mT @ from_rest[:, 1:]], axis=1)
    offsets = rest_positions - np.r_[np.zeros((1, 3)), rest_positions[parents[1:]]]
    return Motion(str(path), fps, names, parents, offsets, rotations, world[..., :3, 3])
