"""`bodyfit compare`: the Fit3D paper's Table 2, against MoSh++'s results or our reimplementation of it."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import loky
import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.evaluation.comparison import Estimate, Paired, compare_errors
from bodyfit.pipeline.bodies import load_body
from bodyfit.render.fit_pictures import draw_frame
from bodyfit.render.pictures import contact_sheet
from bodyfit.report import comparing
from bodyfit.report.hand_scores import check_second_keypoints
from bodyfit.report.pages import Pages, jpeg, slug
from bodyfit.report.pictures import photographs
from bodyfit.report.take_page import Options
from bodyfit.session.catalogue import saved_fits_in
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import Store
from bodyfit.session.workers import Workers

OURS = "bodyfit"
THEIRS = "MoSh++ (reimplementation)"
MEASURES = {
    "hand reprojection, px": ("hands", "mean"),
    "hands on which it is the worse, %": ("hands", "worse"),
    "marker–surface, mean, mm": ("surface", "mean"),
    "marker–surface, median, mm": ("surface", "median"),
    "marker–surface at ankles and feet, mm": ("feet", "mean"),
    "marker–surface at the hands, mm": ("hands' markers", "mean"),
    "off the stand-off, mm": ("stand-off", "mean"),
    "residual, mm": ("residual", "mean"),
    "gap error, mm": ("gap", "mean"),
}
"""By title: the errors' name in `comparing.compare_take`, and the statistic of them."""
MEANINGS = {
    "hand reprojection, px": "The mean distance in the images from each hand's 21 joints to their detections.",
    "hands on which it is the worse, %": "Of all detected hands, those for which this method has the larger error.",
    "marker–surface, mean, mm": "From each marker's centre to the nearest point of the mesh, wands included.",
    "marker–surface, median, mm": "The same distance's median, which wands and stray markers hardly move.",
    "marker–surface at ankles and feet, mm": "Its mean over the markers on the feet.",
    "marker–surface at the hands, mm": "Its mean over the markers on the hands.",
    "off the stand-off, mm": "How far a skin marker's distance is from its radius plus its base, where it should be.",
    "residual, mm": "From each recorded marker to the place that the method gives it on the body.",
    "gap error, mm": "The residual at markers that were hidden from the fit.",
}
BY_TAKE = ("hand reprojection, px", "marker–surface, mean, mm", "residual, mm", "gap error, mm")


class Comparison(NamedTuple):
    """The page that was written, and its main table."""

    page: Path
    table: dict[str, tuple[Estimate, Estimate, Estimate]]
    """By measure: ours, the rival's, and the difference."""
    hands_scored_on: str
    rival: str


def write_comparison(
    out: Path,
    only: Sequence[str],
    options: Options,
    jobs: int | None,
    progress: Progress,
    results: str | None,
    model: Path | None,
) -> Comparison:
    """Score MoSh++ and the saved fits on the same takes, and write OUT/compare.

    Args:
        out: The folder that `bodyfit fit` wrote.
        only: Patterns that choose among its takes. With none, all that have markers are compared.
        options: What the hands are scored on, and whether footage is shown.
        jobs: Worker processes. None is one for each core.
        progress: Is told of each stage.
        results: A path to MoSh++'s own files, with {take} and {subject}. Without it the reimplementation runs.
        model: The body model that those files were made with. None is the fits' own.

    Raises:
        InputError: No chosen take has markers, or MoSh++'s files don't match the fits.
    """
    pages = Pages(out / "compare")
    fits = [saved for saved in saved_fits_in(out, only) if saved.summary.quality.residual_mm]
    if not fits:
        raise InputError(f"{out}: none of these takes has markers, and MoSh++ fits nothing else.")
    check_second_keypoints(fits, options.scoring)
    with Store(out).locked(progress), closing(Workers(jobs or loky.cpu_count())) as workers:
        rivals, name = ({}, "MoSh++") if results else (_calibrate_rivals(fits, workers, progress), THEIRS)
        advance = progress.stage(f"against {name}", len(fits), "takes")

        def run(saved: SavedFit) -> tuple[dict[str, Paired], str, bytes]:
            theirs = pages.folder / "fits" / saved.path.parent.name / saved.path.name
            body = load_body(model) if model else saved.fit.body
            rival: comparing.Rivals | Fit
            if results:
                rival = comparing.real_result(saved.named_file(results), body, saved)
            else:
                rival = rivals[saved.place.subject]
            errors, basis = workers.run(comparing.compare_take, saved.path, rival, options.scoring, theirs)
            picture = workers.run(_side_by_side, saved.path, theirs, name, options.footage)
            advance(1)
            return errors, basis, picture

        errors, bases, pictures = zip(*workers.each(run, fits), strict=True)
        table = _table(errors, list(MEASURES))
        basis = " or ".join(sorted(set(filter(None, bases))))
        takes: list[dict[str, Any]] = [
            {"name": saved.name, "picture": f"images/{slug(saved.name)}.jpg", "table": _table([of_take], BY_TAKE)}
            for saved, of_take in zip(fits, errors, strict=True)
        ]
        for take, picture in zip(takes, pictures, strict=True):
            pages.put(str(take["picture"]), picture)
        pages.assets(charts=False)
        pages.page(
            "index.html",
            "comparison.html",
            title=out.resolve().name,
            table=table,
            meanings=MEANINGS,
            takes=takes,
            basis=basis,
            ours=OURS,
            theirs=name,
            real=bool(results),
        )
        tables = {"all": table} | {take["name"]: take["table"] for take in takes}
        rows = [_row(take, name, title, row) for take, of_take in tables.items() for title, row in of_take.items()]
        pages.table("comparison.csv", rows, list(rows[0]))
        pages.remove_the_rest()
    return Comparison(pages.folder / "index.html", table, basis, name)


