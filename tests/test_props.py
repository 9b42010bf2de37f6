"""Props: how they are stored, found and posed."""

import numpy as np
import trimesh
from helpers import simulated
from scipy.spatial.transform import Rotation

import bodyfit
from bodyfit.capture.props import Prop

DUMBBELL = np.array([[-0.15, 0.03, 0], [0.15, 0.02, 0], [0.14, -0.05, 0.03], [-0.14, 0, -0.03]])


def spinning(times):
    rotations = Rotation.from_rotvec(np.outer(times, [0.03, 0.1, 0])).as_matrix()
    positions = np.outer(times, [0.01, 0, 0.002]) + 1
    return Prop("dumbbell", tuple("abcd"), DUMBBELL, rotations, positions, np.round(times) != 3)


def test_a_prop_is_stored_resampled_and_turned_with_its_fit(tmp_path):
    _, truth = simulated("squat")
    prop = spinning(np.arange(len(truth)))
    truth.with_props([prop]).save(tmp_path / "a.fit.npz")
    fit = bodyfit.load(tmp_path / "a.fit.npz")
    assert truth.props == ()
    assert [(prop.name, prop.labels) for prop in fit.props] == [("dumbbell", tuple("abcd"))]
    np.testing.assert_allclose(fit.props[0].markers, prop.markers, atol=1e-5)

    rows = np.arange(1, 40, 0.7)
    (resampled,) = fit.at(rows, 70).props
    np.testing.assert_allclose(resampled.markers, spinning(rows).markers, atol=1e-4)
    np.testing.assert_array_equal(resampled.observed, np.round(rows) != 3)

    def from_joints(fit):
        return np.linalg.norm(fit.props[0].markers[:, :, None] - fit.joints[:, None], axis=-1)

    np.testing.assert_allclose(from_joints(fit.upright("-x")), from_joints(fit), atol=1e-4)


def test_a_props_mesh_is_closed_and_wraps_its_markers():
    mesh = trimesh.Trimesh(*spinning(np.arange(2)).mesh, process=False)
    assert mesh.is_volume
    np.testing.assert_allclose(mesh.bounds, [DUMBBELL.min(0) - 0.012, DUMBBELL.max(0) + 0.012], atol=2e-3)
