"""Small simulated inputs, and the command line, for the tests."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from functools import cache
from itertools import islice

import c3d
import numpy as np

from bodyfit.body.fit import fit_from_poses
from bodyfit.body.model import default_body
from bodyfit.calibration.subject.calibrate import NO_LAYOUT, calibrate
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject, Traits
from bodyfit.capture.take import Markers
from bodyfit.evaluation.quality import quality_of
from bodyfit.fitting.problem import Problem
from bodyfit.io.c3d import write_c3d
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.take_npz import write_take
from bodyfit.pipeline.frames import fit_frames
from bodyfit.priors.prior import default_priors
from bodyfit.session.store import Store, Summary
from bodyfit.simulation.animation import perform
from bodyfit.simulation.recording import Faults, random_subject, record, recorded_markers

COMMAND = [sys.executable, "-m", "bodyfit"]


@cache
def true_subject(seed=0):
    return random_subject(default_body(), "true", Faults(), np.random.default_rng(seed))


@cache
def simulated(exercise, seed=0, seconds=None, fps=50):
    """A take with markers and views, and its truth."""
    body = default_body()
    subject = true_subject(seed)
    rng = np.random.default_rng(seed)
    poses = perform(body, np.array(subject.betas), exercise, seconds, fps, rng)
    return record(body, subject, exercise, poses, fps, Faults(), rng)


def marker_take(exercise, seed=0, **options):
    take, truth = simulated(exercise, seed, **options)
    return replace(take, views=None), truth


def relabelled(take, names):
    return replace(
        take, markers=Markers(tuple(names.get(label, label) for label in take.markers.labels), take.markers.positions)
    )


def calibrated_on(*takes, layout=NO_LAYOUT, **traits):
    return calibrate(default_body(), default_priors(), "someone", takes, Traits(**traits), Progress(), layout)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def problem_for(take, subject=None, terms=None, **settings):
    return Problem.of(default_body(), default_priors(), Settings(**settings), subject or true_subject(), take, terms)


def tracked(take, subject=None, **settings):
    """Fitted in this process, with the subject known."""
    problem = problem_for(take, subject, **settings)
    return fit_from_poses(problem.body, problem.bound, problem.take, fit_frames(problem, lambda _: None), "{}", None)


def subject_of(fit):
    return Subject.checked(json.loads(fit.settings)["subject"])


def save_long_c3d(path, exercise, seconds, fps):
    """Quicker than `save_c3d`, since it simulates no views."""
    rng = np.random.default_rng(0)
    subject = true_subject()
    poses = perform(default_body(), np.array(subject.betas), exercise, seconds, fps, rng)
    write_c3d(
        path, Markers(tuple(subject.markers), recorded_markers(default_body(), subject, poses, fps, Faults(), rng)), fps
    )


def save_c3d(path, exercise="squat", seed=0, prefix="", **options):
    take, _ = simulated(exercise, seed, **options)
    labels = tuple(prefix + label for label in take.markers.labels)
    write_c3d(path, Markers(labels, take.markers.positions), take.fps)
    return path


def unmeasured(path, frames=None):
    """The samples with a residual of zero."""
    with path.open("rb") as handle:
        return np.array([points[:, 3] == 0 for _, points, _ in islice(c3d.Reader(handle).read_frames(), frames)])


def trc_text(labels, positions, fps=50, unit="mm"):
    header = [
        "PathFileType\t4\t(X/Y/Z)\ttake.trc",
        "DataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\tOrigDataRate\tOrigDataStartFrame\tOrigNumFrames",
        f"{fps}\t{fps}\t{len(positions)}\t{len(labels)}\t{unit}\t{fps}\t1\t{len(positions)}",
        "Frame#\tTime\t" + "\t\t\t".join(labels),
        "\t\t" + "\t".join(f"{axis}{number + 1}" for number in range(len(labels)) for axis in "XYZ"),
        "",
    ]
    rows = [
        "\t".join([str(frame + 1), f"{frame / fps:.3f}", *("" if np.isnan(x) else f"{x:.5f}" for x in row.ravel())])
        for frame, row in enumerate(positions)
    ]
    return "\n".join(header + rows) + "\n"


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def save_truth(out, subject, exercise, seed):
    take, truth = simulated(exercise, seed)
    place = Store(out).place(exercise, subject)
    known = true_subject(seed)
    record = {"subject": known.model_dump(mode="json"), "paths": {"markers": str(out.parent / "a.c3d")}, "videos": []}
    write_fit(place.path(), replace(truth, settings=json.dumps(record)))
    write_take(place.path(".take.npz"), take)
    summary = Summary(key="key", frames=(0, len(take)), recordings={}, quality=quality_of(truth, known, take))
    place.path(".json").write_text(summary.model_dump_json())
