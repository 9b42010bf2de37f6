"""Smooth warps of the one SOMA shape into other builds.

Each bone is stretched along its length and widened across it, and carries its skin. Fat is added round the waist and
the hips. The displacement is then smoothed over the mesh, and the amount of flesh is solved for to meet a mass.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq

from scoreboard.soma.body import SomaBody

DENSITY = 985.0
"""Of a whole body, in kg/m³."""
LENGTH_SPREAD = 0.025
GIRTH_SPREAD = 0.03
"""How much one person's segment differs from that of another of the same build, as a share."""
SMOOTHING_STEPS = 12


class Build(NamedTuple):
    stature: float
    body_mass_index: float
    legs: float = 1.0
    """Their length against the trunk's, where SOMA's is 1. The arms follow them."""
    head: float = 1.0
    """Its size against the trunk's length."""
    belly: float = 0.5
    """The share of the fat that is on the belly. The rest is on the hips."""


class Segment(NamedTuple):
    start: str
    end: str
    flesh: float
    """How readily it widens with the body's mass."""


SEGMENTS = {
    "Hips": Segment("Hips", "Spine1", 0.8),
    "Spine": Segment("Hips", "Neck1", 0.9),
    "Chest": Segment("Hips", "Neck1", 0.7),
    "Neck": Segment("Neck1", "Head", 0.6),
    "Shoulder": Segment("{}Shoulder", "{}Arm", 0.6),
    "ForeArm": Segment("{}ForeArm", "{}Hand", 0.6),
    "Arm": Segment("{}Arm", "{}ForeArm", 1.0),
    "Hand": Segment("{}Hand", "{}HandMiddle2", 0.15),
    "Leg": Segment("{}Leg", "{}Shin", 0.9),
    "Shin": Segment("{}Shin", "{}Foot", 0.6),
    "Foot": Segment("{}Foot", "{}ToeEnd", 0.15),
    "Toe": Segment("{}Foot", "{}ToeEnd", 0.15),
    "": Segment("Head", "HeadEnd", 0.1),
}
"""A joint belongs to the first segment whose key is in its name. What is left is the head."""
LIMBS = ("Arm", "ForeArm", "Leg", "Shin")


def warp(body: SomaBody, build: Build, rng: np.random.Generator) -> SomaBody:
    """A person of this build, standing on y = 0. The generator gives them their own proportions."""
    lengths = dict(zip(SEGMENTS, np.exp(rng.normal(0, LENGTH_SPREAD, len(SEGMENTS))), strict=True))
    girths = dict(zip(SEGMENTS, np.exp(rng.normal(0, GIRTH_SPREAD, len(SEGMENTS))), strict=True))
    for limb in LIMBS:
        lengths[limb] *= build.legs
    lengths[""] *= build.head
    girths[""] *= build.head

    def with_flesh(flesh: float) -> SomaBody:
        stretches = np.array([_stretch(body, name, lengths, girths, flesh) for name in body.names])
        return _scale(_deform(body, stretches, max(flesh, 0) * _fat(body, build.belly)), build.stature)

    mass = build.body_mass_index * build.stature**2
    return with_flesh(brentq(lambda flesh: DENSITY * with_flesh(flesh).volume - mass, -0.5, 1, xtol=1e-3))


def _stretch(
    body: SomaBody, joint: str, lengths: dict[str, float], girths: dict[str, float], flesh: float
) -> Float[np.ndarray, "3 3"]:
    """The linear map of one joint's bone: its length's factor along the segment, and its girth's across."""
    key = next(key for key in SEGMENTS if key in joint)
    segment = SEGMENTS[key]
    side = "Right" if joint.startswith("Right") else "Left"
    direction = body.joint(segment.end.format(side)) - body.joint(segment.start.format(side))
    along = np.outer(direction, direction) / (direction @ direction)
    return lengths[key] * along + girths[key] * np.exp(segment.flesh * flesh) * (np.eye(3) - along)


def _fat(body: SomaBody, belly: float) -> Float[np.ndarray, "V 3"]:
    """The displacement, for one unit of flesh, of a swelling at the front of the waist and one round the hips."""
    outward = (body.vertices - body.joint("Spine1")) * [1, 0, 1]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    heights = body.vertices[:, 1]
    waist = np.exp(-(((heights - body.joint("Spine1")[1]) / 0.13) ** 2)) * (0.6 + 0.4 * outward[:, 2]) ** 2
    hips = np.exp(-(((heights - body.joint("LeftLeg")[1]) / 0.12) ** 2)) * (0.5 - 0.4 * outward[:, 2])
    thickness = 0.3 * belly * waist + 0.2 * (1 - belly) * hips
    facing_out = np.clip((body.normals * outward).sum(1), 0, 1)
    return (thickness * facing_out * (1 - body.moved_by("Arm", "Hand")))[:, None] * outward


def _deform(body: SomaBody, stretches: Float[np.ndarray, "J 3 3"], fat: Float[np.ndarray, "V 3"]) -> SomaBody:
    joints = body.joints.copy()
    for joint, parent in enumerate(body.parents[1:], 1):
        joints[joint] = joints[parent] + stretches[parent] @ (body.joints[joint] - body.joints[parent])
    shifts = joints - np.einsum("jab,jb->ja", stretches, body.joints)
    blends = (body.weights @ stretches.reshape(-1, 9)).reshape(-1, 3, 3)
    carried = np.einsum("vab,vb->va", blends, body.vertices) + body.weights @ shifts
    displacement = body.smooth(carried + fat - body.vertices, SMOOTHING_STEPS)
    return replace(body, vertices=body.vertices + displacement, joints=joints)


def _scale(body: SomaBody, stature: float) -> SomaBody:
    floor = np.array([0, body.vertices[:, 1].min(), 0])
    factor = stature / body.stature
    return replace(body, vertices=factor * (body.vertices - floor), joints=factor * (body.joints - floor))
