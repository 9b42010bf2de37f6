"""A scene as binary glTF 2.0."""

import json
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bodyfit.capture.errors import InputError
from bodyfit.exports.scene import (
    BONE_NAMES,
    BONE_PARENTS,
    FURTHEST,
    INFLUENCES,
    NEAREST,
    PROP_COLOUR,
    ROUGHNESS,
    SKIN_COLOUR,
    Camera,
    Character,
    RigidMesh,
    Scene,
    surface_normals,
)
from bodyfit.geometry.meshes import Mesh
from bodyfit.io.files import writing

COMPONENT_TYPES = {"uint16": 5123, "uint32": 5125, "float32": 5126}
ACCESSOR_TYPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}
ARRAY_BUFFER = 34962
ELEMENT_ARRAY_BUFFER = 34963
LARGEST_FILE = 2**32 - 1
"""Bytes, which the header counts in 32 bits."""


def write_glb(path: Path, scene: Scene) -> None:
    """Write a scene with one animation of everything in it.

    Raises:
        InputError: It is too long for the format.
    """
    document = _Document()
    for character in scene.characters:
        document.add_character(character)
    for prop in scene.props:
        document.add_prop(prop)
    for camera in scene.cameras:
        document.add_camera(camera)
    text = json.dumps(document.as_json(scene.name)).encode()
    text += b" " * (-len(text) % 4)
    size = 28 + len(text) + len(document.content)
    if size > LARGEST_FILE:
        raise InputError(f"{path} would be over the 4 GB that a .glb can hold. Use --frames or --fps, or export USD.")
    with writing(path) as handle:
        handle.write(struct.pack("<4sII", b"glTF", 2, size))
        for kind, chunk in ((b"JSON", text), (b"BIN\0", document.content)):
            handle.write(struct.pack("<I4s", len(chunk), kind))
            handle.write(chunk)


