from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import marker_take, problem_for, simulated, tracked, true_subject
from scipy.optimize import rosen

from bodyfit.body.skeleton import JOINT, hinge_flexion, to_local
from bodyfit.body.skinning import Pose
from bodyfit.capture.errors import FitError, InputError
from bodyfit.capture.fit import Status
from bodyfit.capture.settings import Settings
from bodyfit.evaluation import measures
from bodyfit.fitting import bfgs, stretches
from bodyfit.fitting.forward import follow
from bodyfit.fitting.runtime import lane_count
from bodyfit.fitting.solver import Solution, solve_each
from bodyfit.fitting.start import start
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.pipeline.frames import fit_frames

LEFT_ARM = ("LUPA", "LELB", "LIEL", "LWRE", "LIWR", "LOWR", "LIHAND", "LOHAND")


def columns(take, labels):
    return [take.markers.labels.index(label) for label in labels]


def body_error(fit, truth):
    return measures.joint_errors(fit, truth)[:, :22]


def test_an_exact_initial_hessian_solves_a_quadratic_in_one_step(rng):
    root = rng.normal(size=(20, 12))
    target = rng.uniform(-0.5, 0.5, 12)
    hessian = jnp.asarray(root.T @ root)
    found = bfgs.minimise(
        jax.value_and_grad(lambda x: (x - target) @ hessian @ (x - target) / 2), jnp.linalg.cholesky(hessian), 10
    )
    assert found.evaluations == 2
    np.testing.assert_allclose(found.x, target, atol=1e-4)


