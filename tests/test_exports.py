"""Exports, each read back by something that isn't ours, and animated skeletons as takes."""

import json
import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path

import bvhio
import cv2
import ezc3d
import numpy as np
import pytest
import trimesh
from helpers import command
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp
from stand_in import smpl_forward
from test_calls import Notes

import bodyfit
from bodyfit.body.skeleton import JOINT, JOINT_NAMES, PARENTS
from bodyfit.body.smpl_parameters import SMPLX_PARTS
from bodyfit.commands.export import to_model
from bodyfit.exports.bvh import rotation_order
from bodyfit.geometry.euler import continuous_euler
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.fbx import read_fbx
from bodyfit.io.take_npz import read_stored_take
from bodyfit.io.trc import read_trc
from bodyfit.pipeline.bodies import load_body
from bodyfit.pipeline.sources import read_motion_markers
from bodyfit.training.poses import clips_in, hand_poses

TO_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


@pytest.fixture
def squat(fitted_session):
    return fitted_session / "squat/ann.fit.npz"


def test_bvh_is_upright_true_to_scale_and_fits_back_with_its_fingers(fitted_session, tmp_path):
    source = fitted_session / "curls/ann.fit.npz"
    (path,) = bodyfit.export(source, tmp_path / "a.bvh", frames=":80")
    truth = bodyfit.load(source)
    root = bvhio.readAsHierarchy(str(path)).loadPose(60)
    read = {joint.Name: list(joint.PositionWorld) for joint, *_ in root.layout()}
    np.testing.assert_allclose([read[name] for name in JOINT_NAMES], truth.joints[60] @ TO_Y_UP.T, atol=1e-3)
    fit = bodyfit.fit(path)
    errors = np.linalg.norm(fit.joints - truth.joints[:80] @ TO_Y_UP.T, axis=-1).mean(0)
    assert (fit.up_axis, fit.observed.mean() > 0.95) == ("+y", True)
    assert errors[[1, 2, 4, 5, 7, 8, 16, 17, 18, 19, 20, 21, *range(22, 52)]].mean() < 0.008


def read_bvh_text(path):
    """Each joint's channels, and the motion's columns."""
    head, motion = path.read_text().split("MOTION")
    names = re.findall(r"(?:ROOT|JOINT) (\w+)", head)
    orders = ["".join(re.findall(r"(\w)rotation", line)) for line in re.findall("CHANNELS.*", head)]
    curves = np.loadtxt(motion.splitlines()[3:], ndmin=2)[:, 3:].reshape(-1, len(names), 3)
    return dict(zip(names, zip(orders, curves.swapaxes(0, 1), strict=True), strict=True))


def test_bvh_in_centimetres_rests_on_the_floor_and_has_a_deep_bend_in_one_curve(squat, tmp_path):
    fit = bodyfit.load(squat)
    poses = fit.poses.copy()
    bend = np.linspace(0, 155, len(fit))
    knee = Rotation.from_euler("XZY", np.column_stack([bend, 0 * bend + 4, 0 * bend + 9]), degrees=True)
    poses[:, JOINT["left_knee"]] = knee.as_rotvec()
    bodyfit.export(replace(fit, poses=poses), tmp_path / "a.bvh", unit="Centimetres")
    order, curves = read_bvh_text(tmp_path / "a.bvh")["left_knee"]
    np.testing.assert_allclose(curves, np.column_stack([bend, 0 * bend + 4, 0 * bend + 9]), atol=0.01)
    assert order == "XZY"

    root = bvhio.readAsHierarchy(str(tmp_path / "a.bvh")).loadRestPose()
    heights = {joint.Name: joint.PositionWorld.y for joint, *_ in root.layout()}
    assert 0 < heights["left_foot"] < 5 < heights["left_ankle"] < 12
    assert 140 < heights["head"] < 185
    with pytest.raises(bodyfit.InputError, match="--unit is for usd and bvh"):
        bodyfit.export(fit, tmp_path / "a.glb", unit="cm")


@given(st.integers(0, 1000))
@settings(max_examples=8)
def test_bvh_curves_follow_any_smooth_tumble_without_a_jump(seed):
    keys = Rotation.random(4, rng=seed)
    local = Slerp(range(4), keys)(np.linspace(0, 3, 3000)).as_matrix()
    order = rotation_order("left_shoulder", local)
    curves = continuous_euler(local, order)
    np.testing.assert_allclose(Rotation.from_euler(order, curves).as_matrix(), local, atol=1e-6)
    assert np.degrees(np.abs(np.diff(curves, axis=0)).max()) < 5


