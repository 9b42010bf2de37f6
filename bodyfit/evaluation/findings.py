"""Stretches of a fit that need a look, each with its likely cause and the options that might mend it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.fit import Fit
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_NAMES, LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.capture.edits import Cause, Edit
from bodyfit.capture.fit import Status
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.evaluation.ground import Ground

JOINED_SECONDS = 0.25
"""Stretches with one cause that are less far apart are listed as one."""
SHORTEST_LOSS = 0.3
"""Seconds for which a limb must lack data to be listed."""
POP = 0.02
"""Metres of sudden movement in a joint that are worth a look."""
LEAP = 0.04
FASTEST_CHANGE = 2.0
"""A leap is over so many metres, and over this many metres a second faster than the joint's usual move."""
LONGEST_ABSENCE = 5.0
"""Seconds within which a leap back is looked for."""
UNCERTAIN = 0.06
"""Metres of `joint_error`."""
PENETRATION = 40e-6
"""Cubic metres."""
FLOOR_DEPTH = 0.02
"""Metres."""
SLIDING = 0.12
"""Metres a second."""
SLIP_SECONDS = 0.1
"""A sliding foot is taken to be off by as far as it slides in this time."""
ERROR_OF_DOUBT = 0.1
ERROR_OF_FLAG = 0.03
"""Metres by which a fit is taken to be off where it is `DOUBTFUL`, or has another status bit, and nothing says more."""
ERROR_OF_PENETRATION = 0.015
"""Metres, at a volume of `PENETRATION`."""
_REPAIR_OF_ACTION = {
    "swap": "swapped labels",
    "rename": "unnamed points",
    "move": "moved marker",
    "mirror": "left and right swapped",
    "drop": "stray marker",
}
_REPAIR_OF_CAUSE = {Cause.SPIKE: "spike", Cause.STUCK: "stuck marker", Cause.BAD_VIEW: "bad view"}
"""A repair's title in the report: by its cause if that is listed, and otherwise by its action."""
SMOOTH_MORE = ("--lambda", "temporal=3")


class Finding(NamedTuple):
    """A stretch of a fit that a reviewer should look at."""

    first: int
    last: int
    """Rows of the fit, without `last`."""
    cause: str
    """A short title to show, such as "swapped labels"."""
    detail: str
    error: float = 0.0
    """Metres by which it is likely to put a joint off, beyond what `joint_error` says."""
    options: tuple[str, ...] = ()
    """Options of `bodyfit fit` that might mend these frames."""
    edits: tuple[Edit, ...] = ()
    """Edits that might mend them, or that undo a repair. In the fit's rows."""
    worst: int | None = None
    """The row to show. None is the middle one."""
    repaired: bool = False
    camera: str | None = None
    """The one camera whose view of these frames is at fault, if the fit itself is sound."""
    culprits: tuple[str, ...] = ()
    """The markers or the joints to point at in a picture, by name."""

    @property
    def name(self) -> str:
        """What tells it from other findings in the same frames."""
        return f"{self.cause}: {self.detail}"

    @property
    def shown_row(self) -> int:
        """The row that shows it best."""
        return (self.first + self.last) // 2 if self.worst is None else self.worst

    def overlaps(self, other: "Finding") -> bool:
        """Whether they share a row, or are under three rows apart."""
        return self.first < other.last + 3 and other.first < self.last + 3


def stretches(flags: Bool[np.ndarray, " T"], fps: float, shortest: float = 0.0) -> list[tuple[int, int]]:
    """The first and the past-the-end row of each run of flagged frames, with near runs joined.

    Args:
        flags: Of each frame.
        fps: The rate.
        shortest: Seconds of flagged frames that a stretch must hold.
    """
    joined: list[tuple[int, int]] = []
    for first, last in runs_of(flags):
        if joined and first - joined[-1][1] < JOINED_SECONDS * fps:
            joined[-1] = (joined[-1][0], last)
        else:
            joined.append((first, last))
    return [(first, last) for first, last in joined if flags[first:last].sum() >= shortest * fps]


