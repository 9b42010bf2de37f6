"""Truths and submissions: Fit3D's JSON, an npz of joints, or a folder of those as HUM4D has."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.body.smpl_parameters import SMPLX_PARTS
from bodyfit.capture.errors import InputError
from bodyfit.capture.sequences import Parameters, PersonSequence, Sequence, Sequences
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.files import naming, read_arrays, read_text, reading, visible_paths

LARGEST_JSON = 2**30
JOINT_COUNTS = (17, 24, 25)
JOINT_KEYS = ("joints", "joints3d", "keypoints3d", "keypoints_3d", "joints_3d", "keypoints", "S")
ONLY = "sequence"
"""The name of the one sequence in a lone npz file."""


def read_sequences(path: Path) -> Sequences:
    """Read a truth or a submission, in metres. Of Fit3D's 25 joints, the first 17 are kept.

    Raises:
        InputError: A field is missing or has the wrong shape. The message names the file and the field.
    """
    if path.is_dir():
        files = {file.relative_to(path).with_suffix("").as_posix(): file for file in visible_paths(path.rglob("*.npz"))}
        if not files:
            raise InputError(f"{path}: it holds no npz files. Of a benchmark, give private/truth.json.")
        return {name: _npz(file)._replace(about=_about(name)) for name, file in files.items()}
    if path.suffix.lower() == ".npz":
        return {ONLY: _npz(path)}
    with reading(path, "in Fit3D's submission format", "Fill in the benchmark's template.json.", LARGEST_JSON):
        sequences = {}
        for subject, actions in json.loads(read_text(path)).items():
            if not isinstance(actions, dict):
                raise InputError(f"`{subject}` does not hold actions. Fill in the benchmark's template.json.")
            for action, entry in actions.items():
                with naming(Path(subject, action)):
                    sequences[f"{subject}/{action}"] = _sequence(entry, action)
        return sequences


def motion_type_in(path: str) -> dict[str, str]:
    """HUM4D's kind of motion as {"motion_type": kind}, if a path names one. Otherwise an empty dict."""
    plain = "".join(filter(str.isalpha, path.lower()))
    kinds = {"jittering": "Jittering", "occlusion": "Occlusion", "nearfar": "Near-Far Camera", "idswap": "ID Swap"}
    return next(({"motion_type": kind} for key, kind in kinds.items() if key in plain), {})


def _about(name: str) -> dict[str, str]:
    """The exercise is the folder under HUM4D's kind of motion, or else the file's name."""
    about = motion_type_in(name)
    parts = name.split("/")
    exercise = parts[1] if about and len(parts) > 1 else parts[-1]
    return about | {"exercise": exercise}


def _npz(path: Path) -> Sequence:
    with reading(path, "a file of joints", "It needs `joints`, (frames, 17, 3), in metres."):
        arrays = read_arrays(path, JOINT_KEYS)
        key = next((key for key in JOINT_KEYS if key in arrays), None)
        if key is None:
            raise InputError("it has no `joints`. Save them as (frames, 17, 3), in metres.")
        has_people_axis = arrays[key].ndim == 4
        people = arrays[key].swapaxes(0, 1) if has_people_axis else [arrays[key]]
        return Sequence([PersonSequence(_joints(joints, key, len(joints))) for joints in people])


def _sequence(entry: Any, action: str) -> Sequence:
    other = _field(entry, "other")
    persons = _field(entry, "persons")
    frames = _field(other, "video_fr_ids", "other")
    if not (isinstance(frames, list) and frames and isinstance(persons, list)):
        raise InputError("`other.video_fr_ids` and `persons` must be lists, as in the template.")
    return Sequence(
        [_person(person, f"persons[{index}]", len(frames)) for index, person in enumerate(persons)],
        _array(frames, "other.video_fr_ids", -1).astype(int).tolist(),
        {"exercise": action} | other,
    )


def _person(fields: Any, where: str, frame_count: int) -> PersonSequence:
    def array(kind: str, key: str, *shape: int) -> np.ndarray:
        values = _field(_field(fields, kind, where), key, f"{where}.{kind}")
        return _array(values, f"{where}.{kind}.{key}", frame_count, *shape)

    if not isinstance(fields, dict) or not fields.keys() & {"joints3d", "smplx", "bodyfit"}:
        raise InputError(f"`{where}` has none of `joints3d`, `smplx` and `bodyfit`.")
    joints = (
        _joints(array("joints3d", "joints3d", -1, 3), f"{where}.joints3d", frame_count)
        if "joints3d" in fields
        else None
    )
    parameters = None
    if "bodyfit" in fields:
        poses = array("bodyfit", "poses", 52, 3)
        rotations = from_axis_angle(np.nan_to_num(poses)) + 0 * poses[..., None]  # NaN stays NaN.
        parameters = Parameters("bodyfit", rotations, array("bodyfit", "betas", -1), array("bodyfit", "transl", 3))
    elif "smplx" in fields:
        rotations = np.concatenate([array("smplx", key, size, 3, 3) for key, size in SMPLX_PARTS.items()], axis=1)
        if (np.abs(rotations @ rotations.mT - np.eye(3)) > 0.02).any():
            raise InputError(f"`{where}.smplx` holds matrices that are not rotations.")
        parameters = Parameters("smplx", rotations, array("smplx", "betas", -1), array("smplx", "transl", 3))
    return PersonSequence(joints, parameters, array("bbox", "bbox", 4) if "bbox" in fields else None)


def _joints(values: Any, name: str, count: int) -> np.ndarray:
    joints = _array(values, name, count, -1, 3)
    if joints.shape[1] not in JOINT_COUNTS or not count:
        raise InputError(f"`{name}` is {joints.shape}. It must have Human3.6M's 17 joints, Fit3D's 25 or SMPL's 24.")
    return joints[:, :17] if joints.shape[1] == 25 else joints


def _field(fields: Any, key: str, where: str = "") -> Any:
    if not isinstance(fields, dict) or key not in fields:
        raise InputError(f"`{f'{where}.{key}'.lstrip('.')}` is missing.")
    return fields[key]


def _array(values: Any, name: str, *shape: int) -> np.ndarray:
    """−1 stands for any length."""
    try:
        array = np.array(values, float)
    except ValueError, TypeError:
        raise InputError(f"`{name}` is not a regular array of numbers.") from None
    if array.ndim != len(shape) or any(
        size not in (-1, actual) for size, actual in zip(shape, array.shape, strict=True)
    ):
        raise InputError(f"`{name}` is {array.shape}, and must be {str(shape).replace('-1', 'any')}.")
    if np.isinf(array).any():
        raise InputError(f"`{name}` holds infinity.")
    return array
