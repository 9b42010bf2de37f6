"""Where MediaPipe's two models come from."""

import os
import zipfile
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress

ADDRESS = "https://storage.googleapis.com/mediapipe-models"
PUBLISHED = {
    "pose_landmarker_heavy.task": "pose_landmarker/pose_landmarker_heavy/float16/1",
    "hand_landmarker.task": "hand_landmarker/hand_landmarker/float16/1",
}


class Models(NamedTuple):
    pose: Path
    hand: Path


def find_models(progress: Progress) -> Models:
    """In the folder that BODYFIT_MODELS names, or else downloaded once."""
    chosen = os.environ.get("BODYFIT_MODELS")
    folder = Path(chosen).absolute() if chosen else user_cache_path("bodyfit") / "models"
    for name, place in PUBLISHED.items():
        address = f"{ADDRESS}/{place}/{name}"
        if not chosen and not (folder / name).exists():
            progress.note(f"Downloading {address}")
            _download(address, folder / name)
        if not zipfile.is_zipfile(folder / name):
            fault = "it is damaged" if (folder / name).exists() else "there is no such model"
            raise InputError(f"{folder / name}: {fault}. Save {address} there.")
    return Models(*(folder / name for name in PUBLISHED))


def _download(address: str, path: Path) -> None:
    try:
        import pooch

        pooch.get_logger().disabled = True
        pooch.retrieve(address, None, path.name, path.parent)
    except ImportError as error:
        raise InputError(f"Detection needs {error.name}. Install bodyfit's `video` extra.") from error
    except OSError as error:
        raise InputError(
            f"{address} could not be downloaded ({type(error).__name__}). Fetch it and the other model on another "
            "machine, and name their folder in BODYFIT_MODELS."
        ) from error