def of_status(fit: Fit, equipped: Bool[np.ndarray, " J"] | None = None) -> Iterator[Finding]:
    """Doubts, and stretches with no data, with none on one limb, or in which the solver did not converge.

    Args:
        fit: The fit to judge.
        equipped: The joints that the subject's markers should show. A limb that has some, but no data, is listed.
    """
    doubted = stretches(fit.status & Status.DOUBTFUL.value > 0, fit.fps)
    for doubt in fit.doubts:
        first, last = (doubted[0][0], doubted[-1][1]) if doubted else (0, len(fit))
        yield Finding(first, last, "doubtful", doubt, ERROR_OF_DOUBT)
    for first, last in () if fit.doubts else doubted:
        yield Finding(
            first, last, "doubtful", "The data are met, but by a pose that is hard to believe.", ERROR_OF_DOUBT
        )
    empty = fit.status & Status.NO_DATA.value > 0
    for first, last in stretches(empty, fit.fps):
        detail = f"Nothing was recorded. The pose is {'held' if first == 0 or last == len(fit) else 'bridged'}."
        yield Finding(first, last, "missing data", detail, ERROR_OF_FLAG, SMOOTH_MORE)
    for limb, name in enumerate(LIMB_NAMES):
        joints = np.flatnonzero(LIMB_OF_JOINT[:BODY_JOINT_COUNT] == limb)
        observed = fit.observed[:, limb == LIMB_OF_JOINT].sum(1)
        usual = max(np.percentile(observed, 90), 0 if equipped is None else equipped[joints].sum() / 2)
        for first, last in stretches((observed < usual / 3) & ~empty, fit.fps, SHORTEST_LOSS):
            detail = f"The {name.replace('_', ' ')} has next to no data, so its pose is a guess."
            end = (JOINT_NAMES[joints[-1]],)
            yield Finding(first, last, "missing data", detail, ERROR_OF_FLAG, SMOOTH_MORE, culprits=end)
    for first, last in stretches(fit.status & Status.UNCONVERGED.value > 0, fit.fps):
        options = ("--solver", "reference")
        yield Finding(first, last, "unconverged", "The solver ran out of steps.", ERROR_OF_FLAG, options)


def of_other_flags(fit: Fit) -> Iterator[Finding]:
    """Stretches that are `OFF_TRACK` or have `LITTLE_DATA`, so that no flagged frame goes unlisted."""
    for first, last in stretches(fit.status & Status.OFF_TRACK.value > 0, fit.fps):
        options = ("--lambda", "body_prior=0.1")
        yield Finding(first, last, "limb off track", "A limb is far from its data.", ERROR_OF_FLAG, options)
    for first, last in stretches(fit.status & Status.LITTLE_DATA.value > 0, fit.fps):
        yield Finding(first, last, "missing data", "Few points were recorded.", ERROR_OF_FLAG, SMOOTH_MORE)


def of_repairs(edits: Sequence[Edit], fit: Fit) -> Iterator[Finding]:
    """The repair's edits as findings, each with the `keep` edits that would undo it.

    Edits of one action, cause and labels that are under a second apart make one finding.

    Args:
        edits: In the fit's rows.
        fit: Gives the rate and the length.
    """

    def kind(edit: Edit) -> tuple[str, Cause, tuple[str, ...]]:
        return edit.action, edit.cause, edit.labels

    groups: list[list[Edit]] = []
    for edit in sorted(edits, key=lambda edit: (kind(edit), edit.first)):
        previous = groups[-1][-1] if groups else None
        if previous and kind(previous) == kind(edit) and edit.first - (previous.last or 0) < fit.fps:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    for group in groups:
        edit = group[0]
        last = group[-1].last or len(fit)
        title = _REPAIR_OF_CAUSE.get(edit.cause) or _REPAIR_OF_ACTION[edit.action]
        names = " and ".join(label.rpartition(":")[2] for label in edit.labels)
        detail = f"{names}: {edit.reason}"
        if edit.shift_mm:
            detail += f", by {np.linalg.norm(edit.shift_mm):.0f} mm"
        markers = edit.labels[1:] if edit.action == "rename" else edit.labels
        undo = tuple(Edit("keep", (label,), edit.first, last) for label in markers)
        yield Finding(edit.first, last, title, detail + ".", edits=undo, repaired=True, culprits=markers)


def of_motion(fit: Fit, recorded: Float[np.ndarray, "T K 3"]) -> Iterator[Finding]:
    """Stretches in which a joint jerks though no marker does. `recorded` is the markers' positions, in metres."""
    if len(fit) < 3:
        return
    joints = fit.joints[:, :BODY_JOINT_COUNT]
    jerks = np.linalg.norm(np.diff(joints, 2, axis=0), axis=-1) * fit.observed[1:-1, :BODY_JOINT_COUNT]
    marker_jerks = np.nan_to_num(np.linalg.norm(np.diff(recorded, 2, axis=0), axis=-1)).max(1, initial=0)
    # Second differences, in metres. A joint may have twice the markers', and 50 m/s² more.
    excess = np.r_[0, jerks.max(1) - 2 * marker_jerks - 50 / fit.fps**2, 0]
    for first, last in stretches(excess > POP, fit.fps):
        worst = first + int(excess[first:last].argmax())
        joint = JOINT_NAMES[jerks[worst - 1].argmax()]
        detail = f"The {joint.replace('_', ' ')} jumps by {1000 * jerks[worst - 1].max():.0f} mm."
        yield Finding(first, last, "jitter", detail, excess[worst], SMOOTH_MORE, worst=worst, culprits=(joint,))


