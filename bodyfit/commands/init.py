"""`bodyfit init`: what was found in a session folder, written as a commented `session.toml`."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

import loky

from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import TERMS
from bodyfit.capture.wording import counted
from bodyfit.io.files import write_text
from bodyfit.io.toml_records import entry, inline
from bodyfit.pipeline.sources import Source
from bodyfit.session.config import FILE_NAME
from bodyfit.session.discovery import STATIC, find_scans
from bodyfit.session.plan import make_plan
from bodyfit.session.request import Request
from bodyfit.session.workers import Workers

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
    path = folder / FILE_NAME
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give the session's folder.")
    if path.exists():
        raise InputError(f"{path} exists already. Move it away to have a new one written.")
    with tempfile.TemporaryDirectory() as nowhere, closing(Workers(loky.cpu_count())) as workers:
        plan = make_plan(Request(inputs=(folder,), out=Path(nowhere)), workers, progress)

    def relative(file: Path) -> str:
        return Path(os.path.relpath(file, folder)).as_posix()

    def take_lines(source: Source, subject: str | None, remark: str) -> list[str]:
        files = {"markers": source.markers, "keypoints": source.keypoints, "cameras": source.cameras}
        files["keypoints"] = None if source.detected else source.keypoints
        fields = {"name": source.name, "subject": subject}
        fields |= {key: relative(file) for key, file in files.items() if file and key not in source.faults}
        videos = [entry("videos", list(map(relative, source.videos)))] * bool(source.videos)
        listed = [entry(key, value) for key, value in fields.items() if value]
        return ["", f"[[takes]]  # {' '.join(remark.split())}", *listed, *videos]

    lines = [HEAD.rstrip()]
    scans = find_scans(folder)
    unread = [
        source.folder_subject
        for source in (*plan.undetected, *(source for source, _ in plan.unreadable))
        if source.folder_subject
    ]
    for name in dict.fromkeys([*plan.subjects, *unread]):
        scan = scans.get(name) or (scans.get("") if len(plan.subjects) == 1 else None)
        lines += ["", f"[subjects.{inline(name)}]", *([entry("scan", relative(scan))] if scan else []), SUBJECT_HINTS]
    for found in plan.entries:
        people = found.survey.people
        static = STATIC.search(found.source.name)
        if found.person is people[0]:
            remark = f"{counted(found.person.frames, 'frame')} at {found.person.fps:g} Hz" + ", static trial" * bool(
                static
            )
            remark += f", {len(people)} people" * (len(people) > 1)
            lines += take_lines(found.source, found.subject if len(people) == 1 else None, remark)
    for source in plan.undetected:
        lines += take_lines(source, source.folder_subject, "its keypoints will be detected")
    for source, error in plan.unreadable:
        lines += take_lines(source, source.folder_subject, f"can't be fitted as it is: {error}")
    write_text(path, "\n".join(lines) + "\n")
    return path
