"""The text exports of Vicon Nexus, OptiTrack Motive and Qualisys Track Manager."""

import re
from collections.abc import Callable
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile
from bodyfit.capture.units import unit_symbol
from bodyfit.capture.wording import counted
from bodyfit.io.files import opened, reading
from bodyfit.io.tables import MISSING, Rows, marker_columns, next_row, number, on_timeline, rows_of, table_of

FIX = "Export the marker trajectories again from Nexus, Motive or Qualisys, or as C3D."
HEADING = re.compile(r'[\s"]*(trajectories|format\sversion|no_of_frames|file_version)[" ]*([\t,;|]|$)', re.IGNORECASE)
NEXUS_SECTION = re.compile(r'[\s"]*(devices|events|joints|model outputs|segments|analog)\W*$', re.IGNORECASE)
HEAD_LINES = 20
EXPORT_SUFFIXES = (".txt", ".csv", ".tsv")


def is_marker_export(path: Path) -> bool:
    """Nexus may put other sections first, and Qualisys exports its other data under much the same header."""
    with opened(path) as lines:
        head = lines.read(8192).splitlines()[:HEAD_LINES]
        if any(map(NEXUS_SECTION.match, head)):
            lines.seek(0)
            return any(map(HEADING.match, lines))
    headings = [_kind(heading) for line in head if (heading := HEADING.match(line))]
    return bool(headings) and (_READERS[headings[0]] is not _qualisys or "marker_names" in "".join(head).lower())


def read_marker_export(path: Path) -> MarkerFile:
    with reading(path, "a marker export", FIX), opened(path) as lines:
        for skipped, line in enumerate(lines):  # noqa: B007
            heading = HEADING.match(line)
            if heading:
                break
        else:
            raise InputError(f"it has no Trajectories, Format Version or NO_OF_FRAMES line, or is not UTF-8. {FIX}")
        head = [line, *islice(lines, 8)]
        separator = max("\t;|,", key="".join(head).count)
        return _READERS[_kind(heading)](rows_of(chain(head, lines), separator, skipped))


def _kind(heading: re.Match[str]) -> str:
    return " ".join(heading[1].lower().split())


def _nexus(rows: Rows) -> MarkerFile:
    """The rate, the labels, the axes and, in the newer dialect, the units. Another section may follow."""
    _, (rate, *_), names, axes = (next_row(rows)[1] for _ in range(4))
    starts = marker_columns(axes)
    first = next_row(rows)
    unit = "mm" if first[1][0] else first[1][starts[0]]
    samples = takewhile(lambda row: not NEXUS_SECTION.match(row[1][0]), chain([first] * bool(first[1][0]), rows))
    table = table_of(samples, starts, len(axes), timed=False)
    return on_timeline([names[column] for column in starts], table, number(rate), unit)


def _motive(rows: Rows) -> MarkerFile:
    """Only columns of the type Marker are measured. Bones, rigid bodies and their markers are solved."""
    fields = [" ".join(cell.lower().split()) for cell in next_row(rows)[1]]
    header = dict(zip(fields[::2], fields[1::2], strict=False))
    titled = []
    while (axes := next_row(rows)[1])[0].lower() != "frame":
        titled.append(axes)
    kinds, names = ([*row, *[""] * len(axes)] for row in [*titled, [], []][:2])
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
    while (row := next_row(rows))[1][0][:1].isalpha() and row[1][0].lower() not in MISSING:
        header[" ".join(row[1][0].lower().split())] = row[1]
    labels = [label for label in header["marker_names"][1:] if label]
    titles = header.get("frame") or header.get(f"{labels[0]} x".lower())
    if titles:
        starts = marker_columns([["", *title.split()][-1] for title in titles])
    else:
        starts = list(range(2 * (len(row[1]) >= 3 * len(labels) + 2), 3 * len(labels), 3))
    if len(starts) != len(labels):
        raise InputError(f"it names {counted(len(labels), 'marker')}, but has columns for {len(starts)}. {FIX}")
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
