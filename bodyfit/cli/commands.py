"""The subcommands. Each imports what it needs when it runs, so that `--help` is instant."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bodyfit
from bodyfit.capture.errors import InputError

app = typer.Typer(
    help="Fit a full body mesh with fingers to optical markers and multi-view keypoints.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Videos = Annotated[
    list[Path] | None, Option("--video", metavar="FILE...", help="A video for each camera, in their order.")
]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Worker processes. Default: one for each core.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(bodyfit.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def fit(
    out: Annotated[Path, Option("--out", "-o", metavar="OUT", help="The folder for the fits.")],
    inputs: Annotated[
        list[Path] | None, Argument(metavar="INPUT...", help="Marker files, a take or a session folder.")
    ] = None,
    cameras: Annotated[Path | None, Option(metavar="FILE", help="Camera calibration, as Pose2Sim TOML.")] = None,
    keypoints: Annotated[Path | None, Option(metavar="FILE", help="One take's keypoints, as npz.")] = None,
    videos: Videos = None,
    lambdas: Annotated[
        list[str] | None,
        Option(
            "--lambda",
            metavar="NAME=VALUE",
            help="Weigh markers, keypoints, collision, body_prior, hand_prior or temporal. 1 is the default, 0 is off.",
        ),
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="default|paper", help="paper: the Fit3D paper's loss to the letter.")
    ] = None,
    solver: Annotated[str | None, Option(metavar="fast|reference", help="reference: jaxopt's textbook BFGS.")] = None,
    priors: Annotated[list[Path] | None, Option("--prior", metavar="FILE", help="A prior from train-prior.")] = None,
    only: Annotated[list[str] | None, Option(metavar="GLOB", help="Just these takes, by name or subject/take.")] = None,
    frames: Annotated[
        str | None,
        Option(
            metavar="A:B", help="Just these frames, from 0 and without B. A fit that exists keeps its other frames."
        ),
    ] = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="NAME=V1,V2", help="Try a lambda's values side by side, changing no fit.")
    ] = None,
    undo: Annotated[
        bool, Option("--undo", help="Drop the takes' last override, and have the earlier fit back.")
    ] = False,
    reset: Annotated[
        bool, Option("--reset", help="Drop all the overrides that earlier commands gave the takes.")
    ] = False,
    subject: Annotated[
        str | None, Option(metavar="NAME|FILE", help="Whose takes these are, or a saved subject.")
    ] = None,
    sex: Annotated[str | None, Option(metavar="female|male", help="Guessed from the body unless given.")] = None,
    height: Annotated[float | None, Option(metavar="M", help="The subject's stature in metres.")] = None,
    weight: Annotated[float | None, Option(metavar="KG", help="The subject's mass.")] = None,
    marker_diameter: Annotated[float | None, Option(metavar="MM", help="Default: 14.")] = None,
    recalibrate: Annotated[bool, Option("--recalibrate", help="Calibrate the subjects anew.")] = False,
    up_axis: Annotated[
        str | None, Option(metavar="AXIS", help="As +y or -z. Found from the motion unless given.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster: an address, or a scheduler file.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and write nothing.")] = False,
) -> None:
    """Fit takes, redoing only what has changed. Exit status: 0 all done, 1 some take failed, 2 bad input."""
    options: dict[str, Any] = dict(locals())
    from bodyfit.cli.display import progress_display, show_outcomes

    options["lambdas"] = {name: values[0] for name, values in _assignments(lambdas, several=False).items()}
    options |= {"inputs": inputs or (), "sweep": _assignments(sweep, several=True)}
    with progress_display("Interrupted. Finished fits are kept: run the same command to resume.") as progress:
        outcomes = bodyfit.fit_session(progress=progress, **options)
    show_outcomes(outcomes, out, with_paths=bool(sweep))
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(2 if all(outcome.state == "unreadable" for outcome in outcomes) else 1)


@app.command()
def init(session: Annotated[Path, Argument(metavar="SESSION", help="The session's folder.")]) -> None:
    """Write what a session folder holds as a commented session.toml."""
    from bodyfit.cli.display import progress_display
    from bodyfit.session.init import write_session_file

    with progress_display() as progress:
        path = write_session_file(session, progress)
    print(f"Wrote {path}")


@app.command()
def render(
    fit: Annotated[Path, Argument(metavar="FIT", help="A .fit.npz file in an output folder.")],
    out: Annotated[Path | None, Option("--out", "-o", metavar="PNG", help="Default: beside the fit.")] = None,
    frames: Annotated[list[int] | None, Option("--frame", metavar="N", help="Default: six unlike frames.")] = None,
    videos: Videos = None,
) -> None:
    """Draw a fit's mesh over its markers or videos."""
    from bodyfit.io.files import write_picture

    out = out or fit.with_name(fit.name.removesuffix(".fit.npz") + ".png")
    if out.suffix.lower() != ".png":
        raise InputError(f"{out}: the picture's name must end in .png.")
    write_picture(out, bodyfit.picture(fit, frames or (), videos or ()))
    print(f"Wrote {out}")


@app.command()
def simulate(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="A new folder for the session.")],
    motions: Annotated[
        list[str] | None,
        Argument(
            metavar="MOTION...", help="BVH files, or of squat, push_up, burpee, mule_kick, curls and arms_crossed."
        ),
    ] = None,
    subjects: Annotated[int, Option(min=1, metavar="N")] = 1,
    takes: Annotated[
        int | None, Option(min=1, metavar="N", help="For each subject. Default: one of each motion.")
    ] = None,
    seconds: Annotated[float | None, Option(metavar="S", help="Of each take. Default: one repetition.")] = None,
    fps: Annotated[float, Option(metavar="HZ")] = 50.0,
    seed: Annotated[int, Option(metavar="N")] = 0,
) -> None:
    """Make a session with known truth: 53 markers, four cameras and a scan."""
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        bodyfit.simulate(
            out, motions or (), subjects=subjects, takes=takes, seconds=seconds, fps=fps, seed=seed, progress=progress
        )
    print(f"Wrote {out}, with the truth in {out / 'truth'}")


@app.command()
def train_prior(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="BVH files, folders or tar archives; npz for hands.")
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
    """Simulate a session, fit it, and compare the result with the truth."""
    from bodyfit.cli.display import progress_display, show_errors, show_outcomes
    from bodyfit.session.demo import run_demo

    with progress_display() as progress:
        outcomes, errors, picture = run_demo(out, jobs, progress)
    show_outcomes(outcomes, out / "out")
    show_errors(errors)
    print(f"Look at {picture}")
    raise typer.Exit(int(any(outcome.error for outcome in outcomes)))


def spread_videos(arguments: list[str]) -> list[str]:
    """`--video a.mp4 b.mp4`, as a shell glob gives it, becomes `--video a.mp4 --video b.mp4`."""
    spread: list[str] = []
    for argument in arguments:
        if spread[-2:-1] == ["--video"] and Path(argument).suffix.lower() == Path(spread[-1]).suffix.lower() != "":
            spread.append("--video")
        spread.append(argument)
    return spread


def _assignments(texts: list[str] | None, several: bool) -> dict[str, list[float]]:
    parsed = {}
    for text in texts or ():
        name, _, values = text.partition("=")
        try:
            parsed[name] = [float(value) for value in (values.split(",") if several else [values])]
        except ValueError:
            example = "body_prior=0.1,0.3,1" if several else "body_prior=0.1"
            raise InputError(f"{text!r} is not a name, = and a number. Write it as {example}.") from None
    return parsed