def test_the_updates_make_up_for_a_poor_initial_hessian():
    valley = jax.value_and_grad(lambda x: 100 * (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())
    found = bfgs.minimise(valley, jnp.eye(4), 200)
    assert found.converged
    assert rosen(np.asarray(found.x)) < 1e-4


def test_the_fast_solver_ends_where_the_reference_does():
    take, truth = marker_take("burpee")
    problem = problem_for(take)
    which = np.arange(5, len(take), 20)
    starts = Pose(truth.pose(which - 1).world[:, :22], truth.pose(which - 1).pelvis)
    fast, reference = (solve_each(name, problem.loss, problem.frames(which), starts) for name in ("fast", "reference"))
    assert fast.converged.all()
    assert np.abs(np.median(fast.loss / reference.loss) - 1) < 0.01
    assert fast.evaluations.mean() < reference.evaluations.mean() / 10


def test_what_is_kept_from_the_frames_before_changes_no_solution():
    take, truth = marker_take("arms_crossed", 5)
    problem = problem_for(take, true_subject(5))
    which = np.arange(1, len(take))
    starts = Pose(truth.pose(which).world[:, :22], truth.pose(which).pelvis)
    together = problem.solve(which, starts)
    alone = Solution.joined(problem.solve(which[[at]], starts.at([at])) for at in range(len(which)))
    assert np.abs(together.loss / alone.loss - 1).mean() < 0.002
    assert np.linalg.norm(problem.sites(together.pose) - problem.sites(alone.pose), axis=-1).mean() < 1e-4


@pytest.mark.parametrize("trouble", ["none", "gaps", "a jump"])
def test_lanes_agree_with_one_frame_after_another(monkeypatch, trouble):
    take, _ = marker_take("arms_crossed", 5)
    positions = take.markers.positions.copy()
    compared = np.ones(len(take), bool)
    if trouble == "gaps":
        positions[:6] = positions[70:80] = positions[30:50, columns(take, LEFT_ARM)] = np.nan
    if trouble == "a jump":
        positions[61:] = positions[61:] @ from_axis_angle(np.array([0, 0, 2.5])) + 3
        compared[57:66] = False
    take = take.with_positions(positions)
    in_turn = tracked(take, true_subject(5))
    monkeypatch.setenv("BODYFIT_LANES", "8")
    in_lanes = tracked(take, true_subject(5))
    apart = body_error(in_lanes, in_turn)[compared]
    assert 0 < apart.mean() < 3e-4
    assert apart[in_turn.observed[compared, :22]].max() < 0.005
    assert apart.max() < 0.03
    np.testing.assert_array_equal(in_lanes.status[compared], in_turn.status[compared])


def test_a_gpu_gets_lanes_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert lane_count() > 100
    monkeypatch.setenv("BODYFIT_LANES", "1")
    assert lane_count() == 1
    monkeypatch.setenv("BODYFIT_LANES", "many")
    with pytest.raises(InputError, match="BODYFIT_LANES"):
        lane_count()


@pytest.mark.parametrize("exercise", ["burpee", "mule_kick", "arms_crossed"])
def test_a_start_needs_no_help_whichever_way_up(exercise, rng):
    take, truth = marker_take(exercise)
    which = np.arange(0, len(take), 9)
    turns = from_axis_angle(rng.normal(0, 2, (len(take), 3)))
    problem = problem_for(take.with_positions(take.markers.positions @ turns + 30))
    found = problem.sites(start(problem, which).pose)
    assert np.linalg.norm(found - (truth.markers @ turns + 30)[which], axis=-1).mean(1).max() < 0.01


def test_the_default_has_no_lag_and_the_papers_temporal_term_has():
    take, truth = marker_take("burpee")
    assert abs(measures.lag(tracked(take), truth)) < 0.05
    assert measures.lag(tracked(take, preset="paper", lambdas={"temporal": 10_000, "collision": 0}), truth) > 0.2


def test_the_temporal_term_damps_jitter():
    take, _ = marker_take("squat", fps=120)
    assert measures.jitter(tracked(take)) < 0.5 * measures.jitter(tracked(take, lambdas={"temporal": 0}))


def test_frames_without_data_keep_their_place_and_are_bridged():
    take, truth = marker_take("squat")
    positions = take.markers.positions.copy()
    positions[:5] = positions[35:50] = positions[-3:] = np.nan
    positions[90, 3:] = np.nan
    fit = tracked(take.with_positions(positions))
    assert np.flatnonzero(fit.status & Status.NO_DATA).tolist() == [*range(5), *range(35, 50), 127, 128, 129]
    assert np.flatnonzero(fit.status & Status.LITTLE_DATA).tolist() == [90]
    assert not fit.observed[35:50].any()
    assert fit.observed[60, :22].all()
    assert not fit.observed[:, 22:].any()
    assert (
        body_error(fit, truth)[35:50].mean()
        < 0.02
        < np.linalg.norm(truth.joints[35] - truth.joints[50], axis=-1).mean() / 4
    )


@pytest.mark.parametrize("gap", [slice(20, 35), slice(20, 100), slice(10, 90)])
def test_the_body_stays_calm_through_a_dropout(gap):
    take, truth = marker_take("arms_crossed", 5)
    positions = take.markers.positions.copy()
    positions[gap] = np.nan
    fit = tracked(take.with_positions(positions), true_subject(5))
    fitted_step, true_step = (np.linalg.norm(np.diff(f.joints, axis=0), axis=-1).max() for f in (fit, truth))
    assert fitted_step < 2 * true_step
    assert not (fit.status & Status.UNCONVERGED).any()


def test_a_limb_in_a_gap_is_bridged_from_both_ends():
    take, truth = marker_take("curls")
    positions = take.markers.positions.copy()
    gap = slice(32, 62)
    wrist = JOINT["left_wrist"]
    positions[gap, columns(take, LEFT_ARM)] = np.nan
    fit = tracked(take.with_positions(positions))
    assert not fit.observed[gap, wrist].any()
    assert np.linalg.norm(truth.joints[32, wrist] - truth.joints[62, wrist]) > 0.3
    assert body_error(fit, truth)[gap, wrist].max() < 0.1
    fitted_step, true_step = (np.linalg.norm(np.diff(f.joints[:, wrist], axis=0), axis=1).max() for f in (fit, truth))
    assert fitted_step < 2 * true_step


@pytest.mark.parametrize(("exercise", "step", "fps"), [("squat", 20, 2.5), ("burpee", 5, 10), ("burpee", 5, 50)])
def test_views_keep_track_when_frames_are_far_apart(exercise, step, fps):
    """The last is motion at five times its speed."""
    take = replace(simulated(exercise, seconds=8)[0].at(slice(None, None, step)), fps=fps)
    problem = problem_for(take)
    poses = follow(problem, np.arange(len(take)), start(problem, np.arange(1)).pose, lambda _: None).pose
    misses = np.linalg.norm(problem.sites(poses)[:, :53] - take.markers.positions, axis=-1)
    assert np.nanmean(misses, axis=1).max() < 0.008


def test_it_recovers_when_the_body_jumps_elsewhere():
    first, first_truth = marker_take("squat")
    second, second_truth = marker_take("mule_kick")
    turn = from_axis_angle(np.array([0, 0, 2.5]))
    fit = tracked(first.with_positions(np.r_[first.markers.positions, second.markers.positions @ turn + 3]))
    errors = np.linalg.norm(fit.joints - np.r_[first_truth.joints, second_truth.joints @ turn + 3], axis=-1)[:, :22]
    assert np.delete(errors.mean(1), slice(len(first) - 8, len(first) + 8)).max() < 0.01


def test_it_recovers_one_limb_and_flags_what_it_cannot_explain():
    take, truth = marker_take("squat")
    positions = take.markers.positions.copy()
    arm = columns(take, LEFT_ARM)
    positions[40:70, arm] += np.random.default_rng(1).normal(0, 0.5, (len(arm), 3))
    fit = tracked(take.with_positions(positions))
    assert (fit.status[42:68] & Status.OFF_TRACK).all()
    assert not fit.status[80:].any()
    assert body_error(fit, truth)[80:].max() < 0.025
    assert body_error(fit, truth)[:, JOINT["right_wrist"]].max() < 0.015


def test_a_spike_in_one_marker_moves_nothing():
    take, _ = marker_take("squat")
    positions = take.markers.positions.copy()
    positions[50:60, columns(take, ["LKNE"])] += 0.4
    assert np.abs(tracked(take.with_positions(positions)).joints - tracked(take).joints).max() < 0.01


def test_no_knee_or_elbow_bends_backwards_with_few_markers():
    take, _ = marker_take("burpee")
    positions = take.markers.positions.copy()
    positions[
        :, [index for index, label in enumerate(take.markers.labels) if label[1:] in "ELB IEL UPA KNE KNI HIP SHN"]
    ] = np.nan
    assert np.degrees(hinge_flexion(to_local(tracked(take.with_positions(positions)).pose().world))).min() > -7


@pytest.mark.parametrize("frames", [1, 2, 3])
def test_the_shortest_takes(frames):
    take, truth = marker_take("squat")
    fit = tracked(take.at(slice(frames)))
    assert np.linalg.norm(fit.joints - truth.joints[:frames], axis=-1)[:, :22].mean() < 0.008


def test_it_works_with_every_regulariser_off():
    take, _ = marker_take("squat")
    fit = tracked(take, lambdas=dict.fromkeys(("collision", "body_prior", "hand_prior", "temporal"), 0))
    assert np.nanmean(measures.residuals(fit, take)) < 0.004


def test_too_few_markers_is_an_error():
    take, _ = marker_take("squat")
    with pytest.raises(FitError, match="has 6 known"):
        tracked(take.with_positions(np.where(np.arange(53)[:, None] < 4, take.markers.positions, np.nan)))


@pytest.mark.parametrize("absence", [slice(0), slice(70, 330)])
def test_stretches_join_with_no_seam(monkeypatch, absence):
    take, _ = marker_take("squat", seconds=8)
    positions = take.markers.positions.copy()
    positions[absence] = np.nan
    take = take.with_positions(positions)
    whole = fit_frames(problem_for(take), lambda _: None)
    monkeypatch.setattr(stretches, "STRETCH_LENGTH", 80)
    cut = stretches.stretches_of(take, {0: Settings()})
    assert len(cut) > 1
    assert sum(fitted.stop - fitted.start for _, fitted, _ in cut) < 2.5 * len(take)
    tracks = [fit_frames(problem_for(take.at(fitted), true_subject()), lambda _: None) for _, fitted, _ in cut]
    joined = stretches.join_stretches(take, cut, tracks)
    has_data = take.seen.any(1)
    np.testing.assert_array_equal(joined.status, whole.status)
    np.testing.assert_allclose(joined.pelvis[has_data], whole.pelvis[has_data], atol=1e-3)
    assert np.abs(np.diff(joined.pelvis, 2, axis=0)).max() < 1.2 * np.abs(np.diff(whole.pelvis, 2, axis=0)).max()
