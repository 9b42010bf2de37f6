"""`bodyfit eval`: submissions scored against a truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.evaluation.difficulty import breakdown, gain_over, group_keys
from bodyfit.evaluation.protocol import Rules
from bodyfit.evaluation.ranking import METRICS, Entry, rank
from bodyfit.evaluation.scoring import has_legs_exchanged, match_sequences, read_truth, score_submissions
from bodyfit.io.files import naming
from bodyfit.io.submissions import read_sequences
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths, globs_of, paths_of
from bodyfit.pipeline.bodies import load_body
from bodyfit.report.leaderboard import Board, check_folder, write_leaderboard


def evaluate(
    submissions: Paths,
    truth: PathLike,
    out: PathLike,
    *,
    joints: int = 17,
    right_leg_first: bool = False,
    model: PathLike | None = None,
    sort: str = "mpjpe_mm",
    gain: tuple[str, str] | None = None,
    trained_on_data: str | Sequence[str] = (),
    own_intrinsics: str | Sequence[str] = (),
    progress: Progress = QUIET,
) -> list[dict[str, Any]]:
    """Score submissions against a truth, and write `index.html`, `leaderboard.csv` and the tables behind them.

    Args:
        submissions: Each is JSON in Fit3D's form, an npz file of joints, a folder of those, or a zip file. A method
            is named for its file.
        truth: In any of the same forms, such as a benchmark's `private/truth.json`.
        out: The folder to write in.
        joints: 17 as in the Fit3D paper, or 14 as in its code.
        right_leg_first: The submissions' joints 1 to 3 are the right leg.
        model: Your SMPL-X file, to score submissions that give its parameters.
        sort: The metric to rank by, and to test for ties.
        gain: A method and a baseline, to compare by exercise. By default the first two of the ranking.
        trained_on_data: The methods that were trained on the benchmark's training subjects.
        own_intrinsics: The methods that assumed or guessed a camera, so that their translation is not comparable.
        progress: Hears how far the work has come.

    Returns:
        The leaderboard's rows, best first, with errors in millimetres.

    Raises:
        InputError: A submission does not fit the truth, or the folder holds another page.
    """
    paths = paths_of(submissions)
    names = _method_names(paths)
    trained = globs_of(trained_on_data)
    guessing = globs_of(own_intrinsics)
    for name in (*trained, *guessing, *(gain or ())):
        if name not in names:
            raise unknown("method", name, names)
    if sort not in METRICS:
        raise unknown("metric", sort, METRICS)
    check_folder(Path(out))
    rules = rules_of(joints, model, right_leg_first)
    true_sequences, joint_count = read_truth(Path(truth), rules)
    predictions = {}
    for path in paths:
        sequences = read_sequences(path)
        with naming(path):
            predictions[path] = match_sequences(sequences, true_sequences)
    advance = progress.stage("scoring", len(true_sequences), "sequences")
    scores = score_submissions(predictions, true_sequences, rules, advance)
    entries = []
    for name, path in zip(names, paths, strict=True):
        if has_legs_exchanged(scores[path]):
            advice = "Leave out" if right_leg_first else "If joints 1 to 3 are its right leg, add"
            raise InputError(f"{path}: its legs fit far better exchanged. {advice} --right-leg-first.")
        is_trained = name in trained if trained else None
        has_true_intrinsics = name not in guessing if guessing else None
        entries.append(Entry(name, scores[path], is_trained, has_true_intrinsics))

    rows = [row | {"joints": joint_count} for row in rank(entries, sort)]
    exercises = breakdown(entries, group_keys(true_sequences, "exercise"))
    compared = gain or [str(row["method"]) for row in rows[:2]]
    board = Board(
        rows=rows,
        metric=sort,
        joints=joint_count,
        sequence_count=len(true_sequences),
        has_groups=any(len(sequence.persons) > 1 for sequence in true_sequences.values()),
        exercises=exercises,
        motion_types=breakdown(entries, group_keys(true_sequences, "motion_type")),
        gain=gain_over(compared[1], compared[0], exercises) if len(compared) == 2 else None,
    )
    write_leaderboard(Path(out), board, entries)
    return rows


def rules_of(joints: int, model: PathLike | None, right_leg_first: bool = False) -> Rules:
    """The rules that these options of `evaluate` come to.

    Raises:
        InputError: There are not 14 or 17 joints, or the model can't be read.
    """
    if joints not in (14, 17):
        raise InputError("Score on 17 joints, as the Fit3D paper does, or on 14, as its code does.")
    body = load_body(Path(model)) if model else None
    return Rules(joints, right_leg_first, body if body and body.name == "smplx" else None)


def _method_names(paths: Sequence[Path]) -> list[str]:
    """Their files' names or, where those are alike, their paths."""
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Give one or more submissions, each once.")
    stems = [path.absolute().name if path.is_dir() else path.stem for path in paths]
    return [stem if stems.count(stem) == 1 else path.as_posix() for stem, path in zip(stems, paths, strict=True)]
