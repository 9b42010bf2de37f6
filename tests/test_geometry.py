import cv2
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from bodyfit.geometry import rotations
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.projection import project, rays
from bodyfit.geometry.triangulation import triangulate
from bodyfit.simulation.recording import standard_cameras

seeds = st.integers(0, 2**16)


@pytest.fixture
def cameras():
    return standard_cameras()._replace(distortion=np.tile([-0.2, 0.1, 0.004, -0.003, 0.02], (4, 1)))


@given(seeds)
def test_six_numbers_give_the_rotation_back(seed):
    matrices = Rotation.random(5, rng=seed).as_matrix()
    np.testing.assert_allclose(rotations.from_6d(rotations.to_6d(matrices)), matrices, atol=1e-9)


@given(seeds)
def test_small_vectors_give_rotations_that_agree_with_the_exponential(seed):
    vector = np.random.default_rng(seed).normal(size=3)
    matrix = rotations.from_small_vector(vector)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(3), atol=1e-9)
    small = 0.01 * vector
    np.testing.assert_allclose(rotations.from_small_vector(small), Rotation.from_rotvec(small).as_matrix(), atol=1e-5)


@given(st.floats(-2.8, 2.8), st.floats(-2, 2))
def test_twist_is_found_whatever_the_swing(twist, swing):
    matrix = (Rotation.from_rotvec([0, 0.6 * swing, 0.8 * swing]) * Rotation.from_rotvec([twist, 0, 0])).as_matrix()
    cosine, sine = rotations.half_twist(matrix, np.array([1.0, 0, 0]))
    assert 2 * np.arctan2(sine, cosine) == pytest.approx(twist, abs=2e-3)


def test_jax_composes_as_numpy_does():
    a, b = Rotation.random(8, rng=0).as_matrix().reshape(2, 4, 3, 3)
    np.testing.assert_allclose(rotations.compose(jnp.asarray(a), jnp.asarray(b)), a @ b, atol=1e-6)


@given(seeds)
def test_alignment_agrees_with_scipy_and_never_mirrors(seed):
    source, target = np.random.default_rng(seed).normal(size=(2, 7, 3))
    rotation, shift = align(source, target, np.ones(7))
    expected = Rotation.align_vectors(target - target.mean(0), source - source.mean(0))[0].as_matrix()
    np.testing.assert_allclose(rotation, expected, atol=1e-6)
    np.testing.assert_allclose((source @ rotation.T + shift).mean(0), target.mean(0), atol=1e-9)


def test_projection_agrees_with_opencv(cameras, rng):
    points = rng.uniform((-1, -1, 0), (1, 1, 2), (50, 3))
    for pixels, rotation, translation, focal, centre, distortion, _ in zip(
        project(cameras, points), *cameras, strict=True
    ):
        matrix = np.array([[focal[0], 0, centre[0]], [0, focal[1], centre[1]], [0, 0, 1]])
        expected = cv2.projectPoints(points, cv2.Rodrigues(rotation)[0], translation, matrix, distortion)[0]
        np.testing.assert_allclose(pixels, expected.reshape(-1, 2), atol=1e-6)


def test_rays_undo_the_distortion(cameras, rng):
    points = rng.uniform((-1, -1, 0), (1, 1, 2), (50, 3))
    misses = np.cross(rays(cameras, project(cameras, points)), points - cameras.positions[:, None])
    assert np.abs(misses).max() < 1e-5


def test_triangulation_discounts_a_wrong_view_and_needs_two(cameras, rng):
    points = rng.uniform((-0.5, -0.5, 0), (0.5, 0.5, 2), (20, 3))
    pixels = project(cameras, points)
    weights = np.ones((4, 20))
    pixels[0] += 90
    weights[1:, 0] = 0
    found = triangulate(cameras, pixels, weights)
    assert np.isnan(found[0]).all()
    assert np.linalg.norm(found[1:] - points[1:], axis=1).max() < 0.01
