"""The scoreboard's rows. To add one, write a function in `measures` and an entry here."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scoreboard import floor, measures, motion
from scoreboard.cases import Case


class Row(NamedTuple):
    title: str
    cases: str
    """The group, in each split, that it is taken on."""
    measure: Callable[[Case, measures.Fitter], float]
    of_sites: bool = False
    """It scores the markers' sites and not the mesh, so a method has its `site_settings`."""


_skin = measures.surface_error
_hands = partial(measures.surface_error, hands=True)
_gaps = measures.gap_error

ROWS = {
    "surface": Row("simulated: skin, from markers, mm", "adults", _skin),
    "surface-child": Row("simulated: a child's skin, from markers, mm", "children", _skin),
    "surface-scan": Row("simulated: skin, from markers and a scan, mm", "adults", partial(_skin, scan=True)),
    "surface-views": Row("simulated: skin, from markers and views, mm", "adults", partial(_skin, views=True)),
    "surface-video": Row("simulated: skin, from views, mm", "adults", partial(_skin, views=True, markers=False)),
    "surface-masks": Row(
        "simulated: skin, from views and masks, mm", "adults", partial(_skin, views=True, markers=False, masks=True)
    ),
    "hands": Row("simulated: hands, from markers, mm", "adults", _hands),
    "hands-views": Row("simulated: hands, from markers and views, mm", "adults", partial(_hands, views=True)),
    "stature-simulated": Row("simulated: stature, from markers, mm", "adults", measures.stature_error),
    "mass-simulated": Row("simulated: mass, from markers, kg", "adults", measures.mass_error),
    "unseen-markers": Row("real: unseen markers, mm", "withheld", measures.unseen_marker_error),
    "repeat-halves": Row("real: two halves of the markers, mm", "whole body", measures.halves_distance),
    "repeat-takes": Row("real: one person in two takes, mm", "pairs", measures.two_takes_distance),
    "stature": Row("real: stature, mm", "known size", measures.stature_error),
    "mass": Row("real: mass, kg", "known size", measures.mass_error),
    "gaps-none": Row("real: gaps, no filler, mm", "whole body", partial(_gaps, filler="none"), of_sites=True),
    "gaps-rigid": Row("real: gaps, the same filler, mm", "whole body", partial(_gaps, filler="rigid"), of_sites=True),
    "gaps-own": Row("real: gaps, each its own filler, mm", "whole body", partial(_gaps, filler="own"), of_sites=True),
    "camera-outline": Row("real: outline in an unseen camera, px", "video", measures.unseen_outline_error),
    "camera-hands": Row("real: hands in an unseen camera, px", "video", measures.unseen_hand_error),
    "tremor": Row("planted: lost of a 15 Hz tremor, %", "with a forearm", motion.tremor_lost, of_sites=True),
    "rebound": Row("planted: a 4 m/s rebound, mm", "with a forearm", motion.rebound_error, of_sites=True),
    "heel-peak": Row("real: a heel's peak acceleration, %", "impacts", motion.heel_peak_error),
    "unseen-shake": Row("real: shaking without markers, times the pelvis's", "without arms", motion.unseen_shake),
    "video-jitter": Row("real: acceleration from views, m/s²", "video", motion.video_jitter),
    "floor-depth": Row("real: deepest vertex in the floor, mm", "on the floor", floor.deepest_in_floor),
    "floor-stance": Row("real: a loaded foot off the floor, mm", "force plates", floor.stance_height),
    "floor-wander": Row("real: wander of a planted foot, mm", "standing", floor.wander),
    "contact-timing": Row("real: touch-down and lift-off, ms", "force plates", floor.event_timing),
    "contact-missed": Row("real: loaded frames without contact, %", "force plates", floor.missed_contact),
}
