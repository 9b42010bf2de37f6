"""Does the report rank takes as their true errors do? A simulated session with planted faults, of every size.

It also times the report against the fit, and checks the fit's estimates of the time left.
"""

import argparse
import csv
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import print_table
from scipy.ndimage import uniform_filter1d
from scipy.stats import spearmanr

import bodyfit
from bodyfit.body.model import default_body
from bodyfit.capture.progress import Progress
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.cli.time_left import TimeLeft
from bodyfit.io.c3d import write_c3d
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.simulation.animation import perform
from bodyfit.simulation.recording import Faults, random_subject, record

SEEDS = {"tuning": 1, "report": 2}
FPS = 50
EXERCISES = ("squat", "curls", "burpee", "mule_kick", "arms_crossed", "push_up")
ARM = ("UPA", "ELB", "IEL", "OWR", "IWR", "WRE", "IHAND", "OHAND")
LEG = ("THI", "KNE", "KNI", "SHN", "ANK", "HEL", "MT5", "MT1", "TOE")
KINDS = (
    *("sound", "swap", "spikes", "hidden limb", "blackout", "few markers", "limb displaced", "moved markers"),
    *("another person", "swap, unrepaired", "video", "video, two cameras"),
)
ROUNDS = 3


def spoil(kind, take, rng):
    """The take's marker positions with one fault, whose place, length and size are random."""
    labels = take.markers.labels
    positions = take.markers.positions.copy()
    length = int(rng.uniform(0.3, 2) * FPS)
    first = rng.integers(10, len(take) - length - 10)
    during = slice(first, first + length)
    side = rng.choice(["L", "R"])
    limb = [labels.index(side + name) for name in (ARM, LEG)[rng.integers(2)] if side + name in labels]
    direction = rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    if kind.startswith("swap"):
        ours = limb[-rng.integers(1, 5) :]
        theirs = [labels.index({"L": "R", "R": "L"}[side] + labels[marker][1:]) for marker in ours]
        positions[during, ours + theirs] = positions[during, theirs + ours]
    elif kind == "spikes":
        positions[rng.integers(len(take), size=12), rng.integers(len(labels), size=12)] += 0.2 * direction
    elif kind == "hidden limb":
        positions[during, limb] = np.nan
    elif kind == "blackout":
        positions[first : first + length // 2] = np.nan
    elif kind == "few markers":
        positions[:, rng.random(len(labels)) < rng.uniform(0.3, 0.6)] = np.nan
    elif kind == "limb displaced":
        positions[during, limb[-4:]] += rng.uniform(0.05, 0.2) * direction
    elif kind == "moved markers":
        positions[first:, rng.choice(len(labels), 4, replace=False)] += rng.normal(0, 0.025, (4, 3))
    return positions


def write_session(root, rng):
    """Writes `calibration/` with sound takes and `day/` with faulty ones. Returns the true joints, by take."""
    body = default_body()
    ann, other = (random_subject(body, name, Faults(), rng) for name in ("ann", "other"))
    truths = {}
    unrepaired = []
    plan = [("calibration", "sound")] * 2 + [("day", kind) for kind in KINDS * ROUNDS]
    plan.append(("warm-up", "video"))
    for number, (folder, kind) in enumerate(plan):
        subject = other if kind == "another person" else ann
        name = f"{number:02} {kind}"
        poses = perform(body, np.array(subject.betas), rng.choice(EXERCISES), 4, FPS, rng)
        take, truth = record(body, subject, name, poses, FPS, Faults(), rng)
        truths[name] = truth.joints
        views = take.views
        write_rig(root / "cameras.toml", Rig(views.cameras, views.camera_names, np.zeros(4)))
        if kind.startswith("video") or folder == "calibration":
            keypoints = np.concatenate([views.pixels, views.confidence[..., None]], axis=-1).swapaxes(0, 1)
            keypoints[2:] *= kind != "video, two cameras"
            write_keypoints(root / folder / name / "keypoints.npz", KeypointFile(keypoints, FPS))
        if not kind.startswith("video"):
            markers = replace(take.markers, positions=spoil(kind, take, rng))
            write_c3d(root / folder / name / "markers.c3d", markers, FPS)
        if kind.endswith("unrepaired"):
            unrepaired.append(f'[[overrides]]\ntakes = "{name}"\nrepair = false\n')
    (root / "day/session.toml").write_text("\n".join(unrepaired))
    return truths


class Estimates(Progress):
    """Keeps the share done, the time, and the estimate of the time left at each step of fitting."""

    def __init__(self):
        self.steps = []

    def stage(self, name, total, unit=""):
        began = time.monotonic()
        estimate = TimeLeft(total, starts_slowly=True)

        def advance(steps):
            seconds = time.monotonic() - began
            self.steps.append((steps / total, seconds, estimate.after(steps, seconds) or np.nan))

        return advance if name == "fitting" else super().stage(name, total)

    def ratios(self):
        """Of the estimate to the true time left, from a tenth done to nine tenths."""
        shares, seconds, estimates = np.array(self.steps).T
        middle = (shares.cumsum() >= 0.1) & (shares.cumsum() <= 0.9)
        return estimates[middle] / (seconds[-1] - seconds[middle])


def measure(root, split):
    truths = write_session(root, np.random.default_rng(SEEDS[split]))
    np.savez(root / "truths.npz", **truths)
    bodyfit.fit_session(root / "calibration", root / "calibrated", subject="ann", jobs=1)
    subject = root / "calibrated/subjects/ann.toml"
    # Both kinds of take are fitted once first, so that the timed run compiles nothing.
    for number, take in enumerate((root / "warm-up", min((root / "day").glob("*sound")))):
        bodyfit.fit_session(take, root / f"warm{number}", subject=subject, jobs=1)
    estimates = Estimates()
    began = time.monotonic()
    outcomes = bodyfit.fit_session(root / "day", root / "out", subject=subject, jobs=1, progress=estimates)
    fitted = time.monotonic()
    summary = bodyfit.write_report(root / "out", jobs=1).with_name("summary.csv")
    seconds = {"fit, s": f"{fitted - began:.0f}", "report, s": f"{time.monotonic() - fitted:.0f}"}
    paths = {outcome.take: outcome.path for outcome in outcomes if outcome.path}
    rows = []
    for row in csv.DictReader(summary.read_text().splitlines()):
        if row["score"]:
            errors = np.linalg.norm(bodyfit.load(paths[row["take"]]).joints - truths[row["take"]], axis=-1)[:, :22]
            worst = np.sqrt(uniform_filter1d(errors.max(1) ** 2, FPS).max())
            rows.append((row["take"], row["likely_cause"], float(row["score"]), 1000 * worst, 1000 * errors.mean()))
    titles = ("take", "likely cause", "likely error, mm", "true, worst joint and second, mm", "true, mean, mm")
    cells = [dict(zip(titles, (*row[:2], *np.round(row[2:]).astype(int)), strict=True)) for row in rows]
    print_table("In the report's order", cells)
    scores, worst, mean = np.array([row[2:] for row in rows]).T
    agreement = {
        "takes": len(rows),
        "Spearman with the worst joint's worst second": f"{spearmanr(scores, worst).statistic:.2f}",
        "with the mean joint error": f"{spearmanr(scores, mean).statistic:.2f}",
    }
    ratios = estimates.ratios()
    time_left = {"estimated / true time left": f"{ratios.min():.2f} to {ratios.max():.2f}"}
    print_table(f"The ranking, on the {split} split", [agreement | seconds | time_left])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SEEDS, default="report")
    parser.add_argument("--keep", type=Path, help="A folder in which to leave the session and its fits.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments.keep or Path(scratch), arguments.split)
