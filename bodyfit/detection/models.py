"""Where MediaPipe's two models come from."""

import os
import zipfile
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from bodyfit.capture.errors import InputError
from bodyfit.capture.extras import import_extra
from bodyfit.capture.progress import Progress

ADDRESS = "https://storage.googleapis.com/mediapipe-models"


class Published(NamedTuple):
    """Where Google keeps a model under `ADDRESS`, and the hash that it must have."""

    folder: str
    sha256: str


PUBLISHED = {
    "pose_landmarker_heavy.task": Published(
        "pose_landmarker/pose_landmarker_heavy/float16/1",
        "64437af838a65d18e5ba7a0d39b465540069bc8aae8308de3e318aad31fcbc7b",
    ),
    "hand_landmarker.task": Published(
        "hand_landmarker/hand_landmarker/float16/1",
        "fbc2a30080c3c557093b5ddfc334698132eb041344ccee322ccf8bcf3607cde1",
    ),
}


class Models(NamedTuple):
    """The two model files."""

    pose: Path
    hand: Path


def find_models(progress: Progress) -> Models:
    """The files in the folder that BODYFIT_MODELS names, taken as they are; or else Google's, checked by SHA-256."""
    folder = os.environ.get("BODYFIT_MODELS")
    if folder:
        return Models(*(_users_model(Path(folder).absolute() / name) for name in PUBLISHED))
    return Models(*(_downloaded_model(name, progress) for name in PUBLISHED))


def _address(name: str) -> str:
    return f"{ADDRESS}/{PUBLISHED[name].folder}/{name}"


def _users_model(path: Path) -> Path:
    if not zipfile.is_zipfile(path):
        fault = "it is damaged" if path.exists() else "there is no such model"
        raise InputError(f"{path}: {fault}. Save {_address(path.name)} there.")
    return path


def _downloaded_model(name: str, progress: Progress) -> Path:
    """pooch checks the cached copy on every call, and replaces one that differs."""
    pooch = import_extra("pooch", "video")
    address = _address(name)
    folder = user_cache_path("bodyfit") / "models"
    remedy = "Fetch it and the other model on another machine, and name their folder in BODYFIT_MODELS."
    if not (folder / name).exists():
        progress.note(f"Downloading {address}")
    pooch.get_logger().disabled = True
    try:
        return Path(pooch.retrieve(address, f"sha256:{PUBLISHED[name].sha256}", name, folder))
    except OSError as error:
        raise InputError(f"{address} could not be downloaded ({type(error).__name__}). {remedy}") from error
    except ValueError as error:
        raise InputError(f"What {address} sent is not the model: its SHA-256 differs. {remedy}") from error
