"""Fits, as npz files that `numpy.load` reads without pickle."""

from dataclasses import fields
from pathlib import Path

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import FORMAT_VERSION
from bodyfit.io.files import read_arrays, reading, write_arrays


def read_fit(path: Path) -> Fit:
    with reading(path, "a fit", "Give a .fit.npz file that `bodyfit fit` wrote."):
        arrays = read_arrays(path)
        if arrays["format_version"] > FORMAT_VERSION:
            raise InputError("a newer bodyfit wrote this fit. Upgrade bodyfit.")
        values = (arrays[field.name] for field in fields(Fit))
        return Fit(*(value if value.ndim else value.item() for value in values))  # type: ignore[arg-type]


def write_fit(path: Path, fit: Fit) -> None:
    write_arrays(path, {field.name: getattr(fit, field.name) for field in fields(Fit)})
