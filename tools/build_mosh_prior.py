"""Refit the pose prior of the MoSh++ reimplementation: `python tools/build_mosh_prior.py DATA`.

It is a mixture of eight Gaussians over the 63 axis-angle values, on the clips that the body's flow is trained on.
"""

import sys
from pathlib import Path

import numpy as np
from build_priors import CLIPS, UNSEEN
from sklearn.mixture import GaussianMixture

from bodyfit.baselines.mosh.model import PRIOR_FILE
from bodyfit.body.model import default_body
from bodyfit.geometry.rotations import to_axis_angle
from bodyfit.training.fit_flow import balance
from bodyfit.training.poses import body_poses, clips_in

FLOOR = 0.04
"""Radians of spread added to every value, since the CMU skeleton never moves some of them."""

rng = np.random.default_rng(0)
clips = clips_in(default_body(), [Path(sys.argv[1], CLIPS)])
seen = (world for name, world, _ in clips if not any(map(Path(name).match, UNSEEN)))
poses = np.concatenate([body_poses(default_body(), world, True, rng) for world in seen])
sample = to_axis_angle(poses[rng.choice(len(poses), 60_000, p=balance(poses)[0])]).reshape(-1, 63)
mixture = GaussianMixture(8, reg_covar=FLOOR**2, tol=0.02, random_state=0).fit(sample)
arrays = {"weights": mixture.weights_, "means": mixture.means_, "whitening": mixture.precisions_cholesky_}
np.savez_compressed(PRIOR_FILE, **{name: array.astype(np.float32) for name, array in arrays.items()})
