"""`bodyfit report`: every take's page, and the session's, which ranks them."""

import json
import operator
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import loky

from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.progress import Progress
from bodyfit.report.pages import Pages, slug
from bodyfit.report.take_page import DATA_FILE, FILM_FILE, Options, cache_folder, inspect_take
from bodyfit.session.catalogue import Catalogue, saved_fits_in
from bodyfit.session.reviews import Mark, read_marks
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import Store
from bodyfit.session.workers import Workers

FEW_FRAMES = 6000
"""Going through this many is quicker than starting workers."""
LISTED = 12
LISTED_OF_A_TAKE = 2
"""Findings on the session's page: in all, and of any one take."""
COLUMNS = (
    "take subject frames seconds score likely_cause suspect_seconds repairs review residual_mm marker_surface_mm "
    "marker_surface_median_mm standoff_deviation_mm hand_reprojection_px hand_reprojection_median_px hand_scored_on "
    "body_reprojection_px penetration_cm3 jitter_m_s2 foot_sliding_mm_s floor_penetration_mm unconverged_frames "
    "no_data_frames little_data_frames off_track_frames error overlap_with_others_cm3 "
    "joint_error_mm doubtful_frames"
)


def write_report(out: Path, only: Sequence[str], options: Options, jobs: int | None, progress: Progress) -> Path:
    """Write OUT/report: a page for each take, index.html and summary.csv.

    A take is inspected once for each fit and set of options, and the result is kept for later reports.

    Args:
        out: The folder that `bodyfit fit` wrote.
        only: Patterns that choose among its takes. With none, all are reported.
        options: What the pages show, and what the hands are scored on.
        jobs: Worker processes. None is one for each core.
        progress: Advances once for each take that is inspected.

    Returns:
        The path of index.html.
    """
    fits = saved_fits_in(out, only)
    pages = Pages(out / "report")
    store = Store(out)
    check_second_keypoints(fits, options)
    with store.locked(progress):
        errors = _inspect_takes(fits, options, jobs, progress)
        marks = read_marks(out)
        takes = [_page_values(pages, saved, options, marks) for saved in fits if saved.name not in errors]
        errors |= {failure.name: failure.error for failure in Catalogue.read(out, only).failures}
        failed = [
            dict(zip(("subject", "take"), name.split("/", 1), strict=True)) | {"error": error}
            for name, error in errors.items()
        ]
        takes.sort(key=lambda take: (-take["figures"]["score"], -(take["figures"].get("residual_mm") or 0)))
        for take in takes:
            pages.page(take["page"], "take.html", **take)
        worst = _worst_unreviewed(takes)
        pages.assets(charts=True)
        pages.page("index.html", "session.html", title=out.resolve().name, takes=takes, failed=failed, worst=worst)
        pages.table("summary.csv", [*failed, *(take["figures"] for take in takes)], COLUMNS.split())
        pages.remove_the_rest()
    return pages.folder / "index.html"


def _worst_unreviewed(takes: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    listed = []
    for take in takes:
        unreviewed = [finding for finding in take["findings"] if not finding["verdict"]]
        listed += [finding | {"take": take} for finding in unreviewed[:LISTED_OF_A_TAKE]]
    return sorted(listed, key=lambda finding: -finding["severity"])[:LISTED]


def check_second_keypoints(fits: Sequence[SavedFit], options: Options) -> None:
    """Raise an `InputError` if --second-keypoints names no file that exists, or one file for several takes."""
    files = [path for path in map(options.scoring.second_file, fits) if path]
    if files and not any(path.exists() for path in files):
        raise InputError(f"{files[0]}: there is no such file, nor one for any other take. Check --second-keypoints.")
    if len(set(files)) < len(files):
        raise InputError(
            "--second-keypoints names one file for several takes. Put {take} and {subject} in it, or use --only."
        )


def _inspect_takes(fits: Sequence[SavedFit], options: Options, jobs: int | None, progress: Progress) -> dict[str, str]:
    """Inspect the fits that have no kept result. Returns, by name, the errors of those that could not be read."""
    wanted = [
        saved for saved in fits if not (saved.place.summary() and (cache_folder(saved, options) / DATA_FILE).exists())
    ]
    summaries = [saved.place.summary() for saved in wanted]
    frames = sum(summary.quality.frames + 200 for summary in summaries if summary)
    in_process = frames < FEW_FRAMES and not (options.scoring.unseen_camera or options.film)
    advance = progress.stage("inspecting", len(wanted), "takes")
    with closing(Workers(1 if in_process else jobs or loky.cpu_count())) as workers:

        def error_of(saved: SavedFit) -> str | None:
            try:
                (operator.call if in_process else workers.run)(inspect_take, saved.path, options)
                return None
            except BodyfitError as error:
                return str(error)
            finally:
                advance(1)

        errors = {
            saved.name: error for saved, error in zip(wanted, workers.each(error_of, wanted), strict=True) if error
        }
    for name, error in errors.items():
        progress.note(f"{name}: {error}")
    return errors


def _page_values(pages: Pages, saved: SavedFit, options: Options, marks: Sequence[Mark]) -> dict[str, Any]:
    """What a take's page shows: its kept inspection, with the reviewers' marks. Also copies its pictures."""
    folder = cache_folder(saved, options)
    name = slug(saved.name)
    key = saved.summary.key
    take = json.loads((folder / DATA_FILE).read_bytes())
    files = [picture["file"] for picture in take["pictures"]]
    if options.film:
        files.append(FILM_FILE)
    for file in files:
        pages.put(f"images/{name}-{file}", (folder / file).read_bytes())
    of_take = [mark for mark in marks if mark.take == saved.name]
    current = [mark for mark in of_take if mark.fit in (key, "")]
    for finding in take["findings"]:
        finding["verdict"] = next(
            (
                mark.verdict
                for mark in reversed(current)
                if not mark.frames
                or mark.frames[0] <= finding["first"] < finding["last"] <= (mark.frames[1] or finding["last"])
            ),
            "",
        )
    standing = [finding for finding in take["findings"] if finding["verdict"] != "accepted"]
    suspect = {
        frame for finding in standing if not finding["repaired"] for frame in range(finding["first"], finding["last"])
    }
    verdict = next((mark.verdict for mark in reversed(current) if mark.frames is None), "")
    partly_rejected = any(mark.verdict == "rejected" for mark in current)
    likely_cause = ""
    if standing:
        likely_cause = standing[0]["cause"] + (" (repaired)" if standing[0]["repaired"] else "")
    take["figures"] |= {
        # The worst finding counts in full, and each further one half as much as the one before.
        "score": float(sum(finding["severity"] / 2**rank for rank, finding in enumerate(standing))),
        "likely_cause": likely_cause,
        "suspect_seconds": len(suspect) / take["fps"],
        "repairs": len(take["edits"]["found"]),
        "review": verdict or ("partly rejected" if partly_rejected else ""),
    }
    return take | {
        "name": saved.name,
        "key": key,
        "slug": name,
        "page": f"takes/{name}.html",
        "film": options.film,
        "verdict": verdict,
        "marks": [mark.model_dump(mode="json") | {"stale": mark not in current} for mark in of_take],
    }
