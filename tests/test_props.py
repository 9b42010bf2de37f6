"""Props: how they are stored, found and posed."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import marker_take, simulated, true_subject
from scipy.spatial.transform import Rotation

import bodyfit
from bodyfit.body.skeleton import JOINT
from bodyfit.calibration.props.poses import posed_prop
from bodyfit.calibration.props.rods import labels_on_rods
from bodyfit.capture.props import Prop
from bodyfit.capture.subject import Layout, Placement
from bodyfit.capture.take import Markers
from bodyfit.pipeline.cleaning import clean_take
from bodyfit.pipeline.props import calibrate_without_props
from bodyfit.pipeline.subject import select_calibration_frames

DUMBBELL = np.array([[-0.15, 0.03, 0], [0.15, 0.02, 0], [0.14, -0.05, 0.03], [-0.14, 0, -0.03]])
BARBELL = np.array([[-1.05, 0, 0], [-0.7, 0.002, 0], [0.68, 0, 0], [1.05, 0, 0]])
PLATE = np.array([[0, 0.05, 0.04], [0, 0.05, -0.05], [0, -0.06, 0.03], [0.01, -0.04, -0.04]])
GRIP = np.array([0.08, -0.03, 0])


def spinning(times):
    rotations = Rotation.from_rotvec(np.outer(times, [0.03, 0.1, 0])).as_matrix()
    positions = np.outer(times, [0.01, 0, 0.002]) + 1
    return Prop("dumbbell", tuple("abcd"), DUMBBELL, rotations, positions, np.round(times) != 3)


def test_a_prop_is_stored_resampled_and_turned_with_its_fit(tmp_path):
    _, truth = simulated("squat")
    prop = spinning(np.arange(len(truth)))
    truth.with_props([prop]).save(tmp_path / "a.fit.npz")
    fit = bodyfit.load(tmp_path / "a.fit.npz")
    assert truth.props == ()
    assert [(prop.name, prop.labels) for prop in fit.props] == [("dumbbell", tuple("abcd"))]
    np.testing.assert_allclose(fit.props[0].markers, prop.markers, atol=1e-5)

    rows = np.arange(1, 40, 0.7)
    (resampled,) = fit.at(rows, 70).props
    np.testing.assert_allclose(resampled.markers, spinning(rows).markers, atol=1e-4)
    np.testing.assert_array_equal(resampled.observed, np.round(rows) != 3)

    def from_joints(fit):
        return np.linalg.norm(fit.props[0].markers[:, :, None] - fit.joints[:, None], axis=-1)

    np.testing.assert_allclose(from_joints(fit.upright("-x")), from_joints(fit), atol=1e-4)


def test_a_props_mesh_is_closed_and_wraps_its_markers():
    mesh = trimesh.Trimesh(*spinning(np.arange(2)).mesh, process=False)
    assert mesh.is_volume
    np.testing.assert_allclose(mesh.bounds, [DUMBBELL.min(0) - 0.012, DUMBBELL.max(0) + 0.012], atol=2e-3)


def riding(exercise, joint, points):
    """Points that are fixed to a bone, from the T-pose's axes at its joint."""
    truth = simulated(exercise)[1]
    return points @ truth.pose().world[:, JOINT[joint]].mT + truth.joints[:, JOINT[joint], None]


def dumbbells():
    return [
        riding("curls", f"{side}_wrist", (DUMBBELL[:, ::-1] + GRIP) * (sign, 1, 1))
        for side, sign in (("left", 1), ("right", -1))
    ]


