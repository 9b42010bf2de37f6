"""Records in TOML files that people read and edit."""

from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from bodyfit.capture.records import Record
from bodyfit.io.files import LARGEST_SETTINGS, read_toml, reading

R = TypeVar("R", bound=Record)


def read_record(path: Path, kind: type[R]) -> R:
    with reading(path, "valid TOML", "Correct that line, and save it as UTF-8.", LARGEST_SETTINGS):
        return kind.checked(read_toml(path))


def inline(value: Any) -> str:
    """A value on one line, where tomli_w would give each element its own."""
    if isinstance(value, dict):
        return "{ " + ", ".join(entry(*item) for item in value.items()) + " }" if value else "{}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").rstrip("\n")


def entry(key: str, value: Any) -> str:
    return tomli_w.dumps({key: 0}).removesuffix("0\n") + inline(value)
