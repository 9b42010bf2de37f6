"""The text exports of Vicon Nexus, OptiTrack Motive and Qualisys Track Manager."""

import re
from collections.abc import Callable
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile
from bodyfit.capture.units import unit_symbol
from bodyfit.capture.wording import count_phrase
from bodyfit.io.files import open_text, reading
from bodyfit.io.tables import (
    MISSING,
    Rows,
    find_heading,
    marker_columns,
    next_row,
    number,
    on_timeline,
    rows_of,
    table_of,
)

FIX = "Export the marker trajectories again from Nexus, Motive or Qualisys, or as C3D."
HEADING = re.compile(r'[\s"]*(trajectories|format\sversion|no_of_frames|file_version)[" ]*([\t,;|]|$)', re.IGNORECASE)
NEXUS_SECTION = re.compile(r'[\s"]*(devices|events|joints|model outputs|segments|analog)\W*$', re.IGNORECASE)
HEAD_LINES = 20
EXPORT_SUFFIXES = (".txt", ".csv", ".tsv")


def is_marker_export(path: Path) -> bool:
    """Whether a text file holds marker trajectories from one of the three.

    Nexus may put other sections first, and Qualisys exports its other data under much the same header.
    """
    with open_text(path) as lines:
        head = lines.read(8192).splitlines()[:HEAD_LINES]
        if any(map(NEXUS_SECTION.match, head)):
            lines.seek(0)
            return any(map(HEADING.match, lines))
    heading = next(filter(None, map(HEADING.match, head)), None)
    if heading is None:
        return False
    return _READERS[_plain(heading[1])] is not _qualisys or "marker_names" in "".join(head).lower()


def read_marker_export(path: Path) -> MarkerFile:
    """Read the markers in any of the three, in the file's own unit.

    Raises:
        InputError: It is none of them, or is damaged. The message names the file.
    """
    with reading(path, "a marker export", FIX), open_text(path) as lines:
        heading, lines_before = find_heading(lines, HEADING)
        if heading is None:
            raise InputError(f"it has no Trajectories, Format Version or NO_OF_FRAMES line, or is not UTF-8. {FIX}")
        head = [heading.string, *islice(lines, 8)]
        separator = max("\t;|,", key="".join(head).count)
        return _READERS[_plain(heading[1])](rows_of(chain(head, lines), separator, lines_before))


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def _nexus(rows: Rows) -> MarkerFile:
    """The heading, the rate, the labels, the axes and, in the newer dialect, the units. Another section may follow."""
    next_row(rows)
    rate = next_row(rows).cells[0]
    names = next_row(rows).cells
    axes = next_row(rows).cells
    starts = marker_columns(axes)
    first = next_row(rows)
    if first.cells[0]:  # It has a frame number, so there is no row of units.
        unit = "mm"
        rows = chain([first], rows)
    else:
        unit = first.cells[starts[0]]
    samples = takewhile(lambda row: not NEXUS_SECTION.match(row.cells[0]), rows)
    table = table_of(samples, starts, len(axes), timed=False)
    return on_timeline([names[column] for column in starts], table, number(rate), unit)


def _motive(rows: Rows) -> MarkerFile:
    """Only columns of the type Marker are measured. Bones, rigid bodies and their markers are solved."""
    fields = list(map(_plain, next_row(rows).cells))
    header = dict(zip(fields[::2], fields[1::2], strict=False))
    title_rows = []
    axes = next_row(rows).cells
    while axes[0].lower() != "frame":
        title_rows.append(axes)
        axes = next_row(rows).cells
    title_rows += [[], []]
    blanks = [""] * len(axes)
    kinds = title_rows[0] + blanks
    names = title_rows[1] + blanks
    starts = [column for column in marker_columns(axes) if kinds[column].lower() == "marker"]
    if not starts:
        raise InputError("its second row gives no column the type Marker. Export it from Motive with Markers on.")
    table = table_of(rows, starts, len(axes), int(number(header.get("total exported frames", "1"))))
    rate = number(header["export frame rate"])
    unit = unit_symbol(header.get("length units", ""))
    return on_timeline([names[column] for column in starts], table, rate, unit)


def _qualisys(rows: Rows) -> MarkerFile:
    """Always millimetres. The column titles, the frame numbers and times, and each sample's type are optional."""
    header: dict[str, list[str]] = {}
    row = next_row(rows)
    while row.cells[0][:1].isalpha() and row.cells[0].lower() not in MISSING:
        header[_plain(row.cells[0])] = row.cells
        row = next_row(rows)
    labels = [label for label in header["marker_names"][1:] if label]
    titles = header.get("frame") or header.get(f"{labels[0]} x".lower())
    if titles:
        starts = marker_columns([title.split()[-1] if title else "" for title in titles])
    else:
        has_frame_and_time = len(row.cells) >= 3 * len(labels) + 2
        starts = list(range(2 if has_frame_and_time else 0, 3 * len(labels), 3))
    if len(starts) != len(labels):
        raise InputError(f"it names {count_phrase(len(labels), 'marker')}, but has columns for {len(starts)}. {FIX}")
    width = len(titles or ()) or starts[-1] + 3
    declared = int(number(header["no_of_frames"][1]))
    table = table_of(chain([row], rows), starts, width, declared, timed=starts[0] > 1)
    if not starts[0]:
        table = table._replace(frames=1 + np.arange(len(table.frames)))
    return on_timeline(labels, table, number(header["frequency"][1]), "mm")


_READERS: dict[str, Callable[[Rows], MarkerFile]] = {
    "trajectories": _nexus,
    "format version": _motive,
    "no_of_frames": _qualisys,
    "file_version": _qualisys,
}
