import os
from pathlib import Path

from bodyfit.session.workers import ONE_THREAD

ROOT = Path(__file__).parent.parent
os.environ.update(ONE_THREAD)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / ".pytest_cache" / "compiled"))

import hypothesis  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402

from bodyfit.body.model import default_body  # noqa: E402
from bodyfit.priors.prior import default_priors  # noqa: E402

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("quick")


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
