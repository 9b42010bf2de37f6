"""Applying edits to a recording, and writing a repair as edits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.interpolate import CubicSpline

from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.capture.edits import Cause, Edit
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.take import Markers, Views
from bodyfit.capture.wording import count_phrase
from bodyfit.cleanup.labels import is_unnamed, split_prefix
from bodyfit.cleanup.trajectories import NONE, runs_of

ANY = -2
"""Of a sample that may take no other label."""
MOST_RELABELLINGS = 5000
"""Points that change their columns more often than this are labelled, but that is not listed."""
SPLINE_REACH = 3
"""Recorded samples on each side that an interpolation passes through."""


def apply_edits(markers: Markers, edits: Sequence[Edit]) -> Markers:
    """A marker that is renamed takes the place of any that had its new name."""
    edits = [edit for edit in edits if edit.action != "repair"]
    if not edits:
        return markers
    tracks = {label: markers.positions[:, column].copy() for column, label in enumerate(markers.labels)}
    for edit in edits:
        try:
            if edit.first >= len(markers.positions):
                raise InputError(f"The take has {count_phrase(len(markers.positions), 'frame')}.")
            _apply(tracks, edit)
        except InputError as error:
            raise InputError(f"`{edit}`: {error}") from error
    return Markers(tuple(tracks), np.stack(list(tracks.values()), axis=1))


def apply_view_edits(views: Views, edits: Sequence[Edit]) -> Views:
    """Those of the edits that name a camera."""
    pixels, confidence = (array.copy() if edits else array for array in (views.pixels, views.confidence))
    for edit in edits:
        camera = camera_of_edit(edit, views.camera_names)
        if edit.action == "drop":
            confidence[edit.frames, camera] = 0
        for array in (pixels, confidence) if edit.action == "mirror" else ():
            array[edit.frames, camera] = array[edit.frames, camera][:, mirror_order(views.names)]
    return replace(views, pixels=pixels, confidence=confidence)


def camera_of_edit(edit: Edit, camera_names: Sequence[str]) -> int | None:
    folded = [name.casefold() for name in camera_names]
    if edit.action in ("drop", "mirror", "keep") and edit.labels[0].casefold() in folded:
        return folded.index(edit.labels[0].casefold())
    if edit.action == "mirror":
        raise unknown("camera", edit.labels[0], camera_names)
    return None


def own_label(name: str, prefix: str, labels: Sequence[str]) -> str | None:
    """Which of one person's labels an edit means, if any."""
    given, bare = split_prefix(name)
    if given.casefold() not in ("", prefix.casefold()):
        return None
    return bare if bare in labels else next((label for label in labels if label.casefold() == bare.casefold()), None)


def barred_labels(edits: Sequence[Edit], prefix: str, markers: Markers) -> Int[np.ndarray, "T K"]:
    """The label that a person's edits deny to each sample: `NONE`, `ANY`, or the one that a swap took from it.

    A swap says which of two markers a point is not. It leaves open a second mix-up that the person did not see.
    """
    barred = np.full(markers.positions.shape[:2], NONE, np.int16)
    for edit in edits:
        # A marker that is given another name throughout has not been looked at frame by frame.
        if edit.action == "rename" and not (edit.first or edit.last):
            continue
        labels = (own_label(name, prefix, markers.labels) for name in edit.labels)
        columns = [markers.labels.index(label) for label in labels if label]
        denied = columns[::-1] if edit.action == "swap" and len(columns) == 2 else ANY
        barred[edit.frames, columns] = np.where(barred[edit.frames, columns] == NONE, denied, ANY)
    return barred


def drop_edits(dropped: Bool[np.ndarray, "T K"], labels: Sequence[str], cause: Cause) -> Iterator[Edit]:
    """One for each run of dropped samples."""
    for marker in np.flatnonzero(dropped.any(0)).tolist():
        yield from (Edit("drop", (labels[marker],), *run).because(cause) for run in runs_of(dropped[:, marker]))


