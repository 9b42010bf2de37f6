"""Where the named sites lie, as rays cast from inside the mean body in the T-pose (x left, y up, z forward).

The rules restate the anatomical descriptions of the marker sets and were checked on renders (`tools/show_sites.py`).
"""

import igl
import numpy as np

from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors
from bodyfit.body.skeleton import FINGERS, JOINT, JOINT_NAMES, other_side
from bodyfit.body.skinning import point_levers, pose_points, t_pose
from bodyfit.geometry.arrays import unit

OUT, UP, FRONT = np.eye(3)
IN, DOWN, BACK = -np.eye(3)
Ray = tuple[np.ndarray, np.ndarray]


def centre_rays(joints: dict[str, np.ndarray]) -> dict[str, Ray]:
    """The origin and direction of the ray for each site on the midline. `joints` are the left side's, in metres."""
    return {
        "head_top": (joints["head"] + 0.01 * FRONT, UP),
        "nose": (joints["head"] + 0.002 * UP, FRONT),
        "c7": (joints["neck"] + 0.005 * DOWN, BACK),
        "t10": (joints["spine2"] + 0.08 * UP, BACK),
        "sacrum": (joints["pelvis"] + 0.06 * UP, BACK),
        "jugular_notch": (joints["neck"] + 0.07 * DOWN, FRONT),
        "xiphoid": (joints["spine2"] + 0.085 * UP, FRONT),
    }


def left_rays(joints: dict[str, np.ndarray]) -> dict[str, Ray]:
    """The same for the left side's sites. The right side's are their mirror images."""

    def along(start: str, end: str, share: float) -> np.ndarray:
        return joints[start] + share * (joints[end] - joints[start])

    def height_of(name: str) -> np.ndarray:
        return joints[name] * (OUT + FRONT) + joints["foot"] * UP

    skull = joints["head"] + 0.075 * UP + 0.015 * FRONT
    eye = joints["head"] + 0.034 * UP
    rays = {
        "front_head": (skull, 1.1 * OUT + FRONT),
        "back_head": (skull + 0.015 * DOWN, 0.75 * OUT + BACK),
        "eye_inner": (eye + 0.018 * OUT, FRONT),
        "eye": (eye + 0.031 * OUT, FRONT),
        "eye_outer": (eye + 0.044 * OUT, FRONT),
        "ear": (joints["head"] + 0.02 * UP + 0.025 * FRONT, OUT),
        "mouth": (joints["head"] + 0.03 * DOWN + 0.024 * OUT, FRONT),
        "acromion": (joints["shoulder"] + 0.01 * IN + 0.005 * FRONT, UP),
        "front_shoulder": (joints["shoulder"] + 0.01 * IN, FRONT + 0.5 * UP),
        "back_shoulder": (joints["shoulder"] + 0.01 * IN, BACK + 0.5 * UP),
        "scapula": (joints["spine3"] + 0.09 * OUT + 0.055 * UP, BACK),
        "upper_arm": (along("shoulder", "elbow", 0.5), UP + 0.1 * BACK),
        "lateral_elbow": (joints["elbow"], UP + 0.3 * BACK),
        "medial_elbow": (joints["elbow"], DOWN + 0.2 * BACK),
        "forearm": (along("elbow", "wrist", 0.42), UP + 0.3 * BACK),
        "radial_wrist": (along("elbow", "wrist", 0.95), FRONT + 0.3 * UP),
        "ulnar_wrist": (along("elbow", "wrist", 0.95), BACK + 0.3 * UP),
        "hand_back": (0.4 * along("wrist", "index1", 0.88) + 0.6 * along("wrist", "middle1", 0.88), UP),
        "radial_hand": (along("wrist", "index1", 0.97), UP + 0.3 * FRONT),
        "ulnar_hand": (along("wrist", "pinky1", 0.97), UP + 0.3 * BACK),
        "asis": (joints["hip"] + 0.075 * UP + 0.03 * OUT, FRONT),
        "psis": (joints["pelvis"] + 0.07 * UP + 0.05 * OUT, BACK),
        "front_waist": (joints["hip"] + 0.06 * UP + 0.035 * OUT, FRONT),
        "side_waist": (joints["hip"] + 0.08 * UP + 0.015 * BACK, OUT),
        "back_waist": (joints["pelvis"] + 0.06 * UP + 0.075 * OUT, BACK),
        "lateral_thigh": (along("hip", "knee", 0.48), OUT + 0.1 * FRONT),
        "lateral_knee": (joints["knee"] + 0.004 * BACK, OUT),
        "medial_knee": (joints["knee"] + 0.004 * BACK, IN),
        "lateral_shank": (along("knee", "ankle", 0.5), OUT),
        "shin": (along("knee", "ankle", 0.42), OUT + 0.6 * FRONT),
        "lateral_ankle": (joints["ankle"], OUT + 0.2 * BACK),
        "medial_ankle": (joints["ankle"] + 0.008 * UP, IN),
        "heel": (height_of("ankle") + 0.02 * UP, BACK),
        "sole": (joints["ankle"] + 0.015 * BACK, DOWN),
        "second_metatarsal": (joints["foot"] + 0.02 * BACK + 0.012 * IN, UP),
        "first_metatarsal": (joints["foot"] + 0.005 * BACK + 0.025 * IN, IN + 0.8 * UP),
        "fifth_metatarsal": (joints["foot"] + 0.025 * BACK + 0.025 * OUT, OUT + 0.7 * UP),
        "toe_top": (joints["foot"] + 0.035 * FRONT + 0.018 * IN, UP),
        "toe_tip": (joints["foot"] + 0.018 * IN + 0.01 * DOWN, FRONT),
    }
    for finger in FINGERS:
        third = joints[f"{finger}3"]
        end = joints[f"{finger}_end"]
        nail_side = UP + FRONT if finger == "thumb" else UP
        rays[f"{finger}_tip"] = (end, end - third)
        rays[f"{finger}1_back"] = (joints[f"{finger}1"], nail_side)
        rays[f"{finger}2_back"] = (joints[f"{finger}2"], nail_side)
        rays[f"{finger}3_back"] = ((third + end) / 2, nail_side)
    return rays


