"""The text exports of Vicon Nexus, OptiTrack Motive and Qualisys Track Manager."""

import re
from collections.abc import Callable
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.io.files import reading
from bodyfit.io.tables import Rows, number, on_timeline, opened, rows_of, table_of

FIX = "Export the marker trajectories again from Nexus, Motive or Qualisys, or as C3D."
HEADING = re.compile(r'[\s"]*(trajectories|format version|no_of_frames|file_version)[" ]*([\t,;|]|$)', re.IGNORECASE)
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
    headings = [heading[1].lower() for line in head if (heading := HEADING.match(line))]
    return bool(headings) and (_READERS[headings[0]] is not _qualisys or "marker_names" in "".join(head).lower())


def read_marker_export(path: Path) -> MarkerFile:
    with reading(path, "a marker export", FIX), opened(path) as lines:
        for skipped, line in enumerate(lines):  # noqa: B007
            if heading := HEADING.match(line):
                break
        else:
            raise InputError(f"it has no Trajectories, Format Version or NO_OF_FRAMES line, or is not UTF-8. {FIX}")
        head = [line, *islice(lines, 8)]
        separator = max("\t;|,", key="".join(head).count)
        return _READERS[heading[1].lower()](rows_of(chain(head, lines), separator, skipped))


def _nexus(rows: Rows) -> MarkerFile:
    """The rate, the labels, the axes and, in the newer dialect, the units. Another section may follow."""
    _, (rate, *_), names, axes = (cells for _, cells in islice(rows, 4))
    starts = [column for column, axis in enumerate(axes) if axis.upper() == "X"]
    first = next(rows)
    unit = "mm" if first[1][0] else first[1][starts[0]]
    samples = takewhile(lambda row: not NEXUS_SECTION.match(row[1][0]), chain([first] * bool(first[1][0]), rows))
    table = table_of(samples, _coordinates(starts), len(axes))
    markers = Markers(tuple(names[column] for column in starts), on_timeline(table))
    return MarkerFile(markers, number(rate), int(table[0, 0]), unit)


def _motive(rows: Rows) -> MarkerFile:
    """Only columns of the type Marker are measured. Bones, rigid bodies and their markers are solved."""
    fields = [cell.lower() for cell in next(rows)[1]]
    header, titled = dict(zip(fields[::2], fields[1::2], strict=False)), []
    while (axes := next(rows)[1])[0].lower() != "frame":
        titled.append(axes)
    kinds, names = titled[:2]
    starts = [at for at, axis in enumerate(axes) if axis.upper() == "X" and kinds[at].lower() == "marker"]
    if not starts:
        raise InputError("it holds no markers, only what Motive solved from them. Export it with Markers on.")
    table = table_of(rows, _coordinates(starts), len(axes), int(number(header.get("total exported frames", "1"))))
    unit = {"meters": "m", "centimeters": "cm", "millimeters": "mm"}.get(header.get("length units", ""), "")
    markers = Markers(tuple(names[column] for column in starts), on_timeline(table))
    return MarkerFile(markers, number(header["export frame rate"]), int(table[0, 0]), unit)


def _qualisys(rows: Rows) -> MarkerFile:
    """Always millimetres. The column titles, the frame numbers and times, and each sample's type are optional."""
    header: dict[str, list[str]] = {}
    while re.match("[a-z]", (row := next(rows))[1][0], re.IGNORECASE) and row[1][0].lower() not in ("nan", "null"):
        header[row[1][0].lower()] = row[1]
    labels = tuple(label for label in header["marker_names"][1:] if label)
    titles = header.get("frame") or header.get(f"{labels[0]} x".lower())
    if titles:
        starts = [column for column, title in enumerate(titles) if title.upper().endswith(" X")]
    else:
        starts = list(range(2 * (len(row[1]) >= 3 * len(labels) + 2), 3 * len(labels), 3))
    if len(starts) != len(labels):
        raise InputError(f"it names {len(labels)} markers, but has columns for {len(starts)}. {FIX}")
    declared = int(number(header["no_of_frames"][1]))
    table = table_of(chain([row], rows), _coordinates(starts), len(titles or ()) or starts[-1] + 3, declared)
    if not starts[0]:
        table[:, 0] = 1 + np.arange(len(table))
    return MarkerFile(Markers(labels, on_timeline(table)), number(header["frequency"][1]), int(table[0, 0]), "mm")


def _coordinates(starts: list[int]) -> list[int]:
    return [0, *(start + axis for start in starts for axis in range(3))]


_READERS: dict[str, Callable[[Rows], MarkerFile]] = {
    "trajectories": _nexus,
    "format version": _motive,
    "no_of_frames": _qualisys,
    "file_version": _qualisys,
}
