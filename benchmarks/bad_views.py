"""What faulty views cost, and how well a rig is found among the markers, on simulated takes."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import fit_from_nothing, print_table

import bodyfit
from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.body.model import default_body
from bodyfit.body.skeleton import BODY_JOINT_COUNT
from bodyfit.body.skinning import Pose
from bodyfit.calibration.cameras.bundle import moved
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.take import no_markers
from bodyfit.evaluation import measures
from bodyfit.geometry.rotations import from_axis_angle, rotate, to_axis_angle
from bodyfit.io.c3d import write_c3d
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.simulation.animation import perform
from bodyfit.simulation.recording import Faults, random_subject, record

SEED = 2028
STANDARD = Faults()


def simulated(seed, seconds=8, fps=50, faults=STANDARD, turning=False, exercise="burpee"):
    body = default_body()
    rng = np.random.default_rng(seed)
    subject = random_subject(body, "s", faults, rng)
    poses = perform(body, np.array(subject.betas), exercise, seconds, fps, rng)
    if turning:  # Once round a circle of a metre across, as one would for a calibration.
        turns = from_axis_angle(np.outer(np.linspace(0, 2 * np.pi, len(poses.pelvis)), [0, 0, 1]))
        poses = Pose(turns[:, None] @ poses.world, rotate(turns, poses.pelvis + np.array([0.5, 0, 0])))
    return record(body, subject, "take", poses, fps, faults, rng)


def corrupted(take, kind, rng):
    pixels = take.views.pixels.copy()
    confidence = take.views.confidence.copy()
    third = slice(len(take) // 3, 2 * len(take) // 3)
    if kind == "left and right swapped for a third":
        for array in (pixels, confidence):
            array[third, 1] = array[third, 1][:, mirror_order(take.views.names)]
    elif kind == "someone else for a third":
        pixels[third, 1] = pixels[third, 1][::-1] + np.array([150, 20])
    elif kind == "bumped by 12 px throughout":
        pixels[:, 1] += (10, 7)
    elif kind == "bumped by 60 px throughout":
        pixels[:, 1] += (50, 33)
    elif kind == "four frames late throughout":
        pixels[4:, 1] = pixels[:-4, 1].copy()
        confidence[4:, 1] = confidence[:-4, 1].copy()
    elif kind == "noise of 40 px throughout":
        pixels[:, 1] += rng.normal(0, 40, pixels[:, 1].shape)
    elif kind == "gone":
        confidence[:, 1] = 0
    return replace(take, views=replace(take.views, pixels=pixels, confidence=confidence))


def corruption_rows(seeds):
    kinds = ("sound", "left and right swapped for a third", "someone else for a third", "four frames late throughout")
    kinds += ("bumped by 12 px throughout", "bumped by 60 px throughout", "noise of 40 px throughout", "gone")
    pairs = [simulated(seed) for seed in seeds]
    sound = {}
    for kind in kinds:
        row = {"camera 2": kind}
        for title, markers in (("with markers", True), ("views alone", False)):
            errors = []
            for take, truth in pairs:
                take = corrupted(take, kind, np.random.default_rng(0))
                fit, _ = fit_from_nothing(take if markers else replace(take, markers=no_markers(len(take))))
                errors.append(1000 * measures.joint_errors(fit, truth).mean())
            error = np.mean(errors)
            row[f"joints mm, {title}"] = f"{error:.2f} ({100 * (error / sound.setdefault(title, error) - 1):+.0f}%)"
        yield row


def bias_rows(seed):
    for title, faults in (
        ("standard", STANDARD),
        ("three times as large", Faults(body_keypoint_bias=0.045, hand_keypoint_bias=0.009)),
    ):
        take, truth = simulated(seed, faults=faults)
        row = {"the detector's bias": title}
        for name, own in (("markers alone", replace(take, views=None)), ("with views", take)):
            fit, _ = fit_from_nothing(own)
            body = 1000 * measures.joint_errors(fit, truth)[:, :BODY_JOINT_COUNT].mean()
            row[f"residual (body joints) mm, {name}"] = (
                f"{1000 * np.nanmean(measures.residuals(fit, take)):.2f} ({body:.1f})"
            )
        yield row


def rig_rows(seeds, root):
    """Markers at 120 Hz. The cameras run at 30 Hz, each from its own moment, and are calibrated in another frame."""
    for title, options in (
        ("going round", {"turning": True}),
        ("on the spot", {}),
        ("going round, lenses only", {"turning": True}),
    ):
        errors = []
        for seed in seeds:
            take, _ = simulated(seed, seconds=16, fps=120, **options)
            rng = np.random.default_rng(seed)
            views = take.views
            starts = rng.integers(100, 112, 4)
            points = np.concatenate([views.pixels, views.confidence[..., None]], axis=-1)
            write_keypoints(
                root / "k.npz",
                KeypointFile(np.stack([points[at : at + 1600 : 4, c] for c, at in enumerate(starts)]), 30),
            )
            write_c3d(root / "m.c3d", take.markers, take.fps)
            elsewhere = moved(views.cameras, from_axis_angle(rng.normal(size=3)), rng.normal(size=3))
            write_rig(root / "c.toml", Rig(elsewhere, views.camera_names, np.zeros(4)))
            given = {"cameras": root / "c.toml", "keypoints": root / "k.npz", "markers": root / "m.c3d"}
            rig, _ = bodyfit.calibrate(root / "out.toml", from_subject="lenses" in title, **given)
            turned = np.degrees(np.linalg.norm(to_axis_angle(rig.cameras.rotation.mT @ views.cameras.rotation), axis=1))
            middle = np.nanmean(take.markers.positions, axis=(0, 1))
            seen = [rotate(own.rotation, middle) + own.translation for own in (rig.cameras, views.cameras)]
            apart = 1000 * np.linalg.norm(rig.cameras.positions - views.cameras.positions, axis=1).mean()
            errors.append(
                (
                    1000 * np.linalg.norm(np.subtract(*seen), axis=1).mean(),
                    apart,
                    turned.mean(),
                    30 * np.abs(rig.offsets - starts / 120).max(),
                )
            )
        titles = ("at the subject, mm", "at the cameras, mm", "degrees", "worst offset, video frames")
        yield {"": title} | {
            name: f"{np.mean(own):.2f} ({max(own):.2f})"
            for name, own in zip(titles, zip(*errors, strict=True), strict=True)
        }


if __name__ == "__main__":
    print_table("One faulty camera of four", list(corruption_rows([SEED, SEED + 1])))
    print_table("A biased detector", list(bias_rows(SEED)))
    with tempfile.TemporaryDirectory() as scratch:
        print_table("A rig among the markers: mean (worst)", list(rig_rows(range(SEED, SEED + 4), Path(scratch))))
