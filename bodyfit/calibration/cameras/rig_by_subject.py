"""Where cameras stand and when they began, from a subject who moves in front of them."""

import numpy as np
from jaxtyping import Float
from scipy.ndimage import minimum_filter1d

from bodyfit.body.anthropometry import stature
from bodyfit.body.fit import Fit
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_sites, offset_turns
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
from bodyfit.geometry.tracks import between_frames

SAMPLED_FRAMES = 80
INDEPENDENT_FRAMES = 20
NOISE = 0.003
"""Of a keypoint, as a share of the focal length."""
FIT_ERROR_MM = 4.0
BONES = (("shoulder", "elbow"), ("elbow", "wrist"), ("hip", "knee"), ("knee", "ankle"), ("shoulder", "hip"))
WORST_ALIGNMENT = 0.1
FAR = 0.3
DELAY_STEP = 0.04
RIVAL_DELAYS = 12
SOON = 1.0


def placed_by_subject(found: Detections, body: Body, height: float | None) -> Rig:
    """Z up, from the floor beneath the subject. The scale is that of a person of `height`, or of the mean adult."""
    # In an exercise, a later repetition can pass for the same moment. The rays tell which it is.
    guesses = np.unique(
        [sync.by_speed(sync.lively(found)[1], found.rates, reach) for reach in (found.seconds / 2, SOON)], axis=0
    )
    found = min(
        (_in_any_frame(found, offsets) for offsets in guesses),
        key=lambda own: np.nan_to_num(misses(own), nan=np.inf).mean(),
    )
    cameras = found.rig.cameras
    offsets = found.rig.offsets
    times = found.shared_times(SAMPLED_FRAMES)
    joints = dict(
        zip(
            found.names,
            bundle.points_from(cameras, found.at_times(times)).swapaxes(0, 1),
            strict=True,
        )
    )

    pairs = [
        (f"{side}_{a}", f"{side}_{b}")
        for side in SIDES
        for a, b in BONES
        if {f"{side}_{a}", f"{side}_{b}"} <= joints.keys()
    ]
    lengths = np.array([known_median(np.linalg.norm(joints[a] - joints[b], axis=1), 0) for a, b in pairs])
    if not np.isfinite(lengths).any():
        raise InputError("no limb of the subject is seen by two cameras, so the rig has no scale.")
    usual = np.array([np.linalg.norm(np.subtract(*t_posed_sites(body, np.zeros(1), pair))) for pair in pairs])
    scale = (
        usual[np.isfinite(lengths)].sum() / np.nansum(lengths) * (height / stature(body, np.zeros(1)) if height else 1)
    )
    # Cameras are mounted level, so up is across all their x axes; the subject settles it if they all face one way.
    ends = [(joints[a] - joints[b]) for a, b in pairs if "elbow" not in a + b]
    standing = unit(np.nansum(np.concatenate(ends), axis=0))
    leaning = np.abs(cameras.rotation[:, :2] @ standing)
    on_its_side = leaning[:, 0] > leaning[:, 1] + 0.3
    level = cameras.rotation[np.arange(len(leaning)), on_its_side.astype(int)]
    up = unit(np.linalg.solve(level.T @ level + 0.02 * np.eye(3), standing))
    rotation = frame_from(up, level[0])[:, [1, 2, 0]].T
    points = scale * np.stack(list(joints.values()), axis=1) @ rotation.T
    floor = np.nanpercentile(np.fmin.reduce(points[..., 2], axis=1), 25) - 0.03
    cameras = bundle.moved(cameras, rotation, -np.r_[np.nanmean(points[..., :2], axis=(0, 1)), floor], scale)
    return found.rig._replace(cameras=cameras, offsets=offsets - np.median(offsets))


