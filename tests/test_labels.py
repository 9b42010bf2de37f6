"""What a file's labels and points are, before anything is solved."""

import numpy as np
import pytest
from helpers import marker_take

import bodyfit
from bodyfit.body.marker_sets import VICON_53, common_affixes, places_of_labels
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.cleanup.constructions import constructed_labels
from bodyfit.cleanup.labels import computed_labels


@pytest.mark.parametrize("form", ["L{}", "R{}", "Skel_{}", "{}_1", "{}.Pos", "{}1", "S01{}x", "marker{}L"])
def test_a_common_prefix_or_suffix_is_seen_through(form):
    expected = {form.format(label): place for label, place in places_of_labels(VICON_53).items()}
    assert places_of_labels([*expected, "club1", "club2"]) == expected


@pytest.mark.parametrize(
    "labels",
    [
        [label for label in VICON_53 if label.startswith("L")],
        ["RLKNE", "RLANK", "RLELB", "RLWRIST", "RHEE"],
        [f"point{number}" for number in range(14)],
        ["Marker_Knee", "Marker_Ankle", "Marker_Heel", "Marker_Toe", "Marker_Elbow"],
    ],
)
def test_a_side_or_part_of_a_word_is_no_prefix(labels):
    assert common_affixes(tuple(labels)) == ("", "")


def test_model_outputs_are_known_through_a_suffix():
    labels = tuple(f"{label}.Pos" for label in ("LKneeAngles", "PELO", "PELA", "PELL", "PELP", *VICON_53))
    assert tuple(computed_labels(MarkerFile(Markers(labels, np.zeros(0)), 50))) == labels[:5]


@pytest.mark.parametrize("form", ["{label}_{person}", "{person}.{label}"])
def test_a_tag_tells_two_people_apart(form):
    positions = marker_take("squat")[0].markers.positions
    labels = [form.format(label=label, person=person) for person in "12" for label in VICON_53]
    take = bodyfit.Take(np.hstack([positions, positions + 2]), labels, 50, person="2")
    assert (take.people, take.labels) == (("1", "2"), VICON_53)


def test_constructed_points_are_left_out_whatever_their_names():
    take, truth = marker_take("squat")
    positions = take.markers.positions
    origin = truth.joints[:, 1:2]
    axes = origin + 0.2 * truth.pose().world[:, 1].swapaxes(1, 2)
    middle = take.markers.select(("LFWT", "RFWT")).positions.mean(1, keepdims=True)
    on_floor = take.markers.select(("LTOE",)).positions * (1, 1, 0)
    rounded = np.hstack([positions, origin, axes, middle, on_floor]).round(4)
    assert bodyfit.Take(rounded, [*VICON_53, *"abcdef"], 50).labels == VICON_53
    assert not constructed_labels(take.markers.at(slice(1)))


def test_bone_axes_of_unknown_names_are_not_markers(data):
    assert len(bodyfit.read_take(data / "truth/known_subjects/qcmas_186cm.c3d").labels) == 21