def test_c3d_keeps_the_recordings_forces_and_adds_gait_events(squat, tmp_path):
    fit = bodyfit.load(squat)
    forces = np.random.default_rng(0).normal(size=(1, 2, 4 * len(fit))).astype(np.float32)
    recording = ezc3d.c3d()
    recording["parameters"]["POINT"]["RATE"]["value"] = [fit.fps]
    recording["parameters"]["POINT"]["LABELS"]["value"] = fit.marker_labels.tolist()
    recording["parameters"]["ANALOG"]["RATE"]["value"] = [4 * fit.fps]
    recording["parameters"]["ANALOG"]["LABELS"]["value"] = ["Fz1", "Fz2"]
    recording["data"]["points"] = np.concatenate([1000 * fit.markers.T, np.ones_like(fit.markers.T[:1])])
    recording["data"]["analogs"] = forces
    recording.write(str(tmp_path / "recorded.c3d"))
    contact = np.zeros_like(fit.contact)
    contact[20:30, 0] = True
    record = json.dumps({"paths": {"markers": str(tmp_path / "recorded.c3d")}})
    fit = replace(fit, settings=record, contact=contact, first_frame=1)

    read = ezc3d.c3d(str(*bodyfit.export(fit, tmp_path / "a.c3d", frames="10:40")))
    np.testing.assert_allclose(read["data"]["analogs"], forces[..., 40:160], atol=1e-6)
    events = read["parameters"]["EVENT"]
    assert (events["LABELS"]["value"], events["CONTEXTS"]["value"]) == (["Foot Strike", "Foot Off"], ["Left"] * 2)
    np.testing.assert_allclose(events["TIMES"]["value"][1], [20 / fit.fps, 30 / fit.fps], atol=1e-6)

    (tmp_path / "recorded.c3d").unlink()
    notes = Notes()
    bodyfit.export(fit, tmp_path / "b.c3d", progress=notes)
    assert "recorded.c3d is no longer there" in " ".join(notes.messages)


def test_a_recording_that_moved_with_its_output_folder_is_never_overwritten(squat, tmp_path):
    folder = shutil.copytree(squat.parent, tmp_path / "out/squat")
    summary = json.loads((folder / "ann.json").read_text()) | {"recordings": {"../../a.c3d": "hash"}}
    (folder / "ann.json").write_text(json.dumps(summary))
    (tmp_path / "a.c3d").touch()
    with pytest.raises(bodyfit.InputError, match="never overwritten"):
        bodyfit.export(folder / "ann.fit.npz", tmp_path / "a.c3d", overwrite=True)


def test_points_keep_the_inputs_axes_unless_the_floor_is_asked_for(squat, tmp_path):
    fit = replace(bodyfit.load(squat), floor=np.array([0.28, 0, 0.96, 0.4]))
    for floor, expected in ((None, fit.markers[..., 1]), (True, fit.markers @ fit.floor[:3] + 0.4)):
        bodyfit.export(fit, tmp_path / "a.trc", floor=floor, overwrite=True)
        along_y = np.loadtxt(tmp_path / "a.trc", skiprows=6)[:, 3::3] / 1000
        np.testing.assert_allclose(along_y[:, : len(fit.marker_labels)], expected, atol=1e-5)
    with pytest.raises(bodyfit.InputError, match="Leave out --floor"):
        bodyfit.export(fit, tmp_path / "a.c3d", floor=True)


