"""What every reader and writer shares: errors that name the file, and writes that are all or nothing."""

import hashlib
import os
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL.Image import Image

from bodyfit.capture.errors import BodyfitError, InputError

LARGEST_INPUT = 4 * 2**30
"""Bytes, unpacked. An hour of 53 markers at 120 Hz is under 0.4 GB as C3D and 0.8 GB as TRC."""
DRAFT_PATTERN = ".bodyfit-*.part"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put a file's name before the errors that are about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def reading(path: Path, expected: str, fix: str) -> Iterator[None]:
    """Turn whatever goes wrong while parsing `path` into an `InputError` that names it."""
    try:
        check_size(path.stat().st_size)
        yield
    except BodyfitError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from error
    except Exception as error:  # Parsers raise all sorts on damaged bytes.
        detail = (
            f"no {error}"
            if isinstance(error, KeyError) and " " not in str(error)
            else str(error) or type(error).__name__
        )
        raise InputError(f"{path}: not {expected} ({detail}). {fix}") from error


def check_output(path: Path, is_folder: bool) -> None:
    """Before the work, rather than after it."""
    if path.exists() and path.is_dir() != is_folder:
        raise InputError(f"{path} is {'not ' * is_folder}a folder. Give another name with -o.")


def check_empty(folder: Path, reason: str) -> None:
    check_output(folder, is_folder=True)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder, so that {reason}.")


def check_size(size: int) -> None:
    if size > LARGEST_INPUT:
        raise InputError(f"it holds more than {LARGEST_INPUT // 2**30} GB. Split the take.")


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_arrays(path: Path, keys: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """An npz file's arrays, or those of `keys` that it has. Pickled objects, which could run code, are refused."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            return {key: arrays[key] for key in arrays if keys is None or key in keys}
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError("not an npz file, or a damaged one. Write it with numpy.savez.") from error


@contextmanager
def drafting(path: Path, suffix: str = "") -> Iterator[Path]:
    """A file that takes `path`'s place only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(f"{_draft_of(path)}{suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """The same, open, and on disk before it does."""
    with drafting(path) as draft, draft.open("wb") as handle:
        yield handle
        handle.flush()
        os.fsync(handle.fileno())


def copy_file(source: Path, destination: Path) -> None:
    """All or nothing. Where the disk has hard links it takes no room."""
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
    with writing(path) as handle:
        np.savez(handle, allow_pickle=False, **arrays)


def write_text(path: Path, text: str) -> None:
    with writing(path) as handle:
        handle.write(text.encode())


def write_picture(path: Path, picture: Image) -> None:
    with writing(path) as handle:
        picture.save(handle, "PNG")


def natural_key(name: str) -> list[str | int]:
    """Puts cam2 before cam10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def digest(path: Path, *more: Path) -> str:
    if more:
        return hashlib.sha256(" ".join(file.name + digest(file) for file in (path, *more)).encode()).hexdigest()
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def file_name(name: str) -> str:
    """A take's or a subject's name, which may come from inside a file, made safe to name a file by."""
    return re.sub(r"[/\\\x00-\x1f]|^\.", "_", name.strip())[:100] or "_"
