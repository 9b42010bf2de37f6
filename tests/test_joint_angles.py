"""Joint angles, OpenSim's coordinates and gait events, against poses whose angles are known."""

import csv
import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated, trc_text
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from test_calls import Notes

import bodyfit
from bodyfit.biomechanics.rajagopal import rajagopal_coordinates
from bodyfit.body.skeleton import JOINT, JOINT_COUNT, SIDES, to_world
from bodyfit.body.skinning import Pose
from bodyfit.capture.fit import Status
from bodyfit.geometry.arrays import unit

# The subject faces +Z, with Y up and their left hand towards +X. A left limb's turns are mirrored for the right.
MOVEMENTS = [
    # The joint, the world's axis and the degrees; the ISB's angle that rises by 30; OpenSim's, and about how far it
    # rises. Its hinges are oblique, and the subtalar one can't invert the foot without turning it in.
    ("hip", "x", -30, "hip_flexion", "hip_flexion", 30),
    ("hip", "z", -30, "hip_adduction", "hip_adduction", 30),
    ("hip", "y", -30, "hip_rotation", "hip_rotation", 30),
    ("knee", "x", 30, "knee_flexion", "knee_angle", 30),
    ("ankle", "x", -30, "ankle_dorsiflexion", "ankle_angle", 30),
    ("ankle", "z", -30, "ankle_inversion", "subtalar_angle", 10),
    ("foot", "x", -30, "toe_extension", "mtp_angle", -36),
    ("shoulder", "x", -30, "shoulder_flexion", "arm_flex", 30),
    ("shoulder", "z", -30, "shoulder_adduction", "arm_add", 30),
    ("shoulder", "y", -30, "shoulder_rotation", "arm_rot", 30),
    ("elbow", "x", -30, "elbow_flexion", "elbow_flex", 30),
    ("elbow", "y", -30, "forearm_pronation", "pro_sup", 30),
    ("wrist", "x", -30, "wrist_flexion", "wrist_flex", 30),
    ("wrist", "z", -30, "wrist_ulnar_deviation", "wrist_dev", 30),
]


def turn(axis, degrees, side="left"):
    return Rotation.from_euler(axis, degrees if side == "left" or axis == "x" else -degrees, degrees=True).as_matrix()


def standing(joint=None, movement=None):
    """Two frames: the anatomical position, and the same with all beyond one joint turned in the world."""
    local = np.tile(np.eye(3), (2, JOINT_COUNT, 1, 1))
    for side in SIDES:
        local[:, JOINT[f"{side}_shoulder"]] = turn("z", -90, side)
        local[:, JOINT[f"{side}_elbow"]] = turn("x", -90)
    if joint:
        world = to_world(local)[1, JOINT[joint]]
        local[1, JOINT[joint]] = local[1, JOINT[joint]] @ world.T @ movement @ world
    fit = simulated("squat")[1].at(np.arange(2.0), 50).with_pose(Pose(to_world(local), np.tile([0, 1.0, 0], (2, 1))))
    return replace(fit, up_axis="+y", floor=np.array([0, 1.0, 0, 0]))


def test_zero_is_the_anatomical_position_and_not_the_t_pose():
    """Within a person's own build. The wrist's landmarks, which pronation follows, lag the bone by a tenth."""
    angles = bodyfit.joint_angles(standing())
    undefined = ("shoulder_plane", "shoulder_axial_rotation", "pelvis_rotation")
    assert {name: row[0] for name, row in angles.items() if abs(row[0]) > 10 and not name.endswith(undefined)} == {}
    assert angles["pelvis_rotation"][0] == pytest.approx(-90, abs=1)


@pytest.mark.parametrize("side", SIDES)
def test_each_movement_raises_the_angle_of_its_name(side):
    for joint, axis, degrees, name, coordinate, rise in MOVEMENTS:
        fit = standing(f"{side}_{joint}", turn(axis, degrees, side))
        assert np.diff(bodyfit.joint_angles(fit)[f"{side}_{name}"])[0] == pytest.approx(30, abs=3.5), name
        change = np.diff(rajagopal_coordinates(fit)[f"{coordinate}_{side[0]}"])[0]
        assert change == pytest.approx(rise, abs=6), coordinate


