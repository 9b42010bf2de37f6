"""`bodyfit eval`: submissions ranked as in the Fit3D paper's Table 3, with its ties and its breakdowns."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import wilcoxon

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.sequences import Sequences
from bodyfit.evaluation.protocol import Posed, Rules, score_sequence
from bodyfit.io.files import check_output, naming
from bodyfit.io.submissions import ONLY, read_sequences
from bodyfit.report.pages import Pages

METRICS = {
    "translation_mm": "translation",
    "mpjpe_mm": "MPJPE",
    "pa_mpjpe_mm": "PA-MPJPE",
    "mpvpe_mm": "MPVPE",
    "pa_mpvpe_mm": "PA-MPVPE",
    "mpvpe_t_mm": "MPVPE-T",
    "mpjae_deg": "MPJAE °",
    "pa_mpjae_deg": "PA-MPJAE °",
    "accel_mm_per_frame2": "acceleration",
}
COUNTS = {"misses": "misses", "identity_swaps": "identity swaps"}
SIGNIFICANT = 0.05
"""A method ties with the one above it unless Wilcoxon's test on the sequences' MPJPE gives a p under this."""
CLEARLY_THE_OTHER_LEG = 0.75
"""A submission is refused if exchanging its legs cuts its PA-MPJPE to this share."""

Scores = dict[str, dict[str, float]]
"""By sequence and metric."""


def write_leaderboard(
    paths: Sequence[Path], truth_path: Path, out: Path, rules: Rules, progress: Progress
) -> list[dict[str, Any]]:
    """Score submissions, and write the leaderboard as a page and as CSV tables.

    Args:
        paths: The submissions.
        truth_path: The benchmark's ground truth.
        out: The folder to write to.
        rules: How to score.
        progress: Advances once a sequence.

    Returns:
        The leaderboard's rows, lowest MPJPE first.

    Raises:
        InputError: A submission does not fit the truth, or the folder holds another page.
    """
    check_output(out, is_folder=True)
    if (out / "index.html").exists() and not (out / "leaderboard.csv").exists():
        raise InputError(f"{out} holds another index.html. Choose a folder of its own.")
    truth = read_sequences(truth_path)
    names = _method_names(paths)
    if not truth or not all(sequence.persons for sequence in truth.values()):
        raise InputError(f"{truth_path}: a truth needs someone in every sequence.")
    submissions = [_match_sequences(read_sequences(path), truth, path) for path in paths]
    scores = {name: Scores() for name in names}
    advance = progress.stage("scoring", len(truth), "sequences")
    for key, sequence in truth.items():
        with naming(truth_path), naming(Path(key)):
            true_people = [Posed.of(person, sequence, rules) for person in sequence.persons]
            count = true_people[0].joints.shape[1]
            if not np.nan_to_num(true_people[0].joints).any() or (count != 17 and rules.joints == 14):
                raise InputError("it has no true joints of Human3.6M's. Give the benchmark's private/truth.json.")
        for name, path, submission in zip(names, paths, submissions, strict=True):
            with naming(path), naming(Path(key)):
                scores[name][key] = score_sequence(submission[key], sequence, true_people, rules)
        advance(1)
    for name, path in zip(names, paths, strict=True):
        means = _means(scores[name], list(truth), ["with_legs_exchanged", "pa_mpjpe_mm"])
        if means and means.get("with_legs_exchanged", np.inf) < CLEARLY_THE_OTHER_LEG * means["pa_mpjpe_mm"]:
            advice = "Leave out" if rules.right_leg_first else "If joints 1 to 3 are its right leg, add"
            raise InputError(f"{path}: its legs fit far better exchanged. {advice} --right-leg-first.")
    joints = count if rules.joints == 17 else rules.joints
    rows = _rank(scores, joints)
    _write(Pages(out), rows, scores, truth, joints)
    return rows


def _method_names(paths: Sequence[Path]) -> list[str]:
    """Their files' names or, where those are alike, their paths."""
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Give one or more submissions, each once.")
    stems = [path.absolute().name if path.is_dir() else path.stem for path in paths]
    return [stem if stems.count(stem) == 1 else path.as_posix() for stem, path in zip(stems, paths, strict=True)]


