"""What a release holds of one fit and of its body. Only what is named here leaves the lab."""

import io
import json
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.body.model import Body, default_body
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_NAMES, PARENTS, TWIST_HOSTS
from bodyfit.calibration.models.conversion import convert_fit
from bodyfit.capture.errors import InputError
from bodyfit.geometry.arrays import summarise_finite
from bodyfit.geometry.projection import FISHEYE, FIT3D, OPENCV, lens_kinds
from bodyfit.io.camera_fields import matrix_of
from bodyfit.io.files import file_name
from bodyfit.io.video import Footage, by_frame, images_in
from bodyfit.release.folder import ReleaseFolder
from bodyfit.release.pseudonyms import Pseudonyms
from bodyfit.report.pictures import footage_of
from bodyfit.session.judging import Review
from bodyfit.session.saved import FIT_SUFFIX, SavedFit

PUBLIC_SETTINGS = ("bodyfit", "frames", "schedule")
"""The others hold paths, commands, notes and what was said of the subject."""
BODY_ARRAYS = ("template", "shape_directions", "skin_weights", "faces", "bind_turns", "twist_axes")
LENS_NAMES = {OPENCV: "opencv", FISHEYE: "fisheye", FIT3D: "fit3d"}

type Footages = Mapping[int, tuple[str, Footage]]
"""By camera index: where the release has a video, and the original."""


def put_body(folder: ReleaseFolder, body: Body) -> None:
    """Write a shipped body, with all that `load.py` needs to pose it."""
    assert not body.source, "A user's own model is licensed to them alone."
    arrays = {name: getattr(body, name) for name in BODY_ARRAYS}
    arrays |= {"model": body.identity, "joint_names": JOINT_NAMES, "parents": PARENTS, "twist_hosts": TWIST_HOSTS}
    folder.put(f"bodies/{body.name}.npz", _npz(arrays))


def put_footage(folder: ReleaseFolder, saved: SavedFit, names: Pseudonyms) -> Footages:
    """Copy a take's videos, or its folders of images.

    Raises:
        InputError: They are no longer where they were.
    """
    videos = footage_of(saved)
    views = saved.take.views
    if views and saved.record.get("videos") and not videos:
        raise InputError(f"{saved.record['videos'][0]['path']}: the videos of {saved.name} are gone. Put them back.")
    copies = {}
    for camera, footage in videos.items():
        assert views is not None
        name = f"footage/{_place(saved, names)}/{file_name(names.text(views.camera_names[camera]))}"
        if footage.path.is_dir():
            for frame, path in by_frame(images_in(footage.path)).items():
                folder.copy(f"{name}/{frame:06}{path.suffix.lower()}", path)
        else:
            name += footage.path.suffix.lower()
            folder.copy(name, footage.path)
        copies[camera] = (name, footage)
    return copies


def put_fit(folder: ReleaseFolder, review: Review, names: Pseudonyms, footages: Footages) -> dict[str, Any]:
    """Write a fit and its cameras. One in a licensed model is converted to the default body.

    Returns:
        Its row of `takes.json`.
    """
    saved = review.saved
    fit = saved.fit
    conversion_mm = None
    if fit.body.source:
        fit, distance, _ = convert_fit(fit, default_body())
        conversion_mm = 1000 * distance
    camera_names = saved.take.views.camera_names if saved.take.views else ()
    passed = review.passed()
    by_camera = np.array([review.passed(name) for name in camera_names], bool).reshape(-1, len(fit)).T
    arrays = _public_arrays(fit, saved, names) | {"passed": passed, "passed_by_camera": by_camera}
    stem = f"fits/{_place(saved, names)}"
    folder.put(stem + FIT_SUFFIX, _npz(arrays))
    cameras = [_camera(saved, index, names, footages) for index in range(len(camera_names))]
    folder.put_json(f"{stem}.cameras.json", cameras)

    quality = saved.summary.quality
    figures = {
        "residual_mm": quality.residual_mm,
        "body_reprojection_px": quality.body_reprojection_px,
        "hand_reprojection_px": quality.hand_reprojection_px,
        "joint_error_mm": summarise_finite(np.median, 1000 * fit.joint_error[passed, :BODY_JOINT_COUNT]),
        "conversion_mm": conversion_mm,
    }
    return {
        "fit": stem + FIT_SUFFIX,
        "subject": names.subject(saved.place.subject),
        "take": names.text(saved.path.parent.name),
        "body": fit.body.name,
        "frames": len(fit),
        "fps": fit.fps,
        "passed_frames": int(passed.sum()),
        "rejected_frames": int(review.rejected.sum()),
        "flagged_frames": int(np.count_nonzero(fit.status)),
        "reviewed": any(mark.verdict != "noted" for mark in review.marks),
        "markers": len(fit.marker_labels),
        "cameras": len(cameras),
        "scanned": saved.subject.scan is not None,
        "has_floor": fit.has_floor,
    } | {key: value and round(value, 2) for key, value in figures.items()}


def _place(saved: SavedFit, names: Pseudonyms) -> str:
    return f"{file_name(names.text(saved.path.parent.name))}/{file_name(names.subject(saved.place.subject))}"


def _public_arrays(fit: Fit, saved: SavedFit, names: Pseudonyms) -> dict[str, Any]:
    settings = {key: saved.record[key] for key in PUBLIC_SETTINGS if key in saved.record}
    labels = {
        key: np.array([names.text(label) for label in getattr(fit, key).tolist()], str)
        for key in ("marker_labels", "prop_names", "prop_marker_labels")
    }
    public = replace(fit, settings=json.dumps(settings))
    return {field.name: getattr(public, field.name) for field in fields(Fit)} | labels


def _camera(saved: SavedFit, index: int, names: Pseudonyms, footages: Footages) -> dict[str, Any]:
    views = saved.take.views
    assert views is not None
    cameras = views.cameras
    kind = int(lens_kinds(cameras)[index])
    name, footage = footages.get(index, (None, None))
    fps, offset = (saved.fit.fps, 0) if views.clocks is None else views.clocks[index]
    fps = float((footage and footage.fps) or fps)
    return {
        "name": names.text(views.camera_names[index]),
        "size": cameras.size[index].astype(int).tolist(),
        "matrix": matrix_of(cameras.focal[index], cameras.centre[index]).tolist(),
        "lens": LENS_NAMES[kind],
        "distortion": np.r_[cameras.distortion[index], np.zeros(3)][: 4 if kind == FISHEYE else 8].tolist(),
        "rotation": cameras.rotation[index].tolist(),
        "translation": cameras.translation[index].tolist(),
        "fps": fps,
        "row_of_first_frame": float(offset * saved.fit.fps - saved.first_row),
        "rows_per_frame": saved.fit.fps / fps,
        "footage": name,
    }


def _npz(arrays: Mapping[str, Any]) -> bytes:
    """The same arrays always give the same bytes."""
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()
