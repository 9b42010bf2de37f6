import numpy as np
import pytest
from helpers import subject_of

import bodyfit
from bodyfit.body.anthropometry import hand_length, stature
from bodyfit.body.skeleton import JOINT, hinge_flexion, to_local
from bodyfit.calibration.shape_prior import largest_deviation
from bodyfit.capture.fit import up_vector
from bodyfit.evaluation import measures
from bodyfit.evaluation.surface import standoff_deviation
from bodyfit.io.take_npz import read_stored_take


def assert_believable(fit):
    assert largest_deviation(fit.body, fit.betas) < 4
    assert 1.55 < stature(fit.body, fit.betas) < 1.95
    assert 0.16 < hand_length(fit.body, fit.betas) < 0.23
    assert np.degrees(hinge_flexion(to_local(fit.pose().world))).min() > -7


@pytest.mark.parametrize(
    ("name", "residual_mm", "up"),
    [
        ("vicon53/squat", 4.5, "+y"),
        ("cmu/85_02", 7.5, "+z"),
        ("nimble/JA1Gait35", 8, "+z"),
        ("rehazenter/2014001_ST", 8, "+z"),
        ("uottawa/KneeltoProne01", 8, "+z"),
        ("pig_pycgm/Movement_trial", 7.5, "+z"),
        ("optitrack_ktk/kinematics_tennis_serve_nan", 7.5, "+z"),
    ],
)
def test_real_markers(data, tmp_path, name, residual_mm, up):
    fit = bodyfit.fit(data / "markers" / f"{name}.c3d", tmp_path)
    take = read_stored_take(next(tmp_path.glob("*/*.take.npz")))
    assert_believable(fit)
    assert fit.up_axis == up
    assert fit.floor[:3] @ up_vector(up) > 0.9999
    # That take goes down steps of 195 mm, and ends one below the force plate at zero.
    assert fit.floor[3] == pytest.approx(0.195 if name == "pig_pycgm/Movement_trial" else 0, abs=0.05)
    assert 1000 * np.nanmean(measures.residuals(fit, take)) < residual_mm
    assert standoff_deviation(fit, subject_of(fit), take, measures.spread_frames(fit, 12)) < 0.004
    assert measures.longest_stray(fit, subject_of(fit), take) < 0.5


def test_real_views(data, tmp_path):
    (outcome,) = bodyfit.fit_session(data / "video/pose2sim_single", tmp_path)
    fit = outcome.load()
    assert_believable(fit)
    assert hand_length(fit.body, fit.betas) / stature(fit.body, fit.betas) == pytest.approx(0.11, rel=0.07)  # ANSUR II
    assert fit.up_axis == "+z"
    assert (fit.joints[:, JOINT["head"], 2] > fit.joints[:, JOINT["pelvis"], 2] + 0.2).all()
    assert max(outcome.quality.body_reprojection_px, outcome.quality.hand_reprojection_px) < 10
    standing_foot = fit.joints[:72, [JOINT["left_ankle"], JOINT["left_foot"]], :2]
    assert np.linalg.norm(standing_foot[:, None] - standing_foot, axis=-1).max() < 0.01
    assert fit.poses[:, 22:].std(0).max() > 0.1