def test_the_trunks_angles_and_opensims_have_their_own_signs():
    for joint, axis, name, coordinate, sign in [
        ("spine2", "x", "trunk_flexion", "lumbar_extension", -1),
        ("spine2", "z", "trunk_bending", "lumbar_bending", 1),
        ("spine2", "y", "trunk_rotation", "lumbar_rotation", 1),
        ("pelvis", "x", "pelvis_tilt", "pelvis_tilt", -1),
        ("pelvis", "z", "pelvis_obliquity", "pelvis_list", 1),
    ]:
        fit = standing(joint, turn(axis, 30)).moved(turn("y", 90), np.zeros(3))
        assert np.diff(bodyfit.joint_angles(fit)[name])[0] == pytest.approx(30, abs=5), name
        assert np.diff(rajagopal_coordinates(fit)[coordinate])[0] == pytest.approx(30 * sign, abs=5), name


def test_flexion_is_the_angle_between_the_bones():
    for exercise, names in (("squat", ("hip", "knee", "ankle")), ("curls", ("shoulder", "elbow", "wrist"))):
        fit = simulated(exercise)[1]
        upper, lower = unit(np.diff(fit.joints[:, [JOINT[f"left_{name}"] for name in names]], axis=1)).swapaxes(0, 1)
        between = np.degrees(np.arccos(np.vecdot(upper, lower)))
        flexion = bodyfit.joint_angles(fit)[f"left_{names[1]}_flexion"]
        assert between.max() > 70
        np.testing.assert_allclose(flexion[between > 30], between[between > 30], atol=4)


@given(st.integers(0, 1000))
@settings(max_examples=5)
def test_angles_do_not_depend_on_the_labs_axes(seed):
    fit = replace(simulated("squat")[1].at(np.arange(0.0, 100, 20), 50), floor=np.array([0, 0, 1.0, 0]))
    moved = bodyfit.joint_angles(fit.moved(Rotation.random(rng=seed).as_matrix(), np.ones(3)))
    for name, values in bodyfit.joint_angles(fit).items():
        if name != "pelvis_rotation":
            np.testing.assert_allclose(moved[name], values, atol=0.05, err_msg=name)


@pytest.fixture
def walk(tmp_path):
    """Left: a step from heel to toe, and a contact that ends in a gap. Right: a flat landing. No head markers."""
    fit = simulated("squat")[1]
    contact = np.zeros_like(fit.contact)
    contact[10:25, 0] = contact[15:30, 1] = contact[40:50, 0] = contact[20:, 2:4] = True
    status = np.zeros_like(fit.status)
    status[50:55] = Status.NO_DATA
    observed = fit.observed.copy()
    observed[:, [JOINT["head"], JOINT["left_wrist"]]] = False
    text = trc_text(["a"], np.zeros((2, 1, 3))).replace("\n1\t0.000", "\n1\t0.610")
    (tmp_path / "walk.trc").write_text(text)
    record = json.dumps({"paths": {"markers": str(tmp_path / "walk.trc")}})
    return replace(fit, contact=contact, status=status, observed=observed, settings=record)


def test_gait_events_are_the_changes_of_contact_that_were_seen(walk, tmp_path):
    assert bodyfit.gait_events(walk) == [
        (10, "left", "foot_strike", "heel"),
        (20, "right", "foot_strike", "flat"),
        (30, "left", "foot_off", "toe"),
        (40, "left", "foot_strike", "heel"),
    ]
    (path,) = bodyfit.export(walk, tmp_path / "a.events.csv", frames="15:35")
    rows = ["frame,time,side,kind,part", "20,1.010000,right,foot_strike,flat", "30,1.210000,left,foot_off,toe"]
    assert path.read_text().splitlines() == rows