def of_leaps(fit: Fit) -> Iterator[Finding]:
    """Stretches between a joint's leap and its leap back, even if its markers leap too: they may be the wrong ones.

    A leap is one frame's move that is unlike the median of those round it, and larger. An impact changes the velocity
    for good, so it leaves no such trace.
    """
    moves = np.diff(fit.joints[:, :BODY_JOINT_COUNT], axis=0)
    candidates = np.flatnonzero((np.linalg.norm(moves, axis=-1) > LEAP).any(1))
    usual = np.median(moves[(candidates[:, None] + np.arange(-3, 4)).clip(0, len(moves) - 1)], axis=1)
    steps = moves[candidates] - usual
    sizes = np.linalg.norm(steps, axis=-1) * fit.observed[candidates, :BODY_JOINT_COUNT]
    sizes *= sizes > np.maximum(LEAP, np.linalg.norm(usual, axis=-1) + FASTEST_CHANGE / fit.fps)
    leaps = np.flatnonzero(sizes.any(1))
    rows = candidates[leaps] + 1
    listed_up_to = -1
    for leap, first in zip(leaps, rows.tolist(), strict=True):
        if first <= listed_up_to:
            continue
        joint = int(sizes[leap].argmax())
        size = sizes[leap, joint]
        soon = slice(*np.searchsorted(rows, [first + 1, first + LONGEST_ABSENCE * fit.fps]))
        undoes_it = steps[leaps[soon], joint] @ steps[leap, joint] < -(size**2) / 3
        last = int(rows[soon][undoes_it][0]) if undoes_it.any() else first + 1
        listed_up_to = last + 2
        name = JOINT_NAMES[joint]
        detail = (
            f"The {name.replace('_', ' ')} leaps by {1000 * size:.0f} mm{', and later back' * bool(undoes_it.any())}."
        )
        yield Finding(first, last, "leap", f"{detail} Are its labels right?", size, worst=first, culprits=(name,))


def of_uncertainty(fit: Fit) -> Iterator[Finding]:
    """Stretches in which a body joint is poorly known, and far less well than in most of the take."""
    errors = np.nan_to_num(fit.joint_error[:, :BODY_JOINT_COUNT])
    excess = errors / np.maximum(UNCERTAIN, 2 * np.median(errors, axis=0))
    for first, last in stretches((excess > 1).any(1), fit.fps):
        row, joint = np.unravel_index(excess[first:last].argmax(), (last - first, BODY_JOINT_COUNT))
        worst = first + int(row)
        name = JOINT_NAMES[joint]
        detail = f"The data place the {name.replace('_', ' ')} only to within {1000 * errors[worst, joint]:.0f} mm."
        yield Finding(first, last, "uncertain", detail, options=SMOOTH_MORE, worst=worst, culprits=(name,))


def of_contact(fit: Fit, frames: np.ndarray, volumes: np.ndarray, ground: Ground | None) -> Iterator[Finding]:
    """Stretches in which the body is inside itself or beneath the floor, or a planted foot slides.

    Args:
        fit: Gives the length.
        frames: The rows at which self-penetration was measured.
        volumes: Its size there, in cubic metres.
        ground: None if there is no floor.
    """
    for first, last, worst, volume in _excesses(fit, frames, volumes, PENETRATION, fewest=1):
        detail = f"The body is inside itself by {1e6 * volume:.0f} cm³."
        error = ERROR_OF_PENETRATION * (volume / PENETRATION) ** (1 / 3)
        yield Finding(first, last, "penetration", detail, error, ("--lambda", "collision=3"), worst=worst)
    if ground is None:
        return
    fewest = max(2, round(0.1 * fit.fps))
    for first, last, worst, depth in _excesses(fit, ground.frames, ground.depth, FLOOR_DEPTH, fewest=fewest):
        detail = f"The body is {1e3 * depth:.0f} mm beneath the floor."
        yield Finding(first, last, "through the floor", detail, depth, ("--lambda", "floor=3"), worst=worst)
    speeds = np.nan_to_num(ground.sliding).max(1)
    for first, last, worst, speed in _excesses(fit, ground.frames, speeds, SLIDING, fewest=3 * fewest):
        detail = f"A planted foot slides at {1e3 * speed:.0f} mm/s."
        yield Finding(first, last, "foot sliding", detail, speed * SLIP_SECONDS, SMOOTH_MORE, worst=worst)


def _excesses(
    fit: Fit, frames: np.ndarray, values: np.ndarray, limit: float, fewest: int
) -> Iterator[tuple[int, int, int, float]]:
    """For each run of `fewest` or more samples over the limit: its first, past-the-end and worst rows, and its peak.

    A sample stands for the rows that are nearer to it than to any other.
    """
    edges = np.r_[0, (frames[:-1] + frames[1:] + 1) // 2, len(fit)]
    for first, last in runs_of(values > limit):
        if last - first >= fewest:
            worst = first + int(values[first:last].argmax())
            yield int(edges[first]), int(edges[last]), int(frames[worst]), values[worst]
