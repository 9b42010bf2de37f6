"""Fit a full body mesh with fingers to optical markers, calibrated video and body scans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

_HOMES = {
    "api.fitting": "calibrate clean detect fit fit_session",
    "api.looking": "compare load picture review write_report",
    "api.making": "shape simulate train_prior",
    "api.using": "convert evaluate export make_benchmark make_dataset",
    "body.fit": "Fit",
    "capture.errors": "BodyfitError FitError InputError",
    "capture.fit": "Status",
    "geometry.projection": "Cameras",
}
__all__ = [name for names in _HOMES.values() for name in names.split()]

if TYPE_CHECKING:
    from bodyfit.api.fitting import calibrate, clean, detect, fit, fit_session  # noqa: F401
    from bodyfit.api.looking import compare, load, picture, review, write_report  # noqa: F401
    from bodyfit.api.making import shape, simulate, train_prior  # noqa: F401
    from bodyfit.api.using import convert, evaluate, export, make_benchmark, make_dataset  # noqa: F401
    from bodyfit.body.fit import Fit  # noqa: F401
    from bodyfit.capture.errors import BodyfitError, FitError, InputError  # noqa: F401
    from bodyfit.capture.fit import Status  # noqa: F401
    from bodyfit.geometry.projection import Cameras  # noqa: F401


def __getattr__(name: str) -> Any:
    """On first use, so that `bodyfit --help` imports next to nothing."""
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"bodyfit.{home}"), name)
    raise AttributeError(f"module 'bodyfit' has no attribute {name!r}")
