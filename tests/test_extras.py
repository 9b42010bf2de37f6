"""A plain install can import all that fits and reports, and a command that needs more names its extra."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from bodyfit.capture.extras import ONLY_ON_PYTHON_3_14, install_advice

OPTIONAL = ("optax", "sklearn", "jaxopt", "ufbx", "mediapipe", "cv2", "av", "distributed", "pxr")
OPTIONAL += ("fastapi", "starlette", "uvicorn", "python_multipart")
NEEDING_AN_EXTRA = (
    "exports.usd",
    "session.cluster",
    "server.app",
    "report.viewer.server",
    "training.train_prior",
    "training.fit_flow",
)


def without_extras(code, *arguments, folder=None):
    blocking = f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL}))\n"
    command = [sys.executable, "-c", blocking + code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, check=False)


def test_every_other_module_imports():
    done = without_extras(
        "import importlib, pkgutil, bodyfit\n"
        "for module in pkgutil.walk_packages(bodyfit.__path__, 'bodyfit.'):\n"
        f"    if not module.name.endswith(('__main__', *{NEEDING_AN_EXTRA})):\n"
        "        print(importlib.import_module(module.name).__name__)"
    )
    assert done.returncode == 0, done.stderr
    assert {"bodyfit.fitting.tracking", "bodyfit.report.session_page"} <= set(done.stdout.split())


@pytest.mark.parametrize(
    ("words", "extra"),
    [(["view", "nowhere"], "viewer"), (["train-prior", "body", "nowhere", "-o", "prior.npz"], "train")],
)
def test_a_command_names_its_extra_before_it_reads_anything(tmp_path, words, extra):
    done = without_extras("from bodyfit.cli import main; main()", *words, folder=tmp_path)
    assert done.returncode == 2
    assert f'".[{extra}]"' in done.stderr
    assert not any(tmp_path.iterdir())


def test_all_holds_every_extra():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    parts = [Requirement(line) for line in extras["all"]]
    for python, lacking in (("3.14", set()), ("3.15", set(ONLY_ON_PYTHON_3_14))):
        chosen = [part.extras for part in parts if not part.marker or part.marker.evaluate({"python_version": python})]
        assert set().union(*chosen) == extras.keys() - {"all", "dev"} - lacking


def test_on_python_3_15_an_extra_without_a_build_says_so(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 15, 1))
    assert "Python 3.14: usd-core has no build" in install_advice("usd")
    assert "3.14" not in install_advice("video")
