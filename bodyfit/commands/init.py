"""`bodyfit init`: what was found in a session folder, written as a commented `session.toml`."""

import os
from contextlib import closing
from pathlib import Path

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.terms import TERMS
from bodyfit.capture.wording import count_phrase
from bodyfit.io.files import write_text
from bodyfit.io.toml_records import entry, inline
from bodyfit.pipeline.sources import Source
from bodyfit.session.config import FILE_NAME
from bodyfit.session.discovery import STATIC, find_scans
from bodyfit.session.plan import Plan
from bodyfit.session.planner import make_plan
from bodyfit.session.reader import TakeReader
from bodyfit.session.request import Request, gather
from bodyfit.session.run import open_workers
from bodyfit.session.store import EmptyStore

HEAD = f"""\
# Settings layer as: defaults, this file's top, [subjects], [[overrides]], the command line. Later ones win.
# Paths are relative to this file. Takes added to the folder later are found without being listed here.
format_version = 1

# preset = "default"      # or "paper"
# solver = "fast"         # or "reference"
# detection_rate = 15    # frames a second; 0 turns detection off
# layout = "layout.toml"
# up_axis = "+z"          # found from the motion unless set
# priors = ["my_prior.npz"]
# lambdas = {inline(dict.fromkeys(TERMS, 1))}

# Other settings for some takes, or for some of their frames:
# [[overrides]]
# takes = "mule_kick*"    # a glob on the take's name, or on subject/take
# frames = "200:450"
# lambdas = {{ body_prior = 0.1 }}
"""
SUBJECT_HINTS = """\
# sex = "female"
# height_m = 1.70
# weight_kg = 65
# marker_diameter_mm = 14"""


def write_session_file(folder: Path, progress: Progress) -> Path:
    """Write a session folder's subjects and takes into its `session.toml`, and return that file.

    Raises:
        InputError: It is not a folder, holds no takes, or has such a file already.
    """
    path = folder / FILE_NAME
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give the session's folder.")
    if path.exists():
        raise InputError(f"{path} exists already. Move it away to have a new one written.")
    request = Request(inputs=(folder,))
    with closing(open_workers(request)) as workers, closing(TakeReader(None)) as reader:
        plan = make_plan(request, gather(request), EmptyStore(), reader, workers, progress)
    lines = [HEAD.rstrip(), *_subject_lines(plan, folder)]
    for planned in plan.entries:
        people = planned.survey.people
        if planned.person is not people[0]:
            continue
        remarks = [f"{count_phrase(planned.person.frames, 'frame')} at {planned.person.fps:g} Hz"]
        if STATIC.search(planned.source.name):
            remarks.append("static trial")
        if len(people) > 1:
            remarks.append(f"{len(people)} people")
        lines += _take_lines(planned.source, planned.subject if len(people) == 1 else None, ", ".join(remarks), folder)
    for source in plan.undetected:
        lines += _take_lines(source, source.folder_subject, "its keypoints will be detected", folder)
    for source, error in plan.unreadable:
        lines += _take_lines(source, source.folder_subject, f"can't be fitted as it is: {error}", folder)
    write_text(path, "\n".join(lines) + "\n")
    return path


def _subject_lines(plan: Plan, folder: Path) -> list[str]:
    scans = find_scans(folder)
    unread = (*plan.undetected, *(source for source, _ in plan.unreadable))
    names = [*plan.subjects, *(source.folder_subject for source in unread if source.folder_subject)]
    lines = []
    for name in dict.fromkeys(names):
        lines += ["", f"[subjects.{inline(name)}]"]
        scan = scans.get(name) or (scans.get("") if len(plan.subjects) == 1 else None)
        if scan:
            lines.append(entry("scan", _relative_path(scan, folder)))
        lines.append(SUBJECT_HINTS)
    return lines


def _take_lines(source: Source, subject: str | None, remark: str, folder: Path) -> list[str]:
    lines = ["", f"[[takes]]  # {' '.join(remark.split())}", entry("name", source.name)]
    if subject:
        lines.append(entry("subject", subject))
    files = {"markers": source.markers, "keypoints": source.keypoints, "cameras": source.cameras}
    for key, file in files.items():
        if file and key not in source.faults:
            lines.append(entry(key, _relative_path(file, folder)))
    if source.videos:
        lines.append(entry("videos", [_relative_path(video, folder) for video in source.videos]))
    return lines


def _relative_path(file: Path, folder: Path) -> str:
    return Path(os.path.relpath(file, folder)).as_posix()
