"""What a saved fit's hands are scored against. The keypoints that it was fitted to flatter it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import JOINT_NAMES
from bodyfit.capture.errors import InputError
from bodyfit.capture.records import Record
from bodyfit.capture.rig import Rig
from bodyfit.capture.take import Markers, TakeData, Views
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.views import on_clock
from bodyfit.evaluation.measures import hand_reprojection, on_hands
from bodyfit.io.files import naming
from bodyfit.pipeline.solve import fit_clean_take
from bodyfit.pipeline.sources import Source, read_any_keypoints
from bodyfit.session.saved import SavedFit

FITTED = "the fitted detections"
SECOND = "a second detector"
UNSEEN = "cameras left out of the fit"
UNSEEN_SECONDS = 2.0
UNSEEN_STRETCHES = 3


class Scoring(Record):
    """The user's choice of what to score the hands against."""

    second_keypoints: str | None = None
    """A path, in which {take} and {subject} stand for their names."""
    unseen_camera: bool = False
    """Whether each camera is scored on a fit that was made without it."""

    def second_file(self, saved: SavedFit) -> Path | None:
        return saved.named_file(self.second_keypoints) if self.second_keypoints else None


class HandScore(NamedTuple):
    """The reprojection error of each hand's joints in pixels, NaN where there is none."""

    errors: Float[np.ndarray, "T C 2 21"]
    views: Views
    """Those that it was scored in."""
    basis: str
    """What it was scored against, in words to show."""
    shortfall: str = ""
    """Why that is not what was asked for, if it is not."""


def hand_score(saved: SavedFit, scoring: Scoring) -> HandScore | None:
    """Score a fit's hands as asked, as far as the take and any second file allow. None if it has no views."""
    take = saved.take
    if take.views is None:
        return None
    path = scoring.second_file(saved)
    second = None
    shortfall = ""
    try:
        second = path and _second_views(saved, take.views, path)
    except InputError as error:
        shortfall = f"The second detector's keypoints were not used. {error}"
    views = second or take.views
    fewest_cameras = 2 if take.markers.labels else 3
    if scoring.unseen_camera and len(views.camera_names) >= fewest_cameras:
        basis = f"{SECOND}, in {UNSEEN}" if second else UNSEEN
        return HandScore(_unseen_errors(saved, views), views, basis, shortfall)
    if scoring.unseen_camera:
        shortfall = f"{shortfall} The take has too few cameras to leave one out.".strip()
    return HandScore(hand_reprojection(saved.fit, views), views, SECOND if second else FITTED, shortfall)


def check_second_keypoints(fits: Sequence[SavedFit], scoring: Scoring) -> None:
    """Raise an `InputError` if --second-keypoints names no file that exists, or one file for several takes."""
    files = [path for path in map(scoring.second_file, fits) if path]
    if files and not any(path.exists() for path in files):
        raise InputError(f"{files[0]}: there is no such file, nor one for any other take. Check --second-keypoints.")
    if len(set(files)) < len(files):
        raise InputError(
            "--second-keypoints names one file for several takes. Put {take} and {subject} in it, or use --only."
        )


def _second_views(saved: SavedFit, views: Views, path: Path) -> Views:
    """Another detector's keypoints of this person, in the same cameras and on the fit's frames."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file.")
    take = saved.take
    offsets = np.zeros(len(views.camera_names)) if views.clocks is None else views.clocks[:, 1]
    rate = None if views.clocks is None else views.clocks[0, 0]
    file = read_any_keypoints(Source(name="second", keypoints=path, fps=rate))
    with naming(path):
        joints = np.pad(saved.fit.joints, ((saved.first_row, 0), (0, 0), (0, 0)), mode="edge")
        crowd = Crowd.of(file, Rig(views.cameras, views.camera_names, offsets), lambda _: None)
        detections = crowd.one(TakeData(take.name, take.fps, 0, Markers(JOINT_NAMES, joints)))
    second = on_clock(detections, take.fps, saved.first_row + len(take)).at(slice(saved.first_row, None))
    if not on_hands(replace(take, views=second)).any():
        raise InputError(f"{path}: it holds no hand keypoints to score against.")
    return second


def _unseen_errors(saved: SavedFit, views: Views) -> Float[np.ndarray, "T C 2 21"]:
    """Each camera in turn is left out of a fit of a few stretches, with the subject as calibrated."""
    take = saved.take
    errors = np.full((len(take), len(views.camera_names), 2, 21), np.nan, np.float32)
    length = round(UNSEEN_SECONDS * take.fps)
    well_seen = take.well_seen
    count = min(UNSEEN_STRETCHES, math.ceil(len(take) / length))
    starts = well_seen[np.linspace(0, len(well_seen) - 1, count, endpoint=False).astype(int)]
    for start in starts.tolist():
        span = slice(start, start + length)
        part = take.at(span)
        moves = [move.later_by(-span.start) for move in saved.edits("moves")]
        for camera in range(len(views.camera_names)):
            assert part.views is not None
            # Its keypoints are blanked rather than removed, so that the solver need not be compiled anew.
            is_other = np.not_equal(part.views.camera_names, views.camera_names[camera])
            blind = replace(part.views, confidence=part.views.confidence * is_other[:, None].astype(np.float32))
            refit = fit_clean_take(replace(part, views=blind), saved.subject, {0: saved.schedule[0]}, moves)
            errors[span, camera] = hand_reprojection(refit, views.at(span))[:, camera]
    return errors
