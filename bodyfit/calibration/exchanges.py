"""The other assignments that are worth trying: the ways in which labels get mixed up.

Each is an *order*, which gives for each marker the marker whose point it is to take.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from bodyfit.calibration.spacing import Spacing

CLUSTER = 4
"""Markers. Every order of so many neighbours is tried, since no single swap helps where a cluster's labels rotated."""
WORST_MARKERS = 4
ASYMMETRY = 0.08
"""Metres between a marker's mirror image and its twin."""


@dataclass(frozen=True)
class Exchanges:
    """The likely mix-ups among K markers."""

    spacing: Spacing
    pairings: Int[np.ndarray, "M K"]
    """Ways to pair the markers off, such as left with right. Each gives every marker's partner, or itself."""
    largest_group: int = 32
    """Pairs that are exchanged together."""

    @property
    def count(self) -> int:
        return self.pairings.shape[1]

    def of_marker(self, marker: int) -> Int[np.ndarray, "C K"]:
        """Those that could put one marker right: with any other, among its neighbours, and of a group near it."""
        others = np.delete(np.arange(self.count), marker)
        near = np.r_[marker, self.spacing.ties[marker]]
        groups = self.groups[(self.groups[:, near] != near).any(1)]
        return np.vstack([self._swaps(np.full_like(others, marker), others), self._among(marker), groups])

    def of_frames(self, positions: Float[np.ndarray, "T K 3"], free: Bool[np.ndarray, " K"]) -> Int[np.ndarray, "C K"]:
        """Of the `free` markers: those of groups, of close neighbours, and of the few that fit these frames worst."""
        worst = np.argsort(-np.nan_to_num(self.spacing.misfits(positions)).mean(0) * free)[:WORST_MARKERS]
        neighbours = self.spacing.ties[:, : CLUSTER - 1]
        own = np.arange(self.count)
        close = self._swaps(own.repeat(neighbours.shape[1]), neighbours.ravel())
        # A group passes over the pairs that are not free.
        groups = np.where(free & free[self.groups], self.groups, own)
        orders = np.vstack([own, close, groups, *map(self.of_marker, worst.tolist())])
        return _distinct(orders[((orders == own) | free).all(1)])[1:]

    @cached_property
    def groups(self) -> Int[np.ndarray, "C K"]:
        """One pair exchanged along with any number of the pairs nearest to it: a foot, a shank, a whole leg."""
        own = np.arange(self.count)
        orders = []
        for partners in self.pairings:
            pairs = np.flatnonzero(partners > own)
            spreads = self.spacing.spreads[pairs]
            looseness = np.minimum(spreads[:, pairs], spreads[:, partners[pairs]])
            np.fill_diagonal(looseness, 0)
            ranks = np.full((len(pairs), self.count), self.count)
            ranks[:, pairs] = ranks[:, partners[pairs]] = looseness.argsort(1, kind="stable").argsort(1)
            orders += [np.where(ranks <= rank, partners, own) for rank in range(min(len(pairs), self.largest_group))]
        return _distinct(np.vstack([own, *orders]))[1:]

    def _swaps(self, first: np.ndarray, second: np.ndarray) -> Int[np.ndarray, "C K"]:
        orders = np.tile(np.arange(self.count), (len(first), 1))
        rows = np.arange(len(first))
        orders[rows, first] = second
        orders[rows, second] = first
        return orders

    def _among(self, marker: int) -> Int[np.ndarray, "C K"]:
        cluster = list(dict.fromkeys([marker, *self.spacing.ties[marker, : CLUSTER - 1].tolist()]))
        shuffles = [shuffle for shuffle in permutations(cluster) if shuffle[0] != marker]
        orders = np.tile(np.arange(self.count), (len(shuffles), 1))
        orders[:, cluster] = np.reshape(shuffles, (-1, len(cluster)))
        return orders


def twins_of(labels: Sequence[str]) -> Int[np.ndarray, " K"]:
    """Each marker's partner, whose label differs only in an L for an R; or else itself."""
    names = [re.sub("(l)eft|(r)ight", r"\1\2", label.lower()) for label in labels]
    columns = {name: column for column, name in enumerate(names)}
    twins = np.arange(len(labels))
    for left, name in enumerate(names):
        for letter in re.finditer("l", name):
            right = columns.get(f"{name[: letter.start()]}r{name[letter.end() :]}", left)
            if twins[left] == left and twins[right] == right:
                twins[[left, right]] = (right, left)
    return twins


def twins_by_place(t_posed: Float[np.ndarray, "K 3"]) -> Int[np.ndarray, " K"]:
    """The same by mirrored places on a T-posed body. The two sides' clusters are often numbered differently."""
    twins = np.arange(len(t_posed))
    lefts = np.flatnonzero(t_posed[:, 0] > ASYMMETRY / 4)
    rights = np.flatnonzero(t_posed[:, 0] < -ASYMMETRY / 4)
    apart = np.linalg.norm(t_posed[lefts, None] * (-1, 1, 1) - t_posed[rights], axis=-1)
    for row, column in zip(*linear_sum_assignment(np.minimum(apart, ASYMMETRY)), strict=True):
        if apart[row, column] < ASYMMETRY:
            twins[[lefts[row], rights[column]]] = (rights[column], lefts[row])
    return twins


def cycles_of(order: Int[np.ndarray, " K"]) -> list[list[int]]:
    """The groups of markers that an order exchanges among themselves."""
    cycles: list[list[int]] = []
    for first in np.flatnonzero(order != np.arange(len(order))).tolist():
        if not any(first in cycle for cycle in cycles):
            cycles.append([first])
            while order[cycles[-1][-1]] != first:
                cycles[-1].append(int(order[cycles[-1][-1]]))
    return cycles


def _distinct(orders: Int[np.ndarray, "C K"]) -> Int[np.ndarray, "D K"]:
    return orders[list({order.tobytes(): row for row, order in enumerate(orders)}.values())]
