"""Unknown marker sets, repair and labelling, on the real marker files."""

import os
import time
from dataclasses import replace

from bodyfit.session.workers import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
from common import DATA, print_table
from faults import is_repaired, planted

from bodyfit.body.model import default_body
from bodyfit.calibration.subject.calibrate import calibrate
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Traits
from bodyfit.capture.take import Markers
from bodyfit.cleanup.glitches import without_glitches
from bodyfit.cleanup.repair import repair_markers
from bodyfit.evaluation.measures import residuals
from bodyfit.pipeline.cleaning import with_subjects_labels
from bodyfit.pipeline.solve import fit_clean_take
from bodyfit.pipeline.sources import Source, read_takes
from bodyfit.priors.prior import default_priors

TAKES = ("vicon53/squat", "cmu/85_02", "cmu/85_12", "cmu/cmu_02_05", "hdm05/HDM_bd_05-01_01_120")
TAKES += ("pig_pycgm/Movement_trial", "optitrack_ktk/kinematics_tennis_serve_nan")
KEPT_NAMES = ("WRA", "IWR", "KNE", "ANK")
SEED = 2028


def calibrated(take):
    return calibrate(body, priors, "subject", [without_glitches(take)], Traits(), Progress())


def repaired_and_fitted(take, subject):
    take = with_subjects_labels(take, subject)
    began = time.process_time()
    repair = repair_markers(body, priors, subject, take)
    between = time.process_time()
    fit = fit_clean_take(
        repair.take, subject, {0: Settings()}, [edit for edit in repair.edits if edit.action == "move"]
    )
    return repair, fit, (between - began) / (time.process_time() - between)


def apart(fit, other):
    return f"{1000 * np.linalg.norm(fit.joints - other.joints, axis=-1).mean():.1f}"


def labelled_rightly(take, subject, rng):
    positions = take.markers.positions
    shuffled = np.take_along_axis(positions, rng.random(positions.shape[:2]).argsort(1)[..., None], 1)
    unnamed = Markers(tuple(f"*{column}" for column in range(shuffled.shape[1])), shuffled)
    stripped = replace(take.with_positions(positions * np.nan), unnamed=unnamed)
    found = repair_markers(body, priors, subject, stripped).take.markers.positions
    return (found == positions).all(-1)[take.markers.seen].mean()


def row(name):
    (take,) = read_takes(Source(name=name, markers=DATA / "markers" / f"{name}.c3d")).values()
    subject = calibrated(take)
    rng = np.random.default_rng(SEED)
    recorded, fit, _ = repaired_and_fitted(take, subject)
    clean = recorded.take
    positions, faults = planted(clean, subject, fit, rng)
    faulty = clean.with_positions(positions)
    repair, refit, _ = repaired_and_fitted(faulty, calibrated(faulty))
    _, same_subject, cost = repaired_and_fitted(faulty, subject)
    mended = sum(is_repaired(fault, clean, repair.take, repair.edits) for fault in faults)
    labels = [label if label[1:] in KEPT_NAMES else f"q{k}" for k, label in enumerate(take.markers.labels)]
    nameless = replace(take, markers=Markers(tuple(labels), take.markers.positions))
    anonymous, blind, _ = repaired_and_fitted(nameless, calibrated(nameless))
    return {
        "take": name.partition("/")[2][:20],
        "touched as recorded %": f"{100 * recorded.touched:.3f}",
        "faults repaired": f"{mended}/{len(faults)}",
        "joints moved mm (same subject)": f"{apart(refit, fit)} ({apart(same_subject, fit)})",
        "repair / fit time": f"{cost:.2f}",
        "shuffled, right %": f"{100 * labelled_rightly(clean, subject, rng):.2f}",
        "six names: residual mm": f"{1000 * np.nanmean(residuals(blind, anonymous.take)):.1f}",
        "joints from named, mm": apart(blind, fit),
    }


body = default_body()
priors = default_priors()
print_table("Repair and labelling", [row(name) for name in TAKES])
