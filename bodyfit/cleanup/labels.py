"""What each column of a marker file is: a named marker, a point with no name, or something that was computed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bodyfit.body.landmarks import sites_of_labels
from bodyfit.body.marker_sets import COPY, bare_names, places_as_written
from bodyfit.capture.errors import FitError
from bodyfit.capture.take import MarkerFile, Markers, TakeData
from bodyfit.cleanup.constructions import constructed_labels

UNNAMED = re.compile(r"(\*\d+|unlabell?ed[ _:-]*\d*|unnamed[ _:-]*\d*|new \d{4}|)(~\d+)?", re.IGNORECASE)
_QUANTITY = re.compile(r"(?i).*(angles?|forces?|moments?|powers?|grf|rotation|velocity)(abs)?(_?[lr])?\d*")
_VIRTUAL = re.compile(
    r"(?i:.*[hkasew]jc([ _.\d].*)?|(axis|origin|cent(re|er)ofmass|v_(?!sac)).*|co[mp])|.*JC"
    r"|V(MID|PEL|[LR][A-Z]{2})(~\d+)?"
)
_BONE_AXES = re.compile(r"(PEL|HED|TRX|[LR](FE|TI|FO|TO|CL|HU|RA|HN))[OALP]")
"""Plug-in Gait's four points for each bone."""
VIRTUAL_POINT = "a virtual point"
_TAGGED = (re.compile(r"(?P<tag>[^\W_]+)[-. ](?P<name>.+)"), re.compile(r"(?P<name>.+)[-._ ](?P<tag>[^\W_]+)"))
FEWEST_LANDMARKS = 8
"""That the labels with one tag must name, for the tag to be a person's."""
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
    for column, label in enumerate(_with_people_marked(_with_prefix_marked(file.markers.labels))):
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
    """What each point is that was never a marker, by its name or by the file's own lists."""
    names = bare_names([split_prefix(label)[1] for label in file.markers.labels])
    parts = {label: (split_prefix(label)[0], names[split_prefix(label)[1]]) for label in file.markers.labels}
    present = set(parts.values())
    kinds = {}
    for label, (prefix, name) in parts.items():
        if _QUANTITY.fullmatch(name):
            kinds[label] = "an angle or a force"
        elif (
            label in file.computed
            or _VIRTUAL.fullmatch(name)
            or (_BONE_AXES.fullmatch(name) and all((prefix, name[:-1] + axis) in present for axis in "OALP"))
        ):
            kinds[label] = VIRTUAL_POINT
    return kinds


def virtual_labels(markers: Markers) -> list[str]:
    """One person's points that software built from others. One that is named for a landmark stands in for it."""
    virtual = constructed_labels(markers) - sites_of_labels(markers.labels).keys()
    return [label for label in markers.labels if label in virtual]


def with_columns_as_labels(take: TakeData) -> TakeData:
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
        gain = len(places_as_written([label.removeprefix(beginning) for label in own])) - len(places_as_written(own))
        if gain >= len(own) / 3 and beginning.lower() not in ("l_", "r_", "_"):
            labels = [
                f"{beginning[:-1]}:{label.removeprefix(beginning)}" if label in own else label for label in labels
            ]
    return labels


def _with_people_marked(labels: list[str]) -> list[str]:
    """Several people may be told apart by another tag, as in LASI_1 and LASI_2. It becomes their prefix."""
    for pattern in _TAGGED:
        names_by_tag: dict[str, dict[str, str]] = {}
        for match in filter(None, (pattern.fullmatch(label) for label in labels if ":" not in label)):
            names_by_tag.setdefault(match["tag"], {})[match.string] = match["name"]
        people = {tag: names for tag, names in names_by_tag.items() if _are_known_only_untagged(names)}
        if len(people) > 1:
            marked = {label: f"{tag}:{name}" for tag, names in people.items() for label, name in names.items()}
            labels = [marked.get(label, label) for label in labels]
    return labels


def _are_known_only_untagged(names: dict[str, str]) -> bool:
    if len(names) < FEWEST_LANDMARKS:
        return False
    return len(places_as_written(list(names.values()))) >= len(places_as_written(list(names))) + FEWEST_LANDMARKS
