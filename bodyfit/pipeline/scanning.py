"""A scan file made into a subject with a shape and no markers yet."""

from pathlib import Path

import numpy as np

from bodyfit.body.detail import pack_detail
from bodyfit.body.model import body_of
from bodyfit.calibration.scan.shape import ScanFit, fit_scan
from bodyfit.capture.errors import FitError
from bodyfit.capture.subject import Subject, Traits
from bodyfit.io.files import digest, naming
from bodyfit.io.scans import read_scan


def subject_from_scan_file(path: Path, model: str, traits: Traits) -> Subject:
    """A subject with the shape of a scan: `fit_scan_file`, then `subject_of_scan`."""
    return subject_of_scan(path, fit_scan_file(path, model, traits), traits)


def fit_scan_file(path: Path, model: str, traits: Traits) -> ScanFit:
    """Read a scan and fit a body to it.

    Args:
        path: A mesh or bare points, in any unit.
        model: The body model's label.
        traits: What the user knows of the subject.
    """
    points = read_scan(path)
    with naming(path):
        return fit_scan(body_of(model), points, traits)


def subject_of_scan(path: Path, scan_fit: ScanFit, traits: Traits, advice: str = "") -> Subject:
    """The subject that a scan's fit gives, named for its file or folder.

    Raises:
        FitError: The fit can't be trusted. The message ends with `advice`.
    """
    fault = scan_fit.fault
    if fault:
        raise FitError(f"{path}: {fault}{advice}")
    name = path.absolute().parent.name if path.stem.lower() == "scan" else path.stem
    betas = tuple(np.round(scan_fit.figure.betas, 3).tolist())
    return Subject(
        name=name,
        model=scan_fit.figure.body.label,
        sex=scan_fit.sex,
        betas=betas,
        given=traits,
        scan=digest(path),
        detail=pack_detail(scan_fit.detail),
    )
