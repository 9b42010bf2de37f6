"""bodyfit, through `bodyfit.fit`."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import trimesh
from common import subject_of

import bodyfit
from bodyfit.body.detail import own_body
from bodyfit.body.skinning import pose_points, t_pose, vertex_levers
from bodyfit.io.masks import write_mask
from scoreboard.recording import Failure, Recording, Result


def run(recording: Recording, settings: Mapping[str, float], fill_gaps: bool) -> Result:
    """The settings are lambdas. Gap prediction is part of the temporal term, so without it that term is off."""
    lambdas = dict(settings) if fill_gaps else {**settings, "temporal": 0}
    fitted = fit(recording, lambdas)
    barefoot = own_body(subject_of(fitted).changed(sole_mm=0))
    return result_of(fitted, recording)._replace(
        t_pose=pose_points(barefoot, vertex_levers(barefoot, fitted.betas), t_pose()),
        floor=fitted.floor if fitted.has_floor else None,
        feet_down=fitted.contact[:, :4].reshape(-1, 2, 2).any(2),
    )


def fit(recording: Recording, lambdas: Mapping[str, float]) -> bodyfit.Fit:
    """With its repair of markers and views switched off, since the rivals have none."""
    given = {}
    if recording.labels:
        given |= {"markers": recording.markers, "labels": recording.labels}
    if recording.views:
        cameras, names, keypoints = recording.views
        given |= {"cameras": cameras, "keypoint_names": names, "keypoints": keypoints}
    with tempfile.TemporaryDirectory() as scratch:
        if recording.scan is not None:
            given["scan"] = Path(scratch, "scan.ply")
            trimesh.PointCloud(recording.scan).export(given["scan"])
        for camera, masks in enumerate(recording.masks, 1):
            given["masks"] = Path(scratch, "masks")
            for frame, mask in zip(recording.mesh_frames, masks, strict=True):
                write_mask(given["masks"], f"cam{camera}", frame, mask)
        try:
            return bodyfit.fit(fps=recording.fps, lambdas=lambdas, repair=False, jobs=1, **given)
        except bodyfit.BodyfitError as error:
            raise Failure(str(error)) from error


def result_of(fit: bodyfit.Fit, recording: Recording) -> Result:
    sites = np.full(recording.markers.shape, np.nan)
    sites[:, [recording.labels.index(label) for label in fit.marker_labels]] = fit.markers
    shape = pose_points(fit.body, vertex_levers(fit.body, fit.betas), t_pose())
    return Result(fit.vertices(recording.mesh_frames), fit.faces, shape, fit.joints, sites)
