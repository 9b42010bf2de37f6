"""Speed: against Momentum on real markers, with all six terms, against the reference solver, and in lanes."""

import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from bodyfit.session.workers import ONE_THREAD, Workers

os.environ.update(ONE_THREAD)

import jax
import numpy as np
from common import DATA, print_table
from peers import FASTEST, momentum_fit
from timing import command_cost, cpu_timed

from bodyfit.body.fit import fit_from_poses
from bodyfit.body.model import default_body
from bodyfit.calibration.subject.calibrate import calibrate
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Traits
from bodyfit.cleanup.moves import split
from bodyfit.evaluation.withholding import with_gaps
from bodyfit.fitting.problem import Problem
from bodyfit.fitting.runtime import lane_count
from bodyfit.fitting.solver import solve_each
from bodyfit.fitting.term import Observation
from bodyfit.fitting.terms.temporal import Prediction
from bodyfit.fitting.tracking import track_poses
from bodyfit.pipeline.cleaning import clean_take
from bodyfit.pipeline.frames import fit_frames
from bodyfit.pipeline.recording import EditedTakes
from bodyfit.pipeline.solve import Piece, fit_piece, solve_takes
from bodyfit.pipeline.sources import Source, read_takes
from bodyfit.priors.prior import default_priors
from bodyfit.simulation.animation import perform
from bodyfit.simulation.exercises import EXERCISES
from bodyfit.simulation.recording import Faults, random_subject, record

SQUAT = "vicon53/squat.c3d"
TUNED_ON = (SQUAT, "cmu/85_12.c3d", "cmu/cmu_02_05.c3d")
HELD_OUT = (
    "cmu/85_02.c3d",
    "cmu/cmu_dribble_shoot_basketball.c3d",
    "hdm05/HDM_bd_05-01_01_120.c3d",
    "pig_pycgm/Movement_trial.c3d",
)
MARKERS_AND_TEMPORAL = Settings(lambdas={"collision": 0, "body_prior": 0, "floor": 0})
FRAMES_RACED = 40
CPU_LANES = 16


def quiet(_):
    pass


def calibrated(*takes):
    return calibrate(body, priors, "subject", takes, Traits(), Progress())


def repaired_take(name):
    source = Source(name=name, markers=DATA / "markers" / name)
    ((prefix, take),) = read_takes(source).items()
    return clean_take(EditedTakes({prefix: take}, []), prefix, calibrated(take), (0, len(take))).take


def timed_fit(subject, take, settings):
    """The fit, and the CPU seconds from the take to its poses. Its first frames are fitted beforehand, to compile."""

    def fitted(frames):
        problem = Problem.of(body, priors, settings, subject, frames)
        return problem, fit_frames(problem, quiet)

    fitted(take.at(take.well_seen[:20]))
    (problem, poses), seconds = cpu_timed(fitted, take)
    return fit_from_poses(body, problem.bound, take, poses, "{}", None), seconds


def timed_with_floor(subject, take):
    """The CPU seconds of the default terms, with the search for the floor."""
    parts = split(take, subject, ())
    return cpu_timed(solve_takes, [(parts, {0: Settings()})])[1]


def raced(take):
    """Each runner's CPU seconds. All calibrate on the take with gaps cut into it, and track that."""
    gappy, _ = with_gaps(take)
    subject = calibrated(gappy)
    seconds = {"Momentum": momentum_fit(gappy, subject, FASTEST).tracking.cpu}
    seconds["markers and temporal"] = timed_fit(subject, gappy, MARKERS_AND_TEMPORAL)[1]
    return len(take), seconds | {"default terms": timed_with_floor(subject, gappy)}


def race_row(name, races):
    frames = sum(count for count, _ in races)
    row = {"take": name}
    seconds = {runner: sum(results[runner] for _, results in races) for runner in races[0][1]}
    for runner, spent in seconds.items():
        ratio = f" ({seconds['Momentum'] / spent:.2f}×)" if runner != "Momentum" else ""
        row[runner] = f"{frames / spent:,.0f}{ratio}"
    return row


def against_momentum(takes):
    races = {name: raced(take) for name, take in takes.items()}
    rows = [race_row(Path(name).stem[:20] + " (tuned on)" * (name in TUNED_ON), [races[name]]) for name in races]
    rows += [race_row("the held-out four", [races[name] for name in HELD_OUT]), race_row("all", list(races.values()))]
    print_table("Frames per CPU-second", rows)