def test_the_csv_has_the_angles_with_blanks_for_what_was_not_seen(walk, tmp_path):
    (path,) = bodyfit.export(walk, tmp_path / "a.csv", frames="5:60")
    rows = {int(row["frame"]): row for row in csv.DictReader(path.read_text().splitlines())}
    for name, values in bodyfit.joint_angles(walk).items():
        np.testing.assert_allclose([float(row[name] or "nan") for row in rows.values()], values[5:60], atol=0.01)
    assert (rows[10]["left_event"], rows[10]["left_heel_contact"], rows[10]["neck_flexion"]) == ("foot_strike", "1", "")
    assert (rows[52]["status"], rows[52]["left_knee_flexion"], rows[11]["left_event"]) == ("1", "", "")


def test_the_mot_is_on_the_recordings_clock_and_names_its_guesses(walk, tmp_path):
    notes = Notes()
    (path,) = bodyfit.export(walk, tmp_path / "a.mot", frames="5:", progress=notes)
    head, body = path.read_text().split("endheader\n")
    table = np.genfromtxt(body.splitlines(), names=True)
    assert {f"nRows={len(table)}", "nColumns=40", "inDegrees=yes"} <= set(head.split())
    np.testing.assert_allclose(table["time"], 0.61 + np.arange(5, len(walk)) / 50, atol=1e-6)
    knee = bodyfit.joint_angles(walk, keep_unobserved=True)["right_knee_flexion"]
    np.testing.assert_allclose(table["knee_angle_r"], knee[5:], atol=3)
    assert "their angles are guesses: left hand." in " ".join(notes.messages)


IN_OPENSIM = """
import json, sys, opensim
opensim.Logger.setLevelString("off")
model = opensim.Model(sys.argv[1])
state = model.initSystem()
assert opensim.Storage(sys.argv[2]).isInDegrees()
table = opensim.TimeSeriesTable(sys.argv[2])
model.getSimbodyEngine().convertDegreesToRadians(table)
frames = []
for row in range(0, table.getNumRows(), 10):
    for coordinate in model.getCoordinateSet():
        coordinate.setLocked(state, False)
        coordinate.setClamped(state, False)
        coordinate.setValue(state, table.getDependentColumn(coordinate.getName())[row], False)
    model.realizePosition(state)
    frames.append({body.getName(): list(body.getPositionInGround(state).to_numpy()) for body in model.getBodySet()})
open(sys.argv[2] + ".json", "w").write(json.dumps(frames))
"""


@pytest.mark.parametrize("exercise", ["squat", "curls"])
def test_opensim_poses_its_model_by_the_mot_as_the_fit_is_posed(data, tmp_path, exercise):
    python = os.environ.get("OPENSIM_PYTHON")
    if not python:
        pytest.skip("OPENSIM_PYTHON does not name a Python that has opensim")
    fit = simulated(exercise)[1]
    (path,) = bodyfit.export(fit, tmp_path / "a.mot")
    model = data / "truth/opencap_subject4/scaled.osim"
    subprocess.run([python, "-I", "-c", IN_OPENSIM, model, path], check=True, cwd=tmp_path)
    frames = json.loads((tmp_path / "a.mot.json").read_text())
    joints = fit.upright("+y").joints[::10]
    limbs = [
        {"femur": "hip", "tibia": "knee", "talus": "ankle"},
        {"humerus": "shoulder", "ulna": "elbow", "hand": "wrist"},
    ]
    for side in SIDES:
        for limb in limbs:
            theirs = np.array([[frame[f"{body}_{side[0]}"] for body in limb] for frame in frames])
            ours = joints[:, [JOINT[f"{side}_{name}"] for name in limb.values()]]
            cosines = np.vecdot(unit(np.diff(theirs, axis=1)), unit(np.diff(ours, axis=1)))
            assert np.degrees(np.arccos(cosines.clip(max=1))).max() < 6
            if "femur" in limb:
                assert np.linalg.norm(theirs[:, 0] - ours[:, 0], axis=1).max() < 0.03
