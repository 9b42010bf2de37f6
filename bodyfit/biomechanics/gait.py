"""Gait events: the frames at which a foot meets the floor and leaves it."""

from typing import Literal, NamedTuple

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.body.skeleton import SIDES
from bodyfit.capture.fit import Status


class GaitEvent(NamedTuple):
    """A foot's strike or its lift-off."""

    frame: int
    """The row of the fit: for a strike the first with the foot down, and for a lift-off the first with it up."""
    side: str
    """Either "left" or "right"."""
    kind: Literal["foot_strike", "foot_off"]
    part: Literal["heel", "toe", "flat"]
    """What touches first, or leaves last. "flat" is both in one frame."""


def gait_events(fit: Fit) -> list[GaitEvent]:
    """The feet's strikes and lift-offs in order of time, from the fit's `contact`.

    A foot is down while its heel or its toe is. A change into or out of frames with no data is no event, since it is
    not known when it happened. A fit with no floor has none.
    """
    if not len(fit.contact_names):
        return []
    contact = dict(zip(fit.contact_names.tolist(), fit.contact.T, strict=True))
    has_data = (fit.status & Status.NO_DATA.value) == 0
    events = []
    for side in SIDES:
        heel = contact[f"{side}_heel"]
        toe = contact[f"{side}_toe"]
        down = heel | toe
        for frame in (1 + np.flatnonzero((down[1:] != down[:-1]) & has_data[1:] & has_data[:-1])).tolist():
            touching = frame if down[frame] else frame - 1
            kind: Literal["foot_strike", "foot_off"] = "foot_strike" if down[frame] else "foot_off"
            events.append(GaitEvent(frame, side, kind, _part(heel[touching], toe[touching])))
    return sorted(events)


def _part(heel: bool, toe: bool) -> Literal["heel", "toe", "flat"]:
    if heel and toe:
        return "flat"
    return "heel" if heel else "toe"
