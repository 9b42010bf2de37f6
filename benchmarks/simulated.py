"""Accuracy against the truth with no scan, at the standard setting, on a seed that nothing was tuned on."""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, print_table

import bodyfit
from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.evaluation import measures, surface

SEED = 2027
SUBJECTS = 4
UNSEEN_CLIPS = ("cmu/013/13_29.bvh", "cmu/049/49_06.bvh", "cmu/049/49_09.bvh")
"""Jumping jacks and twists, a cartwheel, and dance, by subjects that the prior never saw."""


def with_truth(session, out, **options):
    for outcome in bodyfit.fit_session(session, out, **options):
        assert outcome.error is None, outcome.error
        yield outcome.load(), bodyfit.load(session / "truth" / outcome.take / f"{outcome.subject}.fit.npz")


def accuracy_row(name, pairs):
    figures = [
        (
            1000 * measures.vertex_errors(fit, truth, measures.spread_frames(fit, 25)).mean(),
            1000 * measures.joint_errors(fit, truth)[:, :BODY_JOINT_COUNT].mean(),
            1000 * measures.joint_errors(fit, truth)[:, BODY_JOINT_COUNT:].mean(),
            measures.jitter(fit),
            measures.jitter(truth),
            measures.lag(fit, truth),
        )
        for fit, truth in pairs
    ]
    vertices, body, fingers, jitter, true_jitter, _ = np.mean(figures, axis=0)
    return {
        "": name,
        "vertices mm": f"{vertices:.1f}",
        "worst take": f"{max(row[0] for row in figures):.1f}",
        "body joints mm": f"{body:.1f}",
        "finger joints mm": f"{fingers:.1f}",
        "worst lag, frames": f"{max(abs(row[-1]) for row in figures):.2f}",
        "jitter m/s² (truth)": f"{jitter:.1f} ({true_jitter:.1f})",
    }


def penetration_rows(session, out, take):
    def cubic_cm(fit):
        return 1e6 * surface.penetration(fit, measures.spread_frames(fit, 30)).mean()

    on, off = (
        list(with_truth(session, out, only=take, no_scan=True, lambdas={"collision": weight})) for weight in (1, 0)
    )
    for number, ((held, truth), (free, _)) in enumerate(zip(on, off, strict=True), 1):
        volumes = {"truth": cubic_cm(truth), "off": cubic_cm(free), "on": cubic_cm(held)}
        ratio = f"{volumes['on'] / volumes['off']:.2f}" if volumes["off"] > 0.05 else "–"
        yield {"take": f"{take}, subject {number}"} | {k: f"{v:.2f}" for k, v in volumes.items()} | {"on / off": ratio}


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    session = root / "session"
    out = root / "out"
    bodyfit.simulate(session, subjects=SUBJECTS, seed=SEED)
    for path in session.glob("*/scan.ply"):
        path.unlink()
    rows = [accuracy_row("markers and views", with_truth(session, out))]
    penetrations = list(penetration_rows(session, out, "arms_crossed"))
    rows.append(accuracy_row("`--preset paper`", with_truth(session, out, reset=True, preset="paper")))
    for name, term in (("markers alone", "keypoints"), ("views alone", "markers")):
        copy = root / name
        bodyfit.simulate(copy, subjects=SUBJECTS, seed=SEED)
        for path in copy.glob(f"*/*/{term}.*"):
            path.unlink()
        rows.append(accuracy_row(name, with_truth(copy, root / f"out {name}", no_scan=True)))
    archive = DATA / "motion" / "cmu_bvh_8fps.tar.xz"
    if archive.exists():
        with tarfile.open(archive) as clips:
            clips.extractall(root, [member for member in clips if member.name in UNSEEN_CLIPS], filter="data")
        bodyfit.simulate(root / "unseen", [root / clip for clip in UNSEEN_CLIPS], subjects=2, seconds=12, seed=SEED)
        rows.append(
            accuracy_row(
                "held-out CMU motion, markers and views", with_truth(root / "unseen", root / "out cmu", no_scan=True)
            )
        )
        penetrations += penetration_rows(root / "unseen", root / "out cmu", "13_29")
    print_table(f"{SUBJECTS} subjects, six exercises each", rows)
    print_table("Mean penetration outside the creases, in cm³", penetrations)