def test_fbx_with_joint_orientations_in_centimetres(squat, tmp_path):
    fit = bodyfit.load(squat).upright("+y")
    tick = 46186158000 // 50
    lines = []
    links = []
    rest = fit.with_pose(fit.pose(0)._replace(world=np.tile(np.eye(3), (1, 52, 1, 1)))).joints[0]
    oriented = Rotation.random(52, rng=0)
    world = Rotation.from_matrix(fit.pose(60).world[0])

    def degrees(rotation):
        return ",".join(map(str, rotation.as_euler("xyz", degrees=True)))

    for joint, (name, parent) in enumerate(zip(JOINT_NAMES, PARENTS, strict=True)):
        above = oriented[parent] if joint else Rotation.identity()
        before = above.inv() * oriented[joint]
        local = (world[parent].inv() if joint else Rotation.identity()) * world[joint]
        shift = 100 * (above.inv().apply(rest[joint] - rest[parent]) if joint else fit.joints[60, 0])
        fields = {"PreRotation": degrees(before), "Lcl Translation": ",".join(map(str, shift))}
        fields["Lcl Rotation"] = degrees(oriented[joint].inv() * local * oriented[joint])
        lines += [
            f'Model: {100 + joint}, "Model::{name}", "LimbNode" {{',
            "Properties70: {",
            'P: "RotationActive", "bool", "", "",1',
        ]
        lines += [*(f'P: "{key}", "Vector3D", "Vector", "",{value}' for key, value in fields.items()), "}", "}"]
        links.append(f'C: "OO",{100 + joint},{100 + parent if joint else 0}')
    lines += ['AnimationStack: 1, "AnimStack::a", "" {', "Properties70: {", 'P: "LocalStart", "KTime", "Time", "",0']
    lines += [f'P: "LocalStop", "KTime", "Time", "",{4 * tick}', "}", "}"]
    head = [
        "; FBX 7.4.0 project file",
        "FBXHeaderExtension: {",
        "FBXVersion: 7400",
        "}",
        "GlobalSettings: {",
        "Properties70: {",
    ]
    head += ['P: "UnitScaleFactor", "double", "Number", "",1', 'P: "TimeMode", "enum", "", "",4', "}", "}"]
    (tmp_path / "a.fbx").write_text("\n".join([*head, "Objects: {", *lines, "}", "Connections: {", *links, "}", ""]))
    np.testing.assert_allclose(
        read_fbx(tmp_path / "a.fbx")[0].positions[0, -1],
        fit.joints[60, JOINT[read_fbx(tmp_path / "a.fbx")[0].names[-1]]],
        atol=1e-4,
    )
    file = read_motion_markers(tmp_path / "a.fbx")
    ours = fit.markers[60, [list(fit.marker_labels).index(label) for label in file.markers.labels[:53]]]
    assert (file.fps, len(file.markers.positions)) == (50, 5)
    assert np.linalg.norm(file.markers.positions[0, :53] - ours, axis=1).mean() < 0.035


def test_points_and_meshes_with_a_range_and_another_rate(squat, tmp_path):
    fit = bodyfit.load(squat)
    options = {"frames": "10:31", "fps": 100}
    (c3d,), (trc,) = (bodyfit.export(squat, tmp_path / name, **options) for name in ("a.c3d", "a.trc"))
    points = ezc3d.c3d(str(c3d))["data"]["points"][:3].T / 1000
    np.testing.assert_allclose(points[::2], np.concatenate([fit.markers, fit.joints], axis=1)[10:31], atol=1e-4)
    np.testing.assert_allclose(points[1::2], (points[:-1:2] + points[2::2]) / 2, atol=2e-3)
    np.testing.assert_allclose(np.loadtxt(trc, skiprows=6)[:, 2:].reshape(points.shape) / 1000, points, atol=1e-5)
    assert read_trc(trc).markers.labels[-1] == "right_thumb3_JC"
    for kind in ("obj", "ply"):
        bodyfit.export(squat, tmp_path / kind, format=kind, frames="0:3")
        with pytest.raises(bodyfit.InputError, match="--overwrite"):
            bodyfit.export(squat, tmp_path / kind, format=kind, frames="20:22")
        bodyfit.export(squat, tmp_path / kind, format=kind, frames="20:22", overwrite=True)
        assert len(list((tmp_path / kind).iterdir())) == 2
        np.testing.assert_allclose(
            trimesh.load(tmp_path / kind / f"000001.{kind}", process=False).vertices, fit.vertices(21)[0], atol=1e-5
        )


