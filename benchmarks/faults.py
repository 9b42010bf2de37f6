"""Faults planted in recorded markers, with what is needed to tell whether each was repaired."""

from typing import NamedTuple

import numpy as np

from bodyfit.body.placement import bind_subject, offset_jacobians
from bodyfit.calibration.spacing import Spacing
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import rotate


class Fault(NamedTuple):
    kind: str
    markers: tuple[int, ...]
    frames: slice
    shift: np.ndarray | None = None


def planted(take, subject, fit, rng, per_second=1.0):
    """The positions with one marker moved by 30 to 60 mm along the skin, and other faults at this rate."""
    labels = take.markers.labels
    positions = take.markers.positions.copy()
    count = len(take)
    busy = np.zeros(positions.shape[:2], bool)
    neighbours = np.argsort(Spacing.measured(positions).lengths, axis=1)[:, 1:]
    twins = {
        k: labels.index("R" + label[1:])
        for k, label in enumerate(labels)
        if label[0] == "L" and "R" + label[1:] in labels
    }

    moved = rng.integers(len(labels))
    first = int(count * rng.uniform(0.3, 0.7))
    placed = bind_subject(fit.body, subject, take)
    shift = unit(np.cross(placed.normals[moved], rng.normal(size=3))) * rng.uniform(0.03, 0.06)
    positions[first:, moved] += rotate(
        offset_jacobians(fit.body, placed, fit.pose(slice(first, None)))[:, moved], shift
    )
    faults = [Fault("moved", (moved,), slice(first, None), shift)]
    busy[:, moved] = True

    while len(faults) < 1 + max(5, per_second * count / take.fps):
        kind = rng.choice(["left/right swap", "neighbour swap", "spike", "spike", "ghost", "stuck"])
        marker = rng.choice(list(twins)) if kind == "left/right swap" else rng.integers(len(labels))
        partner = {"left/right swap": twins.get(marker), "neighbour swap": neighbours[marker, 0]}.get(kind)
        length = (
            rng.integers(1, 4) if kind == "spike" else int(take.fps * 10 ** rng.uniform(-1, 0.3 if partner else 0)) + 1
        )
        first = rng.integers(5, count - length - 5)
        frames = slice(first, first + length)
        markers = [marker] if partner is None else [marker, partner]
        own = positions[frames, markers]
        still = kind == "stuck" and np.linalg.norm(own[-1] - own[0]) < 0.03
        if busy[first - 5 : first + length + 5, markers].any() or np.isnan(own).any() or still:
            continue
        away = unit(rng.normal(size=(length, 1, 3))) * rng.uniform(0.04, 0.3, (length, 1, 1))
        wrong = {"spike": own + away, "ghost": own + 2 * away[0], "stuck": positions[first - 1, markers]}
        positions[frames, markers] = wrong.get(kind, own[:, ::-1])
        busy[frames, markers] = True
        faults.append(Fault(str(kind), tuple(markers), frames))
    return positions, faults


def is_repaired(fault, clean, repaired, edits):
    """Swapped samples must be back, others gone or back, in 95% of the frames. A move must be right to a third."""
    labels = clean.markers.labels
    if fault.kind == "moved":
        shifts = np.zeros((len(clean), 3))
        for edit in (edit for edit in edits if edit.action == "move" and edit.labels[0] == labels[fault.markers[0]]):
            shifts[edit.frames] = np.array(edit.shift_mm) / 1000
        change = np.median(shifts[fault.frames], axis=0) - np.median(shifts[: fault.frames.start], axis=0)
        return np.linalg.norm(change - fault.shift) < np.linalg.norm(fault.shift) / 3
    truth, now = (take.markers.positions[fault.frames, list(fault.markers)] for take in (clean, repaired))
    errors = np.linalg.norm(now - truth, axis=-1)
    return np.mean(errors < 0.001 if "swap" in fault.kind else ~(errors > 0.01)) >= 0.95
