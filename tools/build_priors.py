"""Retrain the shipped priors: `python tools/build_priors.py DATA [body] [hand]`.

DATA holds `motion/cmu_bvh_8fps.tar.xz` and `hands/*.npz`; NOTICE lists their sources. Samples are drawn to
`body_samples.png` and `hand_samples.png` in the current folder.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from bodyfit.body.model import ASSETS, default_body
from bodyfit.capture.progress import Progress
from bodyfit.training.samples import draw_samples
from bodyfit.training.train_prior import train_prior

MARKER_TEST_SUBJECTS = (2, 6, 85)
SIMULATOR_SUBJECTS = (13, 49, 143)

data, kinds = Path(sys.argv[1]), sys.argv[2:] or ["body", "hand"]
if "body" in kinds:
    unseen = [f"cmu/{subject:03}/*" for subject in MARKER_TEST_SUBJECTS + SIMULATOR_SUBJECTS]
    clips = [data / "motion" / "cmu_bvh_8fps.tar.xz"]
    prior, scores = train_prior("body", clips, ASSETS / "body_prior.npz", unseen, None, Progress())
    print("body:", {name: np.round(score, 1).item() for name, score in scores.items()})
    draw_samples(default_body(), prior).save("body_samples.png")
if "hand" in kinds:
    # The best source is left out to score the recipe, and then trained on: there is too little to spare.
    with tempfile.TemporaryDirectory() as scratch:
        _, scores = train_prior("hand", [data / "hands"], Path(scratch, "p.npz"), ["quest_handy.npz"], None, Progress())
    print("hand:", {name: np.round(score, 1).item() for name, score in scores.items()})
    prior, _ = train_prior("hand", [data / "hands"], ASSETS / "hand_prior.npz", [], None, Progress())
    draw_samples(default_body(), prior).save("hand_samples.png")
