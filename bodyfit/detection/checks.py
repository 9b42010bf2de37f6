"""Checks on a detector that a user wrote, and the identity under which its detections are stored."""

import hashlib
from collections import Counter
from types import CodeType
from typing import Annotated, Any

import numpy as np
from jaxtyping import Float
from pydantic import PlainValidator

from bodyfit.body.keypoint_sets import KEYPOINT_SETS, KEYPOINT_SITES
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.people import MOST_PEOPLE
from bodyfit.capture.records import plain_key
from bodyfit.detection.detector import Detector


def check_detector(detector: Any) -> Detector:
    """Return `detector` if it has a `Detector`'s members and names that bodyfit can use.

    Raises:
        InputError: It does not. The message says what to add or change.
    """
    if isinstance(detector, type):
        raise InputError(f"Give an instance of the detector, as in {detector.__name__}(), not its class.")
    class_name = type(detector).__name__
    if not callable(getattr(detector, "detect", None)):
        raise InputError(f"{class_name} is not a detector. It needs `name`, `keypoint_names` and `detect(image)`.")
    name = getattr(detector, "name", None)
    if not (isinstance(name, str) and name.strip()):
        raise InputError(f"{class_name} needs a `name`: text that changes whenever its weights or settings do.")
    keypoint_names_of(detector)
    return detector


CheckedDetector = Annotated[Detector, PlainValidator(check_detector)]
"""For a field of a record."""


def keypoint_names_of(detector: Detector) -> tuple[str, ...]:
    """The name of each of a detector's keypoints, in lower case with underscores.

    Raises:
        InputError: Its set is not known, a name is repeated, or no name is one that bodyfit can fit.
    """
    declared: Any = getattr(detector, "keypoint_names", None)
    where = f"{type(detector).__name__}.keypoint_names"
    if isinstance(declared, str):
        if plain_key(declared) not in KEYPOINT_SETS:
            raise InputError(f"{where}: {unknown('keypoint set', declared, KEYPOINT_SETS)}")
        return KEYPOINT_SETS[plain_key(declared)]
    if np.ndim(declared) != 1 or not len(declared) or not all(isinstance(name, str) for name in declared):
        raise InputError(f'{where} must be the name of a set, such as "coco_17", or a list with each point\'s name.')
    names = tuple(map(plain_key, declared))
    commonest, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where} has {commonest!r} {count} times. Give each point a name of its own.")
    if KEYPOINT_SITES.keys().isdisjoint(names):
        raise InputError(f"{where}: none is known. {unknown('keypoint', names[0], KEYPOINT_SITES)}")
    return names


def check_people(detector: Detector, output: Any, keypoint_count: int) -> Float[np.ndarray, "P N 3"]:
    """What a detector returned for one image, as float32, with zeros for points that are not finite.

    Of more than `MOST_PEOPLE`, those with the highest total confidence are kept.

    Raises:
        InputError: It is not an array of `keypoint_count` points a person, each x, y and a confidence.
    """
    wanted = f"It must return (people, {keypoint_count}, 3): x, y and a confidence for each of its `keypoint_names`."
    try:
        people = np.asarray([] if output is None else output).astype(np.float32)
    except (TypeError, ValueError) as error:
        fault = f"a {type(output).__name__} that is not one array of numbers"
        raise InputError(f"The detector {detector.name!r} returned {fault}. {wanted}") from error
    if people.shape[:1] == (0,):
        return np.zeros((0, keypoint_count, 3), np.float32)
    if people.ndim > 3 or people.shape[-2:] != (keypoint_count, 3):
        raise InputError(f"The detector {detector.name!r} returned an array of shape {people.shape}. {wanted}")
    people = people.reshape(-1, keypoint_count, 3)
    people[~np.isfinite(people).all(-1)] = 0
    if len(people) > MOST_PEOPLE:
        people = people[np.argsort(-people[..., 2].sum(1))[:MOST_PEOPLE]]
    return people


def identity_of(detector: Detector) -> str:
    """A hash of a detector's name, its keypoints, its class's name and the code of that class's methods.

    The code counts, so that a method that is corrected in a notebook is run again. The module's name does not: a class
    is the same whether its file is run or imported.
    """
    classes = [base for base in type(detector).__mro__ if base.__module__ not in (Detector.__module__, "typing")]
    members = [detector.detect, *(member for base in classes for member in vars(base).values())]
    code = [_describe_code(member.__code__) for member in members if hasattr(member, "__code__")]
    description = (detector.name, keypoint_names_of(detector), type(detector).__qualname__, code)
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


def _describe_code(value: Any) -> Any:
    """Bytecode and constants, without what differs from run to run: file, line, address and the order of a set."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_describe_code(constant) for constant in value.co_consts]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
