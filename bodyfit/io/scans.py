"""Body scans and meshes, through trimesh."""

from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from bodyfit.capture.errors import InputError
from bodyfit.capture.wording import count_phrase
from bodyfit.io.files import check_size, reading, writing

SCAN_SUFFIXES = (".ply", ".obj", ".stl", ".glb")
KEPT_POINTS = 80_000
FEWEST_POINTS = 500


def read_scan(path: Path) -> Float[np.ndarray, "N 3"]:
    """Read up to `KEPT_POINTS` points spread over a scan, in its own axes and unit.

    Textures and other files that it names are not opened.

    Raises:
        InputError: It is damaged, of another format, or too sparse. The message names the file.
    """
    import trimesh

    with reading(path, "a scan", "Export it as PLY, OBJ, STL or GLB."), path.open("rb") as handle:
        if path.suffix.lower() not in SCAN_SUFFIXES:
            raise InputError("a scan must be a PLY, OBJ, STL or GLB file.")
        scene = trimesh.load_scene(handle, path.suffix[1:].lower(), resolver={}, process=False, skip_materials=True)
        parts: list[Any] = [part for part in scene.dump() if len(getattr(part, "vertices", ()))]
        if any(part.vertices.shape[1:] != (3,) for part in parts):
            raise InputError("not all of its points have three coordinates. Export the scan again.")
        meshes = [part for part in parts if len(getattr(part, "faces", ()))]
        if meshes:
            check_size(72 * sum(len(mesh.faces) for mesh in meshes))
            corners = np.concatenate([mesh.vertices[mesh.faces] for mesh in meshes])
            points = on_triangles(corners[np.isfinite(corners).all((1, 2))])
        else:
            points = np.concatenate([np.zeros((0, 3)), *(part.vertices for part in parts)])
            points = np.random.default_rng(0).permutation(points[np.isfinite(points).all(1) & points.any(1)])
        if len(points) < FEWEST_POINTS:
            raise InputError(f"it has {count_phrase(len(points), 'point')}, and a body takes at least {FEWEST_POINTS}.")
        return points[:KEPT_POINTS]


def write_mesh(path: Path, vertices: Float[np.ndarray, "V 3"], faces: Int[np.ndarray, "F 3"]) -> None:
    """Write a mesh atomically, in the format that the path's suffix names."""
    import trimesh

    with writing(path) as handle:
        trimesh.Trimesh(vertices, faces, process=False).export(handle, file_type=path.suffix[1:])


def on_triangles(corners: Float[np.ndarray, "F 3 3"]) -> Float[np.ndarray, "N 3"]:
    """`KEPT_POINTS` points drawn uniformly by area from some triangles, the same on every call."""
    rng = np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(*np.diff(corners, axis=1).swapaxes(0, 1)), axis=1)
    if not 0 < areas.sum() < np.inf:
        raise InputError("its triangles have no area. Export the scan again.")
    chosen = corners[rng.choice(len(corners), KEPT_POINTS, p=areas / areas.sum())]
    return np.einsum("nc,nci->ni", rng.dirichlet(np.ones(3), KEPT_POINTS), chosen)
