from dataclasses import replace

import numpy as np
import pytest
from helpers import calibrated_on, marker_take, simulated, tracked, true_subject

from bodyfit.body.anthropometry import hand_length, mass, stature
from bodyfit.body.placement import bind_subject
from bodyfit.body.skeleton import JOINT
from bodyfit.capture.errors import FitError
from bodyfit.capture.take import no_markers
from bodyfit.evaluation import measures
from bodyfit.evaluation.surface import standoff_deviation
from bodyfit.evaluation.withholding import gap_errors, unseen_camera_errors


@pytest.mark.parametrize("seed", [0, 1])
def test_markers_and_views_give_the_true_mesh(body, seed):
    burpee, truth = simulated("burpee", seed)
    curls, curls_truth = simulated("curls", seed)
    subject = calibrated_on(burpee, curls)
    assert subject.sex == true_subject(seed).sex
    assert not any(marker.wand for marker in subject.markers.values())
    assert stature(body, np.array(subject.betas)) == pytest.approx(stature(body, truth.betas), abs=0.015)
    fit = tracked(burpee, subject)
    frames = measures.spread_frames(fit, 10)
    assert measures.vertex_errors(fit, truth, frames).mean() < 0.01
    assert standoff_deviation(fit, subject, burpee, frames) < 0.004
    assert measures.joint_errors(tracked(curls, subject), curls_truth)[:, 22:].mean() < 0.006
    assert (fit.status != 0).mean() < 0.02


def test_views_alone_give_an_articulated_body():
    take, truth = simulated("curls")
    take = replace(take, markers=no_markers(len(take)))

    def fitter(shown):
        subject = calibrated_on(shown)
        return tracked(shown, subject), subject

    fit, _ = fitter(take)
    assert measures.joint_errors(fit, truth).mean() < 0.012
    assert np.ptp(np.linalg.norm(fit.poses[:, JOINT["left_middle2"]], axis=1)) > 0.8
    assert 3 < np.nanmedian(unseen_camera_errors(take, 0, fitter)) < 6


def test_no_frame_needs_to_hold_every_marker(rng):
    take, _ = marker_take("burpee", seconds=5)
    positions = np.where(rng.random((len(take), 53, 1)) < 0.25, np.nan, take.markers.positions)
    assert np.isnan(positions).any((1, 2)).all()

    def fitter(shown):
        subject = calibrated_on(shown)
        return tracked(shown, subject), subject

    errors = gap_errors(take.with_positions(positions), fitter)
    assert len(errors) > 300
    assert 0.003 < errors.mean() < 0.015


def test_wands_are_recognised_and_do_not_swell_the_body(body):
    take, truth = marker_take("burpee")
    wands = {
        "LIWR": (0, 0, 0.05),
        "LOWR": (0, 0, -0.05),
        "RIWR": (0, 0, 0.05),
        "ROWR": (0, 0, -0.05),
        "LHIP": (0.08, 0, 0),
    }
    positions = take.markers.positions.copy()
    world = truth.pose().world
    for label, reach in wands.items():
        joint = JOINT[{"L": "left", "R": "right"}[label[0]] + ("_hip" if "HIP" in label else "_elbow")]
        positions[:, take.markers.labels.index(label)] += world[:, joint] @ reach
    subject = calibrated_on(take.with_positions(positions))
    assert {label for label, marker in subject.markers.items() if marker.wand} == set(wands)
    assert hand_length(body, np.array(subject.betas)) == pytest.approx(hand_length(body, truth.betas), abs=0.02)


def test_what_the_user_gives_is_kept_to(body):
    take, truth = marker_take("squat")
    height = stature(body, truth.betas) + 0.02
    weight = mass(body, truth.betas) + 6
    subject = calibrated_on(take, sex="female", height_m=height, weight_kg=weight, marker_diameter_mm=6)
    assert (subject.sex, true_subject().sex) == ("female", "male")
    assert stature(body, np.array(subject.betas)) == pytest.approx(height, abs=0.006)
    assert mass(body, np.array(subject.betas)) == pytest.approx(weight, abs=1)
    assert np.median(bind_subject(body, subject, take).standoffs) == pytest.approx(0.0055, abs=0.001)


def test_a_height_that_the_markers_contradict_is_refused():
    with pytest.raises(FitError, match="Check the height"):
        calibrated_on(marker_take("squat")[0], height_m=1.5)


@pytest.mark.parametrize("fault", ["shuffled labels", "cameras elsewhere"])
def test_data_that_no_body_explains_is_refused(rng, fault):
    take, _ = (simulated if fault == "cameras elsewhere" else marker_take)("burpee")
    positions = take.markers.positions
    wrong = {"shuffled labels": rng.permutation(positions, 1)}
    with pytest.raises(FitError, match=r"No .*body"):
        calibrated_on(take.with_positions(wrong.get(fault, positions + 0.3)))
