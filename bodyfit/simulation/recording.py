"""What a lab would record of a known body, with the faults that real recordings have."""

from collections.abc import Sequence
from dataclasses import dataclass

import igl
import numpy as np
from jaxtyping import Bool, Float

from bodyfit.body.fit import Fit, TrackedPoses, fit_from_poses
from bodyfit.body.keypoint_sets import KEYPOINT_SITES, MEDIAPIPE
from bodyfit.body.marker_sets import VICON_53, places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites, bind_sites, offset_axes, site_normals
from bodyfit.body.sites import proxy_levers, site_joints
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_COUNT, PARENTS, to_local
from bodyfit.body.skinning import Pose, pose_points
from bodyfit.capture.subject import SEXES, Placement, Subject, Traits
from bodyfit.capture.take import Markers, TakeData, Views, no_markers
from bodyfit.floor.fits import with_floor
from bodyfit.floor.plane import Floor
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.projection import Cameras, look_at, project, to_camera
from bodyfit.geometry.rotations import rotate, to_6d, transpose

FLOOR = Floor(np.array([0.0, 0, 1, 0]), "+z", noise=0.001)
CAMERA_NAMES = ("cam1", "cam2", "cam3", "cam4")
BURIED_DEPTH = {"hand": 0.035, "eye": 0.04, "nose": 0.04, "mouth": 0.04, "ear": 0.06, "hip": 0.25}
"""A keypoint is hidden if the skin is further in front of it than this. The others may lie 0.12 m deep."""


@dataclass(frozen=True)
class Faults:
    """How imperfect a recording is. Lengths are in metres, and RMS in space unless said otherwise."""

    marker_misplacement: float = 0.015
    marker_noise: float = 0.001
    """Along each axis."""
    skin_motion: float = 0.005
    markers_missing: float = 0.03
    mean_gap_seconds: float = 0.3
    keypoint_noise_px: float = 3.0
    """Along each axis."""
    body_keypoint_bias: float = 0.015
    hand_keypoint_bias: float = 0.003
    keypoint_outliers: float = 0.03
    outlier_px: float = 40.0
    scan_noise: float = 0.002


def standard_cameras() -> Cameras:
    """Four 900 × 900 cameras, 4 m from the middle of the floor, with some barrel distortion."""
    angles = np.radians([40, 135, 220, 315])
    positions = np.column_stack([4 * np.cos(angles), 4 * np.sin(angles), [1.5, 1.6, 1.4, 1.7]])
    cameras = look_at(positions, np.array([0, 0, 1.05]), np.array([0, 0, 1]), 1100, (900, 900))
    return cameras._replace(distortion=np.tile([-0.15, 0.08, 0.001, -0.001, 0], (4, 1)))


def random_subject(body: Body, name: str, faults: Faults, rng: np.random.Generator) -> Subject:
    """A random adult with Vicon's 53 markers, each a little misplaced, and MediaPipe's keypoints, each biased.

    Args:
        body: The body model.
        name: Of the subject.
        faults: Gives the sizes of the misplacement and the biases.
        rng: For all of it.
    """
    mode = rng.integers(len(SEXES))
    deviates = rng.normal(size=len(body.sex_means[mode]))
    betas = body.sex_means[mode] + np.linalg.cholesky(body.sex_covariances[mode]) @ deviates
    sites = places_of_labels(VICON_53)
    normals = site_normals(body, list(sites.values()))
    slides = rng.normal(0, faults.marker_misplacement / np.sqrt(2), normals.shape)
    offsets = slides - normals * dot(slides, normals)[:, None] + Traits().standoff * normals

    def markers() -> list[Placement]:
        return [
            Placement(site=site, offset_mm=(1000 * offset).tolist())
            for site, offset in zip(sites.values(), offsets, strict=True)
        ]

    for _ in range(3):  # Back to the stand-off from the skin, which has curved away.
        bound = bind_sites(body, betas, markers())
        correction = bound.normals * (Traits().standoff - bound.standoffs)[:, None]
        offsets += rotate(transpose(offset_axes(body, list(sites.values()))), correction)
    keypoints = {}
    for keypoint in MEDIAPIPE:
        site, _, on_hand = KEYPOINT_SITES[keypoint]
        bias = rng.normal(0, (faults.hand_keypoint_bias if on_hand else faults.body_keypoint_bias) / np.sqrt(3), 3)
        keypoints[keypoint] = Placement(site=site, offset_mm=(1000 * bias).tolist())
    by_label = dict(zip(sites, markers(), strict=True))
    return Subject(
        name=name, model=body.name, sex=SEXES[mode], betas=betas.tolist(), markers=by_label, keypoints=keypoints
    )


def record(
    body: Body, subject: Subject, name: str, poses: Pose, fps: float, faults: Faults, rng: np.random.Generator
) -> tuple[TakeData, Fit]:
    """Record a motion with markers and with the four `standard_cameras`.

    Args:
        body: The body model.
        subject: The true shape and placements.
        name: Of the take.
        poses: The true motion, Z up, in metres.
        fps: Its rate.
        faults: The noise, gaps and outliers to add.
        rng: For those.

    Returns:
        The take, and the truth in the form of a fit.
    """
    markers = recorded_markers(body, subject, poses, fps, faults, rng)
    cameras = standard_cameras()
    proxies = pose_points(body, proxy_levers(body, np.array(subject.betas)), poses)
    points = recorded_keypoints(
        body, subject, poses, cameras, [Mesh(proxy, body.proxy_faces) for proxy in proxies], faults, rng
    )
    views = Views(cameras, CAMERA_NAMES, MEDIAPIPE, points[..., :2].copy(), points[..., 2].copy())
    return TakeData(name, fps, 1, Markers(tuple(subject.markers), markers), views), truth_of(body, subject, poses, fps)