def take_with(exercise, objects, label, gaps=True, **options):
    """`label` names marker m of object o. If it is `*`, each marker comes back from a gap in a new column."""
    markers = marker_take(exercise)[0].markers
    rng = np.random.default_rng(0)
    columns = dict(zip(markers.labels, markers.positions.swapaxes(0, 1), strict=True))
    frames = np.arange(len(markers.positions))[:, None]
    for number, tracks in enumerate(objects):
        for marker, track in enumerate(tracks.swapaxes(0, 1)):
            start = 20 + 14 * marker
            is_hidden = gaps & ((abs(frames - start) < 5) | (abs(frames - 110) < 4))
            track = np.where(is_hidden, np.nan, track + rng.normal(0, 0.0004, track.shape))
            if label == "*":
                pieces = np.searchsorted([start, 110], frames)
                for piece in range(3):
                    columns[f"*{rng.integers(10**6)}"] = np.where(pieces == piece, track, np.nan)
            else:
                columns[label.format(o=number, m=marker)] = track
    labels = [*markers.labels, *sorted(columns.keys() - set(markers.labels))]
    return bodyfit.Take(np.stack([columns[label] for label in labels], axis=1), labels, 50, **options)


def found_in(take, subject=None):
    """The labels that calibration does without, and the take as the solver gets it."""
    takes, prefix = take.extract(Layout())
    cleaned = clean_take(takes, prefix, subject or true_subject(), (0, len(take)), repair=False)
    return select_calibration_frames(takes, prefix, 1).on_props, cleaned


def assert_props_are(props, objects, tolerance):
    """In any order, but with each marker on the same true one throughout."""
    assert len(props) == len(objects)
    for truth in objects:
        apart = [np.linalg.norm(prop.markers[:, :, None] - truth[:, None], axis=-1)[prop.observed] for prop in props]
        assert min(own.max(0).min(0).max() for own in apart) < tolerance
    assert all(0.8 < prop.observed.mean() < 1 and not prop.observed[110] for prop in props)


@pytest.mark.parametrize(("label", "name"), [("Bell{o}:M{m}", "Bell0"), ("DB{o}_{m}", "DB_1"), ("*", "prop_1")])
def test_dumbbells_that_are_held_throughout_are_props_and_no_part_of_the_body(label, name):
    take = take_with("curls", dumbbells(), label)
    on_props, cleaned = found_in(take)
    assert_props_are(cleaned.props, dumbbells(), 0.004)
    assert cleaned.props[0].name == name
    assert set(take.labels) - set(on_props) == set(cleaned.take.markers.labels) == set(true_subject().markers)


def test_props_are_followed_through_points_that_are_shuffled_in_every_frame(rng):
    take = take_with("curls", dumbbells(), "DB{o}_{m}")
    positions = take.positions.copy()
    for frame in positions:
        rng.shuffle(frame[53:])
    _, cleaned = found_in(bodyfit.Take(positions, [*take.labels[:53], *(f"*{number}" for number in range(8))], 50))
    assert_props_are(cleaned.props, dumbbells(), 0.004)


@pytest.mark.parametrize("label", ["Bar{m}", "*"])
def test_a_barbell_on_the_back_is_a_prop_though_its_markers_are_in_line(label):
    barbell = riding("squat", "spine3", BARBELL + np.array([0, 0.2, -0.1]))
    take = take_with("squat", [barbell], label)
    on_props, cleaned = found_in(take)
    assert_props_are(cleaned.props, [barbell], 0.012)
    assert len(take.labels) - len(on_props) == 53
    turns = cleaned.props[0].rotations
    assert Rotation.from_matrix(turns[1:].mT @ turns[:-1]).magnitude().max() < 0.1


@pytest.mark.parametrize(
    ("exercise", "label"), [("curls", "Plate{o}:M{m}"), ("squat", "C{o}{m}"), ("curls", "C{o}{m}"), ("squat", "*")]
)
def test_clusters_that_are_strapped_to_the_body_are_not_props(exercise, label):
    places = {"left_hip": (0.1, -0.25, 0), "right_knee": (-0.08, -0.2, 0), "left_shoulder": (0.16, 0, -0.07)}
    on_props, cleaned = found_in(
        take_with(exercise, [riding(exercise, joint, PLATE + place) for joint, place in places.items()], label)
    )
    assert (on_props, cleaned.props) == ((), ())