def test_smpl_formats_need_their_model_and_hold_its_own_parameters(fitted_session, squat, model_file, body, tmp_path):
    refused = command("export", squat, "-o", tmp_path / "a.npz")
    assert (refused.returncode, "SMPL-H or SMPL-X" in refused.stderr, list(tmp_path.iterdir())) == (2, True, [])
    with pytest.raises(bodyfit.InputError, match="never overwritten"):
        bodyfit.export(squat, fitted_session / "curls/ann.fit.npz", model=model_file("smplh"))
    with pytest.raises(bodyfit.InputError, match="never overwritten"):
        bodyfit.export(squat, model_file("smplh"), model=model_file("smplh"), overwrite=True)

    def agrees(name, betas, rotations, transl):
        if name == "smplh":  # It has more betas than AMASS holds.
            converted = to_model(bodyfit.load(squat), load_body(model_file(name)), 16)
        else:
            converted = bodyfit.load(*bodyfit.convert(squat, tmp_path / f"{name}.fit.npz", model_file(name)))
        joints = smpl_forward(np.load(model_file(name)), np.array(betas), np.array(rotations), np.array(transl))[1]
        np.testing.assert_allclose(joints[:22], converted.joints[60, :22], atol=0.012 if name == "smpl" else 1e-3)

    notes = Notes()
    amass = np.load(*bodyfit.export(squat, tmp_path / "a.npz", model=model_file("smplh"), progress=notes))
    assert re.search(r"as SMPL-H with 16 betas, its skin is \d+\.\d mm from the fit's", " ".join(notes.messages))
    agrees("smplh", amass["betas"], from_axis_angle(amass["poses"][60].reshape(-1, 3)), amass["trans"][60])
    hum4d = pickle.loads(bodyfit.export(squat, tmp_path / "a.pkl", model=model_file("smpl"))[0].read_bytes())
    agrees("smpl", hum4d["betas"], from_axis_angle(np.array(hum4d["pose"][60])), hum4d["trans"][60])
    (folder,) = bodyfit.export(squat, tmp_path, format="fit3d", model=model_file("smplx"))
    with pytest.raises(bodyfit.InputError, match="--overwrite"):
        bodyfit.export(squat, tmp_path, format="fit3d-joints")
    smplx, camera = (
        json.loads(Path(folder, kind, "squat.json").read_text()) for kind in ("smplx", "camera_parameters/cam2")
    )
    agrees("smplx", smplx["betas"][60], np.concatenate([smplx[key][60] for key in SMPLX_PARTS]), smplx["transl"][60])

    joints = np.array(json.loads((folder / "joints3d_25/squat.json").read_text())["joints3d_25"])[60]
    cameras = read_stored_take(squat.with_name("ann.take.npz")).views.cameras
    lens = camera["intrinsics_w_distortion"]
    seen = (joints - camera["extrinsics"]["T"]) @ np.transpose(camera["extrinsics"]["R"])
    matrix = np.array([[lens["f"][0][0], 0, lens["c"][0][0]], [0, lens["f"][0][1], lens["c"][0][1]], [0, 0, 1]])
    ours = cv2.projectPoints(joints, cameras.rotation[1], cameras.translation[1], matrix, cameras.distortion[1])[0]
    theirs = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), matrix, np.insert(lens["k"][0], 2, lens["p"][0]))[0]
    np.testing.assert_allclose(ours, theirs, atol=0.3)

    clips = {Path(name).name: world for name, world, _ in clips_in(body, [tmp_path / "a.npz", squat.parent])}
    assert {name: world.shape[1:] for name, world in clips.items()} == dict.fromkeys(
        ("a.npz", "ann.fit.npz", "bo.fit.npz"), (22, 3, 3)
    )
    assert hand_poses(body, tmp_path / "a.npz").shape == (2 * len(clips["a.npz"]), 15, 3, 3)


def test_an_amass_folder_has_the_names_keys_and_widths_that_its_loader_indexes(fitted_session, model_file, tmp_path):
    """As `dump_amass2pytroch` and `AMASS_ROW` in AMASS's prepare_data.py have them."""
    bodyfit.export(fitted_session, tmp_path, format="amass", model=model_file("smplh"), only="ann/squat", frames=":5")
    (path,) = tmp_path.glob("*/*_poses.npz")
    file = np.load(path)
    shapes = {key: file[key].shape for key in ("poses", "dmpls", "trans", "betas")}
    assert shapes == {"poses": (5, 156), "dmpls": (5, 8), "trans": (5, 3), "betas": (16,)}
    assert (str(file["gender"].astype(str)), file["mocap_framerate"]) == ("neutral", 50)
