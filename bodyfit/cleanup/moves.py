"""Fitting markers that changed their place. Each place is a marker of its own, which is missing at other times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.capture.edits import Edit
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import MOVED, Markers, TakeData


class Split(NamedTuple):
    """The take's own labels come first, and then one for each move."""

    take: TakeData
    subject: Subject
    origins: list[int]
    during: Bool[np.ndarray, "T moves"]

    @property
    def in_use(self) -> Bool[np.ndarray, "T K+moves"]:
        own = np.arange(len(self.take.markers.labels) - len(self.origins))
        return np.hstack([~(self.during @ np.equal.outer(self.origins, own)), self.during])

    def merged(self, values: Float[np.ndarray, "T K+moves ..."]) -> Float[np.ndarray, "T K ..."]:
        """Back to a column for each of the take's own labels."""
        count = values.shape[1] - len(self.origins)
        merged = values[:, :count].copy() if self.origins else values
        for extra, (origin, during) in enumerate(zip(self.origins, self.during.T, strict=True), count):
            merged[during, origin] = values[during, extra]
        return merged


def split(take: TakeData, subject: Subject, edits: Sequence[Edit]) -> Split:
    """Every move counts from the subject's own place for the marker. Where two overlap, the later wins."""
    moves = [edit for edit in edits if edit.action == "move" and edit.labels[0] in take.markers.labels]
    origins = [take.markers.labels.index(edit.labels[0]) for edit in moves]
    during = np.zeros((len(take), len(moves)), bool)
    if not moves:
        return Split(take, subject, origins, during)
    for index, edit in enumerate(moves):
        during[edit.frames, np.equal(origins, origins[index])] = False
        during[edit.frames, index] = True
    positions = take.markers.positions.copy()
    places = {}
    moved = np.where(during[..., None], positions[:, origins], np.nan)
    for index, edit in enumerate(moves):
        positions[during[:, index], origins[index]] = np.nan
        at = subject.markers[edit.labels[0]]
        places[f"{edit.labels[0]}{MOVED}{index}"] = at.changed(
            offset_mm=tuple(np.add(at.offset_mm, edit.shift_mm).tolist())
        )
    markers = Markers((*take.markers.labels, *places), np.concatenate([positions, moved], axis=1))
    return Split(replace(take, markers=markers), subject.changed(markers=subject.markers | places), origins, during)
