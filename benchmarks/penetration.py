"""How deep a body presses into itself with the collision term off and on, in real and in simulated takes."""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, print_table

import bodyfit
from bodyfit.evaluation import measures, surface

REAL_TAKES = (
    "cmu/85_12.c3d",
    "optitrack_ktk/kinematics_tennis_serve_nan.c3d",
    "hdm05/HDM_bd_05-01_01_120.c3d",
    "cmu/85_02.c3d",
    "cmu/cmu_dribble_shoot_basketball.c3d",
    "rehazenter/2014001_C1_01.c3d",
    "uottawa/KneeltoProne01.c3d",
)
"""The first three guided the term."""
SEED = 2027
SUBJECTS = 4
UNSEEN_CLIPS = ("cmu/013/13_29.bvh", "cmu/049/49_06.bvh", "cmu/049/49_09.bvh")
"""Jumping jacks and twists, a cartwheel, and dance, by subjects that the prior never saw."""


def with_truth(session, out, **options):
    for outcome in bodyfit.fit_session(session, out, **options):
        assert outcome.error is None, outcome.error
        yield outcome.load(), bodyfit.load(session / "truth" / outcome.take / f"{outcome.subject}.fit.npz")


def cubic_cm(fit):
    return 1e6 * surface.penetration(fit, measures.spread_frames(fit, 30)).mean()


def real_rows():
    volumes = {}
    for name in REAL_TAKES:
        take = bodyfit.read_take(DATA / "markers" / name)
        subject = bodyfit.fit_subject([take])
        fits = (bodyfit.track(take, subject, lambdas={"collision": weight}) for weight in (0, 1))
        volumes[Path(name).stem[:20]] = np.array([cubic_cm(fit) for fit in fits])
    volumes["all"] = np.mean(list(volumes.values()), axis=0)
    for name, (off, on) in volumes.items():
        yield {
            "take": name,
            "off": f"{off:.2f}",
            "on": f"{on:.2f}",
            "on / off": f"{on / off:.2f}" if off > 0.05 else "–",
        }


def penetration_rows(session, out, take):
    on, off = (
        list(with_truth(session, out, only=take, no_scan=True, lambdas={"collision": weight})) for weight in (1, 0)
    )
    for number, ((held, truth), (free, _)) in enumerate(zip(on, off, strict=True), 1):
        volumes = {"truth": cubic_cm(truth), "off": cubic_cm(free), "on": cubic_cm(held)}
        ratio = f"{volumes['on'] / volumes['off']:.2f}" if volumes["off"] > 0.05 else "–"
        yield {"take": f"{take}, subject {number}"} | {k: f"{v:.2f}" for k, v in volumes.items()} | {"on / off": ratio}


if DATA.is_dir():
    print_table("Real takes: mean penetration outside the creases, in cm³", list(real_rows()))
with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    session = root / "session"
    out = root / "out"
    bodyfit.simulate(session, subjects=SUBJECTS, seed=SEED)
    for path in session.glob("*/scan.ply"):
        path.unlink()
    penetrations = list(penetration_rows(session, out, "arms_crossed"))
    archive = DATA / "motion" / "cmu_bvh_8fps.tar.xz"
    if archive.exists():
        with tarfile.open(archive) as clips:
            clips.extractall(root, [member for member in clips if member.name in UNSEEN_CLIPS], filter="data")
        bodyfit.simulate(root / "unseen", [root / clip for clip in UNSEEN_CLIPS], subjects=2, seconds=12, seed=SEED)
        penetrations += penetration_rows(root / "unseen", root / "out cmu", "13_29")
    print_table("Mean penetration outside the creases, in cm³", penetrations)
