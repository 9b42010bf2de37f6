"""The commands that make simulated sessions and priors."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import bodyfit
from bodyfit.cli.app import (
    Jobs,
    app,
)


@app.command()
def simulate(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="A new folder for the session.")],
    motions: Annotated[
        list[str] | None,
        Argument(
            metavar="MOTION...",
            help="BVH files, or of squat, push_up, burpee, mule_kick, curls and arms_crossed. "
            "Or, for a group: jittering, occlusion, near_far and identity_swap.",
        ),
    ] = None,
    subjects: Annotated[int | None, Option(min=1, metavar="N", help="Default: one, or a group of three.")] = None,
    takes: Annotated[
        int | None, Option(min=1, metavar="N", help="For each subject. Default: one of each motion.")
    ] = None,
    seconds: Annotated[float | None, Option(metavar="S", help="Of each take. Default: one repetition.")] = None,
    fps: Annotated[float | None, Option(metavar="HZ", help="Default: 50. Groups are at 120.")] = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
) -> None:
    """Make a session with known truth: markers, four cameras and a scan, or a group among six RGB-D cameras."""
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        bodyfit.simulate(
            out, motions or (), subjects=subjects, takes=takes, seconds=seconds, fps=fps, seed=seed, progress=progress
        )
    print(f"Wrote {out}, with the truth in {out / 'truth'}")


@app.command()
def train_prior(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="BVH, FBX, AMASS or fit files, folders, or tar archives of BVH.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="NPZ", help="The prior's file, for `fit --prior`.")],
    hand: Annotated[bool, Option("--hand", help="Train a hand prior rather than a body prior.")] = False,
    hold_out: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Clips to score on. Default: every tenth.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Default: 40,000 for a body, 6,000 for a hand.")
    ] = None,
) -> None:
    """Train a pose prior on your own motion."""
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        scores = bodyfit.train_prior(
            "hand" if hand else "body", sources, out, hold_out=hold_out or (), steps=steps, progress=progress
        )
    for name, score in scores.items():
        print(f"Held-out log-likelihood, {name}: {score:.1f} nats")
    print(f"Wrote {out}, and samples of it in {out.with_suffix('.png')}")


@app.command()
def demo(out: Annotated[Path, Option("--out", "-o", metavar="DIR")] = Path("demo"), jobs: Jobs = None) -> None:
    """Simulate a session, fit it, compare the result with the truth, and write its report."""
    from bodyfit.cli.display import progress_display, show_errors, show_outcomes
    from bodyfit.commands.demo import run_demo

    with progress_display() as progress:
        outcomes, errors = run_demo(out, jobs, progress)
        page = bodyfit.write_report(out / "out", jobs=jobs, progress=progress)
    show_outcomes(outcomes, out / "out")
    show_errors(errors)
    print(f"Open {page}")
    raise typer.Exit(int(any(outcome.error for outcome in outcomes)))
