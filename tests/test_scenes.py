"""glb and USD: a whole take, read back by the specification's formula, by USD itself and by Blender."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import trimesh
from helpers import simulated
from pxr import Gf, Usd, UsdGeom, UsdSkel, UsdValidation
from scipy.spatial.transform import Rotation
from test_calls import Notes
from test_props import spinning

import bodyfit
from bodyfit.body.skeleton import JOINT, JOINT_NAMES
from bodyfit.capture.fit import Status
from bodyfit.io.take_npz import write_take
from bodyfit.pipeline.sources import read_motion_markers
from bodyfit.session.store import Store

FLOOR = np.array([0.28, 0, 0.96, 0.4])
ROW = 60
ABSENT = slice(10, 20)
TO_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


class Gym(NamedTuple):
    out: Path
    fits: dict
    cameras: object

    def upright(self, points):
        """On the floor with Y up: the smallest turn to Z up, and then the usual change of axes."""
        level = Rotation.align_vectors([0, 0, 1], FLOOR[:3])[0].as_matrix()
        return (points @ level.T + (0, 0, FLOOR[3])) @ TO_Z_UP


@pytest.fixture(scope="module")
def gym(fitted_session, tmp_path_factory):
    """Two people in one take, on a sloping floor. Ann has a scan's detail and a prop, and Bo leaves for a while."""
    out = tmp_path_factory.mktemp("gym")
    fits = {}
    for seed, name in enumerate(("ann", "bo")):
        take, fit = simulated("squat", seed, seconds=2)
        original = Store(fitted_session).place("squat", name)
        record = json.loads(bodyfit.load(original.path()).settings) | {"company": [], "inputs": {}}
        fit = replace(fit.moved(np.eye(3), np.array([seed, 0, 0])), settings=json.dumps(record))
        if name == "ann":
            detail = np.float16(0.01 * np.sin(40 * fit.body.template[: fit.body.vertex_count]))
            fit = replace(fit, floor=FLOOR, detail=detail).with_props([spinning(np.arange(len(fit)))])
            cameras = take.views.cameras
        else:
            status = fit.status.copy()
            status[ABSENT] = Status.NO_DATA
            fit = replace(fit, status=status)
            take = replace(take, views=None)
        place = Store(out).place("2 squats", name)
        fit.save(place.path())
        write_take(place.path(".take.npz"), take)
        summary = original.summary().model_copy(update={"frames": (0, len(fit))})
        place.path(".json").write_text(summary.model_dump_json())
        fits[name] = fit
    return Gym(out, fits, cameras)


