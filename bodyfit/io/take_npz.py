"""A take as it was fitted: its markers, keypoints and cameras, in metres and on one clock."""

from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.capture.take import MarkerFile, Markers, TakeData, Views
from bodyfit.geometry.projection import Cameras
from bodyfit.io.files import check_points, check_shapes, read_arrays, reading, write_arrays

EXPECTED = ("a take that bodyfit saved", "Give a .take.npz file, or run `bodyfit fit` again.")
VIEW_SHAPES = {
    "markers": "T K 3",
    "pixels": "T C N 2",
    "confidence": "T C N",
    "keypoint_names": "N",
    "camera_names": "C",
    "camera_rotation": "C 3 3",
}


def write_take(path: Path, take: TakeData) -> None:
    """Write a take atomically. Its depth images are not stored."""
    arrays: dict[str, Any] = {"name": take.name, "fps": take.fps, "first_frame": take.first_frame}
    arrays |= {"marker_labels": np.array(take.markers.labels, str), "markers": take.markers.positions}
    views = take.views
    if views:
        arrays |= {"keypoint_names": views.names, "pixels": views.pixels, "confidence": views.confidence}
        if views.clocks is not None:
            arrays["camera_clocks"] = views.clocks
        arrays |= {f"camera_{key}": value for key, value in views.cameras._asdict().items()}
        arrays["camera_names"] = views.camera_names
    write_arrays(path, arrays)


def read_stored_take(path: Path) -> TakeData:
    """Read what `write_take` wrote. Raises `InputError` if it is damaged."""
    with reading(path, *EXPECTED):
        arrays = read_arrays(path)
        views = None
        if "pixels" in arrays:
            check_shapes(arrays, VIEW_SHAPES)
            cameras = Cameras(*(arrays[f"camera_{key}"] for key in Cameras._fields))
            camera_names = tuple(arrays["camera_names"].tolist())
            names = tuple(arrays["keypoint_names"].tolist())
            views = Views(
                cameras, camera_names, names, arrays["pixels"], arrays["confidence"], arrays.get("camera_clocks")
            )
        file = _marker_file(arrays)
        return TakeData(str(arrays["name"]), file.fps, file.first_frame, file.markers, views)


def read_take_markers(path: Path) -> MarkerFile:
    """The markers of a stored take, as if they came from a marker file."""
    with reading(path, *EXPECTED):
        return _marker_file(read_arrays(path))


def _marker_file(arrays: dict[str, np.ndarray]) -> MarkerFile:
    check_shapes(arrays, {"markers": "T K 3", "marker_labels": "K"})
    check_points(*arrays["markers"].shape[:2])
    markers = Markers(tuple(map(str, arrays["marker_labels"].tolist())), arrays["markers"])
    return MarkerFile(markers, float(arrays["fps"]), int(arrays["first_frame"]), "m")
