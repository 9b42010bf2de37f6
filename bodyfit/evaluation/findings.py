"""Stretches of a fit that need a look, each with its likely cause and the options that might mend it."""

from collections.abc import Iterable, Iterator, Sequence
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
UNCERTAIN = 0.06
"""Metres of `joint_error`."""
PENETRATION = 40e-6
"""Cubic metres."""
FLOOR_DEPTH = 0.035
"""Metres."""
SLIDING = 0.12
"""Metres a second."""
_REPAIR_OF_ACTION = {
    "swap": ("swapped labels", 1.2),
    "rename": ("unnamed points", 0.3),
    "move": ("moved marker", 1.0),
    "mirror": ("left and right swapped", 1.2),
    "drop": ("stray marker", 0.6),
}
_REPAIR_OF_CAUSE = {
    Cause.SPIKE: ("spike", 0.6),
    Cause.STUCK: ("stuck marker", 0.6),
    Cause.BAD_VIEW: ("bad view", 1.2),
}
"""A repair's title and size in the report: by its cause if that is listed, and otherwise by its action."""


class Finding(NamedTuple):
    """A stretch of a fit that a reviewer should look at."""

    first: int
    last: int
    """Rows of the fit, without `last`."""
    cause: str
    """A short title to show, such as "swapped labels"."""
    detail: str
    size: float
    """As a multiple of the least that is worth a look."""
    options: tuple[str, ...] = ()
    """Options of `bodyfit fit` that might mend these frames."""
    edits: tuple[Edit, ...] = ()
    """Edits that might mend them, or that undo a repair. In the fit's rows."""
    worst: int | None = None
    """The row to show. None is the middle one."""
    repaired: bool = False
    camera: str | None = None
    """The one camera whose view of these frames is at fault, if the fit itself is sound."""

    @property
    def name(self) -> str:
        """What tells it from other findings in the same frames."""
        return f"{self.cause}: {self.detail}"

    def severity(self, fps: float) -> float:
        """The score that findings are ranked by: (1 + log₂ size) · seconds^0.3, halved if it was repaired."""
        by_size = 1 + np.log2(np.clip(self.size, 0.6, 32))
        by_length = np.clip((self.last - self.first) / fps, 0.05, 10) ** 0.3
        return float(by_size * by_length * (0.5 if self.repaired else 1))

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


def rank_findings(causes: Iterable[Finding], symptoms: Iterable[Finding], fps: float) -> list[Finding]:
    """All the findings, worst first. A symptom is left out where an unrepaired cause explains it."""
    findings = list(causes)
    unrepaired = [cause for cause in findings if not cause.repaired]
    findings += [symptom for symptom in symptoms if not any(map(symptom.overlaps, unrepaired))]
    return sorted(findings, key=lambda finding: -finding.severity(fps))


def of_status(fit: Fit) -> Iterator[Finding]:
    """Stretches with no data, with none on one limb, or in which the solver did not converge; and any doubts."""
    for doubt in fit.doubts:
        yield Finding(0, len(fit), "doubtful", doubt, 16)
    empty = fit.status & Status.NO_DATA.value > 0
    for first, last in stretches(empty, fit.fps):
        at_end = first == 0 or last == len(fit)
        detail = f"Nothing was recorded. The pose is {'held' if at_end else 'bridged'}."
        yield Finding(first, last, "missing data", detail, 1.5 if at_end else 6, ("--lambda", "temporal=3"))
    for limb, name in enumerate(LIMB_NAMES):
        observed = fit.observed[:, limb == LIMB_OF_JOINT].sum(1)
        for first, last in stretches((observed < np.percentile(observed, 90) / 3) & ~empty, fit.fps, SHORTEST_LOSS):
            detail = f"The {name.replace('_', ' ')} has next to no data, so its pose is a guess."
            yield Finding(first, last, "missing data", detail, 2, ("--lambda", "temporal=3"))
    for first, last in stretches(fit.status & Status.UNCONVERGED.value > 0, fit.fps):
        yield Finding(first, last, "unconverged", "The solver ran out of steps.", 1.5, ("--solver", "reference"))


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
        title, size = _REPAIR_OF_CAUSE.get(edit.cause) or _REPAIR_OF_ACTION[edit.action]
        names = " and ".join(label.rpartition(":")[2] for label in edit.labels)
        detail = f"{names}: {edit.reason}"
        if edit.shift_mm:
            detail += f", by {np.linalg.norm(edit.shift_mm):.0f} mm"
        markers = edit.labels[1:] if edit.action == "rename" else edit.labels
        undo = tuple(Edit("keep", (label,), edit.first, last) for label in markers)
        yield Finding(edit.first, last, title, detail + ".", size, edits=undo, repaired=True)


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
        joint = JOINT_NAMES[jerks[worst - 1].argmax()].replace("_", " ")
        detail = f"The {joint} jumps by {1000 * jerks[worst - 1].max():.0f} mm."
        yield Finding(first, last, "jitter", detail, excess[worst] / POP, ("--lambda", "temporal=3"), worst=worst)


def of_uncertainty(fit: Fit) -> Iterator[Finding]:
    """Stretches in which a body joint is poorly known, and far less well than in most of the take."""
    errors = np.nan_to_num(fit.joint_error[:, :BODY_JOINT_COUNT])
    excess = errors / np.maximum(UNCERTAIN, 2 * np.median(errors, axis=0))
    for first, last in stretches((excess > 1).any(1), fit.fps):
        row, joint = np.unravel_index(excess[first:last].argmax(), (last - first, BODY_JOINT_COUNT))
        worst = first + int(row)
        name = JOINT_NAMES[joint].replace("_", " ")
        detail = f"The data place the {name} only to within {1000 * errors[worst, joint]:.0f} mm."
        yield Finding(first, last, "uncertain", detail, excess[worst, joint], ("--lambda", "temporal=3"), worst=worst)


def of_contact(fit: Fit, frames: np.ndarray, volumes: np.ndarray, ground: Ground | None) -> Iterator[Finding]:
    """Stretches in which the body is inside itself or beneath the floor, or a planted foot slides.

    Args:
        fit: Gives the length.
        frames: The rows at which self-penetration was measured.
        volumes: Its size there, in cubic metres.
        ground: None if the feet are not observed.
    """
    for first, last, worst, volume in _excesses(fit, frames, volumes, PENETRATION, fewest=1):
        detail = f"The body is inside itself by {1e6 * volume:.0f} cm³."
        options = ("--lambda", "collision=3")
        yield Finding(first, last, "penetration", detail, volume / PENETRATION, options, worst=worst)
    if ground is None:
        return
    limit = FLOOR_DEPTH + ground.usual_depth
    for first, last, worst, depth in _excesses(fit, ground.frames, ground.depth, limit, fewest=2):
        detail = f"The body is {1e3 * depth:.0f} mm beneath the floor."
        yield Finding(first, last, "through the floor", detail, depth / limit, ("--lambda", "markers=3"), worst=worst)
    speeds = np.nan_to_num(ground.sliding).max(1)
    for first, last, worst, speed in _excesses(fit, ground.frames, speeds, SLIDING, fewest=3):
        detail = f"A planted foot slides at {1e3 * speed:.0f} mm/s."
        yield Finding(first, last, "foot sliding", detail, speed / SLIDING, ("--lambda", "temporal=3"), worst=worst)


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