def whole_command(take):
    with tempfile.TemporaryDirectory() as scratch:
        cold, *warm = (
            command_cost(["fit", DATA / "markers" / SQUAT, "-o", Path(scratch, str(run))], Path(scratch, "compiled"))
            for run in range(4)
        )
    peer = momentum_fit(take, calibrated(take), FASTEST)
    seconds = {
        "bodyfit, the first time": cold.seconds,
        "bodyfit, compiled already (median of 3)": np.median([cost.seconds for cost in warm]),
        "Momentum's calibration and tracking alone": peer.calibration.wall + peer.tracking.wall,
    }
    print_table("The whole command on squat.c3d", [{"": name, "seconds": f"{s:.1f}"} for name, s in seconds.items()])


def on_two_cores(subject, takes):
    """Frames a second by the clock, through two workers that have compiled already."""
    workers = Workers(2)
    pieces = [Piece(take, subject, Settings(), 1.0) for take in takes]
    list(workers.each(lambda piece: workers.run(fit_piece, piece), pieces[:2]))
    began = time.perf_counter()
    list(workers.each(lambda piece: workers.run(fit_piece, piece), 2 * pieces))
    return 2 * sum(map(len, takes)) / (time.perf_counter() - began)


def against_the_reference(subject, takes):
    """Both solvers start each frame from the fit of the frame before, with the same temporal pull toward it."""
    seconds, losses, evaluations = ({"fast": [], "reference": []} for _ in range(3))
    for take in takes:
        problem = Problem.of(body, priors, Settings(), subject, take)
        which = np.linspace(1, len(take) - 1, FRAMES_RACED).astype(int)
        starts = track_poses(problem, quiet).pose.at(which - 1)
        precision = np.tile(problem.temporal.first_pass_precision(problem.joint_count, take.fps), (len(which), 1))
        frames = problem.frames(which) | {"temporal": Observation(Prediction.of(starts), np.float32(precision))}
        for solver in seconds:
            if take is takes[0]:
                solve_each(solver, problem.loss, frames, starts)
            solution, spent = cpu_timed(solve_each, solver, problem.loss, frames, starts)
            seconds[solver].append(spent)
            losses[solver].extend(solution.loss)
            evaluations[solver].extend(solution.evaluations)
    return {
        "times as fast as the reference solver": f"{sum(seconds['reference']) / sum(seconds['fast']):.0f}",
        "loss over the reference's, median": f"{np.median(np.divide(losses['fast'], losses['reference'])) - 1:+.3%}",
        "evaluations: fast, reference": f"{np.mean(evaluations['fast']):.1f}, {np.mean(evaluations['reference']):.0f}",
    }


def in_lanes(subject, take, usual):
    """On the GPU if there is one."""
    with patch.dict(os.environ, BODYFIT_LANES=str(lanes if lanes > 1 else CPU_LANES)):
        timed_fit(subject, take.at(slice(20)), Settings())
        began = time.perf_counter()
        fit = timed_fit(subject, take, Settings())[0]
        speed = len(take) / (time.perf_counter() - began)
        apart = np.linalg.norm(fit.joints - usual.joints, axis=-1)
        return {
            f"frames a second in {lane_count()} lanes on the {jax.default_backend().upper()}": f"{speed:,.0f}",
            "their joints from the usual ones, mm: mean, most": f"{1000 * apart.mean():.2f}, {1000 * apart.max():.1f}",
        }


def all_six_terms():
    rng = np.random.default_rng(2027)
    truth = random_subject(body, "truth", Faults(), rng)
    performed = {name: perform(body, np.array(truth.betas), name, 12, 50, rng) for name in EXERCISES}
    takes = [record(body, truth, name, poses, 50, Faults(), rng)[0] for name, poses in performed.items()]
    subject = calibrated(*takes)
    fits, seconds = zip(*(timed_fit(subject, take, Settings()) for take in takes), strict=True)
    figures = {
        "frames per CPU-second": f"{sum(map(len, takes)) / sum(seconds):,.0f}",
        "frames a second on two cores": f"{on_two_cores(subject, takes):,.0f}",
        **against_the_reference(subject, takes),
        **in_lanes(subject, takes[0], fits[0]),
    }
    rows = [{"": name, "simulated": figure} for name, figure in figures.items()]
    print_table("All six terms: 53 markers, four views, 52 joints", rows)


body = default_body()
priors = default_priors()
lanes = lane_count()
os.environ["BODYFIT_LANES"] = "1"
if DATA.is_dir():
    recorded = {name: repaired_take(name) for name in (*TUNED_ON, *HELD_OUT)}
    against_momentum(recorded)
    whole_command(recorded[SQUAT])
all_six_terms()
