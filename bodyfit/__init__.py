"""Fit a full body mesh with fingers to optical markers and calibrated video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

__all__ = ["BodyfitError", "Cameras", "Fit", "FitError", "InputError", "Status"]
__all__ += ["calibrate", "clean", "compare", "detect", "fit", "fit_session", "load", "picture", "review", "simulate"]
__all__ += ["train_prior", "write_report"]

if TYPE_CHECKING:
    from bodyfit.api import (
        BodyfitError,
        Cameras,
        Fit,
        FitError,
        InputError,
        Status,
        calibrate,
        clean,
        compare,
        detect,
        fit,
        fit_session,
        load,
        picture,
        review,
        simulate,
        train_prior,
        write_report,
    )


def __getattr__(name: str) -> Any:
    """On first use, so that `bodyfit --help` imports next to nothing."""
    if name not in __all__:
        raise AttributeError(f"module 'bodyfit' has no attribute {name!r}")
    return getattr(import_module("bodyfit.api"), name)
