"""Solving one take: its people's floors, their stretches, and then their contacts with each other.

JAX is imported only where a stretch is solved.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bodyfit.body.detail import own_body
from bodyfit.body.fit import Fit, TrackedPoses, fit_from_poses
from bodyfit.body.placement import bind_subject
from bodyfit.capture.edits import Edit
from bodyfit.capture.progress import Advance
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData
from bodyfit.cleanup.moves import Split, split
from bodyfit.fitting.stretches import join_stretches, stretches_of
from bodyfit.floor.digits import with_fingers_clear
from bodyfit.floor.fits import with_floor
from bodyfit.floor.plane import Floor
from bodyfit.floor.skin import skin_of
from bodyfit.pipeline.floor import FloorSearch, search_floor
from bodyfit.pipeline.prior_files import load_priors

if TYPE_CHECKING:
    from bodyfit.fitting.term import Term

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""`map`, or the like that has other workers do it."""
USUAL_CALIBRATION_ERROR_MM = 10.0
"""Of each joint, for a subject whose file does not say."""
JOINT_CENTRE_ERROR = 0.01
"""Metres by which a joint may lie elsewhere beneath the skin than the model has it, by `benchmarks/error_bars.py`."""


class Piece(NamedTuple):
    """All that it takes to fit one stretch."""

    take: TakeData
    subject: Subject
    settings: Settings
    share: float
    """Of its frames, those that are not overlap."""
    terms: Sequence["Term"] | None = None
    first_frame: int = 0
    """The row of the whole take, and so of the terms' data, at which it begins."""
    floor: Floor = Floor()


def fit_piece(piece: Piece, advance: Advance = lambda _: None) -> tuple[TrackedPoses, bool]:
    """The stretch's poses, and whether its terms put the markers' sites on the skin."""
    from bodyfit.fitting.problem import Problem, markers_on_skin
    from bodyfit.fitting.terms.floor import FloorTerm
    from bodyfit.pipeline.frames import fit_frames

    body = own_body(piece.subject)
    priors = load_priors(piece.settings.priors)
    problem = Problem.of(body, priors, piece.settings, piece.subject, piece.take, piece.terms, piece.first_frame)
    floor_terms = {name: term for name, term in problem.terms.items() if isinstance(term, FloorTerm) and term.weight}
    with_floors = {name: term.changed(floor=piece.floor) for name, term in floor_terms.items()}
    problem = replace(problem, terms={**problem.terms, **with_floors})
    track = fit_frames(problem, lambda frames: advance(frames * piece.share))
    if floor_terms and piece.floor.exists and not problem.fingers:
        track = with_fingers_clear(skin_of(body, problem.bound.betas), track, piece.floor, piece.take.fps)
    return track, markers_on_skin(problem.terms)


class SolvedTake(NamedTuple):
    """One person's poses in one take, before they are packed as a fit."""

    parts: Split
    schedule: dict[int, Settings]
    track: TrackedPoses
    markers_on_skin: bool
    floor: Floor

    def fit(self, record: str = "{}") -> Fit:
        parts = self.parts
        body = own_body(parts.subject)
        bound = bind_subject(body, parts.subject, parts.take, on_skin=self.markers_on_skin)
        fit = with_floor(fit_from_poses(body, bound, parts.take, self.track, record, self.floor.up_axis), self.floor)
        markers = parts.merged(fit.markers)
        of_calibration = np.array(parts.subject.joint_error_mm or USUAL_CALIBRATION_ERROR_MM, np.float32) / 1000
        return replace(
            fit,
            markers=markers,
            marker_labels=fit.marker_labels[: markers.shape[1]],
            joint_error=np.sqrt(fit.joint_error**2 + of_calibration**2 + JOINT_CENTRE_ERROR**2),
        )


def solve_takes(
    people: Sequence[tuple[Split, dict[int, Settings]]],
    mapper: Mapper = map,
    advance: Advance = lambda _: None,
    terms: Sequence["Term"] | None = None,
    up_axes: Sequence[str | None] | None = None,
) -> list[SolvedTake]:
    """Solve the people of one take.

    Args:
        people: Each one's take and subject, and their settings from each frame on.
        mapper: Solves the stretches.
        advance: Hears of frames solved. It must pickle if `mapper` uses other processes.
        terms: In place of the preset's.
        up_axes: For each of them, the axis that the user says is up.
    """
    searches = (
        FloorSearch.of(parts.take, parts.subject, schedule[0], up_axis)
        for (parts, schedule), up_axis in zip(people, up_axes or [None] * len(people), strict=True)
    )
    floors = list(mapper(search_floor, searches))
    stretches = [stretches_of(parts.take, schedule) for parts, schedule in people]
    pieces = (
        Piece(
            parts.take.at(stretch.fitted),
            parts.subject,
            stretch.settings,
            stretch.share,
            terms,
            stretch.fitted.start,
            floor,
        )
        for (parts, _), persons_stretches, floor in zip(people, stretches, floors, strict=True)
        for stretch in persons_stretches
    )
    results = iter(mapper(partial(fit_piece, advance=advance), pieces))
    alone = []
    for (parts, schedule), persons_stretches, floor in zip(people, stretches, floors, strict=True):
        tracks, on_skin = zip(*islice(results, len(persons_stretches)), strict=True)
        track = join_stretches(parts.take, persons_stretches, tracks)
        alone.append(SolvedTake(parts, schedule, track, on_skin[0], floor))
    if len(alone) == 1:
        return alone
    (separated,) = mapper(partial(_separate, terms=terms), [alone])
    return [person._replace(track=track) for person, track in zip(alone, separated, strict=True)]


def fit_clean_take(take: TakeData, subject: Subject, schedule: dict[int, Settings], moves: Sequence[Edit] = ()) -> Fit:
    return solve_takes([(split(take, subject, moves), schedule)])[0].fit()


def _separate(people: Sequence[SolvedTake], terms: Sequence["Term"] | None) -> list[TrackedPoses]:
    from bodyfit.fitting.between_people import SoloFit, collision_weight, separate_people
    from bodyfit.fitting.presets import terms_of
    from bodyfit.fitting.problem import Problem

    fits = []
    for parts, schedule, track, _, _ in people:
        weights = np.zeros(len(parts.take))
        for first, settings in schedule.items():
            weights[first:] = collision_weight(terms_of(settings, terms))
        body = own_body(parts.subject)
        priors = load_priors(schedule[0].priors)
        problem = Problem.of(body, priors, Settings(), parts.subject, replace(parts.take, depth=None))
        fits.append(SoloFit(problem, track, weights))
    return separate_people(fits)
