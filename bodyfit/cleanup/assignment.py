"""Which point is which marker in each frame, and the search for a cheaper assignment by distances alone.

Each trajectory is looked at in the frame where it fits worst. The exchanges that help there are followed forwards and
backwards for as long as they help, so a fault changes only its own frames. Ending an exchange is free where the
trajectories end anyway, and dear where it cuts one.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.calibration.exchanges import Exchanges, cycles_of
from bodyfit.calibration.spacing import Spacing
from bodyfit.cleanup.editing import ANY
from bodyfit.cleanup.trajectories import NONE, columns_of, gathered, trajectories, usual_labels

EXAMINED_RATE = 15.0
"""Frames a second that are examined for misfits, besides the first of each trajectory."""
SUSPECT = 0.8
AT_HOME = 1.6
"""`Spacing.misfits`: above which a marker is looked at, and below which a point may take a vacant label."""
LOYALTY = 8.0
LOYALTY_PER_LABEL = 1.0
"""What an exchange must gain in each frame."""
CUT = 1.0
"""Gain times seconds, for each place at which an exchange cuts a trajectory."""
MOST_FOLLOWED = 3
ROUNDS = 8
BLOCK = 1024
"""Frames that are worked on at a time."""


@dataclass
class Assignment:
    """P points in each of T frames, of which the first K were recorded as the K markers."""

    points: Float[np.ndarray, "T P 3"]
    numbers: Int[np.ndarray, "T P"]
    """Of their trajectories."""
    barred: Int[np.ndarray, "T K"]
    """From `barred_labels`."""
    columns: Int[np.ndarray, "T K"]
    """Each marker's point, or `NONE`."""
    fps: float

    @staticmethod
    def as_recorded(points: np.ndarray, count: int, fps: float, barred: np.ndarray | None = None) -> "Assignment":
        """Each sample with the label that it bears."""
        columns = np.where(np.isfinite(points[:, :count, 0]), np.arange(count, dtype=np.int32), np.int32(NONE))
        barred = np.full_like(columns, NONE) if barred is None else barred
        return Assignment(points, trajectories(points, count, fps), barred, columns, fps)

    @staticmethod
    def of(points: np.ndarray, count: int, fps: float, barred: np.ndarray | None = None) -> "Assignment":
        """Each trajectory with the label that it mostly bears. A sample that a person placed keeps its own."""
        assignment = Assignment.as_recorded(points, count, fps, barred)
        assignment.label(usual_labels(assignment.numbers, count))
        return assignment

    @property
    def count(self) -> int:
        return self.columns.shape[1]

    def label(self, labels: Int[np.ndarray, " N+1"], frames: slice | np.ndarray = slice(None)) -> None:
        """Give each trajectory one label in these frames."""
        numbers = self.numbers[frames]
        claims = labels[numbers]
        claims[:, : self.count] = np.where(self.barred[frames] == NONE, claims[:, : self.count], np.arange(self.count))
        columns = columns_of(claims, self.count)
        self.columns[frames] = np.where(np.take_along_axis(numbers, columns, 1) == NONE, NONE, columns)

    def positions(self, frames: slice | np.ndarray = slice(None)) -> Float[np.ndarray, "T K 3"]:
        return gathered(self.points[frames], self.columns[frames])

    def trajectories(self, frames: slice | np.ndarray = slice(None)) -> Int[np.ndarray, "T K"]:
        """The number of each marker's."""
        return _numbers_at(self.numbers[frames], self.columns[frames])

    def permits(self, frames: np.ndarray, markers: np.ndarray, columns: Int[np.ndarray, "T M"]) -> np.ndarray:
        """Whether, in each frame, the edits let these M markers take these points."""
        barred = self.barred[frames]
        is_recorded = (columns != NONE) & (columns < self.count)
        denied = np.where(is_recorded, np.take_along_axis(barred, columns * is_recorded, 1), NONE)
        return ~((denied == ANY) | (denied == markers) | (barred[:, markers] == ANY)).any(1)

    def exchange(self, order: Int[np.ndarray, " K"], frame: int | None = None) -> Bool[np.ndarray, " T"]:
        """Reorder the markers throughout, or else along the trajectories that they have in one frame.

        Returns:
            The frames that changed.
        """
        changed = np.zeros(len(self.points), bool)
        for markers in map(np.array, cycles_of(order)):
            frames = np.arange(len(self.points))
            if frame is not None:
                numbers = _numbers_at(self.numbers, self.columns[:, markers])
                frames = frames[((numbers == numbers[frame]) & (numbers != NONE)).any(1)]
            columns = self.columns[frames[:, None], order[markers]]
            is_permitted = self.permits(frames, markers, columns)
            self.columns[frames[is_permitted, None], markers] = columns[is_permitted]
            changed[frames[is_permitted]] = True
        return changed

    def improve(self, exchanges: Exchanges) -> None:
        """Exchange labels, and give them to points that have none, wherever that clearly lowers the cost."""
        is_examined = np.arange(len(self.points)) % max(1, round(self.fps / EXAMINED_RATE)) == 0
        is_examined[1:] |= self.numbers[1:].max(1) > np.maximum.accumulate(self.numbers.max(1))[:-1]
        pending = np.ones(len(self.points), bool)
        for _ in range(ROUNDS):
            suspects = self._suspects(exchanges, np.flatnonzero(pending & is_examined))
            pending = np.zeros(len(self.points), bool)
            mended = []
            for frame, column in suspects:
                changed = self._mend(exchanges, frame, column)
                pending[changed] = True
                if len(changed):
                    mended.append(self.numbers[frame, column])
            if not mended:
                break
            # A trajectory may have a second fault, which its first one hid.
            pending |= np.isin(self.numbers, mended).any(1)

    def _suspects(self, exchanges: Exchanges, frames: np.ndarray) -> list[tuple[int, int]]:
        """A frame and a column for each trajectory that fits badly, or that has no label while one is to be had."""
        urgency = np.zeros((len(frames), self.points.shape[1] + 1))
        for first in range(0, len(frames), BLOCK):
            some = frames[first : first + BLOCK]
            misfits = exchanges.spacing.misfits(self.positions(some))
            wanting = ((misfits > SUSPECT) | (self.columns[some] == NONE)).sum(1, keepdims=True)
            # A point with no label is judged where the most others are in place.
            urgency[first : first + BLOCK] = np.where(wanting, AT_HOME + 1 / np.maximum(wanting, 1), 0)
            np.put_along_axis(urgency[first : first + BLOCK], self.columns[some], misfits, 1)
        rows, columns = np.nonzero((urgency[:, :-1] > SUSPECT) & (self.numbers[frames] != NONE))
        ranked = np.argsort(-urgency[rows, columns], kind="stable")
        numbers = self.numbers[frames[rows], columns]
        worst = ranked[np.sort(np.unique(numbers[ranked], return_index=True)[1])]
        # Skin strays for a moment at the end of a joint's range.
        examined = np.bincount(self.numbers[frames].ravel() + 1)[numbers[worst] + 1]
        is_lasting = np.bincount(numbers)[numbers[worst]] >= examined / 2
        worst = worst[is_lasting | (urgency[rows[worst], columns[worst]] > AT_HOME)]
        return list(zip(frames[rows[worst]].tolist(), columns[worst].tolist(), strict=True))

    def _mend(self, exchanges: Exchanges, frame: int, column: int) -> np.ndarray:
        """Make the best exchange for one sample, and return the frames that it changed."""
        spacing = exchanges.spacing
        own = np.arange(self.count)
        columns = self.columns[frame]
        points = gathered(self.points[[frame]], np.r_[columns, column][None])
        misfits = spacing.misfits(points[0, :-1])
        if column in columns:
            marker = int((columns == column).argmax())
            orders = exchanges.of_marker(marker) if misfits[marker] > SUSPECT else np.zeros((0, self.count), int)
        else:
            orders = np.where(own[(misfits > SUSPECT) | (columns == NONE), None] == own, self.count, own)
        gains = spacing.gains(points, orders)[0] - _loyalty(orders)
        best = np.argsort(-gains)[:MOST_FOLLOWED]
        followed = [
            self._follow(exchanges, order, frame, self.numbers[frame, column])
            for order in orders[best[gains[best] > 0]]
            if _is_believable(spacing, points[0], order)
        ]
        gain, frames, changed = max(followed, key=lambda result: result[0], default=(0, own[:0], own[:0]))
        if gain <= 0:
            return own[:0]
        self.columns[frames] = changed
        return frames

    def _follow(
        self, exchanges: Exchanges, order: np.ndarray, frame: int, spare: int
    ) -> tuple[float, np.ndarray, Int[np.ndarray, "T K"]]:
        """The most that an order gains over a span round one frame, that span, and its columns there.

        In the order, K stands for the point of the trajectory `spare`.
        """
        gain, later = self._reach(exchanges, order, np.arange(frame, len(self.points)), spare)
        again, earlier = self._reach(exchanges, order, np.arange(frame, -1, -1), spare)
        frames = np.arange(frame + 1 - earlier, frame + later)
        counted_twice = self._net_gains(exchanges, order, np.array([frame]), spare)[0][0]
        return gain + again - counted_twice, frames, self._with_spare(frames, spare)[:, order]

    def _reach(self, exchanges: Exchanges, order: np.ndarray, frames: np.ndarray, spare: int) -> tuple[float, int]:
        """The most that it gains over the first of these frames, and over how many."""
        best = (-np.inf, 1)
        total = 0.0
        done = 0
        while done < len(frames) and total > best[0]:
            length = min(16 + 2 * done, BLOCK)
            gains, numbers = self._net_gains(exchanges, order, frames[done : done + length + 1], spare)
            cuts = np.r_[((numbers[1:] == numbers[:-1]) & (numbers[1:] != NONE)).sum(1), 0][:length]
            sums = total + gains[:length].cumsum()
            ended = sums - CUT * self.fps * cuts
            if ended.max() > best[0]:
                best = (float(ended.max()), done + 1 + int(ended.argmax()))
            total = sums[-1]
            done += length
        return best

    def _net_gains(
        self, exchanges: Exchanges, order: np.ndarray, frames: np.ndarray, spare: int
    ) -> tuple[Float[np.ndarray, " T"], Int[np.ndarray, "T M"]]:
        """An order's gain in each frame beyond `_loyalty`, and the trajectories that it moves."""
        markers = np.flatnonzero(order != np.arange(self.count))
        columns = self._with_spare(frames, spare)
        numbers = _numbers_at(self.numbers[frames], columns[:, np.union1d(markers, order[markers])])
        gains = exchanges.spacing.gains(gathered(self.points[frames], columns), order[None])[:, 0]
        gains -= _loyalty(order) * (numbers != NONE).any(1)
        # A marker does not give up its point for nothing.
        is_emptied = (order.max() == self.count) & (columns[:, -1] == NONE)
        return np.where(self.permits(frames, markers, columns[:, order[markers]]) & ~is_emptied, gains, -1e9), numbers

    def _with_spare(self, frames: np.ndarray, spare: int) -> Int[np.ndarray, "T K+1"]:
        """The markers' columns, and that of one trajectory where it is no marker."""
        columns = self.columns[frames]
        is_spare = self.numbers[frames] == spare
        column = is_spare.argmax(1)
        is_free = is_spare.any(1) & (columns != column[:, None]).all(1)
        return np.column_stack([columns, np.where(is_free, column, NONE)])


def _is_believable(spacing: Spacing, points: Float[np.ndarray, "K+1 3"], order: Int[np.ndarray, " K"]) -> bool:
    """A point takes a vacant label only if it is at home there. A ghost is always less wrong under some other."""
    is_moved = order != np.arange(len(order))
    is_vacant = np.isnan(points[:-1, 0]) | (order == len(order))
    return not (is_moved & is_vacant & ~(spacing.misfits(points[order]) < AT_HOME) & ~np.isnan(points[order, 0])).any()


def _loyalty(orders: Int[np.ndarray, "... K"]) -> Float[np.ndarray, "..."]:
    return LOYALTY + LOYALTY_PER_LABEL * (orders != np.arange(orders.shape[-1])).sum(-1)


def _numbers_at(numbers: Int[np.ndarray, "T P"], columns: Int[np.ndarray, "T M"]) -> Int[np.ndarray, "T M"]:
    return np.where(columns == NONE, NONE, np.take_along_axis(numbers, columns, 1))
