"""Truths and submissions: Fit3D's JSON, an npz of joints, a folder of those as HUM4D has, or a zip of any of them."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from bodyfit.body.smpl_parameters import SMPLX_PARTS
from bodyfit.capture.errors import InputError
from bodyfit.capture.sequences import Parameters, PersonSequence, Sequence, Sequences
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.files import naming, read_arrays, read_text, reading, visible_paths

SUFFIXES = (".json", ".npz", ".zip")
LARGEST_SUBMISSION = 2**30
"""Bytes, unpacked."""
MOST_PEOPLE = 100
"""In one sequence. Each is set against every true person in every frame."""
LARGEST_NUMBER = 1e9
"""Beyond any frame, pixel or length, and small enough for its square to be finite in single precision."""
JOINT_COUNTS = (17, 24, 25)
JOINT_KEYS = ("joints", "joints3d", "keypoints3d", "keypoints_3d", "joints_3d", "keypoints", "S")
ONLY = "sequence"
"""The name of the one sequence in a lone npz file."""
JOINTS_FIX = "It needs `joints`, (frames, 17, 3), in metres."
TEMPLATE_FIX = "Fill in the benchmark's template.json."


def read_sequences(path: Path, largest: int = LARGEST_SUBMISSION) -> Sequences:
    """Read a truth or a submission, in metres. Of Fit3D's 25 joints, the first 17 are kept.

    Args:
        path: A JSON, npz or zip file, or a folder.
        largest: The most bytes that a file may hold, when unpacked.

    Raises:
        InputError: A field is missing or has the wrong shape. The message names the file and the field.
    """
    if path.is_dir():
        sequences = {}
        for file in visible_paths(path.rglob("*.npz")):
            name = file.relative_to(path).with_suffix("").as_posix()
            with reading(file, "a file of joints", JOINTS_FIX):
                sequences[name] = _read_npz(file, largest)._replace(about=_about(name))
        if not sequences:
            raise InputError(f"{path}: it holds no npz files. Of a benchmark, give private/truth.json.")
        return sequences
    if path.suffix.lower() == ".npz":
        with reading(path, "a file of joints", JOINTS_FIX):
            return {ONLY: _read_npz(path, largest)}
    with reading(path, "in Fit3D's submission format", TEMPLATE_FIX, largest):
        return _read_zip(path, largest) if path.suffix.lower() == ".zip" else _read_json(path)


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


def _unpacked_size(path: Path, largest: int) -> int:
    """The bytes in a zip or npz file, which is refused if they are more than `largest`."""
    if not zipfile.is_zipfile(path):
        raise InputError("not a zip or npz file, or a damaged one. Copy or write it again.")
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    # Python stops at a member's stated size only with these two methods.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError("it is not compressed with deflate. Zip it again in the usual way.")
    size = sum(member.file_size for member in members)
    if size > largest:
        raise InputError("it is over the size limit when unpacked. Leave out what is not scored, or round the numbers.")
    return size


def _read_zip(path: Path, largest: int) -> Sequences:
    """One JSON file, or an npz file for each sequence. No name from the archive is used on the disk."""
    _unpacked_size(path, largest)
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as scratch:
        names = [name for name in archive.namelist() if not PurePosixPath(name).name.startswith(".")]
        documents = [name for name in names if name.lower().endswith(".json")]
        arrays = [name for name in names if name.lower().endswith(".npz")]
        if not arrays and len(documents) != 1:
            raise InputError("it must hold one JSON file, or an npz file for each take.")

        def unpack(name: str) -> Path:
            with archive.open(name) as source, Path(scratch, "member").open("wb") as copy:
                shutil.copyfileobj(source, copy)
            return Path(copy.name)

        if not arrays:
            return _read_json(unpack(documents[0]))
        sequences = {}
        for name in arrays:
            key = name[: -len(".npz")].replace("\\", "/")  # As Windows PowerShell writes them.
            with naming(Path(name)):
                file = unpack(name)
                sequences[key] = _read_npz(file, largest)._replace(about=_about(key))
                largest -= _unpacked_size(file, largest)
        return sequences


def _read_json(path: Path) -> Sequences:
    document = json.loads(read_text(path))
    if not isinstance(document, dict):
        raise InputError(f"it does not hold subjects. {TEMPLATE_FIX}")
    sequences = {}
    for subject, actions in document.items():
        if not isinstance(actions, dict):
            raise InputError(f"`{subject}` does not hold actions. {TEMPLATE_FIX}")
        for action, entry in actions.items():
            with naming(Path(subject, action)):
                sequences[f"{subject}/{action}"] = _sequence(entry, action)
    return sequences


def _read_npz(path: Path, largest: int) -> Sequence:
    _unpacked_size(path, largest)
    arrays = read_arrays(path, JOINT_KEYS)
    key = next((key for key in JOINT_KEYS if key in arrays), None)
    if key is None:
        raise InputError("it has no `joints`. Save them as (frames, 17, 3), in metres.")
    has_people_axis = arrays[key].ndim == 4
    people = arrays[key].swapaxes(0, 1) if has_people_axis else arrays[key][None]
    _check_people(len(people), key)
    return Sequence([PersonSequence(_joints(joints, key, len(joints))) for joints in people])


def _check_people(count: int, name: str) -> None:
    if count > MOST_PEOPLE:
        raise InputError(f"`{name}` has {count:,} people, and may have {MOST_PEOPLE}.")


def _sequence(entry: Any, action: str) -> Sequence:
    other = _field(entry, "other")
    persons = _field(entry, "persons")
    frames = _field(other, "video_fr_ids", "other")
    if not (isinstance(frames, list) and frames and isinstance(persons, list)):
        raise InputError("`other.video_fr_ids` and `persons` must be lists, as in the template.")
    _check_people(len(persons), "persons")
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
    except ValueError, TypeError, OverflowError:
        raise InputError(f"`{name}` is not a regular array of numbers.") from None
    if array.ndim != len(shape) or any(
        size not in (-1, actual) for size, actual in zip(shape, array.shape, strict=True)
    ):
        raise InputError(f"`{name}` is {array.shape}, and must be {str(shape).replace('-1', 'any')}.")
    if (np.abs(array) > LARGEST_NUMBER).any():
        raise InputError(f"`{name}` holds infinity, or a number over {LARGEST_NUMBER:g}.")
    return array
