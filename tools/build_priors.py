"""Retrain the shipped priors: `python tools/build_priors.py DATA`.

DATA holds `motion/cmu_bvh_8fps.tar.xz` and `hands/*.npz`; NOTICE lists their sources. Pictures of samples are left in
`build/priors`.
"""

import shutil
import sys
from pathlib import Path

import bodyfit
from bodyfit.body.model import ASSETS

MARKER_TEST_SUBJECTS = (2, 6, 85)
SIMULATOR_SUBJECTS = (13, 49, 143)
UNSEEN = [f"cmu/{subject:03}/*" for subject in MARKER_TEST_SUBJECTS + SIMULATOR_SUBJECTS]
CLIPS = "motion/cmu_bvh_8fps.tar.xz"

if __name__ == "__main__":
    data = Path(sys.argv[1])
    scratch = Path("build", "priors")
    print("body:", bodyfit.train_prior("body", data / CLIPS, scratch / "body_prior.npz", hold_out=UNSEEN))
    # The best source is left out to score the recipe, and then trained on: there is too little to spare.
    print("hand:", bodyfit.train_prior("hand", data / "hands", scratch / "scored.npz", hold_out=["quest_handy.npz"]))
    bodyfit.train_prior("hand", data / "hands", scratch / "hand_prior.npz")
    for name in ("body_prior.npz", "hand_prior.npz"):
        shutil.copy(scratch / name, ASSETS)
