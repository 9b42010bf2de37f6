"""One take's part of the report. It is worked out once for each fit, and kept in the output's state folder."""

import glob
import json
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import Status
from bodyfit.capture.records import Record
from bodyfit.evaluation.findings import Finding
from bodyfit.evaluation.measures import jitter
from bodyfit.io.files import digest, write_text, writing
from bodyfit.io.subject_toml import describe, placement_notes
from bodyfit.pipeline.cleaning import label_in_file
from bodyfit.render.pictures import contact_sheet
from bodyfit.report.hand_scores import Scoring, hand_score
from bodyfit.report.pages import csv_bytes, jpeg, slug
from bodyfit.report.pictures import recorded_videos, write_film
from bodyfit.report.sections.cameras import camera_section
from bodyfit.report.sections.changes import change_section
from bodyfit.report.sections.hands import hand_section
from bodyfit.report.sections.markers import marker_section
from bodyfit.report.sections.motion import angle_section, contact_section, error_bar_section
from bodyfit.report.sections.parts import Picture, Section, Shown
from bodyfit.session.assessing import assessment_of, content_stamp
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import STATE_FOLDER

MOST_PICTURES = 4
FRAMES_PER_PICTURE = 400
SUMMARY_FILE = "summary.json"
PAGE_FILE = "page.json"
CHARTS_FILE = "charts.js"
FILM_FILE = "overlay.webm"


class Options(Record):
    """What a report shows."""

    scoring: Scoring = Scoring()
    footage: bool = True
    """Whether the cameras' images are shown."""
    film: bool = False
    """Whether each take gets a video of its fit."""


class PageSummary(Record):
    """What the session's page needs of a take's kept page, and what that page was made from. It is written last."""

    figures: dict[str, Any]
    options: Options
    stamp: str
    """Of the fit and its predecessor. See `_stamp`."""
    second_digest: str | None
    absent_videos: tuple[Path, ...]
    warnings: tuple[str, ...]
    """Where the page falls short of its options."""

    @staticmethod
    def of(saved: SavedFit) -> "PageSummary | None":
        """That of the page last made for this take, whichever fit it was of."""
        with suppress(OSError, ValueError, InputError):
            return PageSummary.model_validate_json((kept_folder(saved) / SUMMARY_FILE).read_bytes())
        return None

    def is_of(self, saved: SavedFit) -> bool:
        """Whether the page is of the fit that the take has now."""
        with suppress(InputError):
            return self.stamp == _stamp(saved)
        return False

    def is_as_asked(self, saved: SavedFit, options: Options) -> bool:
        """Whether making it again, with these options, would add nothing."""
        return (
            self.options == options
            and self.is_of(saved)
            and self.second_digest == _second_digest(saved, options)
            and not any(path.exists() for path in self.absent_videos)
        )


def kept_folder(saved: SavedFit) -> Path:
    return saved.out / STATE_FOLDER / "report" / slug(saved.name)


def inspect_take(path: Path, options: Options) -> None:
    """Measure and draw the fit at `path`, and write its pictures, tables and charts to its `kept_folder`."""
    saved = SavedFit(path)
    shown = Shown(saved, options.footage)
    findings = assessment_of(saved, shown.inspection).findings
    score = hand_score(saved, options.scoring)
    earlier = saved.place.predecessor(saved.summary.key)
    possible = [
        Section("worst", "The worst findings", pictures=_pictures_of(shown, findings)),
        earlier and change_section(shown, SavedFit(earlier.path())),
        marker_section(shown),
        hand_section(shown, score),
        camera_section(shown),
        error_bar_section(shown),
        angle_section(shown),
        contact_section(shown),
    ]
    sections = [section for section in possible if section and (section.pictures or section.charts or section.tables)]
    absent = [video for video in recorded_videos(saved) if options.footage and not video.exists()]
    warnings = [score.shortfall] if score and score.shortfall else []
    if absent:
        warnings.append(f"Its pictures lack footage, since {absent[0]} is not there. Report again when it is back.")

    folder = kept_folder(saved)
    shutil.rmtree(folder, ignore_errors=True)
    if options.film:
        write_film(folder / FILM_FILE, saved, options.footage)
    charts = {section.name: list(map(vars, section.charts)) for section in sections}
    write_text(folder / CHARTS_FILE, f"const CHARTS = {json.dumps(charts, separators=(',', ':'))};\n")
    page = {
        "sections": [_write_section(folder, section) for section in sections],
        "reruns": [rerun_arguments(saved, finding) for finding in findings],
        "company": {other.place.subject: slug(other.name) for other in saved.company},
        "about_subject": [describe(saved.subject), *placement_notes(saved.subject)],
        "props": {prop.name: prop.labels for prop in saved.fit.props},
        "edits": {kind: list(map(str, saved.edits(kind))) for kind in ("given", "found")},
    }
    write_text(folder / PAGE_FILE, json.dumps(page, default=float))
    summary = PageSummary(
        figures=_figures(saved, sections),
        options=options,
        stamp=_stamp(saved),
        second_digest=_second_digest(saved, options),
        absent_videos=tuple(absent),
        warnings=tuple(warnings),
    )
    write_text(folder / SUMMARY_FILE, json.dumps(summary.model_dump(), default=_plain))


