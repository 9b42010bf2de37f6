"""The motion of several people, in HUM4D's four kinds of take."""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import NamedTuple

import igl
import numpy as np
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import brentq

from bodyfit.body.model import Body
from bodyfit.body.sites import proxy_levers
from bodyfit.body.skinning import Pose, pose_points
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.simulation.animation import TO_Z_UP, on_the_spot
from bodyfit.simulation.exercises import HUDDLE, JUMP, RUN, SPIN, WALK

USUAL_SECONDS = 6.0
FLESH = 0.012
"""Metres by which people may press into each other."""
CHECKED_RATE = 8.0
"""Frames a second in which that is checked."""


class Role(NamedTuple):
    """What one person does."""

    keyframes: list
    place: np.ndarray
    """On the floor, as x + iy."""
    heading: np.ndarray
    """Radians from the x axis."""


def _jittering(number: int, turn: float, times: np.ndarray) -> Role:
    """Side by side, one spins, one jumps and one runs on the spot."""
    spinning = 2 * np.pi * times / 1.3 if number % 3 == 0 else np.zeros(len(times))
    return Role((SPIN, JUMP, RUN)[number % 3], np.exp(1j * turn) * np.full(len(times), 0.75), turn + spinning)


def _occlusion(number: int, turn: float, times: np.ndarray) -> Role:
    """They come together, huddle, and break apart."""
    radius = PchipInterpolator([0, 1.6, 4.4, 6], [1.1, 0.16, 0.16, 1.1])(times % 6)
    return Role(
        HUDDLE, np.exp(1j * (turn + 0.15 * np.sin(times))) * radius, turn + np.pi + 0.2 * np.sin(times + number)
    )


def _near_far(number: int, turn: float, times: np.ndarray) -> Role:
    """Abreast, they walk from the far side to within a metre of the first camera, and back."""
    place = -2 * np.cos(2 * np.pi * times / 12) + 0.15 * (number % 2) + 0.75j * (-1) ** number * ((number + 1) // 2)
    return Role(WALK, place, np.pi * np.cumsum(gaussian_filter1d(1.0 * (np.diff(times // 6, prepend=0) > 0), 40)))


def _identity_swap(number: int, turn: float, times: np.ndarray) -> Role:
    """They run one figure of eight, so that each passes between the others."""
    phase = 2 * np.pi * times / 4 + turn
    onward = 1.3 * np.cos(phase) + 1.1j * np.cos(2 * phase)
    return Role(RUN, 1.3 * np.sin(phase) + 0.55j * np.sin(2 * phase), np.unwrap(np.angle(onward)))


KINDS: dict[str, Callable[[int, float, np.ndarray], Role]] = {
    "jittering": _jittering,
    "occlusion": _occlusion,
    "near_far": _near_far,
    "identity_swap": _identity_swap,
}
"""Each gives a person's role from their number, their angle round the group in radians, and the frames' times."""


def perform_together(
    body: Body, shapes: Sequence[np.ndarray], kind: str, seconds: float | None, fps: float, rng: np.random.Generator
) -> list[Pose]:
    """Each person's poses in a group take, Z up, round the origin.

    Args:
        body: The body model.
        shapes: Each person's betas.
        kind: A key of `KINDS`.
        seconds: Its length. None is `USUAL_SECONDS`.
        fps: The frame rate.
        rng: For their sway.
    """
    times = np.arange(round((seconds or USUAL_SECONDS) * fps)) / fps
    everyone = []
    for number, betas in enumerate(shapes):
        keyframes, place, heading = KINDS[kind](number, 2 * np.pi * (number + 0.1) / len(shapes), times)
        lead = 0 if keyframes is HUDDLE else 0.13 * number  # Or they would all be in step.
        world, pelvis = on_the_spot(body, betas, keyframes, times + lead, rng)
        turns = from_axis_angle(np.outer(heading + np.pi / 2, [0, 0, 1])) @ TO_Z_UP
        path = np.column_stack([place.real, place.imag, pelvis[:, 1]])
        everyone.append(Pose((turns[:, None] @ world).astype(np.float32), path.astype(np.float32)))
    return _keep_apart(body, shapes, everyone, fps)


def _keep_apart(body: Body, shapes: Sequence[np.ndarray], everyone: list[Pose], fps: float) -> list[Pose]:
    """Spread out from their middle wherever they would press into each other by more than flesh yields."""
    count = len(everyone[0].pelvis)
    faces = body.proxy_faces.astype(np.int64)
    checked = np.linspace(0, count - 1, 2 + round(count / fps * CHECKED_RATE)).round().astype(int)
    checked = np.unique(checked)
    levers = [proxy_levers(body, betas) for betas in shapes]
    outward = np.array([pose.pelvis for pose in everyone]) * (1, 1, 0)
    outward -= outward.mean(0)

    def excess(spread: float, frame: int) -> float:
        meshes = [
            pose_points(body, of_person, pose.at(frame)) + spread * direction[frame]
            for of_person, pose, direction in zip(levers, everyone, outward, strict=True)
        ]
        return max((_deepest(a, b, faces) for a, b in permutations(meshes, 2)), default=0) - FLESH

    spreads = [brentq(excess, 0, 5, (frame,), 0.002) if excess(0, frame) > 0 else 0 for frame in checked]
    smooth = gaussian_filter1d(np.interp(np.arange(count), checked, spreads), fps / CHECKED_RATE / 2, mode="nearest")
    return [
        pose._replace(pelvis=(pose.pelvis + smooth[:, None] * direction).astype(np.float32))
        for pose, direction in zip(everyone, outward, strict=True)
    ]


def _deepest(points: Float[np.ndarray, "N 3"], mesh: Float[np.ndarray, "V 3"], faces: np.ndarray) -> float:
    """The depth of the point that is furthest inside a mesh, or zero."""
    points = points[((points > mesh.min(0)) & (points < mesh.max(0))).all(1)]
    if len(points):
        points = points[igl.fast_winding_number(mesh, faces, points) > 0.5]
    if not len(points):
        return 0.0
    return float(np.sqrt(igl.point_mesh_squared_distance(points, mesh, faces)[0].max()))
