"""Where cameras stand and when they began, from a subject who moves in front of them."""

import numpy as np
from jaxtyping import Float
from scipy.ndimage import minimum_filter1d

from bodyfit.body.anthropometry import stature
from bodyfit.body.fit import Fit
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_sites, offset_jacobians
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import CARRIERS, SIDES
from bodyfit.body.skinning import pose_points
from bodyfit.calibration.cameras import bundle, sync
from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Detections, Rig
from bodyfit.capture.subject import Placement
from bodyfit.geometry.arrays import known_median, unit
from bodyfit.geometry.procrustes import align
from bodyfit.geometry.projection import Cameras, project
from bodyfit.geometry.rotations import frame_from, from_axis_angle, rotate
from bodyfit.geometry.tracks import interpolate_track

SAMPLED_FRAMES = 80
INDEPENDENT_FRAMES = 20
NOISE = 0.003
"""Of a keypoint, as a share of the focal length."""
FIT_ERROR_MM = 4.0
"""Of a site on a fit to markers."""
BONES = (("shoulder", "elbow"), ("elbow", "wrist"), ("hip", "knee"), ("knee", "ankle"), ("shoulder", "hip"))
WORST_ALIGNMENT = 0.1
FAR = 0.3
"""Metres: the largest mean distance from keypoints to their sites that is accepted, and the cap on each."""
DELAY_STEP = 0.04
"""Seconds between the delays that are tried."""
RIVAL_DELAYS = 12
SOON = 1.0
"""Seconds within which cameras that are started by hand usually begin."""


BoneVectors = dict[tuple[str, str], Float[np.ndarray, "T 3"]]
"""From each bone's lower keypoint to its upper one, by the names of the upper and the lower."""


def calibrate_by_subject(detections: Detections, body: Body, height: float | None) -> Rig:
    """Find the cameras' poses and clock offsets from the subject's keypoints alone.

    Args:
        detections: The keypoints in each camera, with a rig whose lenses are calibrated.
        body: The body model, whose limb lengths set the scale.
        height: The subject's, in metres. None takes the mean adult's.

    Returns:
        The rig in metres, Z up, with its origin on the floor beneath the subject.

    Raises:
        InputError: The cameras see too little of the subject at the same time.
    """
    # In an exercise, a later repetition can pass for the same moment. The rays tell which it is.
    tracks = sync.limb_tracks(detections)[1]
    guesses = [sync.by_speed(tracks, detections.rates, reach) for reach in (detections.seconds / 2, SOON)]
    trials = [_relative_rig(detections, offsets) for offsets in np.unique(guesses, axis=0)]
    detections = min(trials, key=lambda trial: np.nan_to_num(misses(trial), nan=np.inf).mean())
    cameras = detections.rig.cameras
    offsets = detections.rig.offsets
    points = bundle.triangulate_points(cameras, detections.at_times(detections.shared_times(SAMPLED_FRAMES)))
    joints = dict(zip(detections.names, points.swapaxes(0, 1), strict=True))

    bones = [(f"{side}_{upper}", f"{side}_{lower}") for side in SIDES for upper, lower in BONES]
    vectors = {(upper, lower): joints[upper] - joints[lower] for upper, lower in bones if {upper, lower} <= set(joints)}
    scale = _scale_from_bones(vectors, body, height)
    rotation = _upright_rotation(vectors, cameras)
    points = scale * np.stack(list(joints.values()), axis=1) @ rotation.T
    floor = np.nanpercentile(np.fmin.reduce(points[..., 2], axis=1), 25) - 0.03
    origin = np.r_[np.nanmean(points[..., :2], axis=(0, 1)), floor]
    cameras = bundle.transform_cameras(cameras, rotation, -origin, scale)
    return detections.rig._replace(cameras=cameras, offsets=offsets - np.median(offsets))


