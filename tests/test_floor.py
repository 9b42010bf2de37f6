"""The floor: finding it, keeping out of it, and what touches it."""

from functools import cache

import numpy as np
import pytest
from helpers import marker_take, problem_for, simulated, true_subject
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scoreboard.plates import event_errors, loaded_frames, read_plates

import bodyfit
from bodyfit.body.detail import own_body
from bodyfit.body.placement import bind_subject
from bodyfit.body.skeleton import JOINT, SUBTREE
from bodyfit.body.skinning import Pose, t_pose
from bodyfit.calibration.subject.feet import stand_on_floor
from bodyfit.calibration.subject.sample import Sample
from bodyfit.capture.fit import UP_AXES, up_vector
from bodyfit.capture.settings import Settings
from bodyfit.evaluation.ground import ground
from bodyfit.floor.contacts import Clearance, find_contacts
from bodyfit.floor.plane import Floor, find_floor
from bodyfit.floor.postures import Postures
from bodyfit.floor.skin import skin_of
from bodyfit.floor.stance import planting
from bodyfit.io.fit_npz import read_fit
from bodyfit.pipeline.solve import fit_clean_take

LEVEL = np.array([0.0, 0, 1, 0])
Z_UP = Rotation.from_rotvec([np.pi / 2, 0, 0]).as_matrix()
TURNS = st.tuples(*[st.floats(-2, 2)] * 3).map(lambda vector: Rotation.from_rotvec(vector).as_matrix())


@cache
def bound_sites():
    return bind_subject(own_body(true_subject()), true_subject(), marker_take("squat", seconds=0.1)[0])


def standing(places, turn=Z_UP):
    """T-poses, with the middle of the soles at each of these places."""
    skin = skin_of(own_body(true_subject()), np.array(true_subject().betas), whole=True)
    lowest = skin.points(t_pose().at(None))[0, :, 1].min()
    world = np.tile(turn, (len(places), 52, 1, 1))
    return Pose(world, np.array(places, float) - lowest * turn[:, 1])


def floor_of(poses, usual=None, up_axis=None, observed=True, seen=True):
    count = len(poses.pelvis)
    observed = np.broadcast_to(observed, (count, 52))
    postures = Postures.of(
        own_body(true_subject()), bound_sites(), poses, observed, np.broadcast_to(seen, (count, 53)), 0.004
    )
    return find_floor(postures, usual, up_axis)


def walk(length, slope=0.0, height=0.0):
    along = np.linspace(0, length, 20)
    return np.column_stack([along, 0.4 * np.sin(3 * along), height + slope * along])


@pytest.mark.parametrize("up_axis", UP_AXES)
def test_a_fit_in_any_axes_is_stood_on_its_floor(up_axis, tmp_path):
    truth = simulated("squat", seconds=0.1)[1]
    truth.moved(Rotation.from_rotvec([0.4, -0.2, 1]).as_matrix(), np.array([1, 2, 3])).save(tmp_path / "tilted.npz")
    upright = read_fit(tmp_path / "tilted.npz").upright(up_axis)
    assert upright.vertices() @ up_vector(up_axis) == pytest.approx(truth.vertices()[..., 2], abs=1e-5)
    assert upright.floor == pytest.approx([*up_vector(up_axis), 0], abs=1e-9)


@settings(max_examples=8)
@given(TURNS, st.floats(-1, 1))
def test_the_heights_of_the_skin_are_those_of_the_posed_mesh(turn, offset):
    truth = simulated("burpee")[1]
    frames = slice(None, None, 40)
    plane = np.append(turn[2], offset)
    whole = skin_of(truth.body, truth.betas, whole=True)
    of_vertices = truth.vertices(frames)[:, whole.groups.vertices] @ plane[:3] + plane[3]
    exact = np.minimum.reduceat(of_vertices, whole.groups.bounds[:-1], axis=1)
    assert sorted(whole.groups.vertices) == list(range(truth.body.vertex_count))
    assert whole.lowest(truth.pose(frames), plane).heights.clip(max=0.1) == pytest.approx(exact.clip(max=0.1), abs=1e-5)
    of_outline = skin_of(truth.body, truth.betas).lowest(truth.pose(frames), plane).heights
    assert of_outline.min(1).clip(max=0.1) == pytest.approx(exact.min(1).clip(max=0.1), abs=0.005)


