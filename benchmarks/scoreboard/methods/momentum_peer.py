"""Momentum's calibration and tracking: `python momentum_peer.py IN.npz OUT.npz`.

`momentum.py` writes the one file and reads the other. This runs in Momentum's own environment, which has only NumPy
and SciPy. Lengths are in centimetres.
"""

import json
import sys
import time

import numpy as np
from pymomentum import camera, geometry, marker_tracking, skel_state_np

FOCAL = 1000
MOST_BONES = 8
"""That a skinned locator may follow."""

Arrays = dict[str, np.ndarray]


def build_character(given: Arrays, settings: dict) -> geometry.Character:
    joints = zip(given["joint_names"], given["parents"], given["turns"], given["offsets"], strict=True)
    skeleton = geometry.Skeleton([geometry.Joint(str(name), int(parent), *rest) for name, parent, *rest in joints])
    names = given["parameter_names"].tolist()
    character = geometry.Character("body", skeleton, geometry.ParameterTransform(names, skeleton, given["transform"]))
    mesh = geometry.Mesh(given["vertices"], given["faces"])
    character = character.with_mesh_and_skin_weights(mesh, geometry.SkinWeights.from_dense(given["skin_weights"]))
    limits = [geometry.ParameterLimit.create_minmax(names.index(name), *rest) for name, *rest in settings["limits"]]
    character = character.with_parameter_limits(limits)
    if settings["blend_shapes"]:
        shapes = geometry.BlendShape.from_tensors(given["vertices"], np.float32(given["blend_shapes"]))
        character = character.with_blend_shape(shapes)
    return character.with_locators(rigid_locators(given, settings)).with_skinned_locators(skinned_locators(given))


def skinned_locators(given: Arrays) -> list[geometry.SkinnedLocator]:
    locators = []
    for row, name in enumerate(given.get("skinned_names", [])):
        weights = given["skinned_weights"][row]
        bones = np.argsort(-weights)[: min(MOST_BONES, np.count_nonzero(weights > 0))].astype(np.int32)
        shares = weights[bones] / weights[bones].sum()
        point = given["skinned_points"][row]
        locators.append(geometry.SkinnedLocator(str(name), bones, shares, point, 1, given["skinned_standoffs"][row]))
    return locators


def rigid_locators(given: Arrays, settings: dict) -> list[geometry.Locator]:
    """`keypoint_hold` keeps each near its start."""
    return [
        geometry.Locator(
            str(name),
            int(given["rigid_bones"][row]),
            given["rigid_offsets"][row],
            weight=given["rigid_weights"][row],
            limit_origin=given["rigid_offsets"][row],
            limit_weight=np.full(3, settings["keypoint_hold"] / given["rigid_spreads"][row] ** 2, np.float32),
        )
        for row, name in enumerate(given.get("rigid_names", []))
    ]


def marker_frames(given: Arrays) -> list[list[geometry.Marker]]:
    names = [str(name) for name in (*given.get("skinned_names", []), *given.get("rigid_names", []))]
    hidden = np.isnan(given["tracks"][..., 0]).tolist()
    tracks = np.nan_to_num(given["tracks"]).astype(float)
    return [list(map(geometry.Marker, names, points, gaps)) for points, gaps in zip(tracks, hidden, strict=True)]


def camera_data(given: Arrays) -> list[marker_tracking.CameraKeypointData]:
    lens = camera.PinholeIntrinsicsModel(4 * FOCAL, 4 * FOCAL, FOCAL, FOCAL, 2 * FOCAL, 2 * FOCAL)
    data = []
    for number, eye_from_world in enumerate(given.get("eye_from_world", [])):
        frames = [
            [
                marker_tracking.KeypointObservation(index, np.float32(FOCAL * (point[:2] + 2)), point[2])
                for index, point in enumerate(frame, len(given["rigid_names"]) - len(frame))
                if point[2] > 0
            ]
            for frame in given["detections"][:, number]
        ]
        data.append(marker_tracking.CameraKeypointData(camera.Camera(lens, eye_from_world), frames))
    return data


