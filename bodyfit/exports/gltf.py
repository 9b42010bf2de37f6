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
from bodyfit.body.model import Body
from bodyfit.body.sites import vertex_normals
from bodyfit.body.skeleton import JOINT_COUNT, JOINT_NAMES, PARENTS, TWIST_HOSTS, bone_joints
from bodyfit.body.skinning import bone_orientations
from bodyfit.io.files import writing

INFLUENCES = 8
"""Bones that each vertex keeps, in glTF's sets of four."""
COMPONENT_TYPES = {"uint16": 5123, "uint32": 5125, "float32": 5126}
ACCESSOR_TYPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}
ARRAY_BUFFER = 34962
ELEMENT_ARRAY_BUFFER = 34963


class _Buffer:
    """The file's binary chunk, with a buffer view and an accessor for each array in it."""

    def __init__(self) -> None:
        self.content = bytearray()
        self.views = list[dict]()
        self.accessors = list[dict]()

    def add(self, array: np.ndarray, target: int | None = None, bounded: bool = False) -> int:
        """Append an array, and return its accessor's index. `bounded` adds the range that positions and times need."""
        array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
        view = {"buffer": 0, "byteOffset": len(self.content), "byteLength": array.nbytes}
        accessor = {"bufferView": len(self.views), "count": len(array), "type": ACCESSOR_TYPES[array.shape[1:]]}
        if bounded:
            accessor |= {"min": np.atleast_1d(array.min(0)).tolist(), "max": np.atleast_1d(array.max(0)).tolist()}
        self.content += array.tobytes()
        self.views.append(view | ({"target": target} if target else {}))
        self.accessors.append(accessor | {"componentType": COMPONENT_TYPES[array.dtype.name]})
        return len(self.accessors) - 1


def write_glb(path: Path, *fits: Fit, names: Sequence[str] = ("body",)) -> None:
    """Write one scene with a skinned mesh for each fit, and one animation of them all.

    The twist helpers are bones of their own. glTF has no pose correctives, so a model's are left out.

    Args:
        path: The .glb file to write.
        fits: Of the people in one take. The animation starts with the earliest.
        names: Of each fit's mesh.
    """
    buffer = _Buffer()
    parts = defaultdict[str, list](list)
    for name, fit in zip(names, fits, strict=True):
        start = (fit.first_frame - min(other.first_frame for other in fits)) / fit.fps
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
    """Add a skeleton, a mesh, a skin and their tracks to the document's lists. The tracks begin at `start` seconds."""
    first_node = len(parts["nodes"])
    person = len(parts["meshes"])
    body = fit.body
    shaped = body.shaped(fit.betas)
    pivots = shaped[-JOINT_COUNT:][bone_joints()]
    parents = np.r_[PARENTS, TWIST_HOSTS]
    nodes = _bone_nodes(pivots, parents, first_node)
    parts["meshes"].append({"primitives": [_skinned_primitive(buffer, body, shaped[:-JOINT_COUNT])]})

    # Each bone's frame is the world's in the bind pose, so that a bone's rotation is all that the skin needs.
    pose = fit.pose()
    world = bone_orientations(pose.world, body.twist_axes) @ body.bind_turns
    local = np.concatenate([world[:, :1], world[:, parents[1:]].mT @ world[:, 1:]], axis=1)
    times = buffer.add(start + np.arange(len(fit)) / fit.fps, bounded=True)
    tracks = [(0, "translation", pose.pelvis)]
    tracks += [(bone, "rotation", _continuous_quaternions(local[:, bone])) for bone in range(len(nodes))]
    for bone, kind, track in tracks:
        target = {"node": first_node + bone, "path": kind}
        parts["channels"].append({"sampler": len(parts["samplers"]), "target": target})
        parts["samplers"].append({"input": times, "output": buffer.add(track)})

    mesh_node = first_node + len(nodes)
    inverse_binds = np.tile(np.eye(4), (len(nodes), 1, 1))
    inverse_binds[:, 3, :3] = -pivots  # glTF's matrices are column-major.
    parts["roots"] += [first_node, mesh_node]
    parts["nodes"] += [*nodes, {"name": title, "mesh": person, "skin": person}]
    parts["skins"].append(
        {"joints": list(range(first_node, mesh_node)), "inverseBindMatrices": buffer.add(inverse_binds)}
    )


def _bone_nodes(pivots: np.ndarray, parents: np.ndarray, first_node: int) -> list[dict[str, Any]]:
    names = [*JOINT_NAMES, *(f"{JOINT_NAMES[host]}_twist" for host in TWIST_HOSTS)]
    offsets = pivots - np.r_[np.zeros((1, 3)), pivots[parents[1:]]]
    nodes = []
    for bone, (name, offset) in enumerate(zip(names, offsets, strict=True)):
        node = {"name": name, "translation": offset.tolist()}
        children = first_node + np.flatnonzero(parents == bone)
        if len(children):
            node["children"] = children.tolist()
        nodes.append(node)
    return nodes


def _skinned_primitive(buffer: _Buffer, body: Body, vertices: np.ndarray) -> dict[str, Any]:
    attributes = {"POSITION": buffer.add(vertices, ARRAY_BUFFER, bounded=True)}
    normals = vertex_normals(vertices, body.faces)
    attributes["NORMAL"] = buffer.add(np.where(normals.any(1, keepdims=True), normals, (0, 1, 0)), ARRAY_BUFFER)
    bones = np.argsort(-body.skin_weights[: len(vertices)], axis=1)[:, :INFLUENCES]
    weights = np.take_along_axis(body.skin_weights[: len(vertices)], bones, 1).clip(0)
    weights /= weights.sum(1, keepdims=True)
    bones = np.where(weights > 0, bones, 0).astype(np.uint16)
    for number, columns in enumerate(np.split(np.arange(INFLUENCES), INFLUENCES // 4)):
        attributes[f"JOINTS_{number}"] = buffer.add(bones[:, columns], ARRAY_BUFFER)
        attributes[f"WEIGHTS_{number}"] = buffer.add(weights[:, columns], ARRAY_BUFFER)
    return {"attributes": attributes, "indices": buffer.add(body.faces.ravel().astype(np.uint32), ELEMENT_ARRAY_BUFFER)}


def _continuous_quaternions(rotations: np.ndarray) -> np.ndarray:
    """Quaternions that never flip their sign, which some players would take the long way round."""
    quaternions = Rotation.from_matrix(rotations).as_quat()
    flips = np.r_[False, (quaternions[1:] * quaternions[:-1]).sum(1) < 0]
    return quaternions * (-1.0) ** flips.cumsum()[:, None]