class _Document:
    """glTF's lists of objects, which refer to each other by index, and the binary chunk that holds their arrays."""

    def __init__(self) -> None:
        self.lists = defaultdict[str, list](list)
        self.content = bytearray()
        self.roots = list[int]()
        self.samplers = list[dict]()
        self.channels = list[dict]()

    def as_json(self, name: str) -> dict[str, Any]:
        return self.lists | {
            "asset": {"version": "2.0", "generator": "bodyfit"},
            "scene": 0,
            "scenes": [{"name": name, "nodes": self.roots}],
            "animations": [{"name": name, "samplers": self.samplers, "channels": self.channels}],
            "buffers": [{"byteLength": len(self.content)}],
        }

    def add_character(self, character: Character) -> None:
        first = len(self.lists["nodes"]) + 1
        # Without a node of its own above each skeleton, Blender joins everyone's bones in one armature.
        rig = self._add("nodes", {"name": f"{character.name}_skeleton", "children": [first]})
        times = self._array(character.track.times, bounded=True)
        for bone, (name, rest) in enumerate(zip(BONE_NAMES, character.rests, strict=True)):
            rotation = Rotation.from_matrix(rest[:3, :3]).as_quat()
            node = {"name": name, "rotation": rotation.tolist(), "translation": rest[:3, 3].tolist()}
            children = (first + np.flatnonzero(bone == BONE_PARENTS)).tolist()
            self._add("nodes", node | ({"children": children} if children else {}))
            self._animate(first + bone, "rotation", times, character.track.rotations[:, bone])
        self._animate(first, "translation", times, character.track.positions)
        if not character.present.all():  # Without extensions, glTF can hide a node only by shrinking it.
            self._animate(first, "scale", times, np.outer(character.present, np.ones(3)), "STEP")
        skin = {
            "name": f"{character.name}_skeleton",
            "joints": list(range(first, first + len(BONE_NAMES))),
            "inverseBindMatrices": self._array(_inverse(character.binds).mT),  # Column-major.
        }
        bones = np.where(character.weights > 0, character.influences, 0).astype(np.uint16)
        attributes = {}
        for number, columns in enumerate(np.split(np.arange(INFLUENCES), INFLUENCES // 4)):
            attributes[f"JOINTS_{number}"] = self._array(bones[:, columns], ARRAY_BUFFER)
            attributes[f"WEIGHTS_{number}"] = self._array(character.weights[:, columns], ARRAY_BUFFER)
        mesh = self._mesh(character.name, character.mesh, SKIN_COLOUR, attributes)
        skinned = {"name": character.name, "mesh": mesh, "skin": self._add("skins", skin)}
        self.roots += [rig, self._add("nodes", skinned)]

    def add_prop(self, prop: RigidMesh) -> None:
        track = prop.track
        at_first = {"rotation": track.rotations[0].tolist(), "translation": track.positions[0].tolist()}
        mesh = self._mesh(prop.name, prop.mesh, PROP_COLOUR, {})
        node = self._add("nodes", {"name": prop.name, "mesh": mesh} | at_first)
        times = self._array(track.times, bounded=True)
        self._animate(node, "rotation", times, track.rotations)
        self._animate(node, "translation", times, track.positions)
        self.roots.append(node)

    def add_camera(self, camera: Camera) -> None:
        """glTF has no principal point or distortion, so the whole calibration goes in `extras` too."""
        width, height = (camera.size / camera.focal).tolist()
        lens = {"yfov": 2 * np.arctan(height / 2), "aspectRatio": width / height, "znear": NEAREST, "zfar": FURTHEST}
        extras = {key: getattr(camera, key).tolist() for key in ("focal", "centre", "size", "distortion")}
        index = self._add(
            "cameras", {"name": camera.name, "type": "perspective", "perspective": lens, "extras": extras}
        )
        place = {"rotation": camera.rotation.tolist(), "translation": camera.position.tolist()}
        self.roots.append(self._add("nodes", {"name": camera.name, "camera": index} | place))

    def _add(self, kind: str, entry: dict[str, Any]) -> int:
        self.lists[kind].append(entry)
        return len(self.lists[kind]) - 1

    def _array(self, array: np.ndarray, target: int | None = None, bounded: bool = False) -> int:
        """Append an array, and return its accessor's index. `bounded` adds the range that positions and times need."""
        array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
        view = {"buffer": 0, "byteOffset": len(self.content), "byteLength": array.nbytes}
        self.content += array.tobytes()
        accessor = {
            "bufferView": self._add("bufferViews", view | ({"target": target} if target else {})),
            "count": len(array),
            "type": ACCESSOR_TYPES[array.shape[1:]],
            "componentType": COMPONENT_TYPES[array.dtype.name],
        }
        if bounded:
            accessor |= {"min": np.atleast_1d(array.min(0)).tolist(), "max": np.atleast_1d(array.max(0)).tolist()}
        return self._add("accessors", accessor)

    def _animate(self, node: int, kind: str, times: int, values: np.ndarray, interpolation: str = "LINEAR") -> None:
        self.channels.append({"sampler": len(self.samplers), "target": {"node": node, "path": kind}})
        self.samplers.append({"input": times, "output": self._array(values), "interpolation": interpolation})

    def _mesh(self, name: str, mesh: Mesh, colour: tuple[float, ...], attributes: dict[str, int]) -> int:
        surface = {
            "POSITION": self._array(mesh.vertices, ARRAY_BUFFER, bounded=True),
            "NORMAL": self._array(surface_normals(mesh), ARRAY_BUFFER),
        }
        matte = {"baseColorFactor": [*colour, 1], "metallicFactor": 0, "roughnessFactor": ROUGHNESS}
        primitive = {
            "attributes": surface | attributes,
            "indices": self._array(mesh.faces.ravel().astype(np.uint32), ELEMENT_ARRAY_BUFFER),
            "material": self._add("materials", {"name": name, "pbrMetallicRoughness": matte}),
        }
        return self._add("meshes", {"name": name, "primitives": [primitive]})


def _inverse(transforms: np.ndarray) -> np.ndarray:
    """With the last row exact, as glTF demands."""
    inverse = np.linalg.inv(transforms)
    inverse[:, 3] = (0, 0, 0, 1)
    return inverse
