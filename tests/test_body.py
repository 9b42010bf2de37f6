import igl
import numpy as np
import pytest
import trimesh

from bodyfit.body import anthropometry
from bodyfit.body.hands import HAND_POINTS, hand_from_angles, hand_from_points
from bodyfit.body.keypoint_sets import BLAZEPOSE, KEYPOINT_SITES, MEDIAPIPE
from bodyfit.body.marker_sets import VICON_53, places_of_labels
from bodyfit.body.model import body_of
from bodyfit.body.sites import anchor_levers, named_sites, nearest_on_surface, proxy_levers, t_posed_sites
from bodyfit.body.skeleton import (
    JOINT,
    JOINT_NAMES,
    PARENTS,
    bone_joints,
    hinge_flexion,
    other_side,
    to_world,
    with_hands,
)
from bodyfit.body.skinning import (
    Pose,
    apply_levers,
    bone_orientations,
    hold_fingers,
    pose_points,
    t_pose,
    vertex_levers,
)
from bodyfit.geometry.rotations import from_axis_angle, transpose


def test_the_skeleton_is_smpl_h():
    assert len(JOINT_NAMES) == 52
    assert JOINT_NAMES[22:37:3] == ("left_index1", "left_middle1", "left_pinky1", "left_ring1", "left_thumb1")
    assert PARENTS[22:28].tolist() == [20, 22, 23, 20, 25, 26]
    assert PARENTS[37] == JOINT["right_wrist"] == 21


def test_the_mesh_and_the_proxy_are_closed(body):
    proxy = pose_points(body, proxy_levers(body, np.zeros(1)), t_pose())
    for vertices, faces in ((body.template[: body.vertex_count], body.faces), (proxy, body.proxy_faces)):
        mesh = trimesh.Trimesh(vertices, faces, process=False)
        assert mesh.is_volume
        assert mesh.volume * anthropometry.DENSITY == pytest.approx(anthropometry.mass(body, np.zeros(1)), rel=0.03)


def test_skinning_agrees_with_a_plain_kinematic_chain(body, rng):
    betas = rng.normal(size=20)
    local = from_axis_angle(rng.normal(0, 0.4, (52, 3)))
    pose = Pose(to_world(local), np.array([1.0, 2, 3]))
    shaped = body.shaped(betas)
    rest = shaped[-52:]
    t_posed = t_posed_sites(body, betas, JOINT_NAMES)
    joints = [pose.pelvis]
    for joint, parent in list(enumerate(PARENTS))[1:]:
        joints.append(joints[parent] + pose.world[parent] @ (t_posed[joint] - t_posed[parent]))
    turns = bone_orientations(pose.world, body.twist_axes) @ body.bind_turns
    expected = sum(
        body.skin_weights[:-52, bone, None] * ((shaped[:-52] - rest[joint]) @ turns[bone].T + joints[joint])
        for bone, joint in enumerate(bone_joints())
    )
    np.testing.assert_allclose(pose_points(body, vertex_levers(body, betas), pose), expected, atol=2e-5)


def test_the_bind_pose_gives_the_stored_mesh(body):
    pose = Pose(transpose(body.bind_turns[:52]), body.template[-52])
    np.testing.assert_allclose(
        pose_points(body, vertex_levers(body, np.zeros(1)), pose), body.template[:-52], atol=1e-4
    )


def test_zero_is_a_symmetric_y_up_t_pose_with_flat_hands(body):
    at = dict(zip(body.site_names, t_posed_sites(body, np.zeros(1), body.site_names), strict=True))
    for name, point in at.items():
        np.testing.assert_allclose(at[other_side(name)], point * (-1, 1, 1), atol=3e-3, err_msg=name)
    arm = np.array([at[f"left_{name}"] for name in ("shoulder", "elbow", "wrist", "middle1", "middle3")])
    assert np.ptp(arm[:, 1]) < 0.005
    assert (np.diff(arm[:, 0]) > 0).all()
    assert at["nose"][2] > at["head"][2] > at["left_back_head"][2]
    assert at["left_thumb3"][2] > at["left_index1"][2] > at["left_pinky1"][2]
    assert at["left_lateral_knee"][0] > at["left_knee"][0] > at["left_medial_knee"][0]
    assert at["left_toe_tip"][2] > at["left_second_metatarsal"][2] > at["left_ankle"][2] > at["left_heel"][2]


def test_the_helpers_keep_a_twisted_forearm_from_pinching(body):
    local = t_pose().world
    levers = vertex_levers(body, np.zeros(1))
    local[JOINT["left_elbow"]] = from_axis_angle(np.array([np.pi / 2, 0, 0]))
    world = to_world(local)
    straight, helped, unhelped = (
        trimesh.Trimesh(apply_levers(levers, bones), body.faces, process=False).volume
        for bones in (t_pose().world[bone_joints()], bone_orientations(world, body.twist_axes), world[bone_joints()])
    )
    assert 0 < straight - helped < 0.7 * (straight - unhelped)


