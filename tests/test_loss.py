import cv2
import igl
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import problem_for, simulated, true_subject

from bodyfit.body.derivatives import apply_step, pose_jacobian
from bodyfit.body.placement import bind_subject
from bodyfit.body.sites import proxy_levers, vertex_normals
from bodyfit.body.skeleton import to_local
from bodyfit.body.skinning import Pose, apply_levers, bone_orientations, pose_points
from bodyfit.collision.parts import LIFT
from bodyfit.fitting.loss import find_contacts, gauss_newton, term_costs, total, total_and_gradient, with_contacts
from bodyfit.fitting.term import Observation
from bodyfit.fitting.terms.temporal import Prediction

PAPER_WEIGHTS = {"markers": 2e6, "keypoints": 10, "collision": 1e4, "body_prior": 1, "hand_prior": 1, "temporal": 30}
FRAME = 100
GRADIENT = jax.jit(total_and_gradient)


def one_frame(**settings):
    """Crossed arms, which overlap, with the temporal term pulling toward an earlier frame."""
    take, truth = simulated("arms_crossed", seed=5)
    problem = problem_for(take, true_subject(5), **settings)
    pose, earlier = (Pose(*map(np.float32, truth.pose(frame).at(0))) for frame in (FRAME, FRAME - 30))
    weights = np.full(53, problem.weight("temporal"), np.float32)
    frame = jax.tree.map(lambda array: array[0], problem.frames(np.array([FRAME])))
    frame = frame | {"temporal": Observation(Prediction.of(earlier), weights)}
    return problem, with_contacts(frame, jax.jit(find_contacts)(problem.loss, pose)), pose, earlier


def plain_flow(flow, rotations):
    z = (rotations[..., :2].ravel() - flow.mean) @ flow.whitening
    for layer in flow.couplings:
        first, second = np.split(z, 2)
        hidden = first @ layer.to_hidden + layer.hidden_bias
        z = np.r_[first, second + (hidden + np.sqrt(hidden**2 + 4)) / 2 @ layer.to_shift] @ layer.mix + layer.mix_bias
    return z


def test_the_paper_preset_is_equations_1_to_5(body, priors):
    problem, frame, pose, earlier = one_frame(preset="paper")
    take = problem.take
    subject = true_subject(5)
    placed = bind_subject(body, subject, take, on_skin=True)
    markers, joints = np.split(pose_points(body, placed.levers, pose).astype(float), [53])
    mesh = simulated("arms_crossed", seed=5)[1].vertices(FRAME)[0].astype(float)
    assert np.sqrt(igl.point_mesh_squared_distance(markers, mesh, body.faces.astype(np.int64))[0]).mean() < 5e-4

    expected = {"markers": np.nansum((markers - take.markers.positions[FRAME]) ** 2) / 53, "keypoints": 0.0}
    for camera, (rotation, shift, focal, centre, distortion, _) in enumerate(zip(*take.views.cameras, strict=True)):
        matrix = np.array([[focal[0], 0, centre[0]], [0, focal[1], centre[1]], [0, 0, 1.0]])
        pixels = cv2.projectPoints(joints, cv2.Rodrigues(rotation)[0], shift, matrix, distortion)[0].reshape(-1, 2)
        detected = take.views.confidence[FRAME, camera] > 0
        expected["keypoints"] += ((pixels - take.views.pixels[FRAME, camera])[detected] ** 2).sum() / (4 * len(joints))

    proxy = pose_points(body, proxy_levers(body, placed.betas), pose).astype(float)
    lifted = proxy + LIFT * vertex_normals(proxy, body.proxy_faces)
    inside = igl.winding_number(proxy, body.proxy_faces.astype(np.int64), lifted) > 0.5
    assert inside.sum() > 20
    expected["collision"] = ((proxy[inside, None] - proxy[~inside]) ** 2).sum(-1).min(1).sum()

    local = to_local(pose.world)
    before = to_local(earlier.world)
    flip = np.diag([-1, 1, 1])
    expected["body_prior"] = (plain_flow(priors.body.flow, local[1:22]) ** 2).sum()
    expected["hand_prior"] = sum(
        (plain_flow(priors.hand.flow, h) ** 2).sum() for h in (local[22:37], flip @ local[37:] @ flip)
    )
    expected["temporal"] = ((local - before)[..., :2] ** 2).sum() + ((pose.pelvis - earlier.pelvis) ** 2).sum()

    values = jax.jit(term_costs)(problem.loss, frame, pose)
    for term in PAPER_WEIGHTS:
        assert values[term] == pytest.approx(PAPER_WEIGHTS[term] * expected[term], rel=2e-3), term


def test_each_lambda_scales_its_own_term():
    lambdas = dict(zip(PAPER_WEIGHTS, (2, 3, 4, 5, 6, 7), strict=True))
    plain, scaled = (jax.jit(term_costs)(p.loss, *rest) for p, *rest, _ in (one_frame(), one_frame(lambdas=lambdas)))
    for term, factor in lambdas.items():
        assert plain[term] > 0
        assert float(scaled[term]) == pytest.approx(factor * float(plain[term]), rel=1e-4), term


def test_the_gradient_agrees_with_finite_differences(rng):
    problem, frame, pose, _ = one_frame()
    loss = jax.jit(lambda step: total(problem.loss, frame, apply_step(pose, step)))
    at = rng.normal(0, 0.003, 159)
    value, gradient = GRADIENT(problem.loss, frame, pose, at)
    differences = [float(loss(at + step)) - float(loss(at - step)) for step in 4e-4 * np.eye(159)]
    np.testing.assert_allclose(gradient, np.array(differences) / 8e-4, rtol=0.02, atol=10)
    assert float(value) == pytest.approx(float(loss(at)), rel=1e-5)
    assert np.median(np.abs(differences)) / 4e-4 > 30


def test_the_gradient_holds_after_a_long_step(rng):
    problem, frame, pose, _ = one_frame()
    step = rng.normal(0, 0.15, 159).astype(np.float32)
    expected = jax.jit(jax.grad(lambda step: total(problem.loss, frame, apply_step(pose, step))))(step)
    found = GRADIENT(problem.loss, frame, pose, step)[1]
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-4 * np.abs(expected).max())


def test_the_closed_form_jacobian_agrees_with_finite_differences(body):
    problem, _, pose, _ = one_frame()
    levers = np.asarray(problem.levers, float)

    def sites(step):
        moved = apply_step(Pose(*map(np.float64, pose)), step)
        return apply_levers(levers, bone_orientations(moved.world, body.twist_axes)) + moved.pelvis

    expected = np.stack([(sites(step) - sites(-step)) / 2e-5 for step in 1e-5 * np.eye(159)], axis=-1)
    bones = jnp.asarray(bone_orientations(pose.world, body.twist_axes))
    found = pose_jacobian(problem.levers, bones, body.twist_axes)
    np.testing.assert_allclose(found.swapaxes(0, 1), expected, atol=2e-4)


def test_the_initial_hessian_is_near_the_true_second_derivative(rng):
    problem, frame, pose, _ = one_frame(preset="paper", lambdas={"collision": 0})
    hessian = jax.jit(gauss_newton)(problem.loss, frame, pose)
    for direction in rng.normal(0, 1e-3, (5, 159)).astype(np.float32):
        ahead, behind = (GRADIENT(problem.loss, frame, pose, step)[1] for step in (direction, -direction))
        curving = direction @ (ahead - behind) / 2
        assert float(direction @ hessian @ direction) == pytest.approx(float(curving), rel=0.15)
