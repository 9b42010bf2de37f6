"""Imports of the libraries that only one of bodyfit's extras installs."""

import sys
from importlib import import_module
from typing import Any

from bodyfit.capture.errors import InputError

ONLY_ON_PYTHON_3_14 = {"fbx": "ufbx", "usd": "usd-core"}
"""The extras whose library has no build for a later Python."""


def import_extra(module_name: str, extra: str, advice: str = "") -> Any:
    """Import an optional library.

    Args:
        module_name: As it is imported, such as "cv2".
        extra: The extra of bodyfit that installs it, such as "video".
        advice: A sentence to add to the error, if the library needs more than pip installs.

    Raises:
        InputError: The module can't be imported. The message names the extra and the command that installs it.
    """
    try:
        return import_module(module_name)
    except ImportError as error:
        remedy = f"{install_advice(extra)} {advice}".strip()
        raise InputError(f"This needs bodyfit's `{extra}` extra ({error}). {remedy}") from error


def install_advice(extra: str) -> str:
    """The sentence that tells a user how to install an extra."""
    advice = f'Run `pip install ".[{extra}]"` in bodyfit\'s folder'
    if extra in ONLY_ON_PYTHON_3_14 and sys.version_info >= (3, 15):
        return f"{advice}, in an environment with Python 3.14: {ONLY_ON_PYTHON_3_14[extra]} has no build for 3.15."
    return f"{advice}."
