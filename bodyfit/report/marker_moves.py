"""Saving a marker that was moved in the viewer to its subject's file."""

from collections.abc import Sequence
from pathlib import Path

import tomlkit

from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Placement
from bodyfit.io.subject_toml import read_subject
from bodyfit.io.toml_records import editing_toml, inline, key_as_spelt
from bodyfit.session.store import Store


def save_moved_marker(store: Store, name: str, label: str, fitted: Placement, offset_mm: Sequence[float]) -> Path:
    """Edit one marker's entry in a subject's file. All else in it stays as it is, and a copy goes to earlier/.

    Args:
        store: The output folder.
        name: Of the subject.
        label: Of the marker. If its entry was deleted, it is added again.
        fitted: Its placement in the fit that is shown. The offset counts from this site, so that is saved too.
        offset_mm: The new offset: toward the subject's left, up and forward, in the T-pose.

    Returns:
        The subject's file.

    Raises:
        InputError: The file is missing or is no valid subject, or the offset is out of range. Nothing is written.
    """
    path = store.subject_file(name)
    if not path.exists():
        raise InputError(f"{path} is not there to save to.")
    moved = Placement.checked(fitted.model_dump() | {"offset_mm": offset_mm, "by": "hand"}).model_dump(mode="json")
    current = read_subject(path).markers.get(label)
    store.keep_earlier_subject(name)
    with editing_toml(path) as document:
        markers = document.setdefault(key_as_spelt(document, "markers"), {})
        if current is None:
            markers[label] = tomlkit.value(inline(moved))
        else:
            for field in ("site", "offset_mm", "by"):
                markers[label][key_as_spelt(markers[label], field)] = moved[field]
    return path
