"""The one place that imports MediaPipe, and only a release that is known to send nothing."""

from importlib import metadata
from typing import Any

from bodyfit.capture.errors import InputError
from bodyfit.capture.extras import install_advice

CHECKED_RELEASES = ("0.10.32", "0.10.33")
"""Their wheels for Linux, macOS and Windows hold no usage uploader, by `tools/check_mediapipe.py`."""
_REMEDY = f"Run `pip install mediapipe=={CHECKED_RELEASES[-1]}`."


def check_release() -> None:
    """Raise `InputError` unless a checked release is installed. It reads metadata, so none of MediaPipe's code runs."""
    try:
        _check(metadata.version("mediapipe"))
    except metadata.PackageNotFoundError as error:
        raise InputError(
            f"Detection needs MediaPipe, from bodyfit's `video` extra. {install_advice('video')}"
        ) from error


def import_mediapipe() -> Any:
    """Import MediaPipe, or raise `InputError` if it is missing or not a checked release."""
    check_release()
    try:
        import mediapipe
    except ImportError as error:
        raise InputError(f"MediaPipe can't be loaded ({error}). On Debian or Ubuntu, install libgl1.") from error
    _check(mediapipe.__version__)  # Another copy may come first on the path.
    return mediapipe


def _check(release: str) -> None:
    if release not in CHECKED_RELEASES:
        raise InputError(
            f"MediaPipe {release} may report its use to Google, so bodyfit won't detect with it. {_REMEDY}"
        )
