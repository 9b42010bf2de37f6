"""The fast solver against the reference, and its speed in tracking. One core, with compilation apart."""

import os
import resource
import time

from bodyfit.session.workers import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
from common import DATA, print_table

from bodyfit.body.model import default_body
from bodyfit.body.skeleton import to_local
from bodyfit.calibration.subject import calibrate
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Traits
from bodyfit.fitting.result import fit_frames, problem_of
from bodyfit.fitting.solver import solve_each
from bodyfit.fitting.terms.temporal import TemporalData
from bodyfit.fitting.tracking import first_pass_weights, track
from bodyfit.geometry.rotations import to_6d
from bodyfit.priors.prior import default_priors
from bodyfit.session.cleaning import Cleaning, cleaned
from bodyfit.session.sources import Source, read_takes
from bodyfit.simulation.animation import perform
from bodyfit.simulation.exercises import EXERCISES
from bodyfit.simulation.recording import Faults, random_subject, record

FRAMES_RACED = 40


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


def problems_of(takes):
    subject = calibrate(body, priors, "subject", takes, Traits(), Progress())
    return [problem_of(body, priors, Settings(), subject, take) for take in takes]


def recorded_problem(source):
    ((prefix, take),) = read_takes(source).items()
    subject = calibrate(body, priors, "subject", [take], Traits(), Progress())
    return problem_of(
        body, priors, Settings(), subject, cleaned(source, prefix, subject, (0, len(take)), Cleaning()).take
    )


def row(name, problems):
    """Both solvers start each frame from the fit of the frame before, with the same temporal pull toward it."""
    seconds, losses, evaluations = ({"fast": [], "reference": []} for _ in range(3))
    for problem in problems:
        which = np.linspace(1, len(problem.take) - 1, FRAMES_RACED).astype(int)
        starts = track(problem, lambda _: None).pose.at(which - 1)
        pull = to_6d(to_local(starts.world)), starts.pelvis, np.tile(first_pass_weights(problem), (len(which), 1))
        frames = problem.frames(which)._replace(temporal=TemporalData(*map(np.float32, pull)))
        for solver in seconds:
            if problem is problems[0]:
                solve_each(solver, problem.loss, frames, starts)
            solution, spent = timed(lambda: solve_each(solver, problem.loss, frames, starts))  # noqa: B023
            (
                seconds[solver].append(spent),
                losses[solver].extend(solution.loss),
                evaluations[solver].extend(solution.evaluations),
            )
    tracking = sum(timed(lambda: fit_frames(problem, lambda _: None))[1] for problem in problems)  # noqa: B023
    return {
        "": name,
        "loss over the reference's, median": f"{np.median(np.divide(losses['fast'], losses['reference'])) - 1:+.3%}",
        "evaluations: fast, reference": f"{np.mean(evaluations['fast']):.1f}, {np.mean(evaluations['reference']):.0f}",
        "times faster": f"{sum(seconds['reference']) / sum(seconds['fast']):.0f}",
        "tracking, frames per CPU-second": f"{sum(len(problem.take) for problem in problems) / tracking:.0f}",
    }


body, priors, rng = default_body(), default_priors(), np.random.default_rng(2027)
truth = random_subject(body, "truth", Faults(), rng)
performed = {name: perform(body, np.array(truth.betas), name, 12, 50, rng) for name in EXERCISES}
simulated = [record(body, truth, name, poses, 50, Faults(), rng)[0] for name, poses in performed.items()]
rows = [row("all six terms: 53 markers, four views, 52 joints", problems_of(simulated))]
for name in ("vicon53/squat.c3d", "cmu/85_12.c3d"):
    if (path := DATA / "markers" / name).exists():
        rows.append(row(f"{name}: markers, 22 joints", [recorded_problem(Source(name=name, markers=path))]))
print_table("The solver", rows)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"\nPeak memory, with the reference compiled too: {peak:.2f} GB")
