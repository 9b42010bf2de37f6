"""Which joint of a humanoid skeleton is which.

Only the hands, fingers, feet and head are found by name. The rest follows from the hierarchy.
"""

import re

import numpy as np
from jaxtyping import Float

from bodyfit.body.skeleton import SIDES
from bodyfit.capture.errors import InputError
from bodyfit.capture.motion import Motion
from bodyfit.geometry.rotations import frame_from

LIMB_CHAINS = (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))
FINGER_NAMES = {"THM": "thumb", "IDX": "index", "MDL": "middle|mid", "RNG": "ring", "PNK": "pinky|little"}


def chain_length(points: np.ndarray | list[np.ndarray]) -> float:
    """The summed lengths of the bones between consecutive joints."""
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


def lineage_of(motion: Motion, joint: int) -> list[int]:
    """From the root to the joint, without twist bones."""
    chain = [joint]
    while chain[-1] > 0:
        chain.append(int(motion.parents[chain[-1]]))
    return [link for link in reversed(chain) if not re.search("twist|roll", motion.names[link].lower())]


def match_joints(motion: Motion) -> dict[str, int]:
    """The skeleton's joint index for each of our joint names that it has.

    Raises:
        InputError: It lacks a hand, a foot or a head, or the file holds several skeletons.
    """
    endings = list(map(_endings, motion.names))

    def find(what: str, pattern: str) -> list[list[int]]:
        """The longest lineage, and any that rival it. A mesh or a handle of the same name hangs nearer the root."""
        named = {joint for joint, own in enumerate(endings) if any(re.fullmatch(pattern, name) for name in own)}
        lineages = sorted((lineage_of(motion, joint) for joint in sorted(named)), key=len, reverse=True)
        lineages = [lineage for lineage in lineages if len(lineage) > 2 and named.isdisjoint(lineage[:-1])]
        if not lineages:
            raise InputError(f"{motion.source}: no joint is named as the {what}. It takes a humanoid skeleton.")
        return [lineage for lineage in lineages if len(lineage) >= len(lineages[0]) - 2]

    def find_pair(what: str, pattern: str) -> list[list[list[int]]]:
        return [
            find(f"{side} {what}", f"({side}|{side[0]})({pattern})|({pattern})({side}|{side[0]})") for side in SIDES
        ]

    ends = [*find_pair("hand", "hand|wrist"), *find_pair("foot", "foot|ankle"), find("head", "head")]
    count = min(map(len, ends))
    if count > 1:
        raise InputError(f"{motion.source}: it holds {count} skeletons. Export each to a file of its own.")
    arms = [rivals[0] for rivals in ends[:2]]
    legs = [rivals[0] for rivals in ends[2:4]]
    head = ends[4][0]
    chest = max(set(arms[0]) & set(arms[1]))
    matched = {"pelvis": max(set(legs[0]) & set(legs[1]) & set(head)), "spine3": chest, "head": head[-1]}
    matched["neck"] = next((joint for joint in head if joint > chest), head[-1])
    for side, arm, leg in zip(SIDES, arms, legs, strict=True):
        for names, lineage in zip(LIMB_CHAINS, (leg, arm), strict=True):
            matched |= {f"{side}_{name}": joint for name, joint in zip(names, lineage[-3:], strict=True)}
        if len(arm) > 3 and arm[-4] != chest:
            matched[f"{side}_collar"] = arm[-4]
        matched |= {f"{side}_foot": int(toe) for toe in np.flatnonzero(motion.parents == leg[-1])[:1]}
    return matched


def _endings(name: str) -> list[str]:
    """A name's last three words, last two and last. A rig's or a character's own name may come before a joint's."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    words = words[:-1] if words and words[-1] in ("jnt", "joint", "bind", "bone") else words
    return ["".join(words[start:]) for start in range(len(words))][-3:]


def finger_chains(motion: Motion, wrist: int) -> dict[str, list[int]]:
    """Each finger's joints from the knuckle, up to three, without a metacarpal or a tip."""
    below = {wrist}
    chains = dict[str, list[int]]()
    for joint, (name, parent) in enumerate(zip(map(str.lower, motion.names), motion.parents, strict=True)):
        if parent in below:
            below.add(joint)
            for code, pattern in FINGER_NAMES.items():
                if re.search(pattern, name) and not re.search("meta|inhand|end|tip|nub", name):
                    chains.setdefault(code, []).append(joint)
    return {code: chain[:3] for code, chain in chains.items()}


def standing_axes(motion: Motion) -> Float[np.ndarray, "3 3"]:
    """The file's axes that are nearest to the resting skeleton's left, up and forward, as rows."""
    rest = {name: motion.rest[joint] for name, joint in match_joints(motion).items()}
    return nearest_axes(rest["left_hip"] - rest["right_hip"], rest["head"] - rest["pelvis"])


def nearest_axes(left: Float[np.ndarray, " 3"], up: Float[np.ndarray, " 3"]) -> Float[np.ndarray, "3 3"]:
    """The axis that is nearest to `left`, of those across the one nearest to `up`; that one; and forward. As rows."""
    axes = np.r_[np.eye(3), -np.eye(3)]
    vertical = axes[np.argmax(axes @ up)]
    level = axes[axes @ vertical == 0]
    return np.round(frame_from(level[np.argmax(level @ left)], vertical).T)