def relabelling_edits(
    columns: Int[np.ndarray, "T K"], seen: Bool[np.ndarray, "T P"], labels: Sequence[str]
) -> list[Edit] | None:
    """Marker by marker, the swaps that bring its samples to its column, and then the drops of what is left there.

    None if there would be over `MOST_RELABELLINGS`.
    """
    count = columns.shape[1]
    edits = list[Edit]()
    columns = columns.copy()
    seen = seen.copy()
    for marker in range(count):
        own = columns[:, marker].copy()
        for other in np.unique(own[(own != marker) & (own != NONE)]).tolist():
            # A swap runs on through frames in which it changes nothing, or just the marker's partner is there.
            harmless = (own == NONE) & (
                (columns[:, other] == marker if other < count else False) | ~seen[:, [marker, other]].any(1)
            )
            for first, last in runs_of((own == other) | harmless):
                wanted = first + np.flatnonzero(seen[first:last, [marker, other]].any(1))
                if not (own[first:last] == other).any():
                    continue
                span = slice(int(wanted[0]), int(wanted[-1]) + 1)
                swaps = other < count or (columns[span] == marker).any()
                pair = (labels[marker], labels[other]) if swaps else (labels[other], labels[marker])
                edit = Edit("swap" if swaps else "rename", pair, span.start, span.stop)
                edits.append(edit.because(Cause.SWAPPED if other < count else Cause.UNNAMED))
                columns[span] = np.where(
                    columns[span] == other, marker, np.where(columns[span] == marker, other, columns[span])
                )
                handed_over = seen[span, marker] & swaps
                seen[span, marker] = seen[span, other]
                seen[span, other] = handed_over
                if len(edits) > MOST_RELABELLINGS:
                    return None
    return [*edits, *drop_edits(seen[:, :count] & (columns == NONE), labels, Cause.DUPLICATE)]


def _apply(tracks: dict[str, Float[np.ndarray, "T 3"]], edit: Edit) -> None:
    label = _meant(edit.labels[0], tracks)
    frames = edit.frames
    track = tracks[label]
    if edit.action in ("swap", "rename"):
        other = tracks[_meant(edit.labels[1], tracks) if edit.action == "swap" else _target(edit, label, tracks)]
        handed_over = track[frames].copy()
        track[frames] = other[frames] if edit.action == "swap" else np.nan
        other[frames] = handed_over
    elif edit.action == "drop":
        track[frames] = np.nan
    elif edit.action == "interpolate":
        track[frames] = interpolated(track, *frames.indices(len(track))[:2])


def interpolated(track: Float[np.ndarray, "T 3"], first: int, last: int) -> Float[np.ndarray, "N 3"]:
    seen = np.flatnonzero(np.isfinite(track[:, 0]))
    before = seen[seen < first][-SPLINE_REACH:]
    after = seen[seen >= last][:SPLINE_REACH]
    if not (len(before) and len(after)):
        raise InputError("The marker must be recorded before and after those frames. Use `drop` instead.")
    return CubicSpline(np.r_[before, after], track[np.r_[before, after]], bc_type="natural")(np.arange(first, last))


def _candidates(name: str, labels: Sequence[str]) -> list[str]:
    folded = name.casefold()
    return (
        [name] * (name in labels)
        or [label for label in labels if label.casefold() == folded]
        or [label for label in labels if split_prefix(label)[1].casefold() == folded]
    )


def _meant(name: str, tracks: dict[str, np.ndarray]) -> str:
    found = _candidates(name, list(tracks)) if name not in tracks else [name]
    if len(found) > 1:
        raise InputError(f"{name} could be {' or '.join(found)}. Write it in full.")
    if not found:
        raise unknown("marker", name, [split_prefix(label)[1] for label in tracks])
    return found[0]


def _target(edit: Edit, source: str, tracks: dict[str, np.ndarray]) -> str:
    """A new name is the same person's as the old."""
    name = edit.labels[1]
    prefixes = {split_prefix(label)[0] for label in tracks if not is_unnamed(label)}
    prefix = next(iter(prefixes)) if is_unnamed(source) and len(prefixes) == 1 else split_prefix(source)[0]
    full = name if ":" in name or not prefix else f"{prefix}:{name}"
    if _candidates(full, list(tracks)):
        return _meant(full, tracks)
    tracks[full] = np.full_like(tracks[source], np.nan)
    return full