def test_something_as_small_as_a_hand_is_a_prop_only_if_its_prefix_or_a_layout_says_so(tmp_path):
    ball = [riding("curls", "left_wrist", PLATE[:, [1, 0, 2]] + GRIP)]
    (tmp_path / "a.toml").write_text("".join(f'B{marker} = "prop"\n' for marker in range(4)))
    on_props, cleaned = found_in(take_with("curls", ball, "B{m}"))
    assert (on_props, cleaned.props) == ((), ())
    for take in (take_with("curls", ball, "B{m}", layout=tmp_path / "a.toml"), take_with("curls", ball, "Ball:{m}")):
        assert len(take.labels) == 53
        assert_props_are(found_in(take)[1].props, ball, 0.004)


def test_what_calibration_put_on_the_fingers_is_taken_off_again_if_it_is_a_prop():
    """No label is known. `solve` stands in for a calibration that finds the body and gives the rest to the hands."""
    take = take_with("curls", dumbbells(), "DB{o}_{m}", gaps=False).data
    numbers = {label: f"P{number}" for number, label in enumerate(take.markers.labels)}
    placed = {
        number: true_subject().markers.get(label) or Placement(site=f"{('left', 'right')[label[2] == '1']}_thumb1_back")
        for label, number in numbers.items()
    }

    def solve(takes):
        return true_subject().changed(markers={label: placed[label] for label in takes[0].markers.labels})

    numbered = replace(take, markers=Markers(tuple(numbers.values()), take.markers.positions))
    subject = calibrate_without_props(solve, [numbered], Layout())
    assert set(subject.left_out) == {number for label, number in numbers.items() if label.startswith("DB")}
    assert len(subject.markers) == 53


def test_a_pose_outlasts_a_wrong_label_and_is_interpolated_where_the_markers_leave_it_open():
    truth = spinning(np.arange(30))
    tracks = truth.markers.copy()
    tracks[5, 0] += 0.2
    tracks[10:14, :2] = np.nan
    tracks[20:24] = np.nan
    prop = posed_prop("bell", Markers(truth.labels, tracks), 0.003)
    assert np.flatnonzero(~prop.observed).tolist() == [10, 11, 12, 13, 20, 21, 22, 23]
    np.testing.assert_allclose(prop.markers, truth.markers, atol=1e-3)


def test_a_real_golf_club_is_one_prop_despite_its_noise(data):
    take = bodyfit.read_take(data / "markers/hard/golfswing.c3d")
    club = tuple(label for label in take.labels if label.startswith("Channel8"))
    assert labels_on_rods(take.data.markers) == club

    def solve(takes):
        if "Channel801" in takes[0].markers.labels:
            raise bodyfit.FitError("No body was found.")
        return true_subject().changed(markers=dict.fromkeys(takes[0].markers.labels, Placement(site="sacrum")))

    subject = calibrate_without_props(solve, [take.data], Layout())
    assert "not a straight limb" in subject.doubts[0]
    (prop,) = found_in(take, subject)[1].props
    assert prop.labels == club
    assert np.median(np.linalg.norm(prop.markers - take.positions_of(club), axis=-1)) < 0.006


def test_a_real_box_is_a_prop_and_real_clusters_are_not(data):
    take = bodyfit.read_take(data / "markers/text_exports/vicon_nexus_trajectories.csv")
    subject = true_subject().changed(markers=dict.fromkeys(take.labels, Placement(site="sacrum")))
    on_props, cleaned = found_in(take, subject)
    assert (on_props, [(prop.name, len(prop.labels)) for prop in cleaned.props]) == ((), [("boite", 8)])
    takes, prefix = bodyfit.read_take(data / "markers/uottawa/KneeltoProne01.c3d").extract(Layout())
    assert not select_calibration_frames(takes, prefix, 1).on_props
