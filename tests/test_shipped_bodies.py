import shutil
from pathlib import Path

import pytest

import bodyfit


def test_an_earlier_subject_stays_on_its_body_when_the_default_is_asked_for(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / "0.2.0.zip", tmp_path)
    (outcome,) = bodyfit.fit_session(tmp_path / "session", tmp_path / "out", model="default", dry_run=True)
    assert outcome.error is None
    with pytest.raises(bodyfit.InputError, match="another model"):
        bodyfit.fit_session(tmp_path / "session", tmp_path / "out", model="anny2", dry_run=True)