def truth_of(body: Body, subject: Subject, poses: Pose, fps: float) -> Fit:
    """A true motion in the form of a fit, with every joint observed."""
    count = len(poses.pelvis)
    labels = tuple(subject.markers)
    take = TakeData("truth", fps, 1, no_markers(count).select(labels))
    track = TrackedPoses.of(poses, np.zeros(count, np.uint8), np.ones((count, JOINT_COUNT), bool))
    return with_floor(fit_from_poses(body, _bind(body, subject), take, track, "{}", "+z"), FLOOR)


def recorded_markers(
    body: Body, subject: Subject, poses: Pose, fps: float, faults: Faults, rng: np.random.Generator
) -> Float[np.ndarray, "T K 3"]:
    """The subject's markers in these poses, in metres, with skin motion and noise. NaN in gaps."""
    markers = pose_points(body, _bind(body, subject).levers[: len(subject.markers)], poses)
    markers = markers + _skin_motion(body, subject, poses, faults) + rng.normal(0, faults.marker_noise, markers.shape)
    markers[_gaps(markers.shape[:2], fps, faults, rng)] = np.nan
    return markers.astype(np.float32)


def recorded_keypoints(
    body: Body,
    subject: Subject,
    poses: Pose,
    cameras: Cameras,
    scenes: Sequence[Mesh],
    faults: Faults,
    rng: np.random.Generator,
) -> Float[np.ndarray, "T C N 3"]:
    """The subject's keypoints as a detector would give them: x and y in pixels, and a confidence. Zero if unseen.

    Args:
        body: The body model.
        subject: The true shape and placements.
        poses: The true motion.
        cameras: That see it.
        scenes: For each frame, all that can hide a keypoint, the subject's own body too.
        faults: The noise and outliers to add.
        rng: For those.
    """
    keypoints = pose_points(body, _bind(body, subject).levers[len(subject.markers) :], poses)
    pixels = project(cameras, keypoints)
    outliers = rng.random(pixels.shape[:-1]) < faults.keypoint_outliers
    pixels += rng.normal(size=pixels.shape) * np.where(outliers, faults.outlier_px, faults.keypoint_noise_px)[..., None]
    in_image = ((pixels >= 0) & (pixels < cameras.size[:, None])).all(-1) & (to_camera(cameras, keypoints)[..., 2] > 0)
    visible = in_image & ~_occluded(tuple(subject.keypoints), keypoints, cameras, scenes)
    confidence = rng.uniform(0.7, 1, visible.shape)[..., None]
    return (np.concatenate([pixels, confidence], axis=-1) * visible[..., None]).astype(np.float32)


def _bind(body: Body, subject: Subject) -> BoundSites:
    return bind_sites(body, np.array(subject.betas), list(subject.markers.values()), list(subject.keypoints.values()))


def _skin_motion(body: Body, subject: Subject, poses: Pose, faults: Faults) -> Float[np.ndarray, "T K 3"]:
    """Each marker shifts on its bone with the joints at that bone's ends, by a rule that is the subject's own."""
    rng = np.random.default_rng(np.abs(np.array(subject.betas) * 1e6).astype(int))
    joints = site_joints(body, [marker.site for marker in subject.markers.values()])
    neighbours = (np.arange(BODY_JOINT_COUNT) == joints[:, None]) | (PARENTS[:BODY_JOINT_COUNT] == joints[:, None])
    neighbours[:, 0] = False
    rule = rng.normal(size=(len(joints), BODY_JOINT_COUNT, 6, 3)) * neighbours[..., None, None]
    posture = to_6d(to_local(poses.world[:, :BODY_JOINT_COUNT]))
    shifts = np.einsum("tjf,kjfi->tki", posture - posture.mean(0), rule, optimize=True)
    # Taken about the take's mean pose and scaled within it, so that no calibration can absorb any of it.
    shifts *= faults.skin_motion / np.sqrt(dot(shifts, shifts).mean() + 1e-12)
    return rotate(poses.world[:, joints], shifts)


def _gaps(shape: tuple[int, ...], fps: float, faults: Faults, rng: np.random.Generator) -> Bool[np.ndarray, "T K"]:
    """Which samples are missing: runs of exponential length, until they make up the share asked for."""
    missing = np.zeros(shape, bool)
    wanted = faults.markers_missing * missing.size
    while wanted > 0:
        first = rng.integers(shape[0])
        length = 1 + int(rng.exponential(faults.mean_gap_seconds * fps))
        run = missing[first : first + length, rng.integers(shape[1])]
        wanted -= (~run).sum()
        run[:] = True
    return missing


def _occluded(
    names: Sequence[str], keypoints: Float[np.ndarray, "T N 3"], cameras: Cameras, scenes: Sequence[Mesh]
) -> Bool[np.ndarray, "T C N"]:
    buried = [next((depth for part, depth in BURIED_DEPTH.items() if part in name), 0.12) for name in names]
    origins = cameras.positions.repeat(keypoints.shape[1], axis=0)
    hidden = []
    for points, scene in zip(keypoints, scenes, strict=True):
        vertices = scene.vertices.astype(float)
        faces = scene.faces.astype(np.int64)
        tree = igl.AABB()
        tree.init(vertices, faces)
        toward = np.tile(points, (len(cameras.size), 1)) - origins
        face, distance, _ = tree.intersect_ray_first(vertices, faces, origins, unit(toward))
        in_front = np.where(face >= 0, np.linalg.norm(toward, axis=1) - distance, 0)
        hidden.append(in_front.reshape(-1, len(points)) > buried)
    return np.array(hidden)
