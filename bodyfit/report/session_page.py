"""`bodyfit report`: every take's page, and the session's, which ranks them."""

import json
import operator
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import loky
from filelock import FileLock

from bodyfit.capture.errors import BodyfitError
from bodyfit.capture.progress import Progress
from bodyfit.report.figures import COLUMNS, FIGURES, ON_SESSION_PAGE
from bodyfit.report.hand_scores import check_second_keypoints
from bodyfit.report.pages import Pages, csv_bytes, slug
from bodyfit.report.standing import details_of, standing_of
from bodyfit.report.take_page import PAGE_FILE, Options, PageSummary, command_line, inspect_take, kept_folder
from bodyfit.session.catalogue import Catalogue
from bodyfit.session.judging import worst_first
from bodyfit.session.reviews import imported_ids
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import STATE_FOLDER, Store
from bodyfit.session.workers import Workers

FEW_FRAMES = 6000
"""Going through this many is quicker than starting workers."""
FRAMES_PER_PAGE = 600
"""A page's pictures take about as long as measuring so many frames."""
FOLDER_OF_SUFFIX = {".jpg": "images", ".webm": "images", ".csv": "data", ".js": "data"}
FINDING_COLUMNS = ("first", "last", "cause", "detail", "error_mm", "state", "note")
NO_PAGE = "It has no page of its current fit. Run `bodyfit report`."


def write_report(out: Path, only: Sequence[str], options: Options, jobs: int | None, progress: Progress) -> Path:
    """Write OUT/report: a page for each take, index.html and summary.csv.

    A take is inspected once for each fit and set of options, and the result is kept for later reports.

    Args:
        out: The folder that `bodyfit fit` wrote.
        only: Patterns that choose the takes to make pages for, or else all. The others keep any page that they have.
        options: What the chosen takes' pages show, and what their hands are scored on.
        jobs: Worker processes. None is one for each core.
        progress: Advances as takes are inspected, and hears of pages that fall short of the options.

    Returns:
        The path of index.html.
    """
    Catalogue.read(out, only)  # A wrong folder is refused before anything is written to it.
    pages = Pages(out / "report")
    with Store(out).locked(progress), _pages_lock(out):
        catalogue = Catalogue.read(out)
        chosen = catalogue.chosen(only).fits
        check_second_keypoints(chosen, options.scoring)
        wanted = dict.fromkeys(chosen, options)
        for saved in catalogue.fits:
            if saved not in wanted and (pages.folder / _page_name(saved)).exists():
                summary = PageSummary.of(saved)
                earlier = summary.options if summary else Options()
                wanted[saved] = earlier.changed(footage=earlier.footage and options.footage)
        errors = _inspect_takes(wanted, jobs, progress)
        rewritten = {saved.name for saved in wanted} - errors.keys()
        _write_pages(pages, catalogue, rewritten, errors)
        owners = set(map(slug, rewritten))
        # Pictures of people must not be mailed with a report that was asked to have none.
        pages.remove_the_rest(
            lambda path: (
                path.stem.rpartition("-")[0] in owners or (path.parent.name == "images" and not options.footage)
            )
        )
    for saved in chosen:
        summary = PageSummary.of(saved)
        for warning in summary.warnings if summary else ():
            progress.note(f"{saved.name}: {warning}")
    return pages.folder / "index.html"


def show_new_marks(out: Path, takes: Collection[str]) -> None:
    """Bring a report that exists up to date with the marks on these takes. Nothing is inspected."""
    if (out / "report/index.html").exists():
        with _pages_lock(out):
            _write_pages(Pages(out / "report"), Catalogue.read(out), takes, {})


def _pages_lock(out: Path) -> FileLock:
    """Not the folder's own lock, so that a mark need not wait for a run of `bodyfit fit`."""
    return FileLock(out / STATE_FOLDER / "report.lock")


def _page_name(saved: SavedFit) -> str:
    return f"takes/{slug(saved.name)}.html"