class Glb:
    def __init__(self, path):
        raw = path.read_bytes()
        size = int.from_bytes(raw[12:16], "little")
        self.json = json.loads(raw[20 : 20 + size])
        self.buffer = raw[28 + size :]
        self.named = {node["name"]: number for number, node in enumerate(self.json["nodes"])}

    def array(self, index):
        accessor = self.json["accessors"][index]
        view = self.json["bufferViews"][accessor["bufferView"]]
        content = self.buffer[view["byteOffset"] :][: view["byteLength"]]
        kind = {5123: "<u2", 5126: "<f4"}[accessor["componentType"]]
        return np.frombuffer(content, kind).reshape(accessor["count"], -1)

    def transforms(self, row):
        nodes = [dict(node) for node in self.json["nodes"]]
        (animation,) = self.json["animations"]
        for channel in animation["channels"]:
            values = self.array(animation["samplers"][channel["sampler"]]["output"])
            nodes[channel["target"]["node"]][channel["target"]["path"]] = values[row].copy()
        world = np.tile(np.eye(4), (len(nodes), 1, 1))
        for number, node in enumerate(nodes):
            local = np.eye(4)
            local[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", 1)
            local[:3, 3] = node.get("translation", 0)
            world[[number, *node.get("children", ())]] = world[number] @ local
        return world

    def vertices(self, name, row):
        node = self.json["nodes"][self.named[name]]
        attributes = self.json["meshes"][node["mesh"]]["primitives"][0]["attributes"]
        data = {key: self.array(index) for key, index in attributes.items()}
        world = self.transforms(row)
        blended = world[self.named[name]]
        if "skin" in node:
            skin = self.json["skins"][node["skin"]]
            bones = world[skin["joints"]] @ self.array(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
            blended = sum(np.einsum("vk,vkij->vij", data[f"WEIGHTS_{n}"], bones[data[f"JOINTS_{n}"]]) for n in (0, 1))
        return np.matvec(blended[..., :3, :3], data["POSITION"]) + blended[..., :3, 3]


def pinhole_pixels(cameras, index, points):
    (fx, fy), (cx, cy) = cameras.focal[index], cameras.centre[index]
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    place = (cameras.rotation[index], cameras.translation[index])
    return cv2.projectPoints(points.astype(float), *place, matrix, None)[0][:, 0]


def test_glb_holds_everyone_with_their_detail_the_props_and_the_cameras_on_the_floor(gym, tmp_path):
    notes = Notes()
    (path,) = bodyfit.export(gym.out, tmp_path / "a.glb", progress=notes)
    assert not any(" mm " in message for message in notes.messages)
    glb = Glb(path)
    for name, fit in gym.fits.items():
        np.testing.assert_allclose(glb.vertices(name, ROW), gym.upright(fit.vertices(ROW)[0]), atol=1e-3)
    (prop,) = gym.fits["ann"].props
    expected = gym.upright(prop.placed(prop.mesh.vertices, ROW))
    np.testing.assert_allclose(glb.vertices("dumbbell", ROW), expected, atol=1e-5)
    assert np.ptp(glb.vertices("bo", ABSENT.start), axis=0).max() < 1e-6

    joints = gym.fits["ann"].joints[ROW]
    camera = glb.transforms(ROW)[glb.named["cam2"]]
    seen = (gym.upright(joints) - camera[:3, 3]) @ camera[:3, :3]
    lens = glb.json["cameras"][1]["perspective"]
    on_screen = seen[:, :2] / -seen[:, 2:] / np.tan(lens["yfov"] / 2) / (lens["aspectRatio"], -1)
    pixels = gym.cameras.centre[1] + on_screen * gym.cameras.size[1] / 2
    np.testing.assert_allclose(pixels, pinhole_pixels(gym.cameras, 1, joints), atol=0.01)
    assert len(trimesh.load_scene(path, process=False).geometry["ann"].faces) == len(gym.fits["ann"].faces)


def test_a_folder_of_scenes_has_each_person_alone_and_all_together_on_one_floor(gym, tmp_path):
    paths = bodyfit.export(gym.out, tmp_path, format="glb")
    assert sorted(path.name for path in paths) == ["ann+bo.glb", "ann.glb", "bo.glb"]
    alone, together = (Glb(tmp_path / "2 squats" / name) for name in ("bo.glb", "ann+bo.glb"))
    np.testing.assert_allclose(alone.vertices("bo", ROW), together.vertices("bo", ROW), atol=1e-6)
    notes = Notes()
    bodyfit.export(gym.out / "2 squats/bo.fit.npz", tmp_path / "bo.glb", progress=notes)
    assert "This take also has ann" in " ".join(notes.messages)
    assert "10 frames that the fit flagged" in " ".join(notes.messages)


@pytest.mark.parametrize(("name", "unit"), [("a.usd", "m"), ("a.usdz", "cm")])
def test_usd_skins_projects_and_validates_by_usds_own_code(gym, tmp_path, name, unit):
    stage = Usd.Stage.Open(str(*bodyfit.export(gym.out, tmp_path / name, unit=unit)))
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert any("Skel" in validator.GetMetadata().name for validator in validators)
    assert [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)] == []
    metres = UsdGeom.GetStageMetersPerUnit(stage)
    assert (metres, UsdGeom.GetStageUpAxis(stage)) == ({"m": 1, "cm": 0.01}[unit], "Y")
    assert (stage.GetTimeCodesPerSecond(), stage.GetEndTimeCode()) == (50, len(gym.fits["ann"]) - 1)

    take = stage.GetDefaultPrim()
    for person, fit in gym.fits.items():
        root = UsdSkel.Root(take.GetChild(person))
        cache = UsdSkel.Cache()
        cache.Populate(root, Usd.PrimDefaultPredicate)
        (binding,) = cache.ComputeSkelBindings(root, Usd.PrimDefaultPredicate)
        (skin,) = binding.GetSkinningTargets()
        points = UsdGeom.Mesh(skin.GetPrim()).GetPointsAttr().Get()
        assert skin.ComputeSkinnedPoints(
            cache.GetSkelQuery(binding.GetSkeleton()).ComputeSkinningTransforms(ROW), points
        )
        np.testing.assert_allclose(metres * np.array(points), gym.upright(fit.vertices(ROW)[0]), atol=1e-3)
    rows = (ABSENT.start - 1, ABSENT.start, ABSENT.stop)
    shown = [UsdGeom.Imageable(take.GetChild("bo")).ComputeVisibility(row) for row in rows]
    assert shown == ["inherited", "invisible", "inherited"]

    (prop,) = gym.fits["ann"].props
    mesh = UsdGeom.Mesh(take.GetChild("dumbbell"))
    placed = trimesh.transform_points(mesh.GetPointsAttr().Get(), np.transpose(mesh.ComputeLocalToWorldTransform(ROW)))
    np.testing.assert_allclose(metres * placed, gym.upright(prop.placed(prop.mesh.vertices, ROW)), atol=1e-5)

    joints = gym.fits["ann"].joints[ROW]
    frustum = UsdGeom.Camera(take.GetChild("cam2")).GetCamera(ROW).frustum
    projection = frustum.ComputeViewMatrix() * frustum.ComputeProjectionMatrix()
    on_screen = np.array([projection.Transform(Gf.Vec3d(*point / metres)) for point in gym.upright(joints)])[:, :2]
    pixels = (1 + on_screen * (1, -1)) * gym.cameras.size[1] / 2 - 0.5
    np.testing.assert_allclose(pixels, pinhole_pixels(gym.cameras, 1, joints), atol=0.01)


def test_khronoss_validator_passes_the_glb(gym, tmp_path):
    folder = os.environ.get("GLTF_VALIDATOR")
    if not folder:
        pytest.skip("GLTF_VALIDATOR does not name a folder where npm has installed gltf-validator")
    (path,) = bodyfit.export(gym.out, tmp_path / "a.glb")
    script = "require('gltf-validator').validateBytes(new Uint8Array(fs.readFileSync(process.argv[1])))"
    script += ".then(report => console.log(JSON.stringify(report.issues)))"
    issues = json.loads(subprocess.check_output(["node", "-e", script, path], cwd=folder))
    assert (issues["numErrors"], issues["numWarnings"]) == (0, 0), issues["messages"][:5]


IN_BLENDER = """
import sys, bpy, numpy
path, row = sys.argv[1], int(sys.argv[2])
bpy.ops.wm.read_factory_settings(use_empty=True)
scene = bpy.context.scene
scene.render.fps = 50
if path.endswith("glb"):
    bpy.ops.import_scene.gltf(filepath=path, disable_bone_shape=True)
elif path.endswith("usd"):
    bpy.ops.wm.usd_import(filepath=path)
else:
    bpy.ops.import_anim.bvh(filepath=path)
scene.frame_set(row + path.endswith("bvh"))
seen = {}
for thing in bpy.data.objects:
    posed = thing.evaluated_get(bpy.context.evaluated_depsgraph_get())
    seen[thing.name] = posed.matrix_world.translation
    if thing.type == "MESH":
        seen[thing.name.removesuffix("_body") + "/mesh"] = [posed.matrix_world @ v.co for v in posed.data.vertices]
    if thing.type == "ARMATURE":
        person = thing.name.removesuffix("_skeleton")
        seen |= {f"{person}/{bone.name}": posed.matrix_world @ bone.head for bone in posed.pose.bones}
numpy.savez(path + ".npz", **seen)
scene.frame_start, scene.frame_end = 0, row
bpy.ops.export_scene.fbx(filepath=path + ".fbx", bake_anim_use_all_actions=False, bake_anim_use_nla_strips=False,
                         bake_anim_simplify_factor=0)
"""


def in_blender(path):
    python = os.environ.get("BLENDER_PYTHON")
    if not python:
        pytest.skip("BLENDER_PYTHON does not name a Python that has Blender's bpy")
    subprocess.run([python, "-I", "-c", IN_BLENDER, path, str(ROW)], check=True)
    return {name: points @ TO_Z_UP for name, points in np.load(f"{path}.npz").items()}


@pytest.mark.parametrize("name", ["a.glb", "a.usd"])
def test_blender_imports_the_whole_take(gym, tmp_path, name):
    seen = in_blender(*bodyfit.export(gym.out, tmp_path / name))
    for person, fit in gym.fits.items():
        np.testing.assert_allclose(seen[f"{person}/head"], gym.upright(fit.joints[ROW, JOINT["head"]]), atol=1e-4)
        np.testing.assert_allclose(seen[f"{person}/mesh"], gym.upright(fit.vertices(ROW)[0]), atol=1e-3)
    (prop,) = gym.fits["ann"].props
    np.testing.assert_allclose(seen["dumbbell/mesh"], gym.upright(prop.placed(prop.mesh.vertices, ROW)), atol=1e-4)
    np.testing.assert_allclose(seen["cam2"], gym.upright(gym.cameras.positions[1]), atol=1e-4)


def test_blender_imports_the_bvh(gym, tmp_path):
    seen = in_blender(*bodyfit.export(gym.out, tmp_path / "bo.bvh", only="bo/*"))
    joints = [seen[f"bo/{name}"] for name in JOINT_NAMES]
    np.testing.assert_allclose(joints, gym.upright(gym.fits["bo"].joints[ROW]), atol=1e-4)


def test_blenders_fbx_of_a_glb_is_read_as_a_take(fitted_session, tmp_path):
    source = fitted_session / "squat/ann.fit.npz"
    in_blender(*bodyfit.export(source, tmp_path / "a.glb"))
    knee = read_motion_markers(tmp_path / "a.glb.fbx").markers.select(("LKNE", "LKNI")).positions.mean(1)
    expected = bodyfit.load(source).joints[: ROW + 1, JOINT["left_knee"]] @ TO_Z_UP
    assert np.linalg.norm(knee - expected, axis=1).max() < 0.03
