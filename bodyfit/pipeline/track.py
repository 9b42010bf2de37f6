"""Tracking: a calibrated subject's pose in every frame of a take."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import FitError, InputError
from bodyfit.capture.fit import Quality, Status
from bodyfit.capture.progress import Advance, Progress
from bodyfit.capture.subject import Layout, Subject
from bodyfit.cleanup.moves import split
from bodyfit.evaluation.quality import quality_of
from bodyfit.io.edits_txt import read_edits
from bodyfit.io.stored_edits import edits_table
from bodyfit.pipeline.arguments import QUIET, FrameSpan, PathLike, Paths, paths_of, without_none
from bodyfit.pipeline.cleaning import CleanedTake, choose_registration, clean_take
from bodyfit.pipeline.options import Override, clip_frames
from bodyfit.pipeline.recipe import Recipe, check_schedule, has_enough_markers
from bodyfit.pipeline.recording import ignore
from bodyfit.pipeline.solve import Mapper, solve_takes
from bodyfit.pipeline.sources import Source, read_takes
from bodyfit.pipeline.take import Take
from bodyfit.pipeline.threads import single_blas_thread

if TYPE_CHECKING:
    from bodyfit.fitting.term import Term


class ReadyPerson(NamedTuple):
    """One person of a take, cleaned and ready to be solved."""

    recipe: Recipe
    cleaned: CleanedTake
    record: dict[str, Any]
    """What the fit's `settings` are to say, apart from the edits."""


class TrackResult(NamedTuple):
    """One person's fit, the data that it was fitted to, and how well it meets them."""

    fit: Fit
    cleaned: CleanedTake
    quality: Quality


def track(
    take: Take,
    subject: Subject,
    *,
    terms: Sequence["Term"] | None = None,
    lambdas: Mapping[str, float] | None = None,
    preset: str | None = None,
    solver: str | None = None,
    priors: Paths | None = None,
    frames: FrameSpan | None = None,
    repair: bool = True,
    edits: PathLike | None = None,
    edit: str | Sequence[str] = (),
    registration: PathLike | None = None,
    up_axis: str | None = None,
    others: Mapping[str, Subject] | None = None,
    progress: Progress = QUIET,
) -> Fit:
    """Fit a subject's pose in every frame of a take, in this process and with no file.

    The take is edited, repaired and solved just as `bodyfit fit` does it.

    Args:
        take: From `read_take` or `Take`.
        subject: From `fit_subject` or `read_subject`.
        terms: The terms of the loss, such as `[*bodyfit.default_terms(), MyTerm()]`. By default the preset's.
            Any data of theirs have a row for each frame that is fitted.
        lambdas: Factors on the built-in terms' weights, such as `{"temporal": 2}`. 0 turns a term off.
        preset: "default", or "paper" for the Fit3D paper's loss.
        solver: "fast", or "reference" for a textbook BFGS.
        priors: Files from `train_prior`, in place of the shipped pose priors.
        frames: Fit only these, as "A:B" or a slice: from 0, and without B.
        repair: Whether to mend swaps, spikes, ghosts and moved markers first.
        edits: An edit list's file. Its edits are made after any that the take was read with.
        edit: Further lines of an edit list, such as "swap LKNE RKNE 120:180".
        registration: A marker file, such as a T-pose, that shows where the markers now sit.
        up_axis: Such as "+y" or "-z". By default it is found from the motion.
        others: The subjects of other people in the recording, by their names in `take.people`. They are then tracked
            too, and kept from passing through this one.
        progress: Hears how far the work has come.

    Returns:
        The fit, in metres and in the take's own axes.

    Raises:
        InputError: An argument can't be used, or the subject was calibrated with other markers.
        FitError: Most frames are far from their data or did not converge.
    """
    subjects = _check_people(take, subject, others or {})
    lines = [*map(str, read_edits(Path(edits)) if edits else ()), *([edit] if isinstance(edit, str) else edit)]
    options = without_none(
        lambdas=lambdas,
        preset=preset,
        solver=solver,
        priors=None if priors is None else paths_of(priors),
        frames=frames,
        repair=repair,
        edit=lines,
        registration=registration,
        up_axis=up_axis,
    )
    override = Override.checked(options)
    span = clip_frames(override.frames, len(take), take.name)
    paths = {kind: str(path) for kind, path in take.source.data_files.items()}
    provenance: dict[str, Any] = {"paths": paths, "videos": [{"path": str(path)} for path in take.source.videos]}
    if terms is not None:
        from bodyfit.fitting.presets import describe_terms  # Imports JAX, which a command's own process never needs.

        if preset is not None:
            raise InputError("Give `terms` or `preset`, not both. `default_terms(preset)` lists a preset's terms.")
        provenance["terms"] = describe_terms(terms, span[1] - span[0])
    with single_blas_thread():
        takes, prefix = take.extract(Layout() if take.layout.markers else Layout(markers=subject.layout), lines)
        subjects[prefix] = subject
        registered = (
            read_takes(registration_source(override.registration, take.source)) if override.registration else {}
        )
        people = {}
        for person in (person for person in takes.people if person in subjects):
            recipe = Recipe.from_layers(subjects[person], person, span, [override])
            if terms is None:
                check_schedule(recipe.schedule, paths, take.name)
            if not has_enough_markers(recipe.subject, takes.people[person].markers.labels):
                raise InputError(f"{recipe.subject.name} was calibrated with other markers than {take.name} has.")
            shown = choose_registration(registered, person, override.registration) if override.registration else None
            cleaned = clean_take(takes, person, recipe.subject, span, recipe.cleaning.repair, shown)
            people[person] = ReadyPerson(recipe, cleaned, recipe.record() | provenance)
        advance = progress.stage("fitting", len(people) * (span[1] - span[0]), "frames")
        results = dict(zip(people, solve_people(list(people.values()), advance=advance, terms=terms), strict=True))
    fit, _, quality = results[prefix]
    if quality.fault:
        advice = "" if terms is None else " If it fits with the default terms, yours pull too hard against the data."
        raise FitError(quality.fault + advice)
    return fit


