import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from bodyfit.session.workers import ONE_THREAD

ROOT = Path(__file__).parent.parent
os.environ.update(ONE_THREAD)
# Compiling takes most of the tests' time. This halves it, for programs that are a twentieth slower.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(prefix="bodyfit-tests-")
atexit.register(shutil.rmtree, os.environ["XDG_CACHE_HOME"], ignore_errors=True)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / ".pytest_cache" / "compiled"))

import hypothesis  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
from filmed_pair import save_filmed_pair  # noqa: E402
from helpers import save_truth  # noqa: E402
from selenium import webdriver  # noqa: E402
from stand_in import stand_in  # noqa: E402

from bodyfit.body.model import default_body  # noqa: E402
from bodyfit.priors.prior import default_priors  # noqa: E402

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The slowest files first, so that neither process is left to finish one alone."""
    slowest = ("workers", "interface", "calibration", "repair", "priors", "real_recordings", "report", "solver")
    order = {f"test_{name}": rank for rank, name in enumerate(slowest)}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))


@pytest.fixture(scope="session")
def body():
    return default_body()


@pytest.fixture(scope="session")
def priors():
    return default_priors()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("BODYFIT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the real recordings are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-background-networking disable-component-update no-first-run enable-unsafe-swiftshader"
    for flag in (*flags.split(), "window-size=1100,800", *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('chromium')}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    """A stand-in's file, by the model's name. SMPL-H's rests in an A-pose."""

    @cache
    def written(name):
        path = tmp_path_factory.mktemp("models") / f"{name}.npz"
        np.savez(path, **stand_in(name, arm_drop=0.7 * (name == "smplh")))
        return path

    return written


@pytest.fixture(scope="session")
def fitted_session(tmp_path_factory):
    """An output folder with two subjects' takes, made without solving: the fits are the truth."""
    out = tmp_path_factory.mktemp("fitted") / "out"
    for seed, subject in enumerate(("ann", "bo")):
        for exercise in ("squat", "curls"):
            save_truth(out, subject, exercise, seed)
    return out


@pytest.fixture(scope="session")
def pair_session(tmp_path_factory):
    """The same with one short take, in which ann and bo are filmed together."""
    out = tmp_path_factory.mktemp("pair") / "out"
    save_filmed_pair(out)
    return out