def _inspect_takes(wanted: Mapping[SavedFit, Options], jobs: int | None, progress: Progress) -> dict[str, str]:
    """Inspect the fits that have no kept page as asked. Returns, by name, why any could not be read."""
    frames = {}
    for saved, options in wanted.items():
        kept = PageSummary.of(saved)
        if not (kept and kept.is_as_asked(saved, options)):
            summary = saved.place.summary()
            frames[saved] = summary.quality.frames if summary else 0
    is_slow = any(wanted[saved].scoring.unseen_camera or wanted[saved].film for saved in frames)
    in_process = sum(frames.values()) + FRAMES_PER_PAGE * len(frames) < FEW_FRAMES and not is_slow
    advance = progress.stage("inspecting", len(frames), "takes")
    with closing(Workers(1 if in_process else jobs or loky.cpu_count())) as workers:

        def error_of(saved: SavedFit) -> str | None:
            try:
                (operator.call if in_process else workers.run)(inspect_take, saved.path, wanted[saved])
                return None
            except BodyfitError as error:
                progress.note(f"{saved.name}: {error}")
                return str(error)
            finally:
                advance(1)

        results = zip(frames, workers.each(error_of, frames), strict=True)
        return {saved.name: error for saved, error in results if error}


def _write_pages(pages: Pages, catalogue: Catalogue, rewritten: Collection[str], errors: Mapping[str, str]) -> None:
    """Write the session's page and table, and the pages of the takes named in `rewritten`, from what is kept."""
    errors = {failure.name: failure.error for failure in catalogue.failures} | dict(errors)
    summaries = {}
    unseen = []
    for saved in catalogue.fits:
        kept = PageSummary.of(saved)
        if kept and kept.is_of(saved):
            summaries[saved.name] = kept
        elif saved.name not in errors:
            unseen.append(_named(saved.name) | {"warning": NO_PAGE})
    takes: list[dict[str, Any]] = []
    for review in worst_first(catalogue.review(saved) for saved in catalogue.fits if saved.name in summaries):
        saved = review.saved
        summary = summaries[saved.name]
        notices = {"error": errors.get(saved.name), "warning": " ".join(summary.warnings)}
        take = details_of(review) | {
            "figures": summary.figures | standing_of(review) | notices,
            "page": _page_name(saved),
            "is_away": saved.name in catalogue.away,
        }
        takes.append(take)
        if saved.name in rewritten:
            _write_take_page(pages, saved, take, summary.options)
    failed = [_named(name) | {"error": error} for name, error in errors.items()]
    without_page = [_named(name) | {"error": error} for name, error in errors.items() if name not in summaries]
    pages.assets(charts=True)
    pages.put("assets/imported.js", f"window.IMPORTED = {json.dumps(imported_ids(catalogue.out))};\n".encode())
    pages.page(
        "index.html",
        "session.html",
        title=catalogue.out.resolve().name,
        takes=takes,
        failed=failed,
        unseen=unseen,
        retired={entry.saved.name: entry.reason for entry in catalogue.retired},
        explained=FIGURES,
        columns=[name for name in ON_SESSION_PAGE if any(take["figures"].get(name) is not None for take in takes)],
    )
    pages.table("summary.csv", [*without_page, *(take["figures"] for take in takes), *unseen], COLUMNS.split())


def _named(name: str) -> dict[str, str]:
    subject, _, take = name.partition("/")
    return {"subject": subject, "take": take}


def _write_take_page(pages: Pages, saved: SavedFit, take: dict[str, Any], options: Options) -> None:
    folder = kept_folder(saved)
    name = slug(saved.name)
    for path in folder.iterdir():
        if path.suffix in FOLDER_OF_SUFFIX:
            pages.put(f"{FOLDER_OF_SUFFIX[path.suffix]}/{name}-{path.name}", path.read_bytes())
    page = json.loads((folder / PAGE_FILE).read_bytes())
    commands = [command_line(arguments, saved.out) for arguments in page["reruns"]]
    findings = [finding | {"command": command} for finding, command in zip(take["findings"], commands, strict=True)]
    rows = [[finding[column] for column in FINDING_COLUMNS] for finding in findings]
    pages.put(f"data/{name}-findings.csv", csv_bytes([FINDING_COLUMNS, *rows]))
    take = take | {"findings": findings}
    pages.page(take["page"], "take.html", take=take, slug=name, film=options.film, explained=FIGURES, **page)
