"""Scoring whole submissions against a truth, for `bodyfit eval` and for the server alike."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Advance
from bodyfit.capture.sequences import Sequences
from bodyfit.evaluation.protocol import Posed, Rules, is_in_metres, score_sequence
from bodyfit.evaluation.ranking import Scores, mean_errors
from bodyfit.io.files import naming
from bodyfit.io.submissions import ONLY, read_sequences

CLEARLY_THE_OTHER_LEG = 0.75
"""A submission has its legs in the other order if exchanging them cuts its PA-MPJPE to this share."""


def read_truth(path: Path, rules: Rules) -> tuple[Sequences, int]:
    """Read a ground truth, and check that submissions can be scored against it.

    Returns:
        Its sequences, and how many joints will be scored.

    Raises:
        InputError: It is blank, in another unit, or lacks the joints or the body model that the rules need.
    """
    truth = read_sequences(path)
    if not truth or not all(sequence.persons for sequence in truth.values()):
        raise InputError(f"{path}: a truth needs someone in every sequence.")
    for key, sequence in truth.items():
        with naming(path), naming(Path(key)):
            people = [Posed.of(person, sequence, rules) for person in sequence.persons]
            count = people[0].joints.shape[1]
            is_blank = not any(np.nan_to_num(person.joints).any() for person in people)
            if is_blank or (count != 17 and rules.joints == 14):
                raise InputError("it has no true joints of Human3.6M's. Give the benchmark's private/truth.json.")
            if not all(map(is_in_metres, people)):
                raise InputError("the truth's `joints` are not of a body in metres. Convert them.")
    return truth, count if rules.joints == 17 else rules.joints


def match_sequences(submission: Sequences, truth: Sequences) -> Sequences:
    """A submission's sequences under the truth's names.

    Raises:
        InputError: It lacks one of the truth's sequences, or has one more.
    """
    if len(submission) == len(truth) == 1 and ONLY in (*submission, *truth):
        return dict(zip(truth, submission.values(), strict=True))
    without_folder = {key.partition("/")[2]: sequence for key, sequence in submission.items()}
    if len(without_folder) == len(submission) and without_folder.keys() == truth.keys():
        return without_folder  # A zipped folder begins each name with its own.
    missing = [key for key in truth if key not in submission]
    if missing:
        raise InputError(f"{missing[0]} is missing ({len(missing)} of {len(truth)} are). Predict every take.")
    extra = submission.keys() - truth.keys()
    if extra:
        raise InputError(f"{min(extra)} is not in the benchmark. Predict only the template's takes.")
    return submission


def score_submissions(
    submissions: Mapping[Path, Sequences], truth: Sequences, rules: Rules, advance: Advance = lambda _: None
) -> dict[Path, Scores]:
    """Score each submission on every sequence.

    Args:
        submissions: By the name that errors are to give them, each from `match_sequences`.
        truth: From `read_truth`.
        rules: How to score.
        advance: Hears of each sequence that is done.

    Raises:
        InputError: A submission does not fit the template. The message tells nothing of the true poses.
    """
    scores: dict[Path, Scores] = {path: {} for path in submissions}
    for key, sequence in truth.items():
        true_people = [Posed.of(person, sequence, rules) for person in sequence.persons]
        for path, submission in submissions.items():
            with naming(path), naming(Path(key)):
                scores[path][key] = score_sequence(submission[key], sequence, true_people, rules)
        advance(1)
    return scores


def has_legs_exchanged(scores: Scores) -> bool:
    """Whether a submission's joints would fit far better with the legs in the other order."""
    means = mean_errors(scores, scores, ["with_legs_exchanged", "pa_mpjpe_mm"])
    return (
        "with_legs_exchanged" in means and means["with_legs_exchanged"] < CLEARLY_THE_OTHER_LEG * means["pa_mpjpe_mm"]
    )