def _match_sequences(submission: Sequences, truth: Sequences, path: Path) -> Sequences:
    if len(submission) == len(truth) == 1 and ONLY in (*submission, *truth):
        return dict(zip(truth, submission.values(), strict=True))
    missing = [key for key in truth if key not in submission]
    if missing:
        raise InputError(f"{path}: {missing[0]} is missing ({len(missing)} of {len(truth)} are). Predict every take.")
    extra = submission.keys() - truth.keys()
    if extra:
        raise InputError(f"{path}: {min(extra)} is not in the benchmark. Check --truth.")
    return submission


def _means(scores: Scores, keys: Sequence[str], metrics: Sequence[str] = tuple(METRICS)) -> dict[str, float]:
    """Each metric's mean over those of the sequences in which anyone was found.

    A metric of the mesh must be in all of them. Acceleration need not be, as it takes consecutive frames.
    """
    sequences = [scores[key] for key in keys if "mpjpe_mm" in scores[key]]
    means = {}
    for metric in metrics:
        values = [sequence[metric] for sequence in sequences if metric in sequence]
        if values and (len(values) == len(sequences) or metric == "accel_mm_per_frame2"):
            means[metric] = float(np.mean(values))
    return means


def _rank(scores: dict[str, Scores], joints: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [
        {"method": name, "joints": joints, **_means(sequences, list(sequences))}
        | {count: sum(sequence[count] for sequence in sequences.values()) for count in COUNTS}
        for name, sequences in scores.items()
    ]
    rows.sort(key=lambda row: row.get("mpjpe_mm", np.inf))
    for rank, row in enumerate(rows, 1):
        row["rank"] = rank
    for above, below in pairwise(rows):
        pairs = zip(scores[above["method"]].values(), scores[below["method"]].values(), strict=True)
        differences = np.nan_to_num([a.get("mpjpe_mm", np.nan) - b.get("mpjpe_mm", np.nan) for a, b in pairs])
        p = float(wilcoxon(differences).pvalue) if differences.any() else 1.0
        below |= {"p_against_above": f"{p:.2g}", "tied_with_above": p >= SIGNIFICANT}
    return rows


def _breakdown(scores: dict[str, Scores], truth: Sequences, kind: str) -> list[dict[str, Any]]:
    """The means for each exercise or motion type, by method and over the methods. The hardest comes first."""
    groups: dict[str, list[str]] = {}
    for key, sequence in truth.items():
        if kind in sequence.about:
            groups.setdefault(str(sequence.about[kind]), []).append(key)
    rows = []
    for group, keys in groups.items():
        by_method = {name: _means(sequences, keys) for name, sequences in scores.items()}
        means = {}
        for metric in METRICS:
            values = [of_method[metric] for of_method in by_method.values() if metric in of_method]
            if values:
                means[metric] = float(np.mean(values))
        rows.append({kind: group, "name": group, "methods": by_method} | means)
    return sorted(rows, key=lambda row: -row.get("mpjpe_mm", 0))


def _write(pages: Pages, rows: list[dict[str, Any]], scores: dict[str, Scores], truth: Sequences, joints: int) -> None:
    pages.table(
        "leaderboard.csv", rows, ["rank", "method", *METRICS, *COUNTS, "joints", "p_against_above", "tied_with_above"]
    )
    by_sequence = [
        {"method": name, "sequence": key} | errors
        for name, sequences in scores.items()
        for key, errors in sequences.items()
    ]
    pages.table("sequences.csv", by_sequence, ["method", "sequence", *METRICS, *COUNTS])
    breakdowns = {kind: _breakdown(scores, truth, kind) for kind in ("exercise", "motion_type")}
    for kind, groups in breakdowns.items():
        flat = [
            {kind: group[kind], "method": name} | errors
            for group in groups
            for name, errors in group["methods"].items()
        ]
        pages.table(f"by_{kind}.csv", flat, [kind, "method", *METRICS])
    shown = {key: title for key, title in METRICS.items() if any(key in row for row in rows)}
    counts = COUNTS if any(len(sequence.persons) > 1 for sequence in truth.values()) else {}
    best = {key: min(row[key] for row in rows if key in row) for key in shown}
    pages.assets(charts=False)
    values = {"rows": rows, "metrics": shown, "counts": counts, "best": best, "joints": joints, "count": len(truth)}
    pages.page("index.html", "leaderboard.html", **values, **breakdowns)
