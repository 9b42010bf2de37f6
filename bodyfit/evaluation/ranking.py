"""Methods ranked as in the Fit3D paper's Table 3, with the ties of its section 5."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import wilcoxon

METRICS = {
    "translation_mm": "translation",
    "mpjpe_mm": "MPJPE",
    "pa_mpjpe_mm": "PA-MPJPE",
    "mpvpe_mm": "MPVPE",
    "pa_mpvpe_mm": "PA-MPVPE",
    "mpvpe_t_mm": "MPVPE-T",
    "mpjae_deg": "MPJAE °",
    "pa_mpjae_deg": "PA-MPJAE °",
    "accel_mm_per_frame2": "acceleration mm/frame²",
    "velocity_mm_per_s": "velocity mm/s",
    "accel_m_per_s2": "acceleration m/s²",
}
"""Each metric's key, and its title."""
TEMPORAL = ("accel_mm_per_frame2", "velocity_mm_per_s", "accel_m_per_s2")
"""These need consecutive frames, so a sequence may lack them."""
COUNTS = {"misses": "misses", "identity_swaps": "identity swaps"}
SIGNIFICANT = 0.05
"""A method ties with the one above it unless Wilcoxon's test on the sequences gives a p under this."""
FEWEST_SEQUENCES = 6
"""The least p that the two-sided test can give on n pairs is 2^(1−n). With fewer, no difference is significant."""

type Scores = dict[str, dict[str, float]]
"""By sequence and metric."""
type Row = dict[str, Any]


class Verdict(StrEnum):
    """How a method stands against the one ranked above it."""

    TIE = "a tie"
    WORSE = "worse"
    TOO_FEW = "too few sequences to test"


class Entry(NamedTuple):
    """One method's scores, and what its authors say of it. None is not said."""

    method: str
    scores: Scores
    trained_on_data: bool | None = None
    """Whether it was trained on the benchmark's training subjects."""
    true_intrinsics: bool | None = None
    """Whether it placed the body with the benchmark's camera. If not, its translation error measures its own guess."""


def is_comparable(row: Row, metric: str) -> bool:
    """Whether a row has this metric, and may be set against others by it."""
    return metric in row and (metric != "translation_mm" or row["true_intrinsics"] is not False)


def metrics_among(rows: Sequence[Row], ranked_by: str) -> dict[str, str]:
    """The titles of the metrics that any row has. Acceleration is per frame only where the frame rate is unknown."""
    titles = {key: title for key, title in METRICS.items() if any(key in row for row in rows)}
    if "accel_m_per_s2" in titles and ranked_by != "accel_mm_per_frame2":
        del titles["accel_mm_per_frame2"]
    return titles


def mean_errors(scores: Scores, keys: Iterable[str], metrics: Iterable[str] = tuple(METRICS)) -> dict[str, float]:
    """Each metric's mean over those of the sequences `keys` in which anyone was found.

    A metric is left out unless all of them have it, except for the `TEMPORAL` ones.
    """
    sequences = [scores[key] for key in keys if "mpjpe_mm" in scores[key]]
    means = {}
    for metric in metrics:
        values = [sequence[metric] for sequence in sequences if metric in sequence]
        if values and (len(values) == len(sequences) or metric in TEMPORAL):
            means[metric] = fmean(values)
    return means


def rank(entries: Sequence[Entry], metric: str = "mpjpe_mm") -> list[Row]:
    """The leaderboard's rows, with the lowest error in `metric` first.

    Methods that lack the metric, or whose figure is not comparable, come last by their MPJPE, and have no `rank`.
    """
    ranked = []
    unranked = []
    for entry in entries:
        row: Row = {"rank": None, "method": entry.method}
        row |= {"trained_on_data": entry.trained_on_data, "true_intrinsics": entry.true_intrinsics}
        row |= mean_errors(entry.scores, entry.scores)
        row |= {count: sum(sequence[count] for sequence in entry.scores.values()) for count in COUNTS}
        if is_comparable(row, metric):
            ranked.append((row, entry.scores))
        else:
            unranked.append(row)
    ranked.sort(key=lambda pair: pair[0][metric])
    unranked.sort(key=lambda row: row.get("mpjpe_mm", np.inf))
    for place, (row, _) in enumerate(ranked, 1):
        row["rank"] = place
    for (_, above), (row, scores) in pairwise(ranked):
        row |= _paired_test(above, scores, metric)
    return [row for row, _ in ranked] + unranked


def _paired_test(above: Scores, below: Scores, metric: str) -> Row:
    shared = [key for key in above if metric in above[key] and metric in below[key]]
    if len(shared) < FEWEST_SEQUENCES:
        return {"against_above": Verdict.TOO_FEW, "p_against_above": None, "tied_with_above": False}
    differences = [above[key][metric] - below[key][metric] for key in shared]
    p = float(wilcoxon(differences).pvalue) if any(differences) else 1.0
    is_tie = p >= SIGNIFICANT
    verdict = Verdict.TIE if is_tie else Verdict.WORSE
    return {"against_above": verdict, "p_against_above": f"{p:.2g}", "tied_with_above": is_tie}
