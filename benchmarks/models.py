"""Conversion to stand-ins for the SMPL family, and the time that a full leaderboard takes. One core."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from bodyfit.session.workers import ONE_THREAD

os.environ.update(ONE_THREAD)
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
from common import print_table
from helpers import simulated
from stand_in import stand_in

import bodyfit
from bodyfit.calibration.models.conversion import convert_fit
from bodyfit.exports.datasets import as_json
from bodyfit.pipeline.bodies import load_body


def conversion_row(name, root):
    np.savez(root / f"{name}.npz", **stand_in(name, arm_drop=0.7 * (name == "smplh")))
    body = load_body(root / f"{name}.npz")
    fits = [simulated(own, 7, 20)[1] for own in ("burpee", "squat", "curls")]
    began = time.perf_counter()
    _, miss, at_rest = zip(*(convert_fit(fit, body) for fit in fits), strict=True)
    speed = sum(map(len, fits)) / (time.perf_counter() - began)
    return {
        "stand-in": name,
        "left, mm": f"{1000 * np.mean(miss):.1f}",
        "of it in the T-pose": f"{1000 * np.mean(at_rest):.1f}",
        "frames/s": f"{speed:.0f}",
    }


def leaderboard_seconds(root, methods=19, sequences=141, frames=20):
    """Each method predicts a shape and a pose for every frame, so every metric is worked out."""
    fit = simulated("burpee")[1]
    rng = np.random.default_rng(0)

    def written(name, noise):
        takes = {}
        for take in range(sequences):
            rows = slice(take, take + frames)
            own = {"poses": fit.poses[rows], "betas": np.tile(fit.betas[:48], (frames, 1)), "transl": fit.transl[rows]}
            person = {"bodyfit": {key: value + rng.normal(0, noise, value.shape) for key, value in own.items()}}
            takes[str(take)] = {"other": {"video_fr_ids": list(range(frames))}, "persons": [person]}
        (root / name).write_text(as_json({"subject": takes}))
        return root / name

    truth = written("truth.json", 0)
    paths = [written(f"{n}.json", 0.05 + 0.002 * n) for n in range(methods)]
    began = time.perf_counter()
    assert json.dumps(bodyfit.evaluate(paths, truth, root / "board")).count("pa_mpjae_deg") == methods
    return time.perf_counter() - began


with tempfile.TemporaryDirectory() as scratch:
    os.environ["XDG_CACHE_HOME"] = scratch
    print_table("Conversion", [conversion_row(name, Path(scratch)) for name in ("smplx", "smplh", "smpl")])
    print(f"\n19 submissions of 141 sequences of 20 frames: {leaderboard_seconds(Path(scratch)):.0f} s")
