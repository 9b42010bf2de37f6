"""A skeleton gives the same body whatever its zero pose and its joints' own axes."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated
from scipy.spatial.transform import Rotation

import bodyfit
from bodyfit.calibration.models.humanoid import match_joints, standing_axes
from bodyfit.calibration.models.motion_files import read_motion
from bodyfit.calibration.models.rest_pose import from_rest_pose
from bodyfit.calibration.models.virtual_markers import virtual_markers
from bodyfit.io.bvh import parse_bvh, read_bvh


@pytest.fixture(scope="module")
def motion(tmp_path_factory):
    (path,) = bodyfit.export(simulated("burpee")[1], tmp_path_factory.mktemp("bvh") / "a.bvh", fps=10)
    return read_bvh(path)


def reoriented(motion, changes):
    """The same joint positions from other zero orientations: world rotations G C, and offsets in the new axes."""
    turns = motion.turns @ changes
    parents = motion.parents[1:]
    rotations = np.concatenate([turns[:, :1], turns[:, parents].mT @ turns[:, 1:]], axis=1)
    offsets = np.r_[motion.offsets[:1], np.einsum("nba,nb->na", changes[parents], motion.offsets[1:])]
    other = replace(motion, rotations=rotations, offsets=offsets)
    np.testing.assert_allclose(other.positions, motion.positions, atol=1e-6)
    return other


def at_random(motion, seed):
    return reoriented(motion, Rotation.random(len(motion.names), rng=seed).as_matrix())


def apart_mm(body, first, second):
    a, b = (virtual_markers(body, from_rest_pose(motion)).markers.positions for motion in (first, second))
    return 1000 * np.linalg.norm(a - b, axis=-1)


def test_any_zero_pose_and_joint_axes_give_the_same_markers_and_nearly_those_of_a_t_pose(body, motion):
    assert from_rest_pose(motion) is motion
    crouched = reoriented(motion, motion.turns[len(motion.turns) // 4].mT)
    assert apart_mm(body, at_random(motion, 0), at_random(motion, 1)).max() < 0.1
    assert apart_mm(body, at_random(motion, 0), crouched).max() < 0.1
    assert apart_mm(body, motion, crouched).mean() < 10
    assert "estimated" in virtual_markers(body, from_rest_pose(crouched)).notes[0]


def fbx_text(motion):
    """In ASCII and metres, with a key in every frame. Ten frames make a second."""
    count = len(motion.rotations)
    ticks = ",".join(str(4618615800 * frame) for frame in range(count))
    objects = [
        'AnimationStack: 1, "AnimStack::a", "" { Properties70: {',
        f'P: "LocalStart", "KTime", "Time", "", 0\nP: "LocalStop", "KTime", "Time", "", {ticks.split(",")[-1]}\n}} }}',
        'AnimationLayer: 2, "AnimLayer::a", "" { }',
    ]
    links = ['C: "OO", 2, 1']
    for joint, (name, parent) in enumerate(zip(motion.names, motion.parents, strict=True)):
        node = 100 * (joint + 1)
        offset = f'P: "Lcl Translation", "Lcl Translation", "", "A", {",".join(map(str, motion.offsets[joint]))}'
        objects.append(f'Model: {node}, "Model::{name}", "LimbNode" {{ Properties70: {{\n{offset}\n}} }}')
        links.append(f'C: "OO", {node}, {100 * (parent + 1)}')
        curves = {"Rotation": Rotation.from_matrix(motion.rotations[:, joint]).as_euler("xyz", degrees=True)}
        curves |= {} if joint else {"Translation": motion.positions[:, 0]}
        for owner, (kind, values) in zip((node + 10, node + 20), curves.items(), strict=False):
            objects.append(f'AnimationCurveNode: {owner}, "AnimCurveNode::a", "" {{ }}')
            links += [f'C: "OO", {owner}, 2', f'C: "OP", {owner}, {node}, "Lcl {kind}"']
            for curve, (axis, column) in enumerate(zip("XYZ", values.T, strict=True), owner + 1):
                keys = [
                    f"KeyTime: *{count} {{ a: {ticks} }}",
                    f"KeyValueFloat: *{count} {{ a: {','.join(map(str, column))} }}",
                    "KeyAttrFlags: *1 { a: 4 }\nKeyAttrDataFloat: *4 { a: 0, 0, 0, 0 }",
                    f"KeyAttrRefCount: *1 {{ a: {count} }}",
                ]
                objects += [f'AnimationCurve: {curve}, "AnimCurve::", "" {{', *keys, "}"]
                links.append(f'C: "OP", {curve}, {owner}, "d|{axis}"')
    settings = ['P: "TimeMode", "enum", "", "", 14', 'P: "CustomFrameRate", "double", "Number", "", 10']
    settings.append('P: "UnitScaleFactor", "double", "Number", "", 100')
    head = ["; FBX 7.4.0 project file", "FBXHeaderExtension: { FBXVersion: 7400 }", "GlobalSettings: { Properties70: {"]
    return "\n".join([*head, *settings, "} }", "Objects: {", *objects, "}", "Connections: {", *links, "}", ""])


def test_an_fbx_with_any_joint_axes_gives_the_markers_that_a_bvh_does(body, motion, tmp_path):
    pytest.importorskip("ufbx", reason="the fbx extra is not installed")
    (tmp_path / "a.fbx").write_text(fbx_text(at_random(motion, 2)))
    pair = (read_motion(tmp_path / "a.fbx"), from_rest_pose(at_random(motion, 0)))
    np.testing.assert_allclose(*(virtual_markers(body, own).markers.positions for own in pair), atol=1e-3)


def test_a_zero_pose_with_the_arms_up_is_not_taken_for_a_rest_pose(body, motion):
    changes = np.tile(np.eye(3), (len(motion.names), 1, 1))
    joints = match_joints(motion)
    for side, sign in (("left", 1), ("right", -1)):
        arm = {joints[f"{side}_collar"]}
        for joint, parent in enumerate(motion.parents):
            arm |= {joint} if parent in arm else set()
        changes[list(arm)] = Rotation.from_euler("z", -sign * 90, degrees=True).as_matrix()
    assert apart_mm(body, motion, reoriented(motion, changes)).mean() < 10


def test_a_t_pose_in_the_first_frame_serves_at_any_heading(body, motion):
    rotations = motion.rotations.copy()
    rotations[0] = np.eye(3)
    rotations[0, 0] = Rotation.from_euler("y", 125, degrees=True).as_matrix()
    posed_first = replace(motion, rotations=rotations, located=motion.located[:, :1])
    assert apart_mm(body, posed_first, at_random(posed_first, 0)).max() < 0.5


@pytest.mark.parametrize(
    "pattern",
    [
        "Character1_{Side}{Part}",
        "CC_Base_{S}_{Part}",
        "Bip01 {S} {Part}",
        "DEF-{part}.{S}",
        "{s}_{part}_JNT",
        "Ann_{S}{Part}",
    ],
)
def test_joints_are_known_under_each_rigs_names(motion, pattern):
    def renamed(name):
        side, _, part = name.rpartition("_")
        return pattern.format(Side=side.title(), S=side[:1].upper(), s=side[:1], Part=part.title(), part=part)

    assert match_joints(replace(motion, names=tuple(map(renamed, motion.names)))) == match_joints(motion)


def test_position_channels_may_stand_for_offsets_and_the_count_of_frames_may_be_stale():
    text = """HIERARCHY ROOT a { OFFSET 0 0 0 CHANNELS 1 Zrotation JOINT b { OFFSET 0 0 0 CHANNELS 1 Yposition } }
    MOTION Frames: 1 Frame Time: 0.1 0 -40 90 -40"""
    motion = parse_bvh(text, "a.bvh")
    np.testing.assert_allclose([motion.rest[1], motion.positions[1, 1]], [[0, -40, 0], [40, 0, 0]], atol=1e-6)


def test_rokokos_rig_with_x_along_each_bone(data):
    """Its head is turned throughout, which only the squareness of its axes shows."""
    path = data / "formats/rokoko_jesse_dance.bvh"
    own = read_bvh(path)
    found = read_motion(path)
    joints = match_joints(found)
    trunk = [joints[name] for name in ("pelvis", "spine3", "neck", "head", "left_ankle", "right_ankle")]
    left = standing_axes(found)[0]
    in_own_axes = own.turns[0, trunk].mT @ found.turns[0, trunk] @ left
    np.testing.assert_allclose(np.abs(in_own_axes).max(1), 1, atol=0.01)
