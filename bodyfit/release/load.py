"""Read this release's fits. It needs only NumPy, and DATASHEET.md describes the files.

    from load import load, takes

    for take in takes():
        fit = load(take["fit"])
        vertices = fit.vertices(fit.passed)          # (frames, V, 3), in metres
        for camera in fit.cameras:
            pixels = camera.project(vertices[0])     # (V, 2)

This file is part of bodyfit, under the Apache License 2.0.
"""

from __future__ import annotations  # Strangers may have an older Python.

import json
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).resolve().parent


def takes() -> list[dict[str, Any]]:
    """The rows of takes.json, with each `fit` as a full path."""
    rows = json.loads((FOLDER / "takes.json").read_text("utf-8"))
    return [{**row, "fit": FOLDER / row["fit"]} for row in rows]


def load(path: str | Path) -> Fit:
    """Read a `.fit.npz` file of this release."""
    return Fit(Path(path))


class Fit:
    """One person in one take. Each key of the file is an attribute, such as `joints`, `poses` and `passed`."""

    model: str
    betas: np.ndarray
    detail: np.ndarray
    poses: np.ndarray
    transl: np.ndarray

    def __init__(self, path: Path) -> None:
        self.path = path
        with np.load(path, allow_pickle=False) as arrays:
            for key, values in arrays.items():
                setattr(self, key, values if values.ndim else values.item())

    def __len__(self) -> int:
        return len(self.poses)

    @property
    def faces(self) -> np.ndarray:
        """(F, 3): the mesh's triangles, anticlockwise from outside."""
        return _body(self.model)["faces"]

    @cached_property
    def cameras(self) -> list[Camera]:
        """The take's cameras, in the order of the columns of `passed_by_camera`."""
        path = self.path.with_name(self.path.name.removesuffix(".fit.npz") + ".cameras.json")
        return [Camera(fields) for fields in json.loads(path.read_text("utf-8"))]

    def vertices(self, frames: Any = slice(None)) -> np.ndarray:
        """The mesh by linear blend skinning, as (frames, V, 3) in metres.

        Args:
            frames: A row of the fit, counted from 0, or a slice, a list or a mask of them. Each takes 150 kB.
        """
        body = _body(self.model)
        rows = np.atleast_1d(np.arange(len(self))[frames])
        unposed, joints = np.split(self._unposed_points, [-len(body["parents"])])
        weights = body["skin_weights"][: len(unposed)]
        vertices = np.empty((len(rows), len(unposed), 3), np.float32)
        for index, row in enumerate(rows):
            transforms = _bone_transforms(body, joints, self.poses[row])
            blended = (weights @ transforms.reshape(-1, 12).astype(np.float32)).reshape(-1, 3, 4)
            from_pelvis = np.einsum("vij,vj->vi", blended[..., :3], unposed) + blended[..., 3]
            vertices[index] = from_pelvis + joints[0] + self.transl[row]
        return vertices

    @cached_property
    def _unposed_points(self) -> np.ndarray:
        """This person's vertices and then their joints, in the body's bind pose."""
        body = _body(self.model)
        points = body["template"] + np.tensordot(self.betas, body["shape_directions"][: len(self.betas)], 1)
        points[: len(self.detail)] += self.detail
        return points


class Camera:
    """One camera. Each key of its entry in `.cameras.json` is an attribute."""

    rotation: np.ndarray
    translation: np.ndarray
    matrix: np.ndarray
    distortion: np.ndarray
    lens: str
    row_of_first_frame: float
    rows_per_frame: float

    def __init__(self, fields: dict[str, Any]) -> None:
        for key, value in fields.items():
            setattr(self, key, np.array(value) if isinstance(value, list) else value)

    def rows(self, frames: Any) -> np.ndarray:
        """The fit's row at each of these frames of the video. It may lie between two rows, or outside the fit."""
        return self.row_of_first_frame + self.rows_per_frame * np.asarray(frames)

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixels (..., 2) of points (..., 3) of the world, through the lens. They must be in the camera's view."""
        local = points @ self.rotation.T + self.translation
        ideal = local[..., :2] / local[..., 2:]
        squared = (ideal**2).sum(-1, keepdims=True)
        if self.lens == "fisheye":
            radius = np.sqrt(squared + 1e-12)
            angle = np.arctan(radius)
            distorted = ideal * angle / radius * np.polyval([*self.distortion[::-1], 1], angle**2)
        else:
            k1, k2, p1, p2, k3, k4, k5, k6 = self.distortion
            radial = np.polyval([k3, k2, k1, 1], squared) / np.polyval([k6, k5, k4, 1], squared)
            tangential = (1 if self.lens == "fit3d" else 2) * (ideal * (p2, p1)).sum(-1, keepdims=True)
            distorted = ideal * (radial + tangential) + squared * (p2, p1)
        return distorted * np.diag(self.matrix)[:2] + self.matrix[:2, 2]


@cache
def _body(model: str) -> dict[str, np.ndarray]:
    path = FOLDER / "bodies" / f"{model.partition(':')[0]}.npz"
    with np.load(path, allow_pickle=False) as arrays:
        body = dict(arrays)
    if body["model"] != model:
        raise ValueError(f"This fit is not of {path}. Use the load.py that came with it.")
    return body


def _bone_transforms(body: dict[str, np.ndarray], joints: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(bones, 3, 4): what takes each bone from the bind pose to a pose whose pelvis is at the origin.

    The bones are the joints' and then the twist helpers'. A helper carries the near half of a limb's segment, and is
    its joint's bone turned back by half of that joint's twist.
    """
    parents = body["parents"]
    hosts = body["twist_hosts"]
    local = _rotations(pose.astype(float))
    world = local.copy()
    places = np.zeros((len(parents), 3))
    for joint, parent in list(enumerate(parents))[1:]:
        world[joint] = world[parent] @ local[joint]
        places[joint] = places[parent] + world[parent] @ body["bind_turns"][parent] @ (joints[joint] - joints[parent])

    turns = local[hosts]
    axes = body["twist_axes"]
    sines = (axes * (turns - turns.swapaxes(1, 2))[:, [2, 0, 1], [1, 2, 0]]).sum(1)
    cosines = 1.0001 + np.trace(turns, axis1=1, axis2=2)  # The excess over 1 keeps a half turn defined.
    helpers = world[hosts] @ _rotations(-np.arctan2(sines, cosines)[:, None] * axes)

    rotations = np.concatenate([world, helpers]) @ body["bind_turns"]
    pivots = np.concatenate([np.arange(len(parents)), hosts])
    return np.concatenate([rotations, places[pivots, :, None] - rotations @ joints[pivots, :, None]], axis=2)


def _rotations(vectors: np.ndarray) -> np.ndarray:
    """Rodrigues' formula, from axis-angle vectors (N, 3) to matrices (N, 3, 3)."""
    half_turns = np.linalg.norm(vectors, axis=1)[:, None, None] / np.pi
    cross = np.cross(np.eye(3), vectors[:, None])
    return np.eye(3) + np.sinc(half_turns) * cross + np.sinc(half_turns / 2) ** 2 / 2 * cross @ cross