def _calibrate_rivals(fits: Sequence[SavedFit], workers: Workers, progress: Progress) -> dict[str, comparing.Rivals]:
    """Each subject's three calibrations, all run side by side."""
    paths: dict[str, list[Path]] = {}
    for saved in fits:
        paths.setdefault(saved.place.subject, []).append(saved.path)
    kinds: list[tuple[Any, ...]] = [
        (comparing.calibrate_theirs, False),
        (comparing.calibrate_theirs, True),
        (comparing.calibrate_ours,),
    ]
    advance = progress.stage("calibrating both methods", len(kinds) * len(paths))

    def run(task: tuple[Any, ...]) -> Any:
        result = workers.run(*task)
        advance(1)
        return result

    tasks = [(function, of_subject, *arguments) for of_subject in paths.values() for function, *arguments in kinds]
    results = list(workers.each(run, tasks))
    starts = range(0, len(results), len(kinds))
    return {
        name: comparing.Rivals(*results[start : start + len(kinds)]) for name, start in zip(paths, starts, strict=True)
    }


def _table(
    errors: Sequence[dict[str, Paired]], titles: Sequence[str]
) -> dict[str, tuple[Estimate, Estimate, Estimate]]:
    """The rows of `MEASURES` with these titles, pooled over the takes. One that no take has samples for is left out."""
    table = {}
    for title in titles:
        name, statistic = MEASURES[title]
        row = compare_errors([of_take[name] for of_take in errors if name in of_take], statistic)
        if row:
            table[title] = row
    return table


def _row(take: Any, rival: str, title: str, estimates: Sequence[Estimate]) -> dict[str, Any]:
    cells = {"take": take, "measure": title}
    for method, (value, low, high) in zip((OURS, rival, "difference"), estimates, strict=True):
        cells |= {method: value, f"{method} low": low, f"{method} high": high}
    return cells


def _side_by_side(our_path: Path, their_path: Path, rival: str, footage: bool) -> bytes:
    """A JPEG of both fits, at the frame of the 90th percentile of their distance: telling, but no glitch."""
    ours = SavedFit(our_path)
    theirs = SavedFit(their_path).fit
    apart = np.linalg.norm(ours.fit.joints - theirs.joints, axis=-1).mean(1) * (ours.fit.status == 0)
    frame = int(np.argsort(apart)[int(0.9 * len(apart))])
    behind = photographs(ours, [frame]) if footage else {}
    rows = [
        draw_frame(fit, ours.take, frame, behind, ours.first_row, name)
        for fit, name in ((ours.fit, OURS), (theirs, rival))
    ]
    return jpeg(contact_sheet(rows, 1 if ours.take.views else 2))
