"""Running the MoSh++ reimplementation beside the saved fits. These are tasks for workers."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.body.model import Body, body_of
from bodyfit.body.smpl_parameters import JOINT_COUNTS, pose_from_smpl
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.subject import Layout, Subject
from bodyfit.capture.take import TakeData
from bodyfit.evaluation import measures
from bodyfit.evaluation.comparison import Paired
from bodyfit.evaluation.inspection import regions_of, sample_rows
from bodyfit.evaluation.surface import marker_surface
from bodyfit.evaluation.withholding import with_gaps
from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.files import copy_file
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.smpl_files import read_smpl_motion
from bodyfit.pipeline.prior_files import load_priors
from bodyfit.pipeline.solve import fit_clean_take
from bodyfit.report.hand_scores import Scoring, hand_score
from bodyfit.session.saved import SavedFit

if TYPE_CHECKING:
    from bodyfit.baselines.mosh import Calibration

SURFACE_FRAMES = (10, 20, 300)


class Rivals(NamedTuple):
    """One subject's calibrations. For the gap error both methods start again, without the hidden samples."""

    theirs: "Calibration"
    theirs_with_gaps: "Calibration"
    ours_with_gaps: Subject


def calibrate_theirs(paths: Sequence[Path], gaps: bool) -> "Calibration":
    """The MoSh++ reimplementation's calibration on the takes of one subject's fits, with or without added gaps."""
    from bodyfit.baselines import mosh

    takes = [compared_take(SavedFit(path), gaps) for path in paths]
    takes = [take.at(slice(None, None, 1 + len(take) // 240)) for take in takes]
    return mosh.calibrate(
        SavedFit(paths[0]).fit.body.plain, load_priors(()).hand.examples[0], SavedFit(paths[0]).subject, takes
    )


def calibrate_ours(paths: Sequence[Path]) -> Subject:
    """Our own calibration on the same takes with the added gaps, so that it never sees the hidden samples."""
    from bodyfit.calibration.subject.calibrate import calibrate
    from bodyfit.calibration.subject.frames import candidate_frames

    subject = SavedFit(paths[0]).subject
    takes = [candidate_frames(compared_take(SavedFit(path), gaps=True), len(paths)) for path in paths]
    again = calibrate(
        body_of(subject.model),
        load_priors(()),
        subject.name,
        takes,
        subject.given,
        Progress(),
        Layout(markers=subject.layout),
        subject if subject.scan else None,
    )
    return again.changed(markers=subject.markers | again.markers)


def compare_take(
    path: Path, rivals: Rivals | Fit, scoring: Scoring, destination: Path
) -> tuple[dict[str, Paired], str]:
    """Fit one take by MoSh++, and measure both methods on it.

    Args:
        path: Of our saved fit.
        rivals: The subject's calibrations, or MoSh++'s own finished fit.
        scoring: What the hands are scored on.
        destination: Where their fit is saved.

    Returns:
        The paired errors by measure, in millimetres or pixels; and what the hands were scored on, in words.
    """
    from bodyfit.baselines import mosh

    saved = SavedFit(path)
    hand = load_priors(()).hand.examples[0]
    body = saved.fit.body
    take = compared_take(saved, gaps=False)
    subject = saved.subject
    up_axis = saved.fit.up_axis
    fits = (
        saved.fit,
        rivals if isinstance(rivals, Fit) else mosh.track(body, hand, rivals.theirs, subject, take, up_axis),
    )
    write_fit(destination, fits[1])
    copy_file(saved.place.path(".take.npz"), SavedFit(destination).place.path(".take.npz"))

    every = np.arange(len(take))
    frames = sample_rows(saved.fit, SURFACE_FRAMES)
    regions = regions_of(saved.fit, subject)
    signed = 1000 * np.array([marker_surface(fit, take, frames) for fit in fits])
    on_skin = [subject.markers[label].on_skin for label in take.markers.labels]
    on_mesh = {
        "surface": np.abs(signed),
        "feet": np.abs(signed[..., regions == "foot"]),
        "hands' markers": np.abs(signed[..., regions == "hand"]),
        "stand-off": np.abs(signed[..., on_skin] - 1000 * subject.given.standoff),
    }
    errors = {name: Paired.of(ours, theirs, frames, take.fps) for name, (ours, theirs) in on_mesh.items()}
    ours = 1000 * measures.residuals(fits[0], take)
    theirs = 1000 * measures.residuals(fits[1], take)
    errors["residual"] = Paired.of(ours[frames], theirs[frames], frames, take.fps)

    gappy, hidden = with_gaps(take)
    if hidden.any() and isinstance(rivals, Rivals):
        blind = (
            fit_clean_take(gappy, rivals.ours_with_gaps, saved.schedule),
            mosh.track(body, hand, rivals.theirs_with_gaps, subject, gappy, up_axis),
        )
        ours = np.where(hidden, 1000 * measures.residuals(blind[0], take), np.nan)
        theirs = np.where(hidden, 1000 * measures.residuals(blind[1], take), np.nan)
        errors["gap"] = Paired.of(ours, theirs, every, take.fps)
    score = hand_score(saved, scoring)
    if score:
        their_errors = measures.hand_reprojection(fits[1], score.views)
        ours = np.ma.masked_invalid(score.errors).mean(-1).filled(np.nan)
        theirs = np.ma.masked_invalid(their_errors).mean(-1).filled(np.nan)
        errors["hands"] = Paired.of(ours, theirs, every, take.fps)
        return errors, f"{score.basis} ({score.shortfall})" if score.shortfall else score.basis
    return errors, ""


def real_result(path: Path, body: Body, saved: SavedFit) -> Fit:
    """Read a result of MoSh++ itself as a fit on our fit's timeline. It has no markers at fixed sites.

    Args:
        path: Its file, in AMASS's format.
        body: The model that it was made with.
        saved: Our fit of the same take.

    Raises:
        InputError: Its joints, frames or place are not those of this model and take.
    """
    motion = read_smpl_motion(path)
    fit = saved.fit
    shown = saved.take.markers.seen.any(1)
    if motion.poses.shape[1] != JOINT_COUNTS.get(body.name):
        raise InputError(
            f"{path}: it has {motion.poses.shape[1]} joints. Give the model that it was made with, with --model."
        )
    if len(motion.poses) not in (len(fit), shown.sum()):
        raise InputError(
            f"{path}: it has {len(motion.poses)} frames, and {saved.name} {len(fit)}. Fit the same frames."
        )
    # It leaves out frames with no markers.
    rows = np.arange(len(fit)) if len(motion.poses) == len(fit) else (shown.cumsum() - 1).clip(0)
    betas = as_float32(motion.betas[: len(body.shape_directions)])
    pose = pose_from_smpl(body, from_axis_angle(motion.poses[rows]), betas, motion.trans[rows])
    record = json.dumps(saved.record | {"method": "MoSh++", "model_file": body.source})
    theirs = replace(fit.with_shape(body, betas), markers=np.nan * fit.markers, settings=record)
    theirs = theirs.with_pose(pose)
    if np.median(np.linalg.norm(theirs.joints[:, 0] - fit.joints[:, 0], axis=1)) > 0.3:
        raise InputError(f"{path}: its body is not where the markers are. Check the take, and MoSh++'s `mocap.rotate`.")
    return theirs


def compared_take(saved: SavedFit, gaps: bool) -> TakeData:
    """The take that both methods get, with gaps added for the gap error if `gaps`.

    MoSh++ has one place for each marker, so neither method is given or scored on a marker while it is moved.
    """
    positions = saved.take.markers.positions.copy()
    for move in saved.edits("moves"):
        positions[move.frames, saved.take.markers.labels.index(move.labels[0])] = np.nan
    take = saved.take.with_positions(positions)
    return with_gaps(take)[0] if gaps else take
