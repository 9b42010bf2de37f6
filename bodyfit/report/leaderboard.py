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
from bodyfit.evaluation.protocol import Posed, Rules, scored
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
CLEARLY_THE_OTHER_LEG = 0.75

Scores = dict[str, dict[str, float]]
"""By sequence and metric."""


def write_leaderboard(
    paths: Sequence[Path], truth_path: Path, out: Path, rules: Rules, progress: Progress
) -> list[dict[str, Any]]:
    check_output(out, is_folder=True)
    if (out / "index.html").exists() and not (out / "leaderboard.csv").exists():
        raise InputError(f"{out} holds another index.html. Choose a folder of its own.")
    truth = read_sequences(truth_path)
    names = _names(paths)
    if not truth or not all(sequence.persons for sequence in truth.values()):
        raise InputError(f"{truth_path}: a truth needs someone in every sequence.")
    submissions = [_aligned(read_sequences(path), truth, path) for path in paths]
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
                scores[name][key] = scored(submission[key], sequence, true_people, rules)
        advance(1)
    for name, path in zip(names, paths, strict=True):
        means = _means(scores[name], list(truth), ["with_legs_exchanged", "pa_mpjpe_mm"])
        if means and means.get("with_legs_exchanged", np.inf) < CLEARLY_THE_OTHER_LEG * means["pa_mpjpe_mm"]:
            advice = "Leave out" if rules.right_leg_first else "If joints 1 to 3 are its right leg, add"
            raise InputError(f"{path}: its legs fit far better exchanged. {advice} --right-leg-first.")
    joints = count if rules.joints == 17 else rules.joints
    rows = _ranked(scores, joints)
    _write(Pages(out), rows, scores, truth, joints)
    return rows


def _names(paths: Sequence[Path]) -> list[str]:
    """Their files' names or, where those are alike, their paths."""
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Give one or more submissions, each once.")
    stems = [path.absolute().name if path.is_dir() else path.stem for path in paths]
    return [stem if stems.count(stem) == 1 else path.as_posix() for stem, path in zip(stems, paths, strict=True)]


def _aligned(submission: Sequences, truth: Sequences, path: Path) -> Sequences:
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
    """Over the sequences in which anyone was found. A metric of the mesh needs to be in all of those."""
    found = [scores[key] for key in keys if "mpjpe_mm" in scores[key]]
    values = {metric: [own[metric] for own in found if metric in own] for metric in metrics}
    return {
        name: float(np.mean(own)) for name, own in values.items() if own and (len(own) == len(found) or "accel" in name)
    }


def _ranked(scores: dict[str, Scores], joints: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [
        {"method": name, "joints": joints, **_means(own, list(own))}
        | {count: sum(sequence[count] for sequence in own.values()) for count in COUNTS}
        for name, own in scores.items()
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
    groups: dict[str, list[str]] = {}
    for key, sequence in truth.items():
        if kind in sequence.about:
            groups.setdefault(str(sequence.about[kind]), []).append(key)
    rows = []
    for group, keys in groups.items():
        by_method = {name: _means(own, keys) for name, own in scores.items()}
        means = {
            metric: float(np.mean(own))
            for metric in METRICS
            if (own := [each[metric] for each in by_method.values() if metric in each])
        }
        rows.append({kind: group, "name": group, "methods": by_method} | means)
    return sorted(rows, key=lambda row: -row.get("mpjpe_mm", 0))


def _write(pages: Pages, rows: list[dict[str, Any]], scores: dict[str, Scores], truth: Sequences, joints: int) -> None:
    pages.table(
        "leaderboard.csv", rows, ["rank", "method", *METRICS, *COUNTS, "joints", "p_against_above", "tied_with_above"]
    )
    every = [
        {"method": name, "sequence": key} | own for name, sequences in scores.items() for key, own in sequences.items()
    ]
    pages.table("sequences.csv", every, ["method", "sequence", *METRICS, *COUNTS])
    breakdowns = {kind: _breakdown(scores, truth, kind) for kind in ("exercise", "motion_type")}
    for kind, groups in breakdowns.items():
        flat = [{kind: group[kind], "method": name} | own for group in groups for name, own in group["methods"].items()]
        pages.table(f"by_{kind}.csv", flat, [kind, "method", *METRICS])
    shown = {key: title for key, title in METRICS.items() if any(key in row for row in rows)}
    counts = COUNTS if any(len(sequence.persons) > 1 for sequence in truth.values()) else {}
    best = {key: min(row[key] for row in rows if key in row) for key in shown}
    pages.assets(charts=False)
    values = {"rows": rows, "metrics": shown, "counts": counts, "best": best, "joints": joints, "count": len(truth)}
    pages.page("index.html", "leaderboard.html", **values, **breakdowns)
