"""A fit as the coordinates of OpenSim's full-body model by Rajagopal et al. (2016).

That model has fewer degrees of freedom than a fit, and its hinges are oblique: the knee twists as it bends, and the
foot turns about a subtalar axis. Its coordinates are therefore found by inverse kinematics. For each limb, Gauss-Newton
steps from the ISB's angles minimise

    Σ_s  length_s² ‖swing_s‖² + width_s² twist_s²,

where swing and twist are the parts of the rotation from the model's segment s to the fit's, across and about its long
axis. Only directions enter, so the result holds for the model at any scale.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from bodyfit.biomechanics.angles import Angle, angles_between
from bodyfit.biomechanics.segments import MIRROR, segment_axes
from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.skeleton import JOINT, SIDES
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.euler import continuous_euler
from bodyfit.geometry.rotations import about_axis, from_small_vector, rotate, rotation_between

STEPS = 4
HIPS_IN_PELVIS = np.array([-0.0563, -0.0785, 0.0])
LEG_LENGTH = 0.808
"""Metres on the unscaled model: the middle of the hip centres from the pelvis's origin, and the thigh and shank."""


class Hinge(NamedTuple):
    """A turn about an axis of the right limb, as it lies when all coordinates are zero."""

    coordinate: str
    axis: Float[np.ndarray, " 3"]
    polynomial: tuple[float, ...] = (1, 0)
    """The turn as a function of the coordinate, in radians, with the highest power first."""


class Link(NamedTuple):
    """A segment of the model, and the hinges between it and the one before."""

    segment: str
    hinges: tuple[Hinge, ...]
    length: float
    width: float
    """Metres, which weight its misses."""
    long_axis: tuple[float, float, float] = (0, 1, 0)
    """In the fit's segment."""
    model_long_axis: tuple[float, float, float] | None = None
    """In the model's, where that differs: from its far end to its near one."""
    before_last_hinge: tuple[float, float, float] = (0, 0, 0)
    """A further part of that, which the last hinge does not turn. The radius begins beside the elbow's centre."""


class Limb(NamedTuple):
    """A ball joint on the trunk, and the links beyond it."""

    base: str
    ball: tuple[str, str, str]
    """The coordinates that turn its first link about Z, X and Y."""
    links: tuple[Link, ...]
    starts: dict[str, Angle]
    """Its hinges' coordinates, each with the ISB's angle that is nearest to it, or to its negative."""


def _joint_axes(*orientation: float) -> Float[np.ndarray, "3 3"]:
    """As rows: the x, y and z of a joint's frame with this `orientation` in the model's file. A pin turns about z."""
    return Rotation.from_euler("XYZ", orientation).as_matrix().T


_KNEE = _joint_axes(-1.6416, 1.4462, 1.5708)
_KNEE_HINGES = (
    Hinge("knee_angle", _KNEE[0]),
    Hinge("knee_angle", _KNEE[2], (0.010832, -0.025218, -0.032848, 0.0791, 0)),
    Hinge("knee_angle", _KNEE[1], (0.025166, -0.16948, 0.369499, 0)),
)
_ANKLE_HINGES = (
    Hinge("ankle_angle", _joint_axes(0.1759, -0.1052, 0.0187)[2]),
    Hinge("subtalar_angle", _joint_axes(-1.7682, 0.9062, 1.8196)[2]),
)
_ELBOW_HINGES = (
    Hinge("elbow_flex", _joint_axes(-0.0229, 0.228, 0.0052)[2]),
    Hinge("pro_sup", _joint_axes(-1.5688, 0.0564, 1.5361)[2]),
)
_WRIST_HINGES = (Hinge("wrist_flex", np.array([0.0, 0.0, 1.0])), Hinge("wrist_dev", np.array([1.0, 0.0, 0.0])))
LEG = Limb(
    "pelvis",
    ("hip_flexion", "hip_adduction", "hip_rotation"),
    (
        Link("thigh", (), 0.4, 0.15, model_long_axis=(0.0045, 0.408, 0.0017)),
        Link("shank", _KNEE_HINGES, 0.4, 0.1),
        Link("foot", _ANKLE_HINGES, 0.2, 0.08, long_axis=(1, 0, 0)),
        Link("toes", (Hinge("mtp_angle", _joint_axes(-np.pi, 0.6199, 0)[2]),), 0.01, 0.001, long_axis=(1, 0, 0)),
    ),
    {
        "knee_angle": Angle("knee_flexion"),
        "ankle_angle": Angle("ankle_dorsiflexion"),
        "subtalar_angle": Angle("ankle_inversion"),
        "mtp_angle": Angle("toe_extension", -1),
    },
)
ARM = Limb(
    "thorax",
    ("arm_flex", "arm_add", "arm_rot"),
    (
        Link("upper_arm", (), 0.3, 0.07, model_long_axis=(-0.0131, 0.2863, 0.0096)),
        Link(
            "forearm",
            _ELBOW_HINGES,
            0.25,
            0.05,
            model_long_axis=(0.0088, 0.2358, -0.0136),
            before_last_hinge=(0.0067, 0.013, -0.0261),
        ),
        Link("hand", _WRIST_HINGES, 0.01, 0.001),
    ),
    {
        "elbow_flex": Angle("elbow_flexion"),
        "pro_sup": Angle("forearm_pronation"),
        "wrist_flex": Angle("wrist_flexion"),
        "wrist_dev": Angle("wrist_ulnar_deviation"),
    },
)
SEGMENTS_USED = ("pelvis", "thorax", *(f"{side}_{link.segment}" for link in LEG.links + ARM.links for side in SIDES))