def align_to_markers(detections: Detections, fit: Fit, rigid: bool) -> Rig:
    """Put a rig in the frame and on the clock of a fit to markers.

    It minimises the keypoints' reprojection error under a Cauchy loss. The unknowns are the cameras' poses, each one's
    delay, and each keypoint's bias: a detector's points are not the body's, so each may be off its site by an offset
    that turns with its bone.

    Args:
        detections: The keypoints in each camera, with the rig to start from.
        fit: Of the same take, to its markers.
        rigid: Whether the rig moves as a whole. Otherwise each camera moves by itself.

    Raises:
        InputError: There is one camera, or the keypoints and the markers never move alike.
    """
    sites = [KEYPOINT_SITES[name] for name in detections.names]
    bound = bind_sites(fit.body, fit.betas, [], [Placement(site=site.site) for site in sites])
    joints = bound.shows.argmax(1)
    used = np.flatnonzero((CARRIERS[joints] == joints) & fit.observed[:, joints].any(0))
    poses = fit.pose()
    sound = (fit.observed[:, joints[used]] & (fit.status == 0)[:, None])[..., None]
    points = np.where(sound, pose_points(fit.body, bound.levers[used], poses), np.nan)
    cameras, offsets = _align_with_markers(detections, used, points, fit.fps, rigid)

    detected = detections.tracks[:, :, used]
    times = detections.on_rig(offsets=offsets).shared_times(SAMPLED_FRAMES, len(fit) / fit.fps)
    frames = np.round((times - offsets[:, None]) * detections.rates[:, None]).astype(int).clip(0, detected.shape[1] - 1)
    pixels = np.take_along_axis(detected, frames[..., None, None], axis=1)
    times = frames / detections.rates[:, None] + offsets[:, None]
    rows = np.round(times * fit.fps).astype(int).clip(0, len(fit) - 1)
    turns = offset_jacobians(fit.body, bound, poses.at(rows.ravel()))[:, used].reshape(*pixels.shape[:3], 3, 3)
    spreads = np.hypot([sites[index].spread_mm for index in used], FIT_ERROR_MM)[:, None] / 1000
    camera_count = len(offsets)
    middle = np.nanmean(points, axis=(0, 1))
    pose_unknowns = 6 if rigid else 6 * camera_count

    repeats = SAMPLED_FRAMES // INDEPENDENT_FRAMES

    def unpack(x: np.ndarray) -> tuple[Cameras, np.ndarray]:
        if rigid:
            turn = from_axis_angle(x[:3] / 10)
            current = bundle.transform_cameras(cameras, turn, middle - turn @ middle + x[3:6] / 10)
        else:
            current = bundle.step_cameras(cameras, x[:pose_unknowns].reshape(-1, 6) / 10)
        return current, x[pose_unknowns : pose_unknowns + camera_count] / 10

    def residuals(x: np.ndarray) -> np.ndarray:
        current, delays = unpack(x)
        biases = x[pose_unknowns + camera_count :].reshape(-1, 3)
        targets = interpolate_track(points, (times + delays[:, None]) * fit.fps) + rotate(turns, biases * spreads)
        errors = (
            np.stack([project(current.select([camera]), seen_by_it)[:, 0] for camera, seen_by_it in enumerate(targets)])
            - pixels
        )
        # The biases' rows are repeated rather than weighted, or the robust loss would let them go.
        return np.r_[
            (errors / (NOISE * current.focal[:, None, None])).ravel(),
            np.tile(biases.ravel(), repeats),
        ]

    owners = np.r_[
        np.broadcast_to(np.arange(len(used))[:, None], pixels.shape).ravel(),
        np.tile(np.arange(len(used)).repeat(3), repeats),
    ]
    cameras, delays = unpack(bundle.solve_robustly(residuals, pose_unknowns + camera_count, 2.0, owners))
    return detections.rig._replace(cameras=cameras, offsets=offsets + delays)


def misses(detections: Detections) -> Float[np.ndarray, " C"]:
    """Each camera's median reprojection error in pixels, on the keypoints that they all triangulate."""
    times = detections.shared_times(SAMPLED_FRAMES)
    return bundle.misses(detections.rig.cameras, np.concatenate(detections.at_times(times), axis=1))


def _scale_from_bones(vectors: BoneVectors, body: Body, height: float | None) -> float:
    """The factor that gives the triangulated bones the summed length of a usual body's of this height."""
    lengths = np.array([known_median(np.linalg.norm(vector, axis=1), 0) for vector in vectors.values()])
    if not np.isfinite(lengths).any():
        raise InputError("no limb of the subject is seen by two cameras, so the rig has no scale.")
    usual = np.array([np.linalg.norm(np.subtract(*t_posed_sites(body, np.zeros(1), bone))) for bone in vectors])
    relative_height = height / stature(body, np.zeros(1)) if height else 1
    return usual[np.isfinite(lengths)].sum() / np.nansum(lengths) * relative_height


