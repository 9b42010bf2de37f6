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
    """Its longest animation, from each pose that may be its rest pose: as bound, with no rotations, and as saved."""
    ufbx = import_extra("ufbx", "fbx")
    with reading(path, "an FBX file", "Export it again, with its animation baked."):
        scene = ufbx.load_memory(path.read_bytes(), ignore_geometry=True, ignore_embedded=True)
        if not len(scene.anim_stacks):
            raise InputError("it holds no animation. Export it again, with its animation baked.")
        stack = max(map(_held, scene.anim_stacks), key=lambda own: own.time_end - own.time_begin)
        fps = scene.settings.frames_per_second
        nodes = sorted(map(_held, scene.nodes), key=lambda node: node.node_depth)
        number = {node.typed_id: index for index, node in enumerate(nodes)}
        parents = np.array([-1, *(number[_held(node.parent).typed_id] for node in nodes[1:])])
        count = round((stack.time_end - stack.time_begin) * fps) + 1
        check_points(count, len(nodes), bytes_each=128)
        times = (stack.time_begin + np.arange(count) / fps).tolist()
        anim = stack.anim
        local = np.stack([_matrices([node.evaluate_transform(anim, at) for at in times]) for node in nodes], axis=1)
        saved = _matrices([node.local_transform for node in nodes])
        unturned = saved.copy()
        unturned[:, :3, :3] = [_without_rotation(node) for node in nodes]
        bound = _chained(saved, parents)
        for bone in (bone for pose in map(_held, scene.poses) if pose.is_bind_pose for bone in pose.bone_poses):
            bound[number[_held(bone.bone_node).typed_id], :3] = np.transpose(bone.bone_to_world)
        names = tuple(node.name for node in nodes)
        world = _chained(local, parents)
        world[..., :3, 3] *= scene.settings.unit_meters
        rests = bound, _chained(unturned, parents), _chained(saved, parents)
        motions = [_motion(path, fps, names, parents, world, rest, scene.settings.unit_meters) for rest in rests]
        scene.free()
        return motions


def _held(element: Any) -> Any:
    """ufbx 0.0.5 hands out an element that it has handed out before without counting the reference, and so crashes."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(element))
    return element


def _matrices(transforms: list[Any]) -> Float[np.ndarray, "N 4 4"]:
    shifts, turns, scales = (np.array(part) for part in zip(*transforms, strict=True))
    matrices = np.tile(np.eye(4), (len(shifts), 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(turns).as_matrix() * scales[:, None]
    matrices[:, :3, 3] = shifts
    return matrices


def _without_rotation(node: Any) -> Float[np.ndarray, "3 3"]:
    """What is left is its joint orientation, which FBX calls the pre-rotation."""
    angles = next((prop.value_vec4[:3] for prop in node.props.props if prop.name == "PreRotation"), (0, 0, 0))
    return Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * np.array(node.local_transform.scale)


def _chained(local: Float[np.ndarray, "... N 4 4"], parents: np.ndarray) -> Float[np.ndarray, "... N 4 4"]:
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
    unit: float,
) -> Motion:
    now, then = (own[..., :3, :3] / np.linalg.norm(own[..., :3, :3], axis=-2, keepdims=True) for own in (world, rest))
    turned = now @ then.mT
    at = unit * rest[:, :3, 3]
    rotations = np.concatenate([turned[:, :1], turned[:, parents[1:]].mT @ turned[:, 1:]], axis=1)
    offsets = at - np.r_[np.zeros((1, 3)), at[parents[1:]]]
    return Motion(str(path), fps, names, parents, offsets, rotations, world[..., :3, 3])
