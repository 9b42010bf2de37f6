"""The floor: finding it, keeping out of it, and what touches it."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated
from scipy.spatial.transform import Rotation

from bodyfit.capture.fit import UP_AXES, up_vector
from bodyfit.io.fit_npz import read_fit


@pytest.mark.parametrize("up_axis", UP_AXES)
def test_a_fit_in_any_axes_is_stood_on_its_floor(up_axis, tmp_path):
    truth = replace(simulated("squat", seconds=0.1)[1], floor=np.array([0.0, 0, 1, 0]))
    truth.moved(Rotation.from_rotvec([0.4, -0.2, 1]).as_matrix(), np.array([1, 2, 3])).save(tmp_path / "tilted.npz")
    upright = read_fit(tmp_path / "tilted.npz").upright(up_axis)
    assert upright.vertices() @ up_vector(up_axis) == pytest.approx(truth.vertices()[..., 2], abs=1e-5)
    assert upright.floor == pytest.approx([*up_vector(up_axis), 0], abs=1e-9)
