"""Fits as skinned, animated meshes in binary glTF 2.0: Y up, in metres."""

import json
import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bodyfit.body.fit import Fit
from bodyfit.body.sites import vertex_normals
from bodyfit.body.skeleton import JOINT_COUNT, JOINT_NAMES, PARENTS, TWIST_HOSTS, bone_joints
from bodyfit.body.skinning import bone_orientations
from bodyfit.io.files import writing

INFLUENCES = 8
COMPONENTS = {"uint16": 5123, "uint32": 5125, "float32": 5126}
SHAPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}
VERTICES = 34962
INDICES = 34963


class _Buffer:
    def __init__(self) -> None:
        self.content = bytearray()
        self.views = list[dict]()
        self.accessors = list[dict]()

    def add(self, array: np.ndarray, target: int | None = None, bounded: bool = False) -> int:
        array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
        view = {"buffer": 0, "byteOffset": len(self.content), "byteLength": array.nbytes}
        accessor = {"bufferView": len(self.views), "count": len(array), "type": SHAPES[array.shape[1:]]}
        if bounded:
            accessor |= {"min": np.atleast_1d(array.min(0)).tolist(), "max": np.atleast_1d(array.max(0)).tolist()}
        self.content += array.tobytes()
        self.views.append(view | ({"target": target} if target else {}))
        self.accessors.append(accessor | {"componentType": COMPONENTS[array.dtype.name]})
        return len(self.accessors) - 1


def write_glb(path: Path, *fits: Fit, names: Sequence[str] = ("body",)) -> None:
    """One scene, with a mesh of each name. The twist helpers are bones of their own. glTF has no pose correctives."""
    buffer = _Buffer()
    parts = defaultdict[str, list](list)
    for name, fit in zip(names, fits, strict=True):
        start = (fit.first_frame - min(each.first_frame for each in fits)) / fit.fps
        _add_person(buffer, parts, name, replace(fit, up_axis=fits[0].up_axis).upright("+y"), start)
    document = {key: parts[key] for key in ("nodes", "meshes", "skins")} | {
        "asset": {"version": "2.0", "generator": "bodyfit"},
        "scene": 0,
        "scenes": [{"nodes": parts["roots"]}],
        "animations": [{"name": path.stem, "samplers": parts["samplers"], "channels": parts["channels"]}],
        "accessors": buffer.accessors,
        "bufferViews": buffer.views,
        "buffers": [{"byteLength": len(buffer.content)}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    with writing(path) as handle:
        handle.write(struct.pack("<4sII", b"glTF", 2, 28 + len(text) + len(buffer.content)))
        for kind, chunk in ((b"JSON", text), (b"BIN\0", buffer.content)):
            handle.write(struct.pack("<I4s", len(chunk), kind) + chunk)


def _add_person(buffer: _Buffer, parts: dict[str, list], title: str, fit: Fit, start: float) -> None:
    first = len(parts["nodes"])
    person = len(parts["meshes"])
    body, pose, shaped = fit.body, fit.pose(), fit.body.shaped(fit.betas)
    vertices = shaped[:-JOINT_COUNT]
    pivots = shaped[-JOINT_COUNT:][bone_joints()]
    parents = np.r_[PARENTS, TWIST_HOSTS]
    names = [*JOINT_NAMES, *(f"{JOINT_NAMES[host]}_twist" for host in TWIST_HOSTS)]

    # Each bone's frame is the world's in the bind pose, so that a bone's rotation is all that the skin needs.
    world = bone_orientations(pose.world, body.twist_axes) @ body.bind_turns
    local = np.concatenate([world[:, :1], world[:, parents[1:]].mT @ world[:, 1:]], axis=1)
    offsets = pivots - np.r_[np.zeros((1, 3)), pivots[parents[1:]]]
    nodes: list[dict[str, Any]] = [
        {"name": name, "translation": offset.tolist()}
        | ({"children": children} if (children := (first + np.flatnonzero(parents == bone)).tolist()) else {})
        for bone, (name, offset) in enumerate(zip(names, offsets, strict=True))
    ]
    unbinding = np.tile(np.eye(4), (len(nodes), 1, 1))
    unbinding[:, 3, :3] = -pivots  # Column by column.

    attributes = {"POSITION": buffer.add(vertices, VERTICES, bounded=True)}
    normals = vertex_normals(vertices, body.faces)
    attributes["NORMAL"] = buffer.add(np.where(normals.any(1, keepdims=True), normals, (0, 1, 0)), VERTICES)
    bones = np.argsort(-body.skin_weights[: len(vertices)], axis=1)[:, :INFLUENCES]
    weights = np.take_along_axis(body.skin_weights[: len(vertices)], bones, 1).clip(0)
    weights /= weights.sum(1, keepdims=True)
    for number, some in enumerate(np.split(np.arange(INFLUENCES), INFLUENCES // 4)):
        attributes[f"JOINTS_{number}"] = buffer.add((bones * (weights > 0))[:, some].astype(np.uint16), VERTICES)
        attributes[f"WEIGHTS_{number}"] = buffer.add(weights[:, some], VERTICES)
    primitive = {"attributes": attributes, "indices": buffer.add(body.faces.ravel().astype(np.uint32), INDICES)}

    times = buffer.add(start + np.arange(len(fit)) / fit.fps, bounded=True)
    tracks = [(0, "translation", pose.pelvis)]
    tracks += [(bone, "rotation", _continuous(local[:, bone])) for bone in range(len(nodes))]
    for bone, kind, track in tracks:
        parts["channels"].append({"sampler": len(parts["samplers"]), "target": {"node": first + bone, "path": kind}})
        parts["samplers"].append({"input": times, "output": buffer.add(track)})
    parts["roots"] += [first, first + len(nodes)]
    parts["nodes"] += [*nodes, {"name": title, "mesh": person, "skin": person}]
    parts["meshes"].append({"primitives": [primitive]})
    joints = list(range(first, first + len(nodes)))
    parts["skins"].append({"joints": joints, "inverseBindMatrices": buffer.add(unbinding)})


def _continuous(rotations: np.ndarray) -> np.ndarray:
    """Quaternions that never flip their sign, which some players would take the long way round."""
    quaternions = Rotation.from_matrix(rotations).as_quat()
    flips = np.r_[False, (quaternions[1:] * quaternions[:-1]).sum(1) < 0]
    return quaternions * (-1.0) ** flips.cumsum()[:, None]