def _upright_rotation(vectors: BoneVectors, cameras: Cameras) -> Float[np.ndarray, "3 3"]:
    """The rotation to a world with Z up.

    Cameras are mounted level, so up is across all of their horizontal axes. The subject's trunk and legs settle it if
    the cameras all face one way, and tell which of them are on their sides.
    """
    trunk_and_legs = [vector for (upper, lower), vector in vectors.items() if "elbow" not in upper + lower]
    standing = unit(np.nansum(np.concatenate(trunk_and_legs), axis=0))
    leaning = np.abs(cameras.rotation[:, :2] @ standing)
    on_its_side = leaning[:, 0] > leaning[:, 1] + 0.3
    level = cameras.rotation[np.arange(len(leaning)), on_its_side.astype(int)]
    up = unit(np.linalg.solve(level.T @ level + 0.02 * np.eye(3), standing))
    return frame_from(up, level[0])[:, [1, 2, 0]].T


def _relative_rig(detections: Detections, offsets: Float[np.ndarray, " C"]) -> Detections:
    """The detections on a bundle-adjusted rig of any frame and scale, from a guess at the clock offsets in seconds."""
    tracks = sync.tracks_of(detections.keypoints)
    rates = detections.rates
    steady = [
        index
        for index, name in enumerate(detections.names)
        if not KEYPOINT_SITES[name].on_hand or name.endswith(("wrist", "middle1"))
    ]
    times = detections.on_rig(offsets=offsets).shared_times(SAMPLED_FRAMES)

    def sightings(delays: np.ndarray) -> bundle.Sightings:
        frames = (times - offsets[:, None]) * rates[:, None] - delays[:, None]
        return np.stack(
            [
                interpolate_track(track[:, steady], rows).reshape(-1, 2)
                for track, rows in zip(tracks, frames, strict=True)
            ]
        )

    cameras = bundle.initial_cameras(detections.rig.cameras, detections.rig.names, sightings(0 * rates))
    cameras, delays = bundle.adjust(cameras, sightings, NOISE * cameras.focal.mean())
    return detections.on_rig(cameras=cameras, offsets=offsets + delays / rates)


def _align_with_markers(
    detections: Detections, used: np.ndarray, points: Float[np.ndarray, "M n 3"], fps: float, rigid: bool
) -> tuple[Cameras, np.ndarray]:
    """First cameras and clock offsets: by the delay at which Procrustes best aligns the keypoints with the fit's."""
    rig = detections.rig
    times = detections.shared_times(SAMPLED_FRAMES)
    if len(rig.names) < 2:
        raise InputError("it takes two cameras to find their place among the markers.")
    triangulated = bundle.triangulate_points(rig.cameras, detections.at_times(times))[:, used]
    least_overlap = 0.5 * min(1, len(points) / fps / (np.ptp(times) + 1e-9))

    def align_at(delay: float) -> tuple[float, Cameras]:
        target = interpolate_track(points, (times + delay) * fps)
        known = np.isfinite(triangulated[..., 0] + target[..., 0])
        overlap = known.any(1).mean()
        if overlap < least_overlap or known.sum() <= bundle.FEWEST_SHARED:
            return FAR, rig.cameras
        source = triangulated[known]
        target = target[known]
        scale = 1.0 if rigid else np.sqrt(target.var(0).sum() / source.var(0).sum())
        rotation, shift = align(scale * source, target, np.ones(len(source)))
        miss = np.linalg.norm(scale * source @ rotation.T + shift - target, axis=1).clip(0, FAR).mean()
        return miss * (1.2 - 0.2 * overlap), bundle.transform_cameras(rig.cameras, rotation, shift, scale)

    delays = np.arange(-times[-1], len(points) / fps - times[0], DELAY_STEP)
    coarse = np.array([align_at(delay)[0] for delay in delays])
    # The repetitions of an exercise differ by less than one step's worth of motion, so each is looked at closely.
    minima = np.flatnonzero(coarse == minimum_filter1d(coarse, 5))
    fine_delays = delays[minima[np.argsort(coarse[minima])[:RIVAL_DELAYS]], None] + np.linspace(-1, 1, 17) * DELAY_STEP
    delay = min(fine_delays.ravel(), key=lambda delay: align_at(delay)[0])
    miss, cameras = align_at(delay)
    if miss > WORST_ALIGNMENT:
        raise InputError(
            "the keypoints and the markers never move alike. Check that they are of one take and one person."
        )
    return cameras, rig.offsets + delay
