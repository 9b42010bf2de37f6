"""What a saved fit's hands are scored against. The keypoints that it was fitted to flatter it."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import JOINT_NAMES
from bodyfit.capture.errors import InputError
from bodyfit.capture.records import Record
from bodyfit.capture.rig import Rig
from bodyfit.capture.take import Markers, Take, Views
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.views import on_clock
from bodyfit.evaluation.measures import hand_reprojection, on_hands
from bodyfit.io.files import naming
from bodyfit.pipeline.solve import fitted
from bodyfit.pipeline.sources import Source, read_any_keypoints
from bodyfit.session.saved import Saved

FITTED = "the fitted detections"
SECOND = "a second detector"
UNSEEN = "cameras left out of the fit"
UNSEEN_SECONDS = 2.0
UNSEEN_STRETCHES = 3


class Scoring(Record):
    second_keypoints: str | None = None
    """A path, in which {take} and {subject} stand for their names."""
    unseen_camera: bool = False

    def second_file(self, saved: Saved) -> Path | None:
        return saved.named_file(self.second_keypoints) if self.second_keypoints else None


class HandScore(NamedTuple):
    errors: Float[np.ndarray, "T C 2 21"]
    views: Views
    """Those that it was scored in."""
    basis: str


def hand_score(saved: Saved, scoring: Scoring) -> HandScore | None:
    take = saved.take
    path = scoring.second_file(saved)
    if take.views is None:
        return None
    views = take.views
    basis = FITTED
    if path and path.exists():
        offsets = np.zeros(len(views.camera_names)) if views.clocks is None else views.clocks[:, 1]
        rate = None if views.clocks is None else views.clocks[0, 0]
        file = read_any_keypoints(Source(name="second", keypoints=path, fps=rate))
        with naming(path):
            joints = np.pad(saved.fit.joints, ((saved.first_row, 0), (0, 0), (0, 0)), mode="edge")
            crowd = Crowd.of(file, Rig(views.cameras, views.camera_names, offsets), lambda _: None)
            found = crowd.one(Take(take.name, take.fps, 0, Markers(JOINT_NAMES, joints)))
        views = on_clock(found, take.fps, saved.first_row + len(take)).at(slice(saved.first_row, None))
        basis = SECOND
        if not on_hands(replace(take, views=views)).any():
            raise InputError(f"{path}: it holds no hand keypoints to score against.")
    if not scoring.unseen_camera or len(views.camera_names) < (2 if take.markers.labels else 3):
        return HandScore(hand_reprojection(saved.fit, views), views, basis)

    # Each camera in turn is left out of a fit of a few stretches, with the subject as calibrated.
    errors = np.full((len(take), len(views.camera_names), 2, 21), np.nan, np.float32)
    length = round(UNSEEN_SECONDS * take.fps)
    well_seen = take.well_seen
    starts = well_seen[
        np.linspace(0, len(well_seen) - 1, min(UNSEEN_STRETCHES, -(-len(take) // length)), endpoint=False).astype(int)
    ]
    for span in (slice(first, first + length) for first in starts.tolist()):
        part = take.at(span)
        moves = [move.later_by(-span.start) for move in saved.edits("moves")]
        for camera in range(len(views.camera_names)):
            assert part.views is not None
            # Its keypoints are blanked rather than removed, so that the solver need not be compiled anew.
            blind = replace(
                part.views,
                confidence=part.views.confidence
                * np.not_equal(part.views.camera_names, views.camera_names[camera])[:, None].astype(np.float32),
            )
            refit = fitted(replace(part, views=blind), saved.subject, {0: saved.schedule[0]}, moves)
            errors[span, camera] = hand_reprojection(refit, views.at(span))[:, camera]
    return HandScore(errors, views, UNSEEN if basis == FITTED else f"{SECOND}, in {UNSEEN}")
