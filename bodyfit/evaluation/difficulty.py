"""Where methods fail, as in the Fit3D paper: the errors by exercise (Table 4), and one method's gain (Figure 5)."""

from collections.abc import Mapping, Sequence
from statistics import correlation, fmean
from typing import NamedTuple

from bodyfit.capture.sequences import Sequences
from bodyfit.evaluation.ranking import METRICS, Entry, mean_errors

FEWEST_CORRELATED = 3
"""Exercises. Any two points lie on a line."""
GAIN_EXTREMES = 10
"""The paper sets the gain on its ten hardest exercises against that on the ten easiest."""


class Group(NamedTuple):
    """The errors on one exercise, or on one kind of motion."""

    name: str
    by_method: dict[str, dict[str, float]]
    """Each method's mean of each metric."""

    @property
    def means(self) -> dict[str, float]:
        """Each metric's mean over the methods that have it."""
        values = {metric: [row[metric] for row in self.by_method.values() if metric in row] for metric in METRICS}
        return {metric: fmean(errors) for metric, errors in values.items() if errors}


class ExerciseGain(NamedTuple):
    """How much less MPJPE a method has than a baseline, on one exercise."""

    exercise: str
    difficulty_mm: float
    """The baseline's MPJPE."""
    gain_mm: float


class Gain(NamedTuple):
    """The gain of a method over a baseline."""

    method: str
    baseline: str
    exercises: list[ExerciseGain]
    """The hardest first."""
    correlation: float | None
    """Pearson's r of gain with difficulty. None if there are too few exercises, or either is the same for all."""
    extreme_count: int
    """How many exercises count as the hardest, and as many as the easiest."""
    hardest_mm: float | None
    easiest_mm: float | None
    """The mean gains on those."""


def group_keys(truth: Sequences, kind: str) -> dict[str, list[str]]:
    """The names of the sequences of each "exercise" or "motion_type"."""
    groups: dict[str, list[str]] = {}
    for key, sequence in truth.items():
        if kind in sequence.about:
            groups.setdefault(str(sequence.about[kind]), []).append(key)
    return groups


def breakdown(
    entries: Sequence[Entry], keys_by_group: Mapping[str, Sequence[str]], metrics: Sequence[str] = tuple(METRICS)
) -> list[Group]:
    """The errors on each group of sequences. The hardest, by MPJPE over all methods, comes first."""
    groups = [
        Group(name, {entry.method: mean_errors(entry.scores, keys, metrics) for entry in entries})
        for name, keys in keys_by_group.items()
    ]
    return sorted(groups, key=lambda group: -group.means.get("mpjpe_mm", 0))


def gain_over(baseline: str, method: str, groups: Sequence[Group]) -> Gain:
    """A method's gain in MPJPE over a baseline, on each exercise on which both found someone."""
    exercises = []
    for group in groups:
        before = group.by_method[baseline].get("mpjpe_mm")
        after = group.by_method[method].get("mpjpe_mm")
        if before is not None and after is not None:
            exercises.append(ExerciseGain(group.name, before, before - after))
    exercises.sort(key=lambda exercise: -exercise.difficulty_mm)
    difficulties = [exercise.difficulty_mm for exercise in exercises]
    gains = [exercise.gain_mm for exercise in exercises]
    is_defined = len(gains) >= FEWEST_CORRELATED and all(max(each) - min(each) > 1e-3 for each in (gains, difficulties))
    count = min(GAIN_EXTREMES, len(gains) // 2)
    return Gain(
        method=method,
        baseline=baseline,
        exercises=exercises,
        correlation=correlation(difficulties, gains) if is_defined else None,
        extreme_count=count,
        hardest_mm=fmean(gains[:count]) if count else None,
        easiest_mm=fmean(gains[-count:]) if count else None,
    )
