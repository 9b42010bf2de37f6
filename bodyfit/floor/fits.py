"""A finished fit against its floor."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.skinning import Pose
from bodyfit.floor.contacts import Clearance, find_contacts
from bodyfit.floor.plane import Floor
from bodyfit.floor.skin import Lowest, Skin, skin_of


def with_floor(fit: Fit, floor: Floor) -> Fit:
    """The fit with this floor, and with what touches it."""
    if not floor.exists:
        return fit
    skin = skin_of(fit.body, fit.betas)
    fit = replace(fit, floor=floor.plane)
    blocks = [Clearance.of(skin, poses, lowest) for poses, lowest in lowest_in_blocks(fit, skin)]
    clearance = Clearance(*map(np.concatenate, zip(*blocks, strict=True)))
    return replace(fit, contact=find_contacts(clearance, floor, fit.fps))


def lowest_in_blocks(fit: Fit, skin: Skin) -> Iterator[tuple[Pose, Lowest]]:
    """The poses, and the skin's heights above the fit's floor, a block of frames at a time."""
    for block in frame_blocks(len(fit)):
        poses = fit.pose(block)
        yield poses, skin.lowest(poses, fit.floor)
