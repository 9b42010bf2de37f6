"""Solving one take: its people's stretches, then their contacts. JAX is imported only where a stretch is solved."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from bodyfit.body.fit import Fit, TrackedPoses, fit_from_poses
from bodyfit.body.model import body_of
from bodyfit.body.placement import bind_subject
from bodyfit.capture.edits import Edit
from bodyfit.capture.progress import Advance
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take
from bodyfit.cleanup.moves import Split, split
from bodyfit.fitting.stretches import joined, stretches_of
from bodyfit.pipeline.prior_files import priors_with

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""`map`, or the like that has other workers do it."""


class Piece(NamedTuple):
    """All that it takes to fit one stretch."""

    take: Take
    subject: Subject
    settings: Settings
    share: float
    """Of its frames, those that are not overlap."""


def fit_piece(piece: Piece, advance: Advance = lambda _: None) -> TrackedPoses:
    from bodyfit.fitting.result import fit_frames, problem_of

    problem = problem_of(
        body_of(piece.subject.model), priors_with(piece.settings.priors), piece.settings, piece.subject, piece.take
    )
    return fit_frames(problem, lambda frames: advance(frames * piece.share))


class Tracked(NamedTuple):
    """One person's poses in one take, before they are packed as a fit."""

    parts: Split
    schedule: dict[int, Settings]
    track: TrackedPoses

    def fit(self, record: str = "{}", up_axis: str | None = None) -> Fit:
        parts, body = self.parts, body_of(self.parts.subject.model)
        bound = bind_subject(body, parts.subject, parts.take, on_skin=self.schedule[0].paper)
        fit = fit_from_poses(body, bound, parts.take, self.track, record, up_axis)
        markers = parts.merged(fit.markers)
        return replace(fit, markers=markers, marker_labels=fit.marker_labels[: markers.shape[1]])


def tracked(
    people: Sequence[tuple[Split, dict[int, Settings]]], mapper: Mapper = map, advance: Advance = lambda _: None
) -> list[Tracked]:
    """The people of one take. `advance` hears of frames solved, and must pickle if `mapper` uses other processes."""
    cuts = [stretches_of(parts.take, schedule) for parts, schedule in people]
    pieces = (
        Piece(parts.take.at(frames), parts.subject, settings, (own.stop - own.start) / (frames.stop - frames.start))
        for (parts, _), stretches in zip(people, cuts, strict=True)
        for own, frames, settings in stretches
    )
    tracks = iter(mapper(partial(fit_piece, advance=advance), pieces))
    alone = [
        Tracked(parts, schedule, joined(parts.take, stretches, islice(tracks, len(stretches))))
        for (parts, schedule), stretches in zip(people, cuts, strict=True)
    ]
    if len(alone) == 1:
        return alone
    (together,) = mapper(_parted, [alone])
    return [one._replace(track=track) for one, track in zip(alone, together, strict=True)]


def fitted(take: Take, subject: Subject, schedule: dict[int, Settings], moves: Sequence[Edit] = ()) -> Fit:
    return tracked([(split(take, subject, moves), schedule)])[0].fit()


def _parted(people: Sequence[Tracked]) -> list[TrackedPoses]:
    from bodyfit.fitting.parting import SoloFit, parted
    from bodyfit.fitting.result import problem_of

    def person(parts: Split, schedule: dict[int, Settings], track: TrackedPoses) -> SoloFit:
        weights = np.zeros(len(parts.take))
        body = body_of(parts.subject.model)
        priors = schedule[0].priors
        for first, settings in schedule.items():
            weights[first:] = settings.weight("collision") * (not settings.paper)
        take = replace(parts.take, depth=None)
        return SoloFit(problem_of(body, priors_with(priors), Settings(), parts.subject, take), track, weights)

    return parted([person(*one) for one in people])
