"""The commands that show and judge fits."""

import contextlib
import threading
import webbrowser
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import bodyfit
from bodyfit.capture.errors import InputError
from bodyfit.capture.extras import import_extra
from bodyfit.cli.app import Jobs, Model, Only, Out, Videos, app
from bodyfit.cli.text import printable

Images = Annotated[bool, Option("--images/--no-images", help="--no-images leaves out all footage of people.")]
SecondKeypoints = Annotated[
    Path | None,
    Option(
        metavar="PATH", help="Score hands against another detector's keypoints. {take} and {subject} are filled in."
    ),
]
UnseenCamera = Annotated[bool, Option("--unseen-camera", help="Score hands in cameras left out of a refit. Slower.")]


@app.command()
def report(
    out: Out,
    only: Only = None,
    images: Images = True,
    videos: Annotated[bool, Option("--videos", help="Add an overlay video of each take. Slow.")] = False,
    second_keypoints: SecondKeypoints = None,
    unseen_camera: UnseenCamera = False,
    jobs: Jobs = None,
) -> None:
    """Write OUT/report/index.html and summary.csv: which seconds need a look, and why."""
    options: dict[str, Any] = dict(locals()) | {"only": only or ()}
    from bodyfit.cli.display import progress_display, show_worst

    with progress_display() as progress:
        page = bodyfit.write_report(progress=progress, **options)
    show_worst(page.with_name("summary.csv"))
    print(f"Open {page}")


@app.command()
def review(
    out: Out,
    takes: Annotated[list[str] | None, Argument(metavar="TAKE...", help="Names, subject/take, or globs.")] = None,
    accept: Annotated[bool, Option("--accept")] = False,
    reject: Annotated[bool, Option("--reject")] = False,
    clear: Annotated[bool, Option("--clear", help="Take back the verdicts within the frames.")] = False,
    frames: Annotated[str | None, Option(metavar="A:B", help="Default: the whole take.")] = None,
    note: Annotated[str, Option(metavar="TEXT", help="With a verdict, or by itself.")] = "",
    saved: Annotated[Path | None, Option("--from", metavar="FILE", help="The marks.json that a report saved.")] = None,
) -> None:
    """Mark takes or stretches as accepted or rejected, and list the marks."""
    from bodyfit.commands.review import import_marks, list_marks

    choices: dict[Literal["accepted", "rejected", "cleared", "noted"], bool] = {
        "accepted": accept,
        "rejected": reject,
        "cleared": clear,
        "noted": bool(note) and not (accept or reject or clear),
    }
    verdicts = [verdict for verdict, chosen in choices.items() if chosen]
    if len(verdicts) != (1 if takes else 0):
        raise InputError("Name the takes, and give one of --accept, --reject and --clear, or a --note.")
    if saved:
        import_marks(out, saved)
    if takes:
        bodyfit.review(out, takes, verdicts[0], frames, note)
    for mark, is_current in list_marks(out):
        span = mark.model_dump(mode="json")["frames"] or "whole"
        verdict = mark.verdict if is_current else f"{mark.verdict} (an earlier fit)"
        cause = mark.finding.partition(":")[0]
        print(printable("  ".join(filter(None, (mark.take, span, verdict, cause and f"({cause})", mark.note)))))


@app.command()
def view(
    fit: Annotated[Path, Argument(metavar="OUT|FIT", help="An output folder, or one .fit.npz file.")],
    other: Annotated[Path | None, Argument(metavar="[OTHER]", help="A fit to set against it.")] = None,
    only: Only = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="Or the next that is free.")] = 8080,
    browser: Annotated[bool, Option("--browser/--no-browser", help="Open it in a browser.")] = True,
) -> None:
    """Judge fits in a browser, from this machine only: in 3D, or over each camera's video."""
    import_extra("starlette", "viewer")
    import_extra("uvicorn", "viewer")
    from bodyfit.report.viewer.server import Viewer

    viewer = Viewer(fit, other, only or (), port)
    print(f"Open {viewer.address} and press Ctrl-C here to stop.", flush=True)
    if browser:
        threading.Thread(target=webbrowser.open, args=(viewer.address,), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        viewer.serve()


@app.command()
def compare(
    out: Out,
    only: Only = None,
    images: Images = True,
    second_keypoints: SecondKeypoints = None,
    unseen_camera: UnseenCamera = False,
    mosh: Annotated[
        Path | None, Option(metavar="PATH", help="MoSh++'s own results. {take} and {subject} are filled in.")
    ] = None,
    model: Model = None,
    jobs: Jobs = None,
) -> None:
    """Compare the fits with MoSh++'s results, or with our reimplementation of it, in OUT/compare/index.html."""
    options: dict[str, Any] = dict(locals()) | {"only": only or ()}
    from bodyfit.cli.display import progress_display, show_table
    from bodyfit.report.comparison_page import OURS

    with progress_display() as progress:
        comparison = bodyfit.compare(progress=progress, **options)
    columns = zip((OURS, comparison.rival, "difference"), zip(*comparison.table.values(), strict=True), strict=True)
    show_table({"95% intervals": list(comparison.table)} | {title: list(map(str, cells)) for title, cells in columns})
    if comparison.hands_scored_on:
        print(f"Hands were scored against {comparison.hands_scored_on}.")
    print(f"Open {comparison.page}")


@app.command()
def render(
    fit: Annotated[Path, Argument(metavar="FIT", help="A .fit.npz file in an output folder.")],
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="PNG|WEBM", help="Default: a picture beside the fit.")
    ] = None,
    frames: Annotated[list[int] | None, Option("--frame", metavar="N", help="Default: six unlike frames.")] = None,
    videos: Videos = None,
) -> None:
    """Draw a fit's mesh over its markers or videos."""
    from bodyfit.commands import render

    print(f"Wrote {render.render(fit, out, frames or (), videos or ())}")