def among_markers(found: Detections, fit: Fit, rigid: bool) -> Rig:
    """In the frame and on the clock of a fit to markers. Unless the rig is `rigid`, each camera is moved by itself.

    A detector's points are not the body's, so each may be off its site by an amount that turns with its bone.
    """
    sites = [KEYPOINT_SITES[name] for name in found.names]
    placed = bind_sites(fit.body, fit.betas, [], [Placement(site=site.site) for site in sites])
    joints = placed.shows.argmax(1)
    used = np.flatnonzero((CARRIERS[joints] == joints) & fit.observed[:, joints].any(0))
    poses = fit.pose()
    sound = (fit.observed[:, joints[used]] & (fit.status == 0)[:, None])[..., None]
    points = np.where(sound, pose_points(fit.body, placed.levers[used], poses), np.nan)
    cameras, offsets = _roughly_among(found, used, points, fit.fps, rigid)

    detected = found.tracks[:, :, used]
    times = found.on_rig(offsets=offsets).shared_times(SAMPLED_FRAMES, len(fit) / fit.fps)
    frames = np.round((times - offsets[:, None]) * found.rates[:, None]).astype(int).clip(0, detected.shape[1] - 1)
    pixels = np.take_along_axis(detected, frames[..., None, None], axis=1)
    times = frames / found.rates[:, None] + offsets[:, None]
    rows = np.round(times * fit.fps).astype(int).clip(0, len(fit) - 1)
    turns = offset_turns(fit.body, placed, poses.at(rows.ravel()))[:, used].reshape(*pixels.shape[:3], 3, 3)
    spreads = np.hypot([sites[k].spread_mm for k in used], FIT_ERROR_MM)[:, None] / 1000
    count = len(offsets)
    middle = np.nanmean(points, axis=(0, 1))
    moves = 6 if rigid else 6 * count

    repeats = SAMPLED_FRAMES // INDEPENDENT_FRAMES

    def unpacked(x: np.ndarray) -> tuple[Cameras, np.ndarray]:
        turn = from_axis_angle(x[:3] / 10)
        now = (
            bundle.moved(cameras, turn, middle - turn @ middle + x[3:6] / 10)
            if rigid
            else bundle.nudged(cameras, x[:moves].reshape(-1, 6) / 10)
        )
        return now, x[moves : moves + count] / 10

    def residuals(x: np.ndarray) -> np.ndarray:
        now, later = unpacked(x)
        biases = x[moves + count :].reshape(-1, 3)
        where = between_frames(points, (times + later[:, None]) * fit.fps) + rotate(turns, biases * spreads)
        misses = np.stack([project(now.select([c]), own)[:, 0] for c, own in enumerate(where)]) - pixels
        # The biases' rows are repeated rather than weighted, or the robust loss would let them go.
        return np.r_[
            (misses / (NOISE * now.focal[:, None, None])).ravel(),
            np.tile(biases.ravel(), repeats),
        ]

    owners = np.r_[
        np.broadcast_to(np.arange(len(used))[:, None], pixels.shape).ravel(),
        np.tile(np.arange(len(used)).repeat(3), repeats),
    ]
    cameras, later = unpacked(bundle.solved(residuals, moves + count, 2.0, owners))
    return found.rig._replace(cameras=cameras, offsets=offsets + later)


def misses(found: Detections) -> Float[np.ndarray, " C"]:
    """Each camera's median, in pixels, from the points that they all triangulate."""
    times = found.shared_times(SAMPLED_FRAMES)
    return bundle.misses(found.rig.cameras, np.concatenate(found.at_times(times), axis=1))


def _in_any_frame(found: Detections, offsets: Float[np.ndarray, " C"]) -> Detections:
    tracks = sync.tracks_of(found.keypoints)
    rates = found.rates
    steady = [
        k
        for k, name in enumerate(found.names)
        if not KEYPOINT_SITES[name].on_hand or name.endswith(("wrist", "middle1"))
    ]
    times = found.on_rig(offsets=offsets).shared_times(SAMPLED_FRAMES)

    def sightings(delays: np.ndarray) -> bundle.Sightings:
        frames = (times - offsets[:, None]) * rates[:, None] - delays[:, None]
        return np.stack(
            [between_frames(track[:, steady], own).reshape(-1, 2) for track, own in zip(tracks, frames, strict=True)]
        )

    cameras = bundle.roughly_placed(found.rig.cameras, found.rig.names, sightings(0 * rates))
    cameras, delays = bundle.adjusted(cameras, sightings, NOISE * cameras.focal.mean())
    return found.on_rig(cameras=cameras, offsets=offsets + delays / rates)


def _roughly_among(
    found: Detections, used: np.ndarray, points: Float[np.ndarray, "M n 3"], fps: float, rigid: bool
) -> tuple[Cameras, np.ndarray]:
    """By the delay at which the triangulated keypoints lie best on the fit's, over the whole overlap."""
    rig = found.rig
    times = found.shared_times(SAMPLED_FRAMES)
    if len(rig.names) < 2:
        raise InputError("it takes two cameras to find their place among the markers.")
    seen = bundle.points_from(rig.cameras, found.at_times(times))[:, used]
    least_overlap = 0.5 * min(1, len(points) / fps / (np.ptp(times) + 1e-9))

    def laid_on(delay: float) -> tuple[float, Cameras]:
        target = between_frames(points, (times + delay) * fps)
        known = np.isfinite(seen[..., 0] + target[..., 0])
        overlap = known.any(1).mean()
        if overlap < least_overlap or known.sum() <= bundle.FEWEST_SHARED:
            return FAR, rig.cameras
        source = seen[known]
        target = target[known]
        scale = 1.0 if rigid else np.sqrt(target.var(0).sum() / source.var(0).sum())
        rotation, shift = align(scale * source, target, np.ones(len(source)))
        miss = np.linalg.norm(scale * source @ rotation.T + shift - target, axis=1).clip(0, FAR).mean()
        return miss * (1.2 - 0.2 * overlap), bundle.moved(rig.cameras, rotation, shift, scale)

    delays = np.arange(-times[-1], len(points) / fps - times[0], DELAY_STEP)
    coarse = np.array([laid_on(delay)[0] for delay in delays])
    # The repetitions of an exercise differ by less than one step's worth of motion, so each is looked at closely.
    dips = np.flatnonzero(coarse == minimum_filter1d(coarse, 5))
    near = delays[dips[np.argsort(coarse[dips])[:RIVAL_DELAYS]], None] + np.linspace(-1, 1, 17) * DELAY_STEP
    delay = min(near.ravel(), key=lambda delay: laid_on(delay)[0])
    miss, cameras = laid_on(delay)
    if miss > WORST_ALIGNMENT:
        raise InputError(
            "the keypoints and the markers never move alike. Check that they are of one take and one person."
        )
    return cameras, rig.offsets + delay
