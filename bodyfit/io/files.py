"""What every reader and writer shares: errors that name the file, and writes that are all or nothing."""

import hashlib
import os
import re
import shutil
import tomllib
import uuid
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
from PIL.Image import Image

from bodyfit.capture.errors import BodyfitError, InputError

LARGEST_INPUT = 4 * 2**30
"""Bytes, unpacked. An hour of 53 markers at 120 Hz is under 0.4 GB as C3D and 0.8 GB as TRC."""
LARGEST_SETTINGS = 16 * 2**20
"""Of calibrations and the files that people type. A subject takes 20 kB, and a rig of 500 cameras 300 kB."""
MOST_FRAMES = 2_000_000
"""Over four hours at 120 Hz."""
MOST_POINTS = 20_000
"""A file's markers or joints."""
DEEPEST = 100
"""Levels of nesting in TOML and YAML."""
DRAFT_PATTERN = ".bodyfit-*.part"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put a file's name before the errors that are about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def reading(path: Path, expected: str, fix: str, largest: int | None = None) -> Iterator[None]:
    """Turn whatever goes wrong while parsing a file into an `InputError` that names it.

    Args:
        path: The file or folder that the block reads.
        expected: What it should be, such as "a TRC file".
        fix: A sentence that tells the user what to do if it is not.
        largest: Its greatest size in bytes. With this given, the file may also be empty.
    """
    try:
        size = path.stat().st_size
        if not (size or path.is_dir() or largest):
            raise InputError(f"it is empty. {fix}")
        if largest and size > largest and not path.is_dir():
            raise InputError(f"it is over {largest // 2**20:,} MB, too large to be {expected}. {fix}")
        check_size(size)
        with np.errstate(all="ignore"):  # What damaged numbers give is checked afterwards.
            yield
    except BodyfitError as error:
        raise InputError(f"{path}: {error}") from error
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply to be {expected}. {fix}") from None
    except MemoryError:
        raise InputError(f"{path}: it asks for more memory than there is. If it is not damaged, split it.") from None
    except Exception as error:  # Parsers raise all sorts on damaged bytes.
        if isinstance(error, IsADirectoryError):
            raise InputError(f"{path}: it is a folder. {fix}") from error
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from error
        is_key = isinstance(error, KeyError) and " " not in str(error)
        detail = f"no {error}" if is_key else " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"{path}: not {expected} ({detail}). {fix}") from error


def check_output(path: Path, is_folder: bool) -> None:
    """Refuse an output path that is a folder where a file is to go, or the reverse. Call it before the work."""
    if path.exists() and path.is_dir() != is_folder:
        fault = "not a folder" if is_folder else "a folder"
        raise InputError(f"{path} is {fault}. Give another name with -o.")


def check_empty(folder: Path, reason: str) -> None:
    """Refuse an output folder that has anything in it. `reason` completes "Choose a new folder, so that …"."""
    check_output(folder, is_folder=True)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder, so that {reason}.")


def check_size(size: int) -> None:
    """Refuse to unpack more than `LARGEST_INPUT` bytes."""
    if size > LARGEST_INPUT:
        raise InputError(f"it holds more than {LARGEST_INPUT // 2**30} GB. Split the take.")


def check_points(frames: int, points: int, bytes_each: int = 12) -> None:
    """Refuse too many frames or points. Call it before making room for them: a small file can claim any number."""
    if frames > MOST_FRAMES:
        raise InputError(f"it has more than {MOST_FRAMES:,} frames. Split the take.")
    if points > MOST_POINTS:
        raise InputError(f"it has more than {MOST_POINTS:,} points or joints. Export it with just the subject's.")
    check_size(frames * points * bytes_each)


