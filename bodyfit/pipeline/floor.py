"""Finding one take's floor before it is tracked. JAX is imported only where its frames are looked at."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bodyfit.body.detail import own_body
from bodyfit.calibration.subject.frames import candidate_frames
from bodyfit.capture.fit import nearest_axis
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.fitting.noise import points_in_space
from bodyfit.floor.plane import Floor, find_floor
from bodyfit.floor.postures import Postures
from bodyfit.pipeline.prior_files import load_priors

FIRST_LOOK = 8
"""Frames that are solved to see whether the body rests on the floor of the subject's other takes."""
CLOSER_LOOK = 20
"""Failing that, so many more evenly spaced frames, and as many in which the body is lowest."""


class FloorSearch(NamedTuple):
    """All that it takes to find one person's floor."""

    frames: TakeData
    subject: Subject
    settings: Settings
    up_axis: str | None

    @staticmethod
    def of(take: TakeData, subject: Subject, settings: Settings, up_axis: str | None) -> "FloorSearch":
        """With few enough of the take's frames to be sent to a worker, however long it is."""
        return FloorSearch(candidate_frames(replace(take, depth=None), 1), subject, settings, up_axis)


def search_floor(search: FloorSearch) -> Floor:
    """Most takes stand on their subject's usual floor, which their feet's markers show at once. Of any other, some
    frames are solved, with the built-in terms whatever the take is to be tracked with.
    """
    from bodyfit.fitting.postures import foot_noise, postures_of, stands_on
    from bodyfit.fitting.problem import Problem
    from bodyfit.fitting.start import start

    frames, subject, settings, up_axis = search
    priors = load_priors(settings.priors)
    problem = Problem.of(own_body(subject), priors, Settings(lambdas={"collision": 0}), subject, frames)
    usual = None if subject.floor is None else np.array(subject.floor)
    if usual is not None and up_axis in (None, nearest_axis(usual[:3])) and stands_on(problem, usual):
        return Floor(usual, nearest_axis(usual[:3]), foot_noise(problem))

    def solved(which: np.ndarray) -> Postures:
        return postures_of(problem.at(which), start(problem, which).pose)

    postures = solved(np.array([span[len(span) // 2] for span in _spans(len(frames), FIRST_LOOK)]))
    floor = find_floor(postures, usual, up_axis)
    if np.array_equal(floor.plane, subject.floor or ()) and np.median(postures.lowest(floor.plane)) < floor.noise:
        return floor
    spans = _spans(len(frames), CLOSER_LOOK)
    which = [span[0] for span in spans]
    if floor.exists:
        lowest = np.fmin.reduce(points_in_space(frames) @ floor.plane[:3], axis=1)
        which += [span[lowest[span].argmin()] for span in spans]
    return find_floor(Postures.joined([postures, solved(np.unique(which))]), usual, up_axis)


def _spans(frame_count: int, count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(frame_count), min(count, frame_count))
