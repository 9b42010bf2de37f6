"""The speed of the review loop: the report beside the fit, and the viewer on a long take and on a large session.

Times are CPU-seconds, so that they hold on a busy machine. The viewer's are its server's: the page draws one frame at
a time, so its work does not grow with the take.
"""

import json
import shutil
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from common import DATA, print_table

import bodyfit
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.take_npz import write_take
from bodyfit.report.viewer.frames import FrameRequest, describe_frame
from bodyfit.report.viewer.library import Choice, Decision, Library
from bodyfit.report.viewer.server import as_json
from bodyfit.session.assessing import assessment_of
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import Store

TAKE_COUNT = 500


def cpu_seconds(work, *arguments, **options):
    """Of this process and its workers."""

    def so_far():
        return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(True))

    began = so_far()
    work(*arguments, **options)
    return so_far() - began


def report_beside_fit(root):
    """Each take is fitted twice, so that the timed fit compiles nothing. Its subject is calibrated already."""
    video = DATA / "video/pose2sim_single"
    inputs = {
        "21 s of 53 markers": {"inputs": DATA / "markers/vicon53/squat.c3d"},
        "1.7 s in four cameras, with keypoints given": {
            "inputs": (),
            "videos": sorted(video.glob("*.mp4")),
            "keypoints": video / "keypoints_mediapipe.npz",
            "cameras": video / "Calib_scene.toml",
        },
    }
    rows = []
    for number, (name, options) in enumerate(inputs.items()):
        (first,) = bodyfit.fit_session(out=root / f"first{number}", jobs=1, **options)
        out = root / f"out{number}"
        fit = cpu_seconds(bodyfit.fit_session, out=out, jobs=1, **options)
        shutil.rmtree(out / first.path.parent.name)
        refit = cpu_seconds(bodyfit.fit_session, out=out, jobs=1, **options)
        report = cpu_seconds(bodyfit.write_report, out, jobs=1)
        rows.append({"": name, "fit": f"{fit:.1f}", "fit, subject known": f"{refit:.1f}", "report": f"{report:.1f}"})
    print_table("The report beside the fit, CPU-seconds", rows)


def store_rows(saved, out, name, rows):
    """Some rows of a fit, as the fit of another take."""
    place = Store(out).place(name, saved.place.subject)
    fit = saved.fit
    by_row = {key: value[rows] for key, value in vars(fit).items() if np.shape(value)[:1] == (len(fit),)}
    settings = json.dumps(saved.record | {"frames": [0, len(rows)]})
    write_fit(place.path(), replace(fit, **by_row, settings=settings))
    write_take(place.path(".take.npz"), saved.take.at(rows))
    summary = saved.summary.changed(frames=(0, len(rows)), quality=saved.summary.quality.changed(frames=len(rows)))
    place.path(".json").write_text(summary.model_dump_json())
    return SavedFit(place.path())


def viewer_times(title, out, camera=None):
    began = time.process_time()
    with closing(Library(out, None, ())) as library:
        name = library.takes()[0]["name"]
        listed = time.process_time() - began
        opened = cpu_seconds(library.details, Choice(take=name))
        take = library.details(Choice(take=name))
        frames = np.linspace(0, take["span"][1] - 1, 50).astype(int).tolist()
        requests = [FrameRequest(take=name, frame=frame, camera=camera, playing=True) for frame in frames]
        frame = cpu_seconds(lambda: [as_json(describe_frame(library, request)) for request in requests]) / len(frames)
        poll = cpu_seconds(library.stamp)
        decision = Decision(take=name, version=take["id"], verdict="accepted", frames="0:5")
        verdict = cpu_seconds(lambda: (library.mark(decision), library.takes(), library.details(Choice(take=name))))
    times = {"list": listed, "open a take": opened, "a frame": frame, "a verdict": verdict, "look for changes": poll}
    return {"": title} | {column: f"{1000 * seconds:.0f}" for column, seconds in times.items()}


def viewer_at_scale(root, short, filmed):
    saved = SavedFit(next(short.glob("*/*.fit.npz")))
    there = np.arange(len(saved.fit))
    long = store_rows(saved, root / "long", "long", np.resize(np.r_[there, there[::-1]], round(600 * saved.fit.fps)))
    print(f"Ranking ten minutes for the first time: {cpu_seconds(assessment_of, long):.1f} CPU-seconds.")
    first = store_rows(saved, root / "many", "take0", there[:600])
    assessment_of(first)
    for number in range(1, TAKE_COUNT):
        shutil.copytree(
            first.path.parent, root / f"many/take{number}", copy_function=lambda a, b: Path(b).hardlink_to(a)
        )
    camera = SavedFit(next(filmed.glob("*/*.fit.npz"))).take.views.camera_names[0]
    rows = [
        viewer_times("21 s", short),
        viewer_times("ten minutes", root / "long"),
        viewer_times(f"{TAKE_COUNT} takes", root / "many"),
        viewer_times("through a camera, 1080 × 1920", filmed, camera),
    ]
    print_table("The viewer's server, CPU-milliseconds", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report_beside_fit(Path(scratch))
        viewer_at_scale(Path(scratch), Path(scratch, "out0"), Path(scratch, "out1"))