def check_shapes(arrays: Mapping[str, np.ndarray], shapes: Mapping[str, str]) -> None:
    """Refuse stored arrays whose shapes differ from these, written as "T K 3". A letter is one length throughout."""
    lengths: dict[str, int] = {}
    for key, shape in shapes.items():
        names = shape.split()
        actual = arrays[key].shape
        for name, length in zip(names, actual, strict=False):
            lengths.setdefault(name, int(name) if name.isdecimal() else length)
        expected = tuple(lengths.get(name, name) for name in names)
        if actual != expected:
            raise InputError(f"`{key}` is {actual}, and must be {expected}. It was changed after bodyfit wrote it.")


def check_finite(arrays: Mapping[str, np.ndarray], keys: Iterable[str]) -> None:
    """Refuse stored arrays that hold NaN or infinity under any of these keys."""
    for key in keys:
        if not np.isfinite(arrays[key]).all():
            raise InputError(f"`{key}` holds NaN or infinity. It was changed after bodyfit wrote it.")


def visible_paths(paths: Iterable[Path]) -> list[Path]:
    """Paths in natural order, without hidden files such as the ._ twin that macOS gives each file on a USB disk."""
    return sorted((path for path in paths if not path.name.startswith(".")), key=lambda path: natural_key(str(path)))


def open_text(path: Path) -> TextIO:
    """Open text as UTF-8, with or without a byte order mark. Bytes that are not UTF-8 are replaced."""
    return path.open(encoding="utf-8-sig", errors="replace")


def read_text(path: Path) -> str:
    """A whole file, decoded as `open_text` does."""
    with open_text(path) as handle:
        return handle.read()


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Call it within `reading`, which words its errors."""
    text = read_text(path)
    if re.search(rf"(?:\.[^.,\n=]+){{{DEEPEST}}}", text):  # tomllib's work grows as the square of a key's length.
        raise RecursionError
    return tomllib.loads(text)


def read_arrays(path: Path, keys: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """An npz file's arrays, or those of `keys` that it has. Pickled objects, which could run code, are refused."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            loaded = {key: arrays[key] for key in arrays if keys is None or key in keys}
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError("not an npz file, or a damaged one. Copy or write it again.") from error
    check_size(sum(np.size(array) for array in loaded.values()))  # An array of empty strings takes no bytes.
    return loaded


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield the path of a draft, which takes `path`'s place only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Yield an open draft, which is flushed to the disk and then takes `path`'s place."""
    with drafting(path) as draft, draft.open("wb") as handle:
        yield handle
        handle.flush()
        os.fsync(handle.fileno())


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file atomically. Where the disk has hard links, the copy takes no room."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(destination)
    try:
        draft.hardlink_to(source)
    except OSError:
        with source.open("rb") as original, writing(destination) as copy:
            shutil.copyfileobj(original, copy)
    else:
        draft.replace(destination)
        draft.unlink(missing_ok=True)  # Renaming one link to a file over another does nothing.


def _draft_of(path: Path) -> Path:
    return path.with_name(DRAFT_PATTERN.replace("*", uuid.uuid4().hex))


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an npz file atomically, with no pickled objects."""
    with writing(path) as handle:
        np.savez(handle, allow_pickle=False, **arrays)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with writing(path) as handle:
        handle.write(text.encode(errors="replace"))  # It may quote a path that is not UTF-8.


def write_picture(path: Path, picture: Image) -> None:
    """Write a PNG file atomically."""
    with writing(path) as handle:
        picture.save(handle, "PNG")


def natural_key(name: str) -> list[str | int]:
    """A sort key that ignores letter case, and puts cam2 before cam10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def digest(path: Path, *more: Path) -> str:
    """The SHA-256 of a file. For several, that of their names and hashes."""
    if more:
        return hashlib.sha256(" ".join(file.name + digest(file) for file in (path, *more)).encode()).hexdigest()
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def file_name(name: str) -> str:
    """A take's or a subject's name, which may come from inside a file, made safe to name a file by."""
    safe = re.sub(r"[/\\\x00-\x1f]|^\.", "_", name.strip())
    shortened = safe[:100].encode(errors="replace")[:200]  # File systems limit a name's bytes.
    return shortened.decode(errors="ignore") or "_"
