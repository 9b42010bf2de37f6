"""Detection, fits from raw video, and board calibration, on the real recordings."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, fitted_take, print_table, subject_of

import bodyfit
from bodyfit.body.anthropometry import mass, stature
from bodyfit.body.hands import finger_angles, finger_axes
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, SIDES
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.views import on_clock
from bodyfit.evaluation import measures
from bodyfit.geometry.arrays import known_median
from bodyfit.geometry.projection import project
from bodyfit.geometry.rotations import from_axis_angle, mirror_rotations
from bodyfit.geometry.triangulation import triangulate
from bodyfit.io.cameras import read_rig
from bodyfit.io.keypoints_npz import read_keypoints
from bodyfit.pipeline.sources import Source, read_any_keypoints

SINGLE = DATA / "video" / "pose2sim_single"
HANDS = DATA / "video" / "caliscope_hands"
VIDEOS = sorted(SINGLE.glob("*.mp4"))
LIMBS = [f"{side}_{name}" for name in ("shoulder", "elbow", "wrist", "knee", "ankle") for side in SIDES]


def as_recorded(file, cameras):
    """Frame for frame, with no repair and no shift in time."""
    return on_clock(Crowd.of(file, read_rig(cameras), lambda _: None).one(), 60, 100)


def in_space(views, names):
    return triangulate(views.cameras, views.pixels, views.confidence)[:, [views.names.index(name) for name in names]]


def by_the_others(views, own_share=0):
    """Each detection's distance from where the other cameras triangulate it."""
    errors = []
    cameras = np.arange(len(views.camera_names))
    for camera in cameras:
        points = triangulate(
            views.cameras, views.pixels, views.confidence * np.where(cameras == camera, own_share, 1)[:, None]
        )
        apart = np.linalg.norm(project(views.cameras, points)[:, camera] - views.pixels[:, camera], axis=-1)
        errors.append(np.where(views.confidence[:, camera] > 0, apart, np.nan))
    return np.stack(errors, axis=1)


def within_20_px(errors):
    return f"{100 * np.mean(known_median(errors[..., -42:].reshape(*errors.shape[:2], 2, 21), axis=-1) < 20):.0f}"


def detection_rows(root):
    began = time.perf_counter()
    bodyfit.detect(VIDEOS, root / "keypoints.npz", cameras=SINGLE / "Calib_scene.toml")
    speed = 400 / (time.perf_counter() - began)
    for name, path in (("bodyfit", root / "keypoints.npz"), ("plain crops", SINGLE / "keypoints_mediapipe.npz")):
        views = as_recorded(read_keypoints(path), SINGLE / "Calib_scene.toml")
        yield {
            "keypoints": name,
            "images/s": f"{speed:.0f}" if name == "bodyfit" else "",
            "hands detected %": f"{100 * np.mean(views.confidence[..., -42:] > 0):.0f}",
            "within 20 px of the other views %": within_20_px(by_the_others(views)),
            "of all four views %": within_20_px(by_the_others(views, own_share=1)),
        }


def fit_rows(root):
    for cameras in (SINGLE / "Calib_scene.toml", SINGLE / "Calib.qca.txt"):
        (outcome,) = bodyfit.fit_session((), root / cameras.name, videos=VIDEOS, cameras=cameras)
        fit = outcome.load()
        openpose = Source(name="", keypoints=SINGLE / "openpose_body25b", fps=60)
        reference = in_space(as_recorded(read_any_keypoints(openpose), cameras), LIMBS)
        mediapipe = in_space(as_recorded(read_keypoints(SINGLE / "keypoints_mediapipe.npz"), cameras), LIMBS)
        row = {"calibration": cameras.name}
        for name, points in (("fit", fit.joints[:, [JOINT[name] for name in LIMBS]]), ("MediaPipe", mediapipe)):
            row[f"{name} to OpenPose, mm"] = f"{1000 * np.nanmedian(np.linalg.norm(points - reference, axis=-1)):.1f}"
        yield row | {"body": f"{stature(fit.body, fit.betas):.2f} m, {mass(fit.body, fit.betas):.0f} kg"}


def close_hands_rows(root):
    videos = sorted(HANDS.glob("recordings/*/*.mp4"))
    (outcome,) = bodyfit.fit_session((), root / "hands", videos=videos, cameras=HANDS / "camera_array.toml")
    fit = outcome.load()
    take = fitted_take(outcome)
    errors = measures.reprojection(fit, subject_of(fit), take)[..., measures.on_hands(take)]
    joints = np.nanmedian(measures.hand_reprojection(fit, take.views))
    local = from_axis_angle(fit.poses[:, BODY_JOINT_COUNT:])
    angles = finger_angles(finger_axes(fit.body), np.concatenate([local[:, :15], mirror_rotations(local[:, 15:])]))
    flexion = np.degrees(angles[..., 0])
    aside = np.degrees(np.arcsin(np.abs(angles[..., 1])))
    ranges = [
        f"{flexion[:, n::3].min():.0f} to {flexion[:, n::3].max():.0f}, {aside[:, n::3].max():.0f}" for n in range(3)
    ]
    yield {
        "median px, at the subject's sites": f"{np.nanmedian(errors):.1f}",
        "at the mesh's joints": f"{joints:.1f}",
    } | dict(zip(("MCP °: flexion, sideways", "PIP", "DIP"), ranges, strict=True))


def lens_rows(root):
    folder = DATA / "calibration"
    published = read_rig(DATA / "calibration/pose2sim/Calib_scene.toml").cameras.focal
    rig, errors = bodyfit.calibrate(
        root / "lenses.toml", board="checker:4x7:60", intrinsics=folder / "pose2sim_checkerboard"
    )
    for (name, error), ours, theirs in zip(errors.items(), rig.cameras.focal, published, strict=True):
        yield {
            "camera": name,
            "RMS px": f"{error:.2f}",
            "focal, off by %": f"{100 * np.abs(ours / theirs - 1).max():.2f}",
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table("Detection in pose2sim_single", list(detection_rows(Path(scratch))))
        print_table("pose2sim_single from its videos, medians", list(fit_rows(Path(scratch))))
        print_table("caliscope_hands from its videos", list(close_hands_rows(Path(scratch))))
        print_table("Checkerboard against Calib_scene.toml", list(lens_rows(Path(scratch))))
