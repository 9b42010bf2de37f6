"""Fits, as npz files that `numpy.load` reads without pickle."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import FORMAT_VERSION, NO_FLOOR, UP_AXES
from bodyfit.capture.props import prop_arrays
from bodyfit.io.files import check_finite, check_shapes, read_arrays, reading, write_arrays

SHAPES = {
    **dict.fromkeys(("model", "settings", "fps", "first_frame", "up_axis"), ""),
    "betas": "B",
    "detail": "V 3",
    "poses": "T 52 3",
    "transl": "T 3",
    "joints": "T 52 3",
    "joint_names": "52",
    "markers": "T K 3",
    "marker_labels": "K",
    "status": "T",
    "observed": "T 52",
    "joint_error": "T 52",
    "prop_names": "P",
    "prop_rotations": "T P 3",
    "prop_positions": "T P 3",
    "prop_observed": "T P",
    "prop_markers": "M 3",
    "prop_marker_labels": "M",
    "prop_of_marker": "M",
    "floor": "4",
    "contact": "T C",
    "contact_names": "C",
}
KINDS = {
    **dict.fromkeys(("model", "contact_names"), "U"),
    **dict.fromkeys(("first_frame", "status"), "iu"),
    **dict.fromkeys(("markers", "joint_error", "floor"), "f"),
    **dict.fromkeys(("observed", "contact"), "b"),
}
"""The NumPy kinds of dtype that these keys may have."""


def read_fit(path: Path) -> Fit:
    """Read a fit and check its arrays.

    Raises:
        InputError: It is not a fit, was changed since it was written, or is of a newer format.
    """
    with reading(path, "a fit", "Give a .fit.npz file that `bodyfit fit` wrote."):
        arrays = read_arrays(path)
        if arrays["format_version"] > FORMAT_VERSION:
            raise InputError("a newer bodyfit wrote this fit. Upgrade bodyfit.")
        arrays = _keys_since_0_3(arrays["joints"].shape[:2]) | arrays
        check_shapes(arrays, SHAPES)
        check_finite(arrays, ("prop_rotations", "prop_positions", "prop_markers"))
        check_finite(arrays, ("fps", "first_frame", "betas", "detail", "poses", "transl", "joints"))
        for key, kinds in KINDS.items():
            if arrays[key].dtype.kind not in kinds:
                raise InputError(f"`{key}` holds {arrays[key].dtype}. It was changed after bodyfit wrote it.")
        is_record = isinstance(json.loads(str(arrays["settings"])), dict)
        if not (is_record and len(arrays["poses"]) and arrays["fps"] > 0 and str(arrays["up_axis"]) in UP_AXES):
            raise InputError(
                "it has no frames, or its `fps`, `up_axis` or `settings` were changed. Fit the take again."
            )
        if not (np.isnan(arrays["floor"]).all() or np.isclose(np.linalg.norm(arrays["floor"][:3]), 1, atol=1e-4)):
            raise InputError("the normal of its `floor` is not of length 1. It was changed after bodyfit wrote it.")
        values = (arrays[field.name] for field in fields(Fit))
        return Fit(*(value if value.ndim else value.item() for value in values))


def write_fit(path: Path, fit: Fit) -> None:
    """Write a fit atomically, with an array for each of its fields."""
    write_arrays(path, {field.name: getattr(fit, field.name) for field in fields(Fit)})


def _keys_since_0_3(joints: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Blank values for the keys that 0.3.0 did not write, given the numbers of frames and joints."""
    return {
        "detail": np.zeros((0, 3), np.float16),
        "joint_error": np.full(joints, np.nan, np.float32),
        "floor": NO_FLOOR,
        "contact": np.zeros((*joints[:1], 0), bool),
        "contact_names": np.array([], str),
        **prop_arrays((), joints[0]),
    }
