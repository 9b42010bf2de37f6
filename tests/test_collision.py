import igl
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import marker_take, simulated, tracked, true_subject

from bodyfit.body.hands import hand_from_angles
from bodyfit.body.sites import proxy_levers, vertex_normals
from bodyfit.body.skeleton import JOINT, to_world, with_hands
from bodyfit.body.skinning import apply_levers, bone_orientations, t_pose
from bodyfit.collision.contacts import contacts_between_parts
from bodyfit.collision.parts import LIFT
from bodyfit.collision.proxy import proxy_of
from bodyfit.collision.winding import fast_argmin, nearest_faces, triangles_of, winding_numbers
from bodyfit.evaluation import measures, surface
from bodyfit.fitting.skeleton import Skeleton
from bodyfit.fitting.term import Observation
from bodyfit.fitting.terms.collision import CollisionTerm
from bodyfit.geometry.rotations import from_axis_angle


def cost(contacts, bones):
    return CollisionTerm().cost(Skeleton(jnp.asarray(bones), None, None), Observation(contacts, 1.0))


@pytest.fixture(scope="module")
def proxy(body):
    return jax.tree.map(jnp.asarray, proxy_of(body, proxy_levers(body, np.zeros(1)), fingers=True))


def bones_of(body, fist=0.0, **turns):
    local = with_hands(t_pose().world[:22], hand_from_angles(body, np.full((5, 3), fist), np.zeros(5)))
    for name, turn in turns.items():
        local[JOINT[name]] = from_axis_angle(np.array(turn, float))
    return jnp.asarray(bone_orientations(to_world(local), body.twist_axes))


ARM_THROUGH_HIP = {"left_shoulder": (0, 0, -1.68)}


def test_winding_numbers_agree_with_libigl(body, proxy, rng):
    vertices = apply_levers(proxy.levers, bones_of(body, **ARM_THROUGH_HIP))
    exact = np.asarray(vertices, float)
    points = np.r_[exact + LIFT * vertex_normals(exact, body.proxy_faces), exact + rng.normal(0, 0.02, exact.shape)]
    expected = np.round(igl.winding_number(exact, body.proxy_faces.astype(np.int64), points))
    assert {0, 1, 2} <= set(expected)
    np.testing.assert_array_equal(winding_numbers(triangles_of(vertices, proxy.faces), jnp.asarray(points)), expected)


def test_nearest_faces_agree_with_libigl(body, proxy, rng):
    vertices = np.asarray(apply_levers(proxy.levers, bones_of(body)), float)
    faces = body.proxy_faces.astype(np.int64)
    points = vertices[::12] + rng.normal(0, 0.01, vertices[::12].shape)
    found = nearest_faces(triangles_of(jnp.asarray(vertices), proxy.faces), jnp.asarray(points), jnp.array(True))
    distances = [
        igl.point_mesh_squared_distance(p[None], vertices, faces[[f]])[0].item()
        for p, f in zip(points, found, strict=True)
    ]
    assert (
        np.abs(np.sqrt(distances) - np.sqrt(igl.point_mesh_squared_distance(points, vertices, faces)[0])).mean() < 3e-4
    )


def test_smallest_is_argmin(rng):
    values = rng.permuted(np.tile(1.01 ** np.arange(2454) * 1e-8, (5, 1)), axis=1)
    np.testing.assert_array_equal(fast_argmin(jnp.asarray(values)), values.argmin(1))


def test_an_arm_through_the_hip_costs_and_the_creases_do_not(body, proxy):
    through = bones_of(body, **ARM_THROUGH_HIP)
    assert cost(contacts_between_parts(proxy, through), through) > 100
    folded = bones_of(body, fist=1.5, left_knee=(2.3, 0, 0), right_hip=(-2.0, 0, 0), left_elbow=(0, -2.3, 0))
    vertices = np.asarray(apply_levers(proxy.levers, folded), float)
    lifted = vertices + LIFT * vertex_normals(vertices, body.proxy_faces)
    assert (igl.winding_number(vertices, body.proxy_faces.astype(np.int64), lifted) > 0.5).sum() > 20
    assert cost(contacts_between_parts(proxy, folded), folded) == 0


def test_turning_the_whole_body_does_not_ease_a_contact(body, proxy):
    through = bones_of(body, **ARM_THROUGH_HIP)
    contacts = contacts_between_parts(proxy, through)
    turned = from_axis_angle(np.array([0.5, 1, 0])) @ through
    assert float(cost(contacts, turned)) == pytest.approx(float(cost(contacts, through)), rel=1e-3)


def test_the_term_takes_crossed_arms_out_of_the_chest():
    take, truth = simulated("arms_crossed", seed=5)
    on, off = (tracked(take, true_subject(5), lambdas={"collision": weight}) for weight in (1, 0))
    frames = measures.spread_frames(on, 12)
    held, free = (surface.penetration(fit, frames) for fit in (on, off))
    assert free.max() > 10e-6
    assert held.mean() < 0.1 * free.mean()
    assert np.linalg.norm(on.joints - truth.joints, axis=-1).mean() < 0.008


def test_thighs_against_the_belly_do_not_drag_the_markers():
    take, _ = marker_take("squat")
    on, off = (tracked(take, lambdas={"collision": weight}) for weight in (1, 0))
    assert np.abs(on.markers - off.markers)[60:90].max() < 0.001