def command_line(arguments: list[str], out: Path) -> str:
    """`rerun_arguments` as a command to paste. The output folder is added last, since it may have moved."""
    return shlex.join(["bodyfit", "fit", *arguments, "-o", str(out.absolute())]) if arguments else ""


def rerun_arguments(saved: SavedFit, finding: Finding) -> list[str]:
    """Those of `bodyfit fit` that would apply a finding's options and edits. Empty if it has none."""
    if not (finding.options or finding.edits):
        return []
    words = list(saved.record.get("command", saved.record["paths"].values()))
    if "--subject" in finding.options:
        words += [f"--only={glob.escape(saved.take.name)}", *finding.options]
    else:
        words += [f"--only={glob.escape(f'{saved.place.subject}/{saved.take.name}')}", *finding.options]
        # Without --frames, a fit of some frames only would become one of the whole take.
        if finding.options or saved.first_row:
            words.append(f"--frames={saved.first_row + finding.first}:{saved.first_row + finding.last}")
    for edit in finding.edits:
        labels = tuple(label_in_file(name, saved.record.get("prefix", ""), saved.take) for name in edit.labels)
        words += ["--edit", str(edit.later_by(saved.first_row)._replace(labels=labels))]
    return words


def _stamp(saved: SavedFit) -> str:
    earlier = saved.place.predecessor(saved.summary.key)
    return json.dumps([content_stamp(saved), earlier and earlier.folder.name])


def _second_digest(saved: SavedFit, options: Options) -> str | None:
    second = options.scoring.second_file(saved)
    return digest(second) if second and second.is_file() else None


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else float(value)


def _figures(saved: SavedFit, sections: list[Section]) -> dict[str, Any]:
    fit = saved.fit
    figures = {
        "take": saved.take.name,
        "subject": saved.place.subject,
        "frames": len(fit),
        "seconds": len(fit) / fit.fps,
        "repairs": len(saved.edits("found")),
        "jitter_m_s2": jitter(fit),
    }
    figures |= {f"{str(flag.name).lower()}_frames": int((fit.status & flag.value > 0).sum()) for flag in Status}
    for section in sections:
        figures |= section.figures
    return figures


def _pictures_of(shown: Shown, findings: list[Finding]) -> list[Picture]:
    """The worst moment of each of the worst findings that were not repaired, with whatever is at fault labelled."""
    most = min(MOST_PICTURES, 2 + len(shown.saved.fit) // FRAMES_PER_PICTURE)
    faults = [finding for finding in findings if not finding.repaired][:most]
    labels = shown.saved.take.markers.labels
    in_cameras = [finding for finding in faults if not set(finding.culprits) & set(labels)]
    photographs = shown.photographs([finding.shown_row for finding in in_cameras])
    pictures = []
    for finding in faults:
        moment = shown.moment(finding.shown_row, finding.culprits)
        tiles = moment.tiles(photographs) if finding in in_cameras else moment.side_views()
        pictures.append(Picture(contact_sheet(tiles, 4), f"In {shown.when(finding.shown_row)}, {finding.name}"))
    return pictures


def _write_section(folder: Path, section: Section) -> dict[str, Any]:
    """Write a section's pictures and CSV files, and return the rest of it for the template."""
    files = {f"{table.name}.csv": csv_bytes(table.csv_rows) for table in section.tables}
    pictures = []
    for number, picture in enumerate(section.pictures):
        name = f"{section.name}{number}.jpg"
        files[name] = jpeg(picture.image)
        pictures.append({"file": name, "caption": picture.caption, "size": picture.image.size})
    for name, content in files.items():
        with writing(folder / name) as handle:
            handle.write(content)
    return vars(section) | {
        "pictures": pictures,
        "charts": [chart.title for chart in section.charts],
        "tables": list(map(vars, section.tables)),
    }
