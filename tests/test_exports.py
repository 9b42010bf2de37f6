"""Exports, each read back by something that isn't ours, and animated skeletons as takes."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import bvhio
import cv2
import ezc3d
import numpy as np
import pytest
import trimesh
from helpers import command
from scipy.spatial.transform import Rotation
from stand_in import smpl_forward

import bodyfit
from bodyfit.body.skeleton import JOINT, JOINT_NAMES, PARENTS
from bodyfit.body.smpl_parameters import SMPLX_PARTS
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.fbx import read_fbx
from bodyfit.io.take_npz import read_stored_take
from bodyfit.io.trc import read_trc
from bodyfit.pipeline.sources import read_motion_markers
from bodyfit.training.poses import clips_in, hand_poses

TO_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
IN_BLENDER = """
import bpy, numpy, sys
numpy.bool = bool
folder = sys.argv[-1]
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.context.scene.render.fps = 50
bpy.ops.import_scene.gltf(filepath=folder + "/a.glb")
bpy.context.scene.frame_set(60)
rig, mesh = (next(o for o in bpy.data.objects if o.type == kind) for kind in ("ARMATURE", "MESH"))
posed = mesh.evaluated_get(bpy.context.evaluated_depsgraph_get())
numpy.savez(folder + "/blender.npz", vertices=[posed.matrix_world @ v.co for v in posed.data.vertices],
            **{bone.name: rig.matrix_world @ bone.head for bone in rig.pose.bones})
bpy.context.scene.frame_start, bpy.context.scene.frame_end = 0, 100
bpy.ops.export_scene.fbx(filepath=folder + "/a.fbx", bake_anim_use_all_actions=False, bake_anim_use_nla_strips=False,
                         bake_anim_simplify_factor=0)
"""


@pytest.fixture
def squat(fitted_session):
    return fitted_session / "squat/ann.fit.npz"


def test_glb_skins_to_the_fit_by_the_specifications_own_formula(squat, tmp_path):
    (path,) = bodyfit.export(squat, tmp_path / "a.glb")
    fit = bodyfit.load(squat)
    raw = path.read_bytes()
    size = int.from_bytes(raw[12:16], "little")
    gltf = json.loads(raw[20 : 20 + size])
    buffer = raw[28 + size :]

    def array(index):
        accessor = gltf["accessors"][index]
        kinds = {5123: "<u2", 5126: "<f4"}
        view = gltf["bufferViews"][accessor["bufferView"]]
        content = buffer[view["byteOffset"] :][: view["byteLength"]]
        return np.frombuffer(content, kinds[accessor["componentType"]]).reshape(accessor["count"], -1)

    (animation,) = gltf["animations"]
    nodes = gltf["nodes"]
    for channel in animation["channels"]:
        nodes[channel["target"]["node"]][channel["target"]["path"]] = array(
            animation["samplers"][channel["sampler"]]["output"]
        )[60]
    world = np.tile(np.eye(4), (58, 1, 1))
    for number, node in enumerate(nodes[:58]):
        local = np.eye(4)
        local[:3, :3] = Rotation.from_quat(node["rotation"]).as_matrix()
        local[:3, 3] = node["translation"]
        world[[number, *node.get("children", ())]] = world[number] @ local
    bones = world @ array(gltf["skins"][0]["inverseBindMatrices"]).reshape(-1, 4, 4).mT
    data = {key: array(index) for key, index in gltf["meshes"][0]["primitives"][0]["attributes"].items()}
    blended = sum(np.einsum("vk,vkij->vij", data[f"WEIGHTS_{n}"], bones[data[f"JOINTS_{n}"]]) for n in (0, 1))
    skinned = np.einsum("vij,vj->vi", blended[:, :3, :3], data["POSITION"]) + blended[:, :3, 3]
    np.testing.assert_allclose(skinned, fit.vertices(60)[0] @ TO_Y_UP.T, atol=1e-3)
    assert trimesh.load_mesh(path, process=False).faces.shape == fit.faces.shape


def test_khronoss_validator_passes_the_glb(squat, tmp_path):
    folder = os.environ.get("GLTF_VALIDATOR")
    if not folder:
        pytest.skip("GLTF_VALIDATOR does not name a folder where npm has installed gltf-validator")
    (path,) = bodyfit.export(squat, tmp_path / "a.glb")
    script = "require('gltf-validator').validateBytes(new Uint8Array(fs.readFileSync(process.argv[1])))"
    script += ".then(report => console.log(JSON.stringify(report.issues)))"
    issues = json.loads(subprocess.check_output(["node", "-e", script, path], cwd=folder))
    assert (issues["numErrors"], issues["numWarnings"]) == (0, 0), issues["messages"][:5]


def test_blender_opens_the_glb_and_its_fbx_is_read(squat, tmp_path):
    if not shutil.which("blender"):
        pytest.skip("blender is not on the PATH")
    _ = bodyfit.export(squat, tmp_path / "a.glb")
    fit = bodyfit.load(squat)
    arguments = ["blender", "-b", "--python-exit-code", "1", "--python-expr", IN_BLENDER, "--", tmp_path]
    subprocess.run(arguments, check=True, env={"PATH": os.defpath, "HOME": str(tmp_path)})
    seen = np.load(tmp_path / "blender.npz")
    np.testing.assert_allclose([seen[name] for name in JOINT_NAMES], fit.joints[60], atol=1e-3)
    np.testing.assert_allclose(seen["vertices"], fit.vertices(60)[0], atol=1e-3)
    markers = read_motion_markers(tmp_path / "a.fbx").markers
    knee = markers.select(("LKNE", "LKNI")).positions.mean(1)
    assert np.linalg.norm(knee - fit.joints[:101, JOINT["left_knee"]] @ TO_Y_UP.T, axis=1).max() < 0.03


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
        (path,) = bodyfit.convert(squat, tmp_path / f"{name}.fit.npz", model_file(name))
        joints = smpl_forward(np.load(model_file(name)), np.array(betas), np.array(rotations), np.array(transl))[1]
        np.testing.assert_allclose(
            joints[:22], bodyfit.load(path).joints[60, :22], atol=0.012 if name == "smpl" else 1e-3
        )

    amass = np.load(*bodyfit.export(squat, tmp_path / "a.npz", model=model_file("smplh")))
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
