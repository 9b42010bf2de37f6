"""One person's takes, when they disagree."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import marker_take, relabelled

import bodyfit
from bodyfit.body.marker_sets import VICON_53
from bodyfit.calibration.subject.siblings import reconcile_takes
from bodyfit.capture.edits import parse_edit
from bodyfit.capture.subject import Layout
from bodyfit.cleanup.editing import apply_edits
from bodyfit.session.recalibration import lasting_edits

LEG = ("HIP", "KNE", "KNI", "SHN", "ANK", "HEL", "MT5", "MT1", "TOE")


@pytest.fixture
def takes():
    return [marker_take(exercise)[0] for exercise in ("squat", "burpee", "curls")]


def scaled(take, factor):
    return take.with_positions(factor * take.markers.positions)


def test_sound_takes_are_not_touched(body, priors, takes):
    reconciled, corrections, doubts = reconcile_takes(body, priors, takes, Layout())
    assert all(after is before for after, before in zip(reconciled, takes, strict=True))
    assert not corrections + doubts


@pytest.mark.parametrize("count", [2, 3])
def test_one_take_with_its_legs_exchanged_is_put_right(body, priors, takes, count):
    swapped = relabelled(takes[0], {a + part: b + part for a, b in ("LR", "RL") for part in LEG})
    swapped = replace(swapped, markers=swapped.markers.select(VICON_53))
    reconciled, corrections, _ = reconcile_takes(body, priors, [swapped, *takes[1:count]], Layout())
    for after, sound in zip(reconciled, takes[:count], strict=True):
        np.testing.assert_array_equal(after.markers.positions, sound.markers.positions)
    assert [sentence.split(",")[0] for sentence in corrections] == ["squat has swapped labels"]


def test_takes_whose_names_say_nothing_are_put_right_too(body, priors, takes):
    numbers = {label: f"q{number}" for number, label in enumerate(VICON_53)}
    sound = [relabelled(take, numbers) for take in takes]
    swapped = replace(sound[2], markers=apply_edits(sound[2].markers, [parse_edit("swap q3 q20")]))
    reconciled, corrections, _ = reconcile_takes(body, priors, [*sound[:2], swapped], Layout())
    for after, before in zip(reconciled, sound, strict=True):
        np.testing.assert_array_equal(after.markers.positions, before.markers.positions)
    assert [sentence.split(",")[0] for sentence in corrections] == ["curls has swapped labels"]


def test_a_marker_that_is_elsewhere_in_one_take_is_hidden_there(body, priors, takes):
    positions = takes[0].markers.positions.copy()
    positions[:, VICON_53.index("ARIEL")] += (0, 0, 0.15)
    reconciled, corrections, _ = reconcile_takes(body, priors, [takes[0].with_positions(positions), takes[1]], Layout())
    assert [take.markers.seen[:, VICON_53.index("ARIEL")].any() for take in reconciled] == [False, True]
    assert "squat has ARIEL elsewhere" in corrections[0]


def test_another_person_is_outvoted_or_else_is_a_doubt(body, priors, takes):
    other = scaled(takes[0], 1.15)
    reconciled, corrections, _ = reconcile_takes(body, priors, [other, *takes[1:]], Layout())
    assert [take.name for take in reconciled] == ["burpee", "curls"]
    assert corrections[0].startswith("squat was left out")
    assert "look like two people" in reconcile_takes(body, priors, [other, takes[1]], Layout()).doubts[0]


def test_only_a_persons_long_corrections_bear_on_their_calibration():
    lines = ["swap LKNE RKNE # why", "drop LTOE 50:53", "keep RFIN", "drop Bo:C7", "drop Ann:C7 60:"]
    assert lasting_edits(map(parse_edit, lines), "Ann", 100) == ("swap LKNE RKNE 0:", "drop Ann:C7 60:")


def test_a_static_trial_and_a_sprint_are_of_one_subject(data, tmp_path):
    outcomes = bodyfit.fit_session(data / "markers/hard/sprinter", tmp_path, dry_run=True)
    assert len(outcomes) == 2
    assert len({outcome.subject for outcome in outcomes}) == 1
