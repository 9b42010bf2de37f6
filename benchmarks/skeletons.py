"""The error of an estimated rest pose: CMU clips with each joint's axes turned at random, against the originals."""

import tarfile
from dataclasses import replace

import numpy as np
from common import DATA, cell, print_table
from scipy.spatial.transform import Rotation

from bodyfit.body.model import default_body
from bodyfit.body.skeleton import JOINT_NAMES
from bodyfit.calibration.models.humanoid import standing_axes
from bodyfit.calibration.models.rest_pose import from_rest_pose
from bodyfit.calibration.models.retarget import retarget
from bodyfit.calibration.models.virtual_markers import virtual_markers
from bodyfit.io.bvh import parse_bvh

PARTS = {
    "thighs, shanks, upper arms": ("hip", "knee", "shoulder"),
    "pelvis, spine, collars": ("pelvis", "spine1", "spine2", "spine3", "collar"),
    "hands": ("wrist",),
    "head": ("head",),
    "feet": ("ankle",),
}


def clips(step=25):
    with tarfile.open(DATA / "motion/cmu_bvh_8fps.tar.xz") as archive:
        for number, member in enumerate(archive):
            if number % step == 12 and member.name.endswith(".bvh"):
                yield parse_bvh(archive.extractfile(member).read().decode(), member.name)


def scrambled(motion, rng):
    changes = Rotation.random(len(motion.names), rng=rng).as_matrix()
    before = np.r_[np.eye(3)[None], changes[motion.parents[1:]]].mT
    return replace(motion, rotations=before @ motion.rotations @ changes, offsets=np.matvec(before, motion.offsets))


def errors(body, motion, rng):
    pair = (motion, from_rest_pose(scrambled(motion, rng)))
    truth, found = (standing_axes(own).T @ retarget(body, own).world for own in pair)
    degrees = np.degrees(Rotation.from_matrix(truth.mT @ found).magnitude()).mean(0)
    row = {}
    for part, names in PARTS.items():
        row[f"{part}, °"] = degrees[[name.split("_")[-1] in names for name in JOINT_NAMES[:22]]].mean()
    truth, found = (virtual_markers(body, own).markers.positions for own in pair)
    return row | {"virtual markers, mm": 1000 * np.linalg.norm(truth - found, axis=-1).mean()}


rng = np.random.default_rng(0)
rows = [errors(default_body(), motion, rng) for motion in clips()]
table = [
    {"clip": title} | {key: cell(np.percentile([row[key] for row in rows], percent)) for key in rows[0]}
    for title, percent in (("median", 50), ("90th percentile", 90))
]
print_table(f"Estimated rest poses, {len(rows)} clips", table)
