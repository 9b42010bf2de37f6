"""Compiled programs, and their cache."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from bodyfit.fitting.runtime import compiled

FACTOR = """
import jax, numpy as np
from bodyfit.fitting.runtime import compiled

def factor(matrix):
    print("traced")
    return jax.numpy.linalg.cholesky(matrix)

before = dict(jax.config.values)
print(compiled(factor, "test_factor")(np.diag([4.0, 9.0]))[1, 1], jax.config.values == before)
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))


def test_another_process_runs_a_stored_program_without_tracing_and_survives_a_damaged_one(tmp_path):
    def run():
        return subprocess.run([sys.executable, "-c", FACTOR], capture_output=True, text=True, env=os.environ).stdout

    assert run() == "traced\n3.0 True\n"
    assert run() == "3.0 True\n"
    for path in tmp_path.glob("*.program"):
        path.write_bytes(path.read_bytes()[:-20])
    assert run() == "traced\n3.0 True\n"


def test_functions_that_ignore_different_arguments_do_not_share_a_program():
    assert compiled(lambda a, b: 2 * a)(np.float32(1), np.float32(5)) == 2
    assert compiled(lambda a, b: 2 * b)(np.float32(1), np.float32(5)) == 10


def test_the_callers_settings_do_not_reach_the_programs():
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"), jax.disable_jit():
        result = compiled(lambda a, b: a + b)(np.ones((2, 3)), np.ones(3))
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, 2)
