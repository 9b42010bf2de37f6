"""The commands that put ground truth to use."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import bodyfit
from bodyfit.capture.wording import count_phrase
from bodyfit.cli.app import Model, Only, Out, app
from bodyfit.cli.text import printable

Folder = Annotated[Path, Option("--out", "-o", metavar="DIR")]
Frames = Annotated[bool, Option("--images/--no-images", help="Write the sampled frames as JPEG.")]


@app.command()
def benchmark(
    source: Annotated[Path, Argument(metavar="OUT", help="An output folder, or the train folder of Fit3D's release.")],
    out: Folder,
    test: Annotated[list[str] | None, Option(metavar="SUBJECT", help="Default: 3 in 11, at random.")] = None,
    samples: Annotated[int, Option(min=0, metavar="N", help="Equally spaced frames a take. 0: all.")] = 20,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    model: Model = None,
    images: Frames = True,
) -> None:
    """Make a benchmark for monocular methods: a split, a public template and a private truth."""
    options: dict[str, Any] = dict(locals()) | {"test": test or ()}
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        split = bodyfit.make_benchmark(progress=progress, **options)
    print(printable("; ".join(f"{part}: {', '.join(names) or 'nobody'}" for part, names in split.items())))
    print(f"Hand out {out / 'public'}, and score with --truth {out / 'private' / 'truth.json'}")


@app.command("eval")
def evaluate(
    submissions: Annotated[list[Path], Argument(metavar="SUBMISSION...", help="JSON, an npz of joints, or a folder.")],
    truth: Annotated[Path, Option(metavar="PATH", help="In any of the same forms.")],
    out: Folder,
    joints: Annotated[int, Option(metavar="17|14", help="The paper's 17, or the 14 of Fit3D's own code.")] = 17,
    right_leg_first: Annotated[
        bool, Option("--right-leg-first", help="The submissions' joints 1 to 3 are the right leg.")
    ] = False,
    model: Model = None,
) -> None:
    """Score submissions, and write DIR/index.html and leaderboard.csv."""
    options: dict[str, Any] = dict(locals())
    from bodyfit.cli.display import progress_display, show_table
    from bodyfit.report.leaderboard import METRICS

    with progress_display() as progress:
        rows = bodyfit.evaluate(progress=progress, **options)
    figures = {title: [f"{row[key]:.2f}" if key in row else "" for row in rows] for key, title in METRICS.items()}
    ties = ["tied with the one above" if row.get("tied_with_above") else "" for row in rows]
    columns = {f"on {rows[0]['joints']} joints, mm": [row["method"] for row in rows], **figures, "": ties}
    show_table({title: cells for title, cells in columns.items() if any(cells)})
    print(f"Open {out / 'index.html'}")


@app.command()
def dataset(
    source: Out,
    out: Folder,
    format: Annotated[str, Option(metavar="hum4d|4dhumans", help="4dhumans needs an SMPL --model.")] = "hum4d",
    rate: Annotated[float, Option(metavar="HZ", help="Frames a second to sample.")] = 5.0,
    model: Model = None,
    split: Annotated[Path | None, Option(metavar="FILE", help="A benchmark's split.json: leave out its test.")] = None,
    only: Only = None,
    images: Frames = True,
) -> None:
    """Write a training set from every camera, without the frames that fail QA or were rejected."""
    options: dict[str, Any] = dict(locals()) | {"only": only or ()}
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        kept, left_out = bodyfit.make_dataset(progress=progress, **options)
    print(
        f"Wrote {count_phrase(kept, 'sample')} to {out}, and left out {left_out:,}: doubtful, rejected or out of view."
    )