@settings(max_examples=10)
@given(TURNS, st.tuples(*[st.floats(-3, 3)] * 3))
def test_the_floor_of_a_walk_is_found_in_any_axes(turn, shift):
    places = walk(3) @ turn.T + shift
    floor = floor_of(standing(places, turn @ Z_UP))
    assert np.degrees(np.arccos(min(floor.plane[:3] @ turn[:, 2], 1))) < 1
    assert np.abs(places @ floor.plane[:3] + floor.plane[3]).max() < 0.01


@pytest.mark.parametrize(
    ("places", "plane"),
    [
        (walk(11, slope=0.0055), [-0.0055, 0, 1, 0]),
        (walk(0.1, height=0.25), [0, 0, 1, -0.25]),
        ([(0, 0, 0.3)] * 17 + [(0.6, 0, 0)] * 3, LEVEL),
        ([(0.25 * step, 0, 1 + 0.18 * step) for step in range(4)] * 5, [0, 0, 1, -1]),
        ([*walk(2), (0, 0, -0.002), (1, 0, 0.4), (1, 0, 0.2)], LEVEL),
    ],
    ids=["runway", "treadmill", "box", "stairs", "jump"],
)
def test_the_floor_is_the_lowest_that_the_feet_stand_on(places, plane):
    assert floor_of(standing(places), usual=LEVEL).plane == pytest.approx(plane, abs=0.002)


def test_a_take_with_no_floor_says_so_or_has_that_of_its_siblings():
    hanging = standing([(0, 0, 0.3)] * 10)
    for side, sign in (("left", -1), ("right", 1)):
        hanging.world[:, SUBTREE[JOINT[f"{side}_shoulder"]]] = (
            Z_UP @ Rotation.from_rotvec([0, 0, -1.4 * sign]).as_matrix()
        )
    assert not floor_of(hanging).exists
    assert floor_of(hanging, usual=LEVEL).plane == pytest.approx(LEVEL)

    is_leg = SUBTREE[[JOINT["left_hip"], JOINT["right_hip"]]].any(0)
    upper_body = floor_of(standing(walk(1)), usual=LEVEL, observed=~is_leg)
    assert (upper_body.exists, upper_body.up_axis) == (False, "+z")

    on_a_bench = standing([(0, -0.9, 0.6)] * 10, turn=np.eye(3))
    unhidden = bound_sites().normals[:, 2] > 0.2
    assert floor_of(on_a_bench).up_axis == "+y"
    for lying in (floor_of(on_a_bench, seen=unhidden), floor_of(on_a_bench, up_axis="+z")):
        assert (lying.exists, lying.up_axis) == (False, "+z")


def test_calibration_lays_the_feet_flat_and_measures_the_soles():
    """The toes' markers are taken to be higher than they are and the heels' lower. The soles are 20 mm thick."""
    true = true_subject()
    take = marker_take("squat", seconds=0.1)[0]
    shod = standing(walk(1, height=0.02)[:5])
    problem = problem_for(take)
    take = take.with_positions(problem.sites(shod._replace(world=shod.world[:, :22])))
    shifts_mm = {"HEL": -10, "TOE": 12, "MT1": 8, "MT5": 8}
    mistaken = true.changed(
        markers={
            label: marker.changed(offset_mm=np.add(marker.offset_mm, (0, shifts_mm.get(label[1:], 0), 0)).tolist())
            for label, marker in true.markers.items()
        }
    )

    sample = Sample.of(own_body(true), problem.priors, mistaken, take)
    sample.start(mistaken, (), 1.0)
    stood = stand_on_floor(mistaken, [sample])
    assert stood.floor == (0, 0, 1, 0)
    assert stood.sole_mm == pytest.approx(20, abs=5)

    def pitch(subject):
        fit = fit_clean_take(take, subject, {0: Settings(lambdas={"floor": 0, "temporal": 0})})
        return np.degrees(np.abs(fit.pose().world[:, [7, 8], 2, 2]).mean()), fit.vertices()[..., 2].min(1)

    assert pitch(mistaken)[0] > 3
    assert pitch(stood)[0] < 1
    assert pitch(stood)[1] == pytest.approx(0, abs=0.004)


