"""One take's part of the report, worked out once for each fit and kept."""

import glob
import hashlib
import json
import shlex
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit import __version__
from bodyfit.capture.records import Record
from bodyfit.evaluation.findings import Finding, of_repairs
from bodyfit.evaluation.inspection import inspect, inspect_contact
from bodyfit.evaluation.measures import residuals
from bodyfit.io.files import digest, write_text, writing
from bodyfit.io.subject_toml import account, describe
from bodyfit.pipeline.cleaning import in_file
from bodyfit.render.fit_pictures import draw_frame, telling_frames
from bodyfit.report.hand_scores import Scoring, hand_score
from bodyfit.report.pages import jpeg, slug
from bodyfit.report.pictures import photographs, write_film
from bodyfit.session.saved import Saved
from bodyfit.session.store import STATE_FOLDER

MOST_FINDINGS = 40
MOST_PICTURES = 4
FRAMES_PER_PICTURE = 400
DATA_FILE = "qa.json"


class Options(Record):
    scoring: Scoring = Scoring()
    footage: bool = True
    """Whether the cameras' images are shown."""
    film: bool = False


def kept_in(saved: Saved, options: Options) -> Path:
    second = options.scoring.second_file(saved)
    about = [
        __version__,
        saved.summary.key,
        [other.record.get("key") for other in saved.company],
        str(saved.path.absolute()),
        options.model_dump(),
        second and second.is_file() and digest(second),
    ]
    return (
        saved.out
        / STATE_FOLDER
        / "report"
        / slug(saved.name)
        / hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]
    )


def work_out(path: Path, options: Options) -> None:
    saved = Saved(path)
    fit = saved.fit
    take = saved.take
    subject = saved.subject
    first = saved.first_row
    folder = kept_in(saved, options)
    score = hand_score(saved, options.scoring)
    repairs = [*of_repairs([edit.later_by(-first) for edit in saved.edits("found")], fit)]
    repairs += [
        Finding(0, len(fit), cause, detail, 2, repaired=True) for cause, detail in saved.record.get("corrections", ())
    ]
    result = inspect(fit, subject, take, repairs, score and score.errors, score.views.camera_names if score else ())

    if saved.company:
        inspect_contact(result, fit, saved.others_at)
    shown = [
        _worst_frame(finding) for finding in result.findings[: min(MOST_PICTURES, 2 + len(fit) // FRAMES_PER_PICTURE)]
    ]
    captions = {
        frame: f"{finding.cause}: {finding.detail}"
        for frame, finding in reversed(list(zip(shown, result.findings, strict=False)))
    }
    if not captions:
        misses = np.nan_to_num(residuals(fit, take)).mean(1) if take.markers.labels else None
        worst = telling_frames(fit, 2)[-1] if misses is None else int(misses.argmax())
        captions = {worst: "An unusual pose." if misses is None else "The largest residual."}
    frames = list(dict.fromkeys([*shown, *captions]))
    behind = photographs(saved, frames) if options.footage else {}
    shutil.rmtree(folder.parent, ignore_errors=True)
    for frame in frames:
        with writing(folder / f"{frame}.jpg") as handle:
            handle.write(jpeg(draw_frame(fit, take, frame, behind, first, company=saved.others_at)))
    if options.film:
        write_film(folder / "overlay.webm", saved, options.footage)

    for chart in result.charts.values():
        chart["frames"] = [first + frame for frame in chart["frames"]]
    basis = {"hand_scored_on": score.basis} if score and "hand_reprojection_px" in result.figures else {}
    data = {
        "figures": {
            "take": take.name,
            "subject": saved.place.subject,
            "frames": len(fit),
            "seconds": len(fit) / fit.fps,
        }
        | result.figures
        | basis,
        "company": {other.place.subject: slug(other.name) for other in saved.company},
        "fps": fit.fps,
        "span": [first, first + len(fit)],
        "tables": result.tables,
        "charts": result.charts,
        "findings": [_described(saved, finding) for finding in result.findings[:MOST_FINDINGS]],
        "more_findings": max(len(result.findings) - MOST_FINDINGS, 0),
        "pictures": [{"file": f"{frame}.jpg", "frame": first + frame, "caption": captions[frame]} for frame in frames],
        "has_footage": bool(behind),
        "about_subject": [describe(subject), *account(subject)],
        "edits": {kind: list(map(str, saved.edits(kind))) for kind in ("given", "found")},
    }
    write_text(folder / DATA_FILE, json.dumps(data, default=float))


def _worst_frame(finding: Finding) -> int:
    return (finding.first + finding.last) // 2 if finding.worst is None else finding.worst


def _described(saved: Saved, finding: Finding) -> dict[str, Any]:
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
        words += [f"--frames={first}:{last}"] * bool(finding.options or saved.first_row)
    for edit in finding.edits:
        labels = tuple(in_file(name, prefix, saved.take) for name in edit.labels)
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