def test_a_raised_arm_folds_the_shoulder_less_than_on_the_first_body(body):
    def sharpest_folds(own):
        local = t_pose().world
        local[[JOINT["left_collar"], JOINT["left_shoulder"]]] = from_axis_angle(np.array([[0, 0, 0.3], [0, 0.3, 0.7]]))
        vertices = pose_points(own, vertex_levers(own, np.zeros(1)), Pose(to_world(local), np.zeros(3)))
        mesh = trimesh.Trimesh(vertices, own.faces, process=False)
        spokes = body.template[mesh.face_adjacency_edges[:, 0]] - body.template[JOINT["left_shoulder"] - len(JOINT)]
        return np.sort(mesh.face_adjacency_angles[(np.linalg.norm(spokes, axis=1) < 0.1) & (spokes[:, 1] > 0)])[-5:]

    assert sharpest_folds(body).mean() < sharpest_folds(body_of("anny")).mean() / 2


def test_each_shipped_body_is_found_by_its_label_and_its_identity(body):
    first = body_of("anny")
    assert first.identity != body.identity
    for own in (first, body):
        assert body_of(own.label) is body_of(own.identity) is own
    np.testing.assert_array_equal(first.shaped(np.ones(9))[: -len(JOINT)], body.shaped(np.ones(9))[: -len(JOINT)])


def test_held_fingers_give_the_same_mesh(body, priors, rng):
    local = from_axis_angle(rng.normal(0, 0.3, (22, 3)))
    hand = priors.hand.examples[5]
    levers = vertex_levers(body, np.zeros(1))
    whole = pose_points(body, levers, Pose(to_world(with_hands(local, hand)), np.zeros(3)))
    held = pose_points(body, hold_fingers(levers, hand), Pose(to_world(local), np.zeros(3)))
    np.testing.assert_allclose(held, whole, atol=1e-5)


def test_nearest_places_on_the_skin_agree_with_libigl(body, rng):
    vertices = body.template[:-52].astype(float)
    points = vertices[rng.choice(len(vertices), 300)] + rng.normal(0, 0.008, (300, 3))
    found = np.linalg.norm(nearest_on_surface(vertices, body.faces, points).blend(vertices) - points, axis=1)
    expected = np.sqrt(igl.point_mesh_squared_distance(points, vertices, body.faces.astype(np.int64))[0])
    assert np.percentile(np.abs(found - expected), 99) < 1e-4


def test_every_label_and_keypoint_has_a_site(body):
    assert len(set(places_of_labels(VICON_53).values()) & set(body.site_names)) == 53
    assert {KEYPOINT_SITES[name].site for name in KEYPOINT_SITES} <= set(body.site_names)
    assert places_of_labels(["l.asi", "R_Idx3", "wand"]) == {"l.asi": "left_asis", "R_Idx3": "right_index3_back"}
    # BlazePose's own numbering.
    assert [BLAZEPOSE[index] for index in (0, 3, 4, 7, 11, 16, 23, 28, 32)] == [
        *("nose", "left_eye_outer", "right_eye_inner", "left_ear", "left_shoulder"),
        *("right_wrist", "left_hip", "right_ankle", "right_foot_index"),
    ]
    assert (MEDIAPIPE[33], MEDIAPIPE[41], len(MEDIAPIPE)) == ("left_hand_wrist", "left_hand_index_tip", 75)


def test_a_hand_pose_is_found_again_from_its_points(body, rng):
    hand = hand_from_angles(body, rng.uniform(0, 1.2, (5, 3)), rng.normal(0, 0.1, 5))
    levers = anchor_levers(body, np.zeros(1), named_sites(body, [f"right_{name}" for name in HAND_POINTS]))

    def points(hand):
        return pose_points(body, levers, Pose(to_world(with_hands(t_pose().world[:22], hand)), np.zeros(3)))

    turned = 1.3 * points(hand) @ from_axis_angle(np.array([1.0, 2, 0.5]))
    np.testing.assert_allclose(points(hand_from_points(body, turned[None])[0]), points(hand), atol=2e-3)
    assert points(hand)[HAND_POINTS.index("middle_tip"), 1] < points(hand)[0, 1] - 0.02


def test_knees_bend_back_and_elbows_forward():
    local = t_pose().world
    for name, turn in {"left_knee": (1, 0, 0), "left_elbow": (0, -1, 0), "right_elbow": (0, -1, 0)}.items():
        local[JOINT[name]] = from_axis_angle(np.array(turn, float))
    np.testing.assert_allclose(hinge_flexion(local), [1, 0, 1, -1], atol=1e-6)