def solve_people(
    people: Sequence[ReadyPerson],
    mapper: Mapper = map,
    advance: Advance = ignore,
    terms: Sequence["Term"] | None = None,
) -> list[TrackResult]:
    """Solve the people of one take together, and pack each one's fit.

    Args:
        people: Their cleaned takes.
        mapper: `map`, or the like that has workers solve the stretches.
        advance: Hears of frames solved.
        terms: The terms of the loss. By default those of each recipe's preset.
    """
    parts = [(split(cleaned.take, recipe.subject, cleaned.moves), recipe.schedule) for recipe, cleaned, _ in people]
    solved = solve_takes(parts, mapper, advance, terms, [person.recipe.up_axis for person in people])
    results = []
    for (recipe, cleaned, record), poses in zip(people, solved, strict=True):
        edits = edits_table(cleaned.given, cleaned.found, cleaned.moves) | {"complete": cleaned.complete}
        doubts = (*recipe.subject.doubts, *cleaned.take.doubts)
        fit = poses.fit(json.dumps(record | {"edits": edits, "doubts": doubts}))
        fit = fit.with_props(cleaned.props)
        if doubts:
            fit = replace(fit, status=fit.status | Status.DOUBTFUL.value)
        repairs = dict(Counter(edit.action for edit in cleaned.found))
        quality = quality_of(fit, recipe.subject, cleaned.take)
        results.append(
            TrackResult(fit, cleaned, quality.changed(repairs=repairs, repaired_share=cleaned.repaired_share))
        )
    return results


def registration_source(path: Path, take_source: Source) -> Source:
    """A registration file as a source, with the layout and the mirror of the take that it is for."""
    return Source(name="registration", markers=path, layout=take_source.layout, mirror=take_source.mirror)


def _check_people(take: Take, subject: Subject, others: Mapping[str, Subject]) -> dict[str, Subject]:
    """The other people's subjects, by their exact prefixes."""
    if not isinstance(take, Take):
        raise InputError(f"`take` is a {type(take).__name__}. Make it with `bodyfit.read_take` or `bodyfit.Take`.")
    for given in (subject, *others.values()):
        if not isinstance(given, Subject):
            kind = type(given).__name__
            raise InputError(f"A subject is a {kind}. Make it with `bodyfit.fit_subject` or `bodyfit.read_subject`.")
    return {take.with_person(person).person: other for person, other in others.items()}