def rajagopal_coordinates(fit: Fit) -> dict[str, Float[np.ndarray, " T"]]:
    """The model's 39 coordinates in every frame, in the world of `fit.upright("+y")`.

    Returns:
        Degrees, except as OpenSim's own files have it: the pelvis's position is in metres, and the kneecaps'
        `knee_angle_r_beta` and `knee_angle_l_beta` are in radians.
    """
    axes = segment_axes(fit)
    isb_angles = angles_between(axes)
    coordinates = _ball_angles(("pelvis_tilt", "pelvis_list", "pelvis_rotation"), axes["pelvis"])
    coordinates |= zip(("pelvis_tx", "pelvis_ty", "pelvis_tz"), _pelvis_origin(fit, axes["pelvis"]).T, strict=True)
    lumbar = axes["pelvis"].mT @ axes["thorax"]
    coordinates |= _ball_angles(("lumbar_extension", "lumbar_bending", "lumbar_rotation"), lumbar)
    for limb in (LEG, ARM):
        for side in SIDES[::-1]:
            targets = np.stack([axes[limb.base].mT @ axes[f"{side}_{link.segment}"] for link in limb.links], axis=1)
            starts = np.radians([sign * isb_angles[f"{side}_{name}"] for name, sign, _ in limb.starts.values()]).T
            solved = _solve_limb(limb, MIRROR * targets if side == "left" else targets, starts)
            coordinates |= {f"{name}_{side[0]}": values for name, values in solved.items()}
    return coordinates | {f"knee_angle_{side}_beta": np.radians(coordinates[f"knee_angle_{side}"]) for side in "rl"}


def _ball_angles(names: tuple[str, str, str], rotations: Float[np.ndarray, "T 3 3"]) -> dict[str, np.ndarray]:
    return dict(zip(names, np.degrees(continuous_euler(rotations, "ZXY")).T, strict=True))


def _pelvis_origin(fit: Fit, pelvis_axes: Float[np.ndarray, "T 3 3"]) -> Float[np.ndarray, "T 3"]:
    """Where it puts the hip centres on the fit's, if the model is scaled by the length of the legs."""
    rotation, translation = fit.upright_transform("+y")
    legs = fit.joints[:, [[JOINT[f"{side}_{name}"] for side in SIDES] for name in ("hip", "knee", "ankle")]]
    scale = np.linalg.norm(np.diff(legs[0], axis=0), axis=-1).sum() / 2 / LEG_LENGTH
    return legs[:, 0].mean(1) @ rotation.T + translation - pelvis_axes @ (scale * HIPS_IN_PELVIS)


def _solve_limb(
    limb: Limb, targets: Float[np.ndarray, "T links 3 3"], starts: Float[np.ndarray, "T C"]
) -> dict[str, Float[np.ndarray, " T"]]:
    """A right limb's coordinates in degrees, for its segments' axes in its base's. `starts` are in radians."""
    balls = targets[:, 0].copy()
    hinges = starts.copy()
    for block in frame_blocks(len(targets)):
        for _ in range(STEPS):
            step = _gauss_newton_step(limb, balls[block], hinges[block], targets[block])
            balls[block] = from_small_vector(step[:, :3]) @ balls[block]
            hinges[block] += step[:, 3:]
    return _ball_angles(limb.ball, balls) | dict(zip(limb.starts, np.degrees(hinges).T, strict=True))


def _gauss_newton_step(
    limb: Limb,
    ball: Float[np.ndarray, "T 3 3"],
    hinges: Float[np.ndarray, "T C"],
    targets: Float[np.ndarray, "T links 3 3"],
) -> Float[np.ndarray, "T 3+C"]:
    """A small rotation of the ball joint, and then a change of each hinge's coordinate, in radians."""
    count = 3 + hinges.shape[1]
    posed = ball
    jacobian = np.tile(np.eye(3, count), (len(ball), 1, 1))
    normal = np.zeros((len(ball), count, count))
    gradient = np.zeros((len(ball), count, 1))
    for link, target in zip(limb.links, targets.swapaxes(0, 1), strict=True):
        before = posed
        for hinge in link.hinges:
            column = list(limb.starts).index(hinge.coordinate)
            turn = np.polyval(hinge.polynomial, hinges[:, column])
            slope = np.polyval(np.polyder(hinge.polynomial), hinges[:, column])
            jacobian[..., 3 + column] += slope[:, None] * rotate(posed, hinge.axis)
            before = posed
            posed = before @ about_axis(hinge.axis, np.cos(turn), np.sin(turn))
        along = posed @ np.array(link.model_long_axis or link.long_axis) + before @ np.array(link.before_last_hinge)
        aligned = rotation_between(posed @ np.array(link.long_axis), along) @ posed
        miss = np.cross(aligned, target, axis=1).sum(2, keepdims=True) / 2
        weights = link.length**2 * np.eye(3) + (link.width**2 - link.length**2) * _projector(along)
        weighted = jacobian.mT @ weights
        normal += weighted @ jacobian
        gradient += weighted @ miss
    return np.linalg.solve(normal, gradient)[..., 0]


def _projector(directions: Float[np.ndarray, "T 3"]) -> Float[np.ndarray, "T 3 3"]:
    return unit(directions)[:, :, None] * unit(directions)[:, None, :]
