"""How near a fit is to its data, or to the truth. Lengths are in metres."""

import igl
import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar

from bodyfit.body.fit import Fit, blocks
from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.placement import place_subject
from bodyfit.body.sites import site_joints, vertex_normals
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.body.skinning import pose_points
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take
from bodyfit.collision.parts import GIVE, LIFT, PART_OF_JOINT
from bodyfit.geometry.projection import project


def spread_frames(fit: Fit, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, len(fit) - 1, count).round().astype(int))


def residuals(fit: Fit, take: Take) -> Float[np.ndarray, "T K"]:
    """From each marker's fixed site on the mesh to its recorded centre. NaN in gaps."""
    return np.concatenate(
        [np.linalg.norm(fit.markers[at] - take.markers.positions[at], axis=-1) for at in blocks(len(fit))]
    )


def longest_stray(fit: Fit, subject: Subject, take: Take, distance: float = 0.05) -> float:
    """The most seconds on end for which one limb's markers are, on average, over `distance` from their sites."""
    limbs = LIMB_OF_JOINT[site_joints(fit.body, [subject.markers[label].site for label in take.markers.labels])]
    misses, longest = np.ma.masked_invalid(residuals(fit, take)), 0
    for limb in range(len(LIMB_NAMES)):
        far = np.r_[False, (misses[:, limbs == limb].mean(1) > distance).filled(False), False]
        longest = max(longest, np.diff(np.flatnonzero(np.diff(far)))[::2].max(initial=0))
    return longest / fit.fps


def marker_surface(fit: Fit, take: Take, frames: np.ndarray) -> Float[np.ndarray, "frames K"]:
    """Each recorded marker's distance from the posed mesh, negative inside it. NaN in gaps."""
    markers = take.markers
    distances, faces = np.full((len(frames), len(markers.labels)), np.nan), fit.faces.astype(np.int64)
    for row, frame in zip(distances, frames, strict=True):
        vertices, seen = fit.vertices(frame)[0].astype(float), markers.seen[frame]
        if seen.any():
            points = markers.positions[frame, seen].astype(float)
            squared, nearest, closest = igl.point_mesh_squared_distance(points, vertices, faces)
            outward = vertex_normals(vertices, faces)[faces[nearest]].sum(1)
            row[seen] = np.copysign(np.sqrt(squared), ((points - closest) * outward).sum(1))
    return distances


def standoff_deviation(fit: Fit, subject: Subject, take: Take, frames: np.ndarray) -> float:
    """The mean of |distance from the mesh − stand-off| over the markers that are not on wands."""
    on_skin = [not subject.markers[label].wand for label in fit.marker_labels]
    return float(np.nanmean(np.abs(marker_surface(fit, take, frames)[:, on_skin] - subject.given.standoff)))


def reprojection(fit: Fit, subject: Subject, take: Take) -> Float[np.ndarray, "T C N"]:
    """Pixels from each keypoint's site to its detection. NaN where there is none. It may have unfitted cameras."""
    views = take.views
    assert views is not None
    levers = place_subject(fit.body, subject, take).levers[len(take.markers.labels) :]
    misses = np.empty(views.confidence.shape, np.float32)
    for block in blocks(len(fit)):
        pixels = project(views.cameras, pose_points(fit.body, levers, fit.pose(block)))
        misses[block] = np.where(
            views.confidence[block] > 0, np.linalg.norm(pixels - views.pixels[block], axis=-1), np.nan
        )
    return misses


def on_hands(take: Take) -> np.ndarray:
    return np.array([KEYPOINT_SITES[name].on_hand for name in take.keypoint_names], bool)


def joint_errors(fit: Fit, truth: Fit) -> Float[np.ndarray, "T J"]:
    """With no alignment."""
    return np.linalg.norm(fit.joints - truth.joints, axis=-1)


def vertex_errors(fit: Fit, truth: Fit, frames: np.ndarray) -> Float[np.ndarray, "frames V"]:
    """With no alignment."""
    return np.linalg.norm(fit.vertices(frames) - truth.vertices(frames), axis=-1)


def lag(fit: Fit, truth: Fit, farthest: int = 4) -> float:
    """The frames by which the fit is behind: the shift of the truth that best aligns their joints' velocities.

    Positions would confuse a shift in time with a steady error along the path.
    """
    velocity = CubicSpline(np.arange(len(truth) - 1), np.diff(truth.joints, axis=0))
    frames = np.arange(farthest, len(fit) - 1 - farthest)
    fitted = np.diff(fit.joints, axis=0)[frames]
    return float(
        minimize_scalar(lambda shift: ((fitted - velocity(frames - shift)) ** 2).sum(), bounds=(-farthest, farthest)).x
    )


def jitter(fit: Fit) -> float:
    """The joints' mean acceleration, in m/s²."""
    windows = (fit.joints[at.start : at.stop + 2] for at in blocks(len(fit)))
    total = sum(np.linalg.norm(np.diff(joints, 2, axis=0), axis=-1).mean(1).sum() for joints in windows)
    return float(total / max(len(fit) - 2, 1) * fit.fps**2)


def penetration(fit: Fit, frames: np.ndarray) -> Float[np.ndarray, " frames"]:
    """Cubic metres: area times depth, over the full mesh's vertices inside a part that they share no crease with."""
    faces = fit.faces.astype(np.int64)
    parts = PART_OF_JOINT[fit.body.point_joints[: fit.body.vertex_count]]
    volumes = np.zeros(len(frames))
    for row, frame in enumerate(frames):
        vertices = fit.vertices(frame)[0].astype(float)
        areas = np.bincount(faces.ravel(), igl.doublearea(vertices, faces).repeat(3) / 6)
        inside = igl.fast_winding_number(vertices, faces, vertices + LIFT * vertex_normals(vertices, faces)) > 0.5
        for part in np.unique(parts[inside]):
            others = faces[np.isfinite(GIVE[part, parts[faces]]).all(1)]
            suspects = np.flatnonzero(inside & (parts == part))
            within = suspects[igl.winding_number(vertices, others, vertices[suspects]) > 0.5]
            if len(within):
                volumes[row] += areas[within] @ np.sqrt(
                    igl.point_mesh_squared_distance(vertices[within], vertices, others)[0]
                )
    return volumes