def place_sites(body: Body) -> tuple[tuple[str, ...], Anchors]:
    """Every site's name and anchor. Each joint is a site too."""
    points = pose_points(body, point_levers(body, np.zeros(1), slice(None)), t_pose()).astype(float)
    joints = {name.removeprefix("left_"): points[body.vertex_count + JOINT[name]] for name in JOINT_NAMES}
    for finger in FINGERS:
        last_phalanx = body.skin_weights[: body.vertex_count, JOINT[f"left_{finger}3"]] > 0.9
        joints[f"{finger}_end"] = points[: body.vertex_count][last_phalanx].mean(0)
    rays = centre_rays(joints)
    for name, (origin, direction) in left_rays(joints).items():
        rays[f"left_{name}"] = (origin, direction)
        rays[other_side(f"left_{name}")] = (origin * (-1, 1, 1), direction * (-1, 1, 1))
    corners = [[body.vertex_count + joint] * 3 for joint in JOINT.values()]
    shares = [[1.0, 0, 0]] * len(corners)
    for name, (origin, direction) in rays.items():
        # In millimetres: libigl takes triangles under an absolute size for parallel to the ray.
        hits = igl.ray_mesh_intersect(1000 * origin + 1e-3, unit(direction), 1000 * points, body.faces)
        assert hits, f"the ray for {name} starts outside the body"
        # The last hit skips the hollows of the mouth and the eyes; below the head, the first stays on the same limb.
        face, _, u, v = hits[-1 if origin[1] > joints["neck"][1] + 0.03 else 0]
        corners.append(body.faces[face])
        shares.append([1 - u - v, u, v])
    return (*JOINT_NAMES, *rays), Anchors(np.array(corners), np.array(shares))