def one_foot(path, heights=0.0):
    """The left foot flat along this path, and the rest of the body well clear."""
    count = len(path)
    pads = np.tile(np.array([[0, 0, 0], [0.14, 0, 0], [0, 0, 0.08]]), (count, 2, 1, 1))
    pads[:, 0] += path[:, None]
    parts = np.ones((count, 14))
    parts[:, :2] = np.reshape(heights, (-1, 1))
    return Clearance(parts, parts[:, :4].reshape(-1, 2, 2), pads)


@pytest.mark.parametrize(("swing", "belt"), [(3, 0), (3, 3), (1, 0)], ids=["walk", "treadmill", "slow walk"])
def test_a_foot_that_skims_the_floor_does_not_touch_it(swing, belt):
    swings = np.arange(400) % 100 >= 70
    path = np.outer(np.cumsum(swing * swings - belt) / 100, [1, 0, 0])
    touching = find_contacts(one_foot(path, 0.007), Floor(LEVEL, "+z", 0.004), 100)
    assert np.sum(touching[:, 0] == swings) <= 8
    assert not touching[:, 2:].any()


@pytest.mark.parametrize("speed", [0, 0.1, 2])
def test_a_planted_foot_is_held_and_a_slide_is_kept(speed):
    times = np.arange(180) / 60
    true = np.outer(speed * times, [0, 1, 0])
    wander = 0.012 * np.sin(np.outer(times, [7, 11, 0]))
    wander[:, 0] += 0.035 * np.exp(-(((times - 1.2) / 0.07) ** 2))  # A detector's slip, as the other leg passes.
    clearance = one_foot(true + wander)
    floor = Floor(LEVEL, "+z", 0.015)
    touching = find_contacts(clearance, floor, 60)[:, :4].reshape(-1, 2, 2)
    holds = planting(clearance, touching, np.zeros((180, 2, 2)), floor, 60)
    held = (true + wander + holds.shifts[:, 0, 0]) if holds.leeway[:, 0, 0].max() == 0 else true + wander
    assert touching[:, 0].all()
    assert np.linalg.norm(held - true, axis=1).max() < (np.linalg.norm(wander, axis=1).max() + 1e-9 if speed else 0.003)


def test_a_push_up_rests_on_hands_and_toes_with_nothing_in_the_floor():
    take = marker_take("push_up")[0]
    sunk = take.with_positions(take.markers.positions - [0, 0, 0.012])
    free = fit_clean_take(sunk, true_subject(), {0: Settings(lambdas={"floor": 0})})
    fit = fit_clean_take(sunk, true_subject(), {0: Settings()})
    assert free.floor.tolist() == fit.floor.tolist() == LEVEL.tolist()
    assert free.vertices()[..., 2].min() < -0.015
    assert fit.vertices()[..., 2].min() > -0.005
    usually_touching = set(fit.contact_names[fit.contact.mean(0) > 0.8])
    assert usually_touching == {"left_toe", "right_toe", "left_hand", "right_hand"}
    measured = ground(free, true_subject(), sunk)
    assert measured.depth == pytest.approx(-free.vertices()[..., 2].min(1).clip(max=0), abs=1e-5)


def test_a_real_walk_meets_its_force_plates(data):
    markers = data / "truth/opencap_subject4/walking1.trc"
    take = bodyfit.read_take(markers)
    fit = bodyfit.track(take, bodyfit.fit_subject(take))
    plates = read_plates(markers.with_name("walking1_grf.mot"), markers, fit.fps, len(fit))
    loaded = loaded_frames(plates, fit.joints[:, [10, 11]])
    down = fit.contact[:, :4].reshape(-1, 2, 2).any(2)
    errors = [error for side in range(2) for error in event_errors(loaded[:, side], down[:, side])]
    assert fit.floor.tolist() == [0, 1, 0, 0]
    assert np.abs(fit.vertices()[..., 1].min(1)).max() < 0.005
    assert np.degrees(fit.poses[:, [10, 11], 0].min(0)) == pytest.approx(-55, abs=25)
    assert len(errors) == 4
    assert np.abs(errors).mean() / fit.fps < 0.02
    assert down[loaded].mean() > 0.97
