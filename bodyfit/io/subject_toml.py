"""Subjects, as TOML files that a person can read, edit and reuse."""

from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from tomlkit.items import Table

from bodyfit.body.anthropometry import hand_length, mass, stature
from bodyfit.body.detail import own_body
from bodyfit.body.skeleton import JOINT_NAMES
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.subject import Subject
from bodyfit.capture.wording import listing
from bodyfit.io.files import naming, read_text, write_text
from bodyfit.io.toml_records import entry, read_record

TABLES = {
    "markers": "Each marker's centre is its site plus offset_mm: toward the subject's left, up and forward, in the\n"
    "T-pose. A wand moves with its bone; any other marker with the skin beneath it. Delete a line to ignore a marker.",
    "keypoints": "Where this detector puts its points on this subject, in the same way.",
    "soft_tissue_mm": "How a marker slides as the joints turn. Each vector turns with its joint, and their sum is\n"
    "added to the marker's centre. Delete a line to hold that marker still on the skin.",
    "left_out": "Labels that are not markers on the body. A layout file can say otherwise.",
    "layout": "As it was given when the subject was calibrated.",
    "rigid_distances_mm": "Between markers on one bone. New takes are recognised as this subject's by these.",
}


def describe(subject: Subject) -> str:
    """One line on a subject: their sex, stature, mass and hand length, and which markers are on wands."""
    body = own_body(subject.changed(sole_mm=0))
    betas = np.array(subject.betas)
    sex = subject.sex if subject.given.sex or (subject.stated and subject.stated.sex) else f"{subject.sex} (guessed)"
    size = f"{stature(body, betas):.2f} m, {mass(body, betas):.0f} kg, hands {1000 * hand_length(body, betas):.0f} mm"
    text = f"{sex}, {size}"
    if subject.sole_mm > 0:
        text += f", soles {subject.sole_mm:.0f} mm"
    if subject.scan:
        text += ", from a scan"
    if subject.stated:
        stated = [name.partition("_")[0] for name, value in subject.stated if value]
        text += f"; {listing(stated)} from the marker file"
    wands = ", ".join(label for label, marker in subject.markers.items() if marker.wand)
    if wands:
        text += f"; on wands: {wands}"
    return text


def placement_notes(subject: Subject) -> list[str]:
    """Lines that say what was done with each label: how it was placed, or why it was left out."""
    groups: dict[str, list[str]] = {}
    for label, marker in subject.markers.items():
        where = f" (near {marker.site.replace('_', ' ')})" if marker.by == "motion" else ""
        kind = "3D keypoints, " if marker.noise_mm else ""
        groups.setdefault(f"{kind}placed by {marker.by}", []).append(label + where)
    for label, reason in subject.left_out.items():
        groups.setdefault(f"left out, as {reason}", []).append(label)
    return [f"{what}: {', '.join(labels)}" for what, labels in groups.items()]


def write_subject(path: Path, subject: Subject) -> None:
    """Write a subject atomically, with a marker to a line and a comment over each table."""
    write_text(path, _subject_text(subject))


def update_subject(path: Path, subject: Subject) -> None:
    """Replace the subject in a file, and keep the comments that its user wrote."""
    earlier = read_subject(path)
    if read_text(path) == _subject_text(earlier):
        write_subject(path, subject)
        return
    text = read_text(path).replace(_heading(earlier), _heading(subject), 1)
    document = tomlkit.parse(text)
    _update_table(document, tomlkit.parse(_subject_text(subject)))
    write_text(path, document.as_string())


def _update_table(table: Any, fresh: Any) -> None:
    """An entry that is replaced keeps its place, and the comment on its line."""
    for key in [key for key in table if key not in fresh]:
        del table[key]
    for key in fresh:
        if isinstance(fresh[key], Table) and isinstance(table.get(key), Table):
            _update_table(table[key], fresh[key])
        elif table.get(key) != fresh[key]:
            table[key] = fresh[key]


def _heading(subject: Subject) -> str:
    return f"# {' '.join(describe(subject).split())}"


def _subject_text(subject: Subject) -> str:
    fields = subject.model_dump(exclude_none=True, exclude=None if subject.doubts else {"doubts"})
    lines = [
        _heading(subject),
        "# Edits to betas, markers and keypoints take effect at the next `bodyfit fit`.",
        "# For another sex, height or weight, give it with --recalibrate.",
        "",
    ]
    lines += [entry(key, value) for key, value in fields.items() if key not in (*TABLES, "detail")]
    if subject.detail:
        lines += [
            "",
            "# What the scan shows beyond the betas. Delete it to have only them.",
            entry("detail", subject.detail),
        ]
    for table, comment in TABLES.items():
        if fields.get(table):
            lines += ["", *(f"# {line}" for line in comment.splitlines()), f"[{table}]"]
            lines += [entry(*item) for item in fields[table].items()]
    return "\n".join(lines) + "\n"


def read_subject(path: Path) -> Subject:
    """Read a subject, and check it against its body model.

    Raises:
        InputError: It is not a subject, or its model, its number of betas, its detail, a site or a joint is wrong.
    """
    subject = read_record(path, Subject)
    with naming(path):
        body = own_body(subject)
        if not 0 < len(subject.betas) <= len(body.shape_directions):
            raise InputError(f"it must have 1 to {len(body.shape_directions)} betas.")
        for placement in (*subject.markers.values(), *subject.keypoints.values()):
            if placement.site not in body.site_names:
                raise unknown("site", placement.site, body.site_names)
        for joint in {joint for slide in subject.soft_tissue_mm.values() for joint in slide} - {*JOINT_NAMES}:
            raise unknown("joint", joint, JOINT_NAMES)
    return subject
