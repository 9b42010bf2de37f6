"""A saved fit's assessment, which is worked out once and kept in the output's state folder."""

import hashlib
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from bodyfit import __version__
from bodyfit.evaluation.assessment import Assessment
from bodyfit.evaluation.findings import Finding, of_repairs
from bodyfit.evaluation.inspection import Inspection
from bodyfit.io.files import reading, write_text
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import STATE_FOLDER

_STORED = TypeAdapter(tuple[float, list[float], list[Finding]])


def assessment_of(saved: SavedFit, inspection: Inspection | None = None) -> Assessment:
    """The fit's kept assessment, or else a new one.

    Args:
        saved: A current fit or a version.
        inspection: The fit's, if the caller has one, so that nothing is measured twice.

    Raises:
        InputError: The fit can't be read.
    """
    path = _file_of(saved)
    with suppress(OSError, ValueError):
        return _parse(path.read_bytes())
    fit = saved.fit
    repairs = [*of_repairs([edit.later_by(-saved.first_row) for edit in saved.edits("found")], fit)]
    for cause, detail in saved.record.get("corrections", ()):
        repairs.append(Finding(0, len(fit), cause, detail, repaired=True))
    assessment = (inspection or Inspection(fit, saved.subject, saved.take)).assess(repairs)
    text = json.dumps([fit.fps, assessment.stated_errors.tolist(), assessment.findings], default=np.generic.item)
    with suppress(OSError):
        write_text(path, text)
    return _parse(text)


def is_assessed(saved: SavedFit) -> bool:
    """Whether `assessment_of` has only to read a small file."""
    return _file_of(saved).exists()


def content_stamp(saved: SavedFit) -> str:
    """A hash that changes with the fit's content or bodyfit's version, from the checksums that an npz file holds."""
    with reading(saved.path, "a fit", "Run `bodyfit fit` again."), zipfile.ZipFile(saved.path) as archive:
        checksums = [member.CRC for member in archive.infolist()]
    return hashlib.sha256(json.dumps([__version__, checksums]).encode()).hexdigest()[:16]


def _file_of(saved: SavedFit) -> Path:
    return saved.out / STATE_FOLDER / "assessments" / f"{content_stamp(saved)}.json"


def _parse(text: str | bytes) -> Assessment:
    fps, errors, findings = _STORED.validate_json(text)
    return Assessment(fps, np.array(errors), findings)
