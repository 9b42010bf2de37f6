"""`bodyfit compare`: the Fit3D paper's Table 2, against MoSh++'s results or our reimplementation of it."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import loky
import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.evaluation.comparison import Estimate, Paired, compared
from bodyfit.pipeline.bodies import body_from
from bodyfit.render.fit_pictures import draw_frame
from bodyfit.render.pictures import contact_sheet
from bodyfit.report import comparing
from bodyfit.report.pages import Pages, jpeg, slug
from bodyfit.report.pictures import photographs
from bodyfit.report.session_page import check_second_keypoints
from bodyfit.report.take_page import Options
from bodyfit.session.saved import Saved, saved_in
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
BY_TAKE = ("hand reprojection, px", "marker–surface, mean, mm", "residual, mm", "gap error, mm")


class Comparison(NamedTuple):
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
    """`results` names MoSh++'s own files, with {take} and {subject}. Without them the reimplementation runs."""
    pages = Pages(out / "compare")
    fits = [saved for saved in saved_in(out, only) if saved.summary.quality.residual_mm]
    if not fits:
        raise InputError(f"{out}: none of these takes has markers, and MoSh++ fits nothing else.")
    check_second_keypoints(fits, options)
    with Store(out).locked(progress), closing(Workers(jobs or loky.cpu_count())) as workers:
        rivals, name = ({}, "MoSh++") if results else (_calibrated(fits, workers, progress), THEIRS)
        advance = progress.stage(f"against {name}", len(fits), "takes")

        def run(saved: Saved) -> tuple[dict[str, Paired], str, bytes]:
            theirs = pages.folder / "fits" / saved.path.parent.name / saved.path.name
            body = body_from(model) if model else saved.fit.body
            rival = (
                comparing.real_result(saved.named_file(results), body, saved)
                if results
                else rivals[saved.place.subject]
            )
            errors, basis = workers.run(comparing.compare_take, saved.path, rival, options.scoring, theirs)
            picture = workers.run(_side_by_side, saved.path, theirs, name, options.footage)
            advance(1)
            return errors, basis, picture

        errors, bases, pictures = zip(*workers.each(run, fits), strict=True)
        table = _table(errors, list(MEASURES))
        basis = " or ".join(sorted(set(filter(None, bases))))
        takes: list[dict[str, Any]] = [
            {"name": saved.name, "picture": f"images/{slug(saved.name)}.jpg", "table": _table([own], BY_TAKE)}
            for saved, own in zip(fits, errors, strict=True)
        ]
        for take, picture in zip(takes, pictures, strict=True):
            pages.put(str(take["picture"]), picture)
        pages.assets(charts=False)
        pages.page(
            "index.html",
            "comparison.html",
            title=out.resolve().name,
            table=table,
            takes=takes,
            basis=basis,
            ours=OURS,
            theirs=name,
            real=bool(results),
        )
        rows = [
            _row(take["name"], name, *item)
            for take in [dict[str, Any](name="all", table=table), *takes]
            for item in take["table"].items()
        ]
        pages.table("comparison.csv", rows, list(rows[0]))
        pages.remove_the_rest()
    return Comparison(pages.folder / "index.html", table, basis, name)


def _calibrated(fits: Sequence[Saved], workers: Workers, progress: Progress) -> dict[str, comparing.Rivals]:
    paths = {
        saved.place.subject: [own.path for own in fits if own.place.subject == saved.place.subject] for saved in fits
    }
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

    results = iter(list(workers.each(run, [(task, own, *more) for own in paths.values() for task, *more in kinds])))
    return {name: comparing.Rivals(*(next(results) for _ in kinds)) for name in paths}


def _table(
    errors: Sequence[dict[str, Paired]], titles: Sequence[str]
) -> dict[str, tuple[Estimate, Estimate, Estimate]]:
    rows = {
        title: compared([own[name] for own in errors if name in own], statistic)
        for title in titles
        for name, statistic in [MEASURES[title]]
    }
    return {title: row for title, row in rows.items() if row}


def _row(take: Any, rival: str, title: str, estimates: Sequence[Estimate]) -> dict[str, Any]:
    cells = {"take": take, "measure": title}
    for method, (value, low, high) in zip((OURS, rival, "difference"), estimates, strict=True):
        cells |= {method: value, f"{method} low": low, f"{method} high": high}
    return cells


def _side_by_side(our_path: Path, their_path: Path, rival: str, footage: bool) -> bytes:
    """At a frame where they differ more than in nine of ten, so neither at its most usual nor at a glitch."""
    ours = Saved(our_path)
    theirs = Saved(their_path).fit
    apart = np.linalg.norm(ours.fit.joints - theirs.joints, axis=-1).mean(1) * (ours.fit.status == 0)
    frame = int(np.argsort(apart)[int(0.9 * len(apart))])
    behind = photographs(ours, [frame]) if footage else {}
    rows = [
        draw_frame(fit, ours.take, frame, behind, ours.first_row, name)
        for fit, name in ((ours.fit, OURS), (theirs, rival))
    ]
    return jpeg(contact_sheet(rows, 1 if ours.take.views else 2))
