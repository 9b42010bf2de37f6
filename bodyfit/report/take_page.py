"""One take's part of the report. It is worked out once for each fit, and kept in the output's state folder."""

import glob
import hashlib
import json
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit import __version__
from bodyfit.capture.records import Record
from bodyfit.evaluation.findings import Finding, of_repairs
from bodyfit.evaluation.inspection import inspect, inspect_contact
from bodyfit.evaluation.measures import residuals
from bodyfit.io.files import digest, write_text, writing
from bodyfit.io.subject_toml import describe, placement_notes
from bodyfit.pipeline.cleaning import label_in_file
from bodyfit.render.fit_pictures import distinct_frames, draw_frame
from bodyfit.report.hand_scores import Scoring, hand_score
from bodyfit.report.pages import jpeg, slug
from bodyfit.report.pictures import photographs, write_film
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import STATE_FOLDER

MOST_FINDINGS = 40
MOST_PICTURES = 4
FRAMES_PER_PICTURE = 400
DATA_FILE = "qa.json"
FILM_FILE = "overlay.webm"


class Options(Record):
    """What a report shows."""

    scoring: Scoring = Scoring()
    footage: bool = True
    """Whether the cameras' images are shown."""
    film: bool = False
    """Whether each take gets a video of its fit."""


def cache_folder(saved: SavedFit, options: Options) -> Path:
    """Where a fit's inspection is kept. The name is a hash of all that the inspection depends on."""
    second = options.scoring.second_file(saved)
    about = [
        __version__,
        saved.summary.key,
        [other.record.get("key") for other in saved.company],
        str(saved.path.absolute()),
        options.model_dump(),
        second and second.is_file() and digest(second),
    ]
    key = hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]
    return saved.out / STATE_FOLDER / "report" / slug(saved.name) / key


def inspect_take(path: Path, options: Options) -> None:
    """Measure and draw the fit at `path`, and write `DATA_FILE` and the pictures to its `cache_folder`.

    Frame numbers in that file are the recording's, even if only some of its frames were fitted.
    """
    saved = SavedFit(path)
    fit = saved.fit
    take = saved.take
    subject = saved.subject
    first = saved.first_row
    folder = cache_folder(saved, options)
    score = hand_score(saved, options.scoring)
    repairs = [*of_repairs([edit.later_by(-first) for edit in saved.edits("found")], fit)]
    repairs += [
        Finding(0, len(fit), cause, detail, 2, repaired=True) for cause, detail in saved.record.get("corrections", ())
    ]
    result = inspect(fit, subject, take, repairs, score and score.errors, score.views.camera_names if score else ())
    if saved.company:
        inspect_contact(result, fit, saved.others_at)

    captions = _choose_pictures(saved, result.findings)
    frames = list(captions)
    behind = photographs(saved, frames) if options.footage else {}
    shutil.rmtree(folder.parent, ignore_errors=True)
    for frame in frames:
        with writing(folder / f"{frame}.jpg") as handle:
            handle.write(jpeg(draw_frame(fit, take, frame, behind, first, company=saved.others_at)))
    if options.film:
        write_film(folder / FILM_FILE, saved, options.footage)

    for chart in result.charts.values():
        chart["frames"] = [first + frame for frame in chart["frames"]]
    basis = {"hand_scored_on": score.basis} if score and "hand_reprojection_px" in result.figures else {}
    data = {
        "figures": {
            "take": take.name,
            "subject": saved.place.subject,
            "frames": len(fit),
            "seconds": len(fit) / fit.fps,
            **result.figures,
            **basis,
        },
        "company": {other.place.subject: slug(other.name) for other in saved.company},
        "fps": fit.fps,
        "span": [first, first + len(fit)],
        "tables": result.tables,
        "charts": result.charts,
        "findings": [_finding_values(saved, finding) for finding in result.findings[:MOST_FINDINGS]],
        "more_findings": max(len(result.findings) - MOST_FINDINGS, 0),
        "pictures": [{"file": f"{frame}.jpg", "frame": first + frame, "caption": captions[frame]} for frame in frames],
        "has_footage": bool(behind),
        "about_subject": [describe(subject), *placement_notes(subject)],
        "edits": {kind: list(map(str, saved.edits(kind))) for kind in ("given", "found")},
    }
    write_text(folder / DATA_FILE, json.dumps(data, default=float))


def _choose_pictures(saved: SavedFit, findings: Sequence[Finding]) -> dict[int, str]:
    """Captions by row: the worst moments of the worst findings or, with no findings, one frame worth a look."""
    fit = saved.fit
    captions: dict[int, str] = {}
    for finding in findings[: min(MOST_PICTURES, 2 + len(fit) // FRAMES_PER_PICTURE)]:
        captions.setdefault(_worst_frame(finding), f"{finding.cause}: {finding.detail}")
    if captions:
        return captions
    if not saved.take.markers.labels:
        return {distinct_frames(fit, 2)[-1]: "An unusual pose."}
    misses = np.nan_to_num(residuals(fit, saved.take)).mean(1)
    return {int(misses.argmax()): "The largest residual."}


def _worst_frame(finding: Finding) -> int:
    return (finding.first + finding.last) // 2 if finding.worst is None else finding.worst


def _finding_values(saved: SavedFit, finding: Finding) -> dict[str, Any]:
    """A finding as the page shows it, with the command that would apply its options and edits."""
    first = saved.first_row + finding.first
    last = saved.first_row + finding.last
    prefix = saved.record.get("prefix", "")
    words = [
        "bodyfit",
        "fit",
        *saved.record.get("command", saved.record["paths"].values()),
        "-o",
        str(saved.out.absolute()),
    ]
    if "--subject" in finding.options:
        words += [f"--only={glob.escape(saved.take.name)}", *finding.options]
    else:
        words += [f"--only={glob.escape(f'{saved.place.subject}/{saved.take.name}')}", *finding.options]
        # Without --frames, a fit of some frames only would become one of the whole take.
        if finding.options or saved.first_row:
            words.append(f"--frames={first}:{last}")
    for edit in finding.edits:
        labels = tuple(label_in_file(name, prefix, saved.take) for name in edit.labels)
        words += ["--edit", str(edit.later_by(saved.first_row)._replace(labels=labels))]
    return {
        "first": first,
        "last": last,
        "cause": finding.cause,
        "detail": finding.detail,
        "repaired": finding.repaired,
        "severity": finding.severity(saved.fit.fps),
        "command": shlex.join(words) if finding.options or finding.edits else "",
    }
