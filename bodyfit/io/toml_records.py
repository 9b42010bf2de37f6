"""Records in TOML files that people read and edit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from bodyfit.capture.records import Record, plain_key
from bodyfit.io.files import LARGEST_SETTINGS, read_toml, reading, write_text

FIX = "Correct that line, and save it as UTF-8."


def read_record[R: Record](path: Path, kind: type[R]) -> R:
    """Read a TOML file and validate it as a record of this kind.

    Raises:
        InputError: It is not valid TOML, or not such a record. The message names the file.
    """
    with reading(path, "valid TOML", FIX, LARGEST_SETTINGS):
        return kind.checked(read_toml(path))


@contextmanager
def editing_toml(path: Path) -> Iterator[Any]:
    """Edit a user's TOML file in place, keeping its comments, order, spacing and line ends.

    The file is replaced atomically when the block ends, and is left as it was if the block raises::

        with editing_toml(path) as document:
            document["markers"]["LASI"]["offset_mm"] = [1.0, 2.0, 3.0]

    Yields:
        The file as a tomlkit document, which behaves like a dict.

    Raises:
        InputError: It is not valid TOML in UTF-8. The message names the file.
    """
    with reading(path, "valid TOML", FIX, LARGEST_SETTINGS):
        document = tomlkit.parse(path.read_bytes().decode("utf-8-sig"))
    yield document
    write_text(path, document.as_string())


def key_as_spelt(table: Mapping[str, Any], key: str) -> str:
    """A key as the user typed it in this table, in any case and with hyphens, so that it is not added a second time."""
    return next((spelt for spelt in table if plain_key(spelt) == key), key)


def inline(value: Any) -> str:
    """A value as TOML on one line, with dicts as inline tables."""
    if isinstance(value, dict):
        entries = ", ".join(entry(key, item) for key, item in value.items())
        return f"{{ {entries} }}" if value else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline, value))}]"
    return tomlkit.item(value).as_string()


def entry(key: str, value: Any) -> str:
    """The line `key = value`, with the key quoted if TOML needs that."""
    return f"{tomlkit.key(key).as_string()} = {inline(value)}"
