"""A benchmark's tracks, and the scoring of one upload on one of them."""

import hashlib
from contextlib import chdir
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from bodyfit import __version__
from bodyfit.body.model import body_of
from bodyfit.capture.errors import InputError
from bodyfit.capture.sequences import Sequences
from bodyfit.evaluation.difficulty import group_keys
from bodyfit.evaluation.protocol import Rules, have_boxes
from bodyfit.evaluation.scoring import has_legs_exchanged, match_sequences, read_truth, score_submissions
from bodyfit.io.benchmark_files import TRACKS, TrackName, template_file, truth_file
from bodyfit.io.files import copy_file, digest, naming
from bodyfit.io.submissions import LARGEST_SUBMISSION, read_sequences
from bodyfit.server.ledger import Outcome, State

BYTES_PER_POSE = 25_000
"""SMPL-X's rotation matrices and the joints, as indented JSON with every digit."""
SPARE_BYTES = 8 * 2**20
FEWEST_FRAMES = 10
"""An exercise with fewer is left out of the public analysis: its error would say too much about single poses."""
LEAST_MATCHED = 0.25
"""Of a take's true poses. A submission of fewer could single out a pose, and read its place from the score."""


@dataclass(frozen=True, eq=False)
class Track:
    """One truth and its template, with all that the pages need to know of it. It holds no true pose."""

    name: TrackName
    truth: Path
    template: Path
    rules_key: str
    """A hash of the truth and the rules. Scores with another are out of date."""
    joints: int
    """As `Rules` has them."""
    smplx: str | None
    """The label of the SMPL-X model, if there is one."""
    joint_count: int
    sequence_count: int
    has_groups: bool
    exercises: dict[str, list[str]]
    motion_types: dict[str, list[str]]
    """The sequences of each that has enough frames to be shown."""
    hidden_exercise_count: int
    largest_upload: int
    """Bytes, packed or unpacked."""


def open_tracks(benchmark: Path, rules: Rules, largest_upload: int | None) -> dict[TrackName, Track]:
    """Check a benchmark's tracks.

    Args:
        benchmark: Its folder.
        rules: How to score.
        largest_upload: In bytes. By default there is room for every pose of a track in the longest form.

    Raises:
        InputError: A truth can't be scored against, or has no template.
    """
    names = [name for name in TRACKS if truth_file(benchmark, name).exists()]
    return {name: _open_track(benchmark.absolute(), name, rules, largest_upload) for name in names}


def _open_track(benchmark: Path, name: TrackName, rules: Rules, largest_upload: int | None) -> Track:
    path = truth_file(benchmark, name)
    template = template_file(benchmark, name)
    if not template.is_file():
        raise InputError(f"{template} is missing. Put it back, or run `bodyfit benchmark` again.")
    truth, joint_count = read_truth(path, rules)
    frame_counts = {key: len(sequence.frames or ()) for key, sequence in truth.items()}
    pose_count = sum(frame_counts[key] * len(sequence.persons) for key, sequence in truth.items())

    def shown(kind: str) -> dict[str, list[str]]:
        groups = group_keys(truth, kind).items()
        return {group: keys for group, keys in groups if sum(frame_counts[key] for key in keys) >= FEWEST_FRAMES}

    smplx = rules.smplx.label if rules.smplx else None
    exercises = shown("exercise")
    return Track(
        name=name,
        truth=path,
        template=template,
        rules_key=hashlib.sha256(repr((digest(path), rules.joints, smplx, __version__)).encode()).hexdigest(),
        joints=rules.joints,
        smplx=smplx,
        joint_count=joint_count,
        sequence_count=len(truth),
        has_groups=any(len(sequence.persons) > 1 for sequence in truth.values()),
        exercises=exercises,
        motion_types=shown("motion_type"),
        hidden_exercise_count=len(group_keys(truth, "exercise")) - len(exercises),
        largest_upload=largest_upload or min(SPARE_BYTES + BYTES_PER_POSE * pose_count, LARGEST_SUBMISSION),
    )


def score_upload(file: Path, track: Track) -> Outcome:
    """Score an upload as `bodyfit eval` would. It changes the working folder, so it needs a process of its own."""
    rules = Rules(track.joints, smplx=body_of(track.smplx) if track.smplx else None)
    truth = _cached_truth(track.truth, track.rules_key)
    name = Path(f"submission{file.suffix}")
    # Errors name the file, and must not tell where the server keeps it.
    with TemporaryDirectory(dir=file.parent) as folder, chdir(folder):
        copy_file(file, name)
        try:
            sequences = read_sequences(name, track.largest_upload)
            with naming(name):
                submission = match_sequences(sequences, truth)
                _check_extra_people(submission, truth)
            scores = score_submissions({name: submission}, truth, rules)[name]
        except InputError as error:
            return Outcome(State.MALFORMED, str(error)[:1000].encode(errors="replace").decode())
    if has_legs_exchanged(scores):
        return Outcome(State.REFUSED, "Its legs fit far better exchanged. Joints 1 to 3 must be the left leg.")
    for key, errors in scores.items():
        if errors["poses"] - errors["misses"] < LEAST_MATCHED * errors["poses"]:
            return Outcome(State.REFUSED, f"{key}: `persons` match under {LEAST_MATCHED:.0%} of the true poses.")
    return Outcome(State.SCORED, scores=scores)


@lru_cache(maxsize=len(TRACKS))
def _cached_truth(path: Path, _rules_key: str) -> Sequences:
    return read_sequences(path)


def _check_extra_people(submission: Sequences, truth: Sequences) -> None:
    """Without boxes the nearest body is matched, so a method could give many guesses and be scored on its best."""
    for key, true in truth.items():
        people = submission[key].persons
        if len(people) > len(true.persons) and not have_boxes((*people, *true.persons)):
            advice = "Give each a `bbox`, or leave" if have_boxes(true.persons) else "Leave"
            raise InputError(
                f"{key}: `persons` has {len(people)} people, and the template {len(true.persons)}. {advice} some out."
            )
