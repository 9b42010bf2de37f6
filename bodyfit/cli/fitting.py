"""The commands that fit and clean takes."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bodyfit
from bodyfit.capture.errors import InputError
from bodyfit.capture.terms import TERMS
from bodyfit.capture.wording import count_phrase
from bodyfit.cli.app import (
    CameraFile,
    DetectionRate,
    EditFile,
    EditLines,
    Fps,
    Height,
    Jobs,
    Keypoints,
    KeypointSet,
    LayoutFile,
    MarkerDiameter,
    Mirror,
    Model,
    Only,
    Registration,
    Repair,
    Sex,
    SubjectName,
    Videos,
    Weight,
    app,
)
from bodyfit.cli.text import printable

LISTED_EDITS = 20


@app.command()
def fit(
    out: Annotated[Path, Option("--out", "-o", metavar="OUT", help="The folder for the fits.")],
    inputs: Annotated[
        list[Path] | None, Argument(metavar="INPUT...", help="Marker, BVH or FBX files, a take or a session folder.")
    ] = None,
    cameras: CameraFile = None,
    keypoints: Keypoints = None,
    keypoint_set: KeypointSet = None,
    videos: Videos = None,
    depth: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A camera's 16-bit depth images. Repeat it for each.")
    ] = None,
    masks: Annotated[
        Path | None, Option(metavar="DIR", help="Masks that shape the subject, in a folder for each camera.")
    ] = None,
    people: Annotated[
        str | None,
        Option(metavar="N|NAME,…", help="Without markers: how many subjects there are, or their names, tallest first."),
    ] = None,
    fps: Fps = None,
    detection_rate: DetectionRate = None,
    lambdas: Annotated[
        list[str] | None,
        Option(
            "--lambda",
            metavar="NAME=VALUE",
            help=f"Multiply the weight of a term: {', '.join(TERMS)}. 0 is off.",
        ),
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="default|paper", help="paper: the Fit3D paper's loss to the letter.")
    ] = None,
    solver: Annotated[str | None, Option(metavar="fast|reference", help="reference: jaxopt's textbook BFGS.")] = None,
    priors: Annotated[list[Path] | None, Option("--prior", metavar="FILE", help="A prior from train-prior.")] = None,
    only: Only = None,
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
    subject: SubjectName = None,
    sex: Sex = None,
    height: Height = None,
    weight: Weight = None,
    marker_diameter: MarkerDiameter = None,
    scan: Annotated[Path | None, Option(metavar="FILE", help="Take the subject's shape from this scan.")] = None,
    no_scan: Annotated[bool, Option("--no-scan", help="Use none of the session's scans.")] = False,
    model: Model = None,
    layout: LayoutFile = None,
    mirror: Mirror = None,
    edits: EditFile = None,
    edit: EditLines = None,
    repair: Repair = None,
    registration: Registration = None,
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

    options["lambdas"] = {name: values[0] for name, values in _parse_assignments(lambdas, several=False).items()}
    options |= {"inputs": inputs or (), "sweep": _parse_assignments(sweep, several=True)}
    with progress_display("Interrupted. Finished fits are kept: run the same command to resume.") as progress:
        outcomes = bodyfit.fit_session(progress=progress, **options)
    show_outcomes(outcomes, out, with_paths=bool(sweep))
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(2 if all(outcome.state == "unreadable" for outcome in outcomes) else 1)


@app.command()
def init(session: Annotated[Path, Argument(metavar="SESSION", help="The session's folder.")]) -> None:
    """Write what a session folder holds as a commented session.toml."""
    from bodyfit.cli.display import progress_display
    from bodyfit.commands.init import write_session_file

    with progress_display() as progress:
        path = write_session_file(session, progress)
    print(f"Wrote {path}")


@app.command()
def clean(
    markers: Annotated[Path, Argument(metavar="FILE", help="A marker file.")],
    out: Annotated[Path, Option("--out", "-o", metavar="C3D", help="The repaired file.")],
    edits: EditFile = None,
    edit: EditLines = None,
    repair: Repair = None,
    registration: Registration = None,
    layout: LayoutFile = None,
    mirror: Mirror = None,
    subject: SubjectName = None,
    sex: Sex = None,
    height: Height = None,
    weight: Weight = None,
    marker_diameter: MarkerDiameter = None,
    jobs: Jobs = None,
) -> None:
    """Repair a marker file and fill its gaps from the body. The edits made are listed beside the result."""
    options: dict[str, Any] = dict(locals())
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        cleaned = bodyfit.clean(progress=progress, **options)
    for line in cleaned.edits[:LISTED_EDITS]:
        print(printable(str(line)))
    print(f"Wrote {cleaned.path}: {count_phrase(cleaned.filled, 'sample')} filled, {cleaned.unfilled:,} left empty")
    print(f"Wrote {cleaned.edit_list}: {count_phrase(len(cleaned.edits), 'edit')}")


def _parse_assignments(texts: list[str] | None, several: bool) -> dict[str, list[float]]:
    assignments = {}
    for text in texts or ():
        name, _, values = text.partition("=")
        try:
            assignments[name] = [float(value) for value in (values.split(",") if several else [values])]
        except ValueError:
            example = "body_prior=0.1,0.3,1" if several else "body_prior=0.1"
            raise InputError(f"{text!r} is not a name, = and a number. Write it as {example}.") from None
    return assignments
