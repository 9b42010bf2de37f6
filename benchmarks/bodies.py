"""How a calibrated subject follows a change of its take: a scale of 3% either way, a child's, and a short shank."""

import numpy as np
from common import DATA, print_table

import bodyfit
from bodyfit.body.anthropometry import hand_length, mass, stature
from bodyfit.body.model import body_of
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES

TAKES = ("cmu/cmu_dribble_shoot_basketball", "pig_pycgm/Movement_trial")
SHORTER = 0.05
LEFT_FOOT = ("LANK", "LHEE", "LTOE", "LMT5")


def calibrate(take: bodyfit.Take, positions: np.ndarray) -> tuple[float, np.ndarray]:
    """The stature, and the body's joints in the T-pose. From arrays, so that no stated size is used."""
    subject = bodyfit.fit_subject(bodyfit.Take(positions, take.labels, take.fps))
    body = body_of(subject.model)
    betas = np.array(subject.betas)
    return stature(body, betas), t_posed_sites(body, betas, JOINT_NAMES[:BODY_JOINT_COUNT])


def with_short_shank(take: bodyfit.Take) -> np.ndarray:
    """The left ankle's and foot's markers are moved toward the knee's."""
    knee, ankle = take.positions_of(["LKNE", "LANK"]).swapaxes(0, 1)
    upward = (knee - ankle) / np.linalg.norm(knee - ankle, axis=1, keepdims=True)
    return take.positions + np.where(np.isin(take.labels, LEFT_FOOT)[:, None], SHORTER * upward[:, None], 0)


def shanks(joints: np.ndarray) -> np.ndarray:
    ends = [[JOINT[f"{side}_{name}"] for side in ("left", "right")] for name in ("knee", "ankle")]
    return np.linalg.norm(joints[ends[0]] - joints[ends[1]], axis=1)


def marker_row(name: str) -> dict[str, str]:
    take = bodyfit.read_take(DATA / "markers" / f"{name}.c3d")
    height, joints = calibrate(take, take.positions)
    row = {"take": take.name}
    for scale in (1.03, 0.97, 0.75):
        scaled_height, scaled_joints = calibrate(take, scale * take.positions)
        apart = 1000 * np.linalg.norm(scaled_joints - scale * joints, axis=1)
        row[f"× {scale}"] = f"× {scaled_height / height:.3f}; {apart.mean():.1f} ({apart.max():.1f})"
    left, right = 1000 * (shanks(joints) - shanks(calibrate(take, with_short_shank(take))[1]))
    return row | {"shanks shortened, mm": f"{left:.0f} and {right:.0f}"}


def video_row() -> dict[str, str]:
    folder = DATA / "video/pose2sim_single"
    take = bodyfit.read_take(folder / "keypoints_mediapipe.npz", cameras=folder / "Calib_scene.toml")
    subject = bodyfit.fit_subject(take)
    body = body_of(subject.model)
    betas = np.array(subject.betas)
    soldiers = np.genfromtxt(DATA / "truth/anthropometry/ansur2.csv.gz", delimiter=",", names=True)
    usual = np.polyval(np.polyfit(soldiers["stature"], soldiers["handlength"], 1), 1000 * stature(body, betas))
    return {
        "body": f"{stature(body, betas):.2f} m, {mass(body, betas):.0f} kg",
        "hand, mm": f"{1000 * hand_length(body, betas):.0f}",
        "ANSUR II's at that stature, mm": f"{usual:.0f}",
    }


if __name__ == "__main__":
    print_table("Stature, and the joints' mm from the scaled ones: mean (most)", [marker_row(name) for name in TAKES])
    print_table("From keypoints in four videos", [video_row()])
