"""What each column of a marker file is: a named marker, a point with no name, or something that was computed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bodyfit.body.marker_sets import COPY, places_of_labels
from bodyfit.capture.errors import FitError
from bodyfit.capture.take import MarkerFile, Markers, Take

UNNAMED = re.compile(r"(\*\d+|unlabell?ed[ _:-]*\d*|unnamed[ _:-]*\d*|new \d{4}|)(~\d+)?", re.IGNORECASE)
_QUANTITY = re.compile(r"(?i).*(angles?|forces?|moments?|powers?|grf|rotation|velocity)(abs)?(_?[lr])?\d*")
_VIRTUAL = re.compile(
    r"(?i:.*[hkasew]jc([ _.\d].*)?|(axis|origin|cent(re|er)ofmass|v_(?!sac)).*|co[mp])|.*JC"
    r"|V(MID|PEL|[LR][A-Z]{2})(~\d+)?"
)
_BONE_AXES = re.compile(r"(PEL|HED|TRX|[LR](FE|TI|FO|TO|CL|HU|RA|HN))[OALP]")
"""Plug-in Gait's four points for each bone."""
OVERLAP = 0.2
"""Columns of one label that disagree in more than this share of the shorter one's frames are different markers."""
MOST_COPIES = 16


def tidy_labels(file: MarkerFile) -> MarkerFile:
    """With gaps as NaN, and no label twice."""
    positions = np.array(file.markers.positions, np.float32)
    # Many exporters write a missing marker as exactly (0, 0, 0).
    positions[~(np.isfinite(positions).all(-1) & positions.any(-1))] = np.nan
    seen = np.isfinite(positions[..., 0])
    columns = dict[str, int]()
    copies: dict[str, list[int]] = {}
    for column, label in enumerate(_with_prefix_marked(file.markers.labels)):
        earlier = copies.setdefault(label, [])
        for first in [] if UNNAMED.fullmatch(label) else earlier[:MOST_COPIES]:
            both = seen[:, first] & seen[:, column]
            clashes = (positions[both, first] != positions[both, column]).any(-1).sum()
            if clashes <= OVERLAP * seen[:, [first, column]].sum(0).min():
                # One marker can be split over several columns, each holding some of the frames.
                added = seen[:, column] & ~seen[:, first]
                positions[added, first] = positions[added, column]
                seen[added, first] = True
                break
        else:
            earlier.append(column)
            name = label if len(earlier) == 1 else f"{label}{COPY}{len(earlier)}"
            columns[name if name not in columns else f"*{column}{COPY}0"] = column
    if len(columns) < positions.shape[1]:
        positions = positions[:, list(columns.values())]
    return replace(file, markers=Markers(tuple(columns), positions))


def split_prefix(label: str) -> tuple[str, str]:
    prefix, _, name = label.rpartition(":")
    return prefix.strip(), name.strip()


def is_unnamed(label: str) -> bool:
    return bool(UNNAMED.fullmatch(split_prefix(label)[1]) or UNNAMED.fullmatch(label))


def computed_labels(file: MarkerFile) -> dict[str, str]:
    """What each point is that was never a marker."""
    labels = set(file.markers.labels)
    kinds = {}
    for label in file.markers.labels:
        name = split_prefix(label)[1]
        if _QUANTITY.fullmatch(name):
            kinds[label] = "an angle or a force"
        elif (
            label in file.computed
            or _VIRTUAL.fullmatch(name)
            or (_BONE_AXES.fullmatch(name) and all(label[:-1] + axis in labels for axis in "OALP"))
        ):
            kinds[label] = "a virtual point"
    return kinds


def with_columns_as_labels(take: Take) -> Take:
    """For a subject none of whose takes has a label. Each column that stays with one moving point becomes a marker."""
    points = take.unnamed.positions if take.unnamed else take.markers.positions
    steady = np.flatnonzero((np.linalg.norm(np.diff(points, axis=0), axis=-1) < 5 / take.fps).mean(0) > 0.5)
    travel = np.linalg.norm(np.nanstd(points[:, steady], axis=0), axis=1)
    if len(steady) < np.isfinite(points[..., 0]).sum(1).max() / 2:
        raise FitError(
            "Its points have no labels, and change their order from frame to frame. Name a subject who was "
            "calibrated on a labelled take with --subject."
        )
    kept = steady[travel > 0.05 * np.median(travel)]
    return replace(take, markers=Markers(tuple(f"P{column}" for column in kept), points[:, kept]), unnamed=None)


def _with_prefix_marked(labels: Sequence[str]) -> list[str]:
    """Motive and Qualisys join the subject's name to the label with an underscore, where Vicon has a colon."""
    labels = [":".join(split_prefix(label)).removeprefix(":") for label in labels]
    beginnings = Counter(label[: at.end()] for label in labels if ":" not in label for at in re.finditer("_", label))
    for beginning in sorted((text for text, count in beginnings.items() if count >= 6), key=len):
        own = [label for label in labels if label.startswith(beginning)]
        gain = len(places_of_labels([label.removeprefix(beginning) for label in own])) - len(places_of_labels(own))
        if gain >= len(own) / 3 and beginning.lower() not in ("l_", "r_", "_"):
            labels = [
                f"{beginning[:-1]}:{label.removeprefix(beginning)}" if label in own else label for label in labels
            ]
    return labels