def solver_options(settings: dict, stage: str) -> dict:
    """`loss_alpha` is 2 for least squares, and less for a robust loss."""
    return {
        "max_iter": int(settings[f"{stage}_iterations"]),
        "regularization": settings["damping"],
        "loss_alpha": settings["loss_alpha"],
    }


def calibration_config(settings: dict) -> marker_tracking.CalibrationConfig:
    """`mesh_weight` holds the markers to the skin, and `projection_weight` is that of the 2D keypoints."""
    return marker_tracking.CalibrationConfig(
        **solver_options(settings, "calibration"),
        calib_frames=int(settings["calibration_frames"]),
        major_iter=int(settings["calibration_rounds"]),
        calib_shape=bool(settings["blend_shapes"]),
        mesh_constraint_weight=settings["mesh_weight"],
        projection_weight=settings["projection_weight"],
    )


def track(character: geometry.Character, identity: np.ndarray, frames: list, settings: dict) -> np.ndarray:
    """Frame by frame with `smoothing`, and then the whole take at once with `refine_smoothing`, unless that is 0.

    Gaps of up to `gap_seconds` are interpolated.
    """
    gap_fill = marker_tracking.GapFillConfig()
    gap_fill.enabled = settings["gap_seconds"] > 0
    gap_fill.max_gap_frames = round(settings["gap_seconds"] * settings["fps"])
    gap_fill.max_gap_frames_stationary = max(gap_fill.max_gap_frames, round(1.1 * settings["fps"]))
    gap_fill.min_visible_frames = 0
    tracking = marker_tracking.TrackingConfig(**solver_options(settings, "tracking"), smoothing=settings["smoothing"])
    tracking.gap_fill_config = gap_fill
    unused = marker_tracking.CalibrationConfig()
    motion = marker_tracking.process_markers(character, identity, frames, tracking, unused, calibrate=False)
    if not settings["refine_smoothing"]:
        return motion
    refining = marker_tracking.RefineConfig(
        **solver_options(settings, "refine"), smoothing=settings["refine_smoothing"]
    )
    refining.gap_fill_config = gap_fill
    refining.mesh_constraint_weight = 0
    # refine_motion adds the identity to the motion, which already holds it.
    poses = np.where(character.parameter_transform.scaling_parameters, 0, motion)
    return marker_tracking.refine_motion(character, identity, poses, frames, refining)


def locator_positions(character: geometry.Character, states: np.ndarray) -> np.ndarray:
    """In each frame: the skinned locators, and then the rigid ones."""
    positions = [character.skin_skinned_locators(states)] if character.skinned_locators else []
    for locator in character.locators:
        offsets = np.tile(locator.offset, (len(states), 1))
        positions.append(skel_state_np.transform_points(states[:, locator.parent], offsets)[:, None])
    return np.hstack(positions)


def clocks() -> np.ndarray:
    return np.array([time.process_time(), time.perf_counter()])


def main() -> None:
    geometry.set_log_level(geometry.LogLevel.Error)
    given = dict(np.load(sys.argv[1]))
    settings = json.loads(str(given["settings"]))
    character = build_character(given, settings)
    frames = marker_frames(given)
    views = camera_data(given)

    start = clocks()
    identity, _, _ = marker_tracking.calibrate_markers(
        character, np.zeros(0, np.float32), frames, calibration_config(settings), camera_keypoint_data=views
    )
    if settings["blend_shapes"]:
        is_blend = np.asarray(character.parameter_transform.blend_shape_parameters)
        character = character.bake_blend_shape(identity[is_blend])
        identity = identity[~is_blend]
    calibrated = clocks()
    motion = track(character, identity, frames, settings)
    tracked = clocks()

    states = geometry.model_parameters_to_skeleton_state(character, motion)
    sizes = np.where(character.parameter_transform.scaling_parameters, identity, 0)
    bind_state = geometry.model_parameters_to_skeleton_state(character, sizes)
    np.savez(
        sys.argv[2],
        sites=locator_positions(character, states),
        joints=states[..., :3],
        vertices=character.skin_points(states[given["mesh_frames"]]),
        bind_vertices=character.skin_points(bind_state),
        bind_joints=bind_state[:, :3],
        seconds=[calibrated - start, tracked - calibrated],
    )


main()
