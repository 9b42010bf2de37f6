"""The commands that put ground truth to use."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import bodyfit
from bodyfit.capture.wording import count_phrase
from bodyfit.cli.app import Model, Only, Out, app
from bodyfit.cli.text import printable

Folder = Annotated[Path, Option("--out", "-o", metavar="DIR")]
Frames = Annotated[bool, Option("--images/--no-images", help="Write the sampled frames as JPEG.")]
TestSubjects = Annotated[list[str] | None, Option(metavar="SUBJECT", help="Default: 3 in 11, at random.")]
Pseudonyms = Annotated[bool, Option("--pseudonyms", help="Name the subjects as OUT/pseudonyms.toml does.")]
Joints = Annotated[int, Option(metavar="17|14", help="The paper's 17, or the 14 of Fit3D's own code.")]
Benchmark = Annotated[Path, Argument(metavar="BENCH", help="The folder that `bodyfit benchmark` wrote.")]


@app.command()
def benchmark(
    source: Annotated[Path, Argument(metavar="OUT", help="An output folder, or the train folder of Fit3D's release.")],
    out: Folder,
    test: TestSubjects = None,
    samples: Annotated[int, Option(min=0, metavar="N", help="Equally spaced frames a take. 0: all.")] = 20,
    dense: Annotated[bool, Option("--dense", help="Add a temporal track, with every frame.")] = False,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    model: Model = None,
    images: Frames = True,
    pseudonyms: Pseudonyms = False,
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
    submissions: Annotated[
        list[Path], Argument(metavar="SUBMISSION...", help="JSON, an npz of joints, a folder of those, or a zip.")
    ],
    truth: Annotated[Path, Option(metavar="PATH", help="In any of the same forms.")],
    out: Folder,
    joints: Joints = 17,
    right_leg_first: Annotated[
        bool, Option("--right-leg-first", help="The submissions' joints 1 to 3 are the right leg.")
    ] = False,
    model: Model = None,
    sort: Annotated[str, Option(metavar="METRIC", help="The column to rank by.")] = "mpjpe_mm",
    gain: Annotated[
        tuple[str, str] | None,
        Option(metavar="METHOD BASELINE", help="Compare these by exercise. Default: the top two."),
    ] = None,
    trained_on_data: Annotated[
        list[str] | None, Option(metavar="METHOD", help="It was trained on this dataset. Repeat it for each.")
    ] = None,
    own_intrinsics: Annotated[
        list[str] | None, Option(metavar="METHOD", help="It did not use the true camera. Repeat it for each.")
    ] = None,
) -> None:
    """Score submissions, and write DIR/index.html and leaderboard.csv."""
    options: dict[str, Any] = dict(locals())
    options |= {"trained_on_data": trained_on_data or (), "own_intrinsics": own_intrinsics or ()}
    from bodyfit.cli.display import progress_display, show_table
    from bodyfit.evaluation.ranking import metrics_among

    with progress_display() as progress:
        rows = bodyfit.evaluate(progress=progress, **options)
    titles = metrics_among(rows, sort)
    figures = {title: [f"{row[key]:.2f}" if key in row else "" for row in rows] for key, title in titles.items()}
    verdicts = {"against the one above": [row.get("against_above", "") for row in rows]}
    columns = {f"on {rows[0]['joints']} joints, mm": [row["method"] for row in rows], **figures, **verdicts}
    show_table({title: cells for title, cells in columns.items() if any(cells)})
    print(f"Open {out / 'index.html'}")


@app.command()
def serve(
    benchmark: Benchmark,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines connect.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", help="0: any that is free.")] = 8000,
    quota: Annotated[int, Option(metavar="N", help="Submissions a day for each team.")] = 5,
    limit: Annotated[
        int | None, Option(metavar="MB", help="Of an upload, also unpacked. Default: by the benchmark's size.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="Of the pages. Default: the folder's name.")] = None,
    joints: Joints = 17,
    model: Model = None,
) -> None:
    """Run a benchmark's evaluation server: teams upload submissions, and a public page ranks them."""
    options: dict[str, Any] = dict(locals())

    def announce(address: str) -> None:
        print(f"Serving at {address} until Ctrl-C. `bodyfit team` gives a team its token.", flush=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A service manager's stop then ends it cleanly too.
    with contextlib.suppress(KeyboardInterrupt):
        bodyfit.serve(on_listening=announce, **options)


@app.command()
def team(
    benchmark: Benchmark,
    name: Annotated[str, Argument(metavar="NAME", help="As the leaderboard is to show it.")],
    remove: Annotated[bool, Option("--remove", help="Delete the team, with its submissions.")] = False,
) -> None:
    """Print a new token for a team of the evaluation server. It replaces any that the team had."""
    if remove:
        bodyfit.remove_team(benchmark, name)
    else:
        print(bodyfit.add_team(benchmark, name))


@app.command()
def dataset(
    source: Out,
    out: Folder,
    format: Annotated[str, Option(metavar="hum4d|4dhumans", help="4dhumans: shards, with an SMPL --model.")] = "hum4d",
    rate: Annotated[float, Option(metavar="HZ", help="Frames a second to sample.")] = 5.0,
    model: Model = None,
    split: Annotated[Path | None, Option(metavar="FILE", help="A benchmark's split.json: leave out its test.")] = None,
    only: Only = None,
    images: Frames = True,
    labels: Annotated[
        list[str] | None, Option(metavar="NAME,…", help="Dense labels: mask, parts, depth, visibility, or all.")
    ] = None,
) -> None:
    """Write a training set from every camera, without the frames that fail QA or were rejected."""
    options: dict[str, Any] = dict(locals()) | {"only": only or (), "labels": labels or ()}
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        kept, left_out = bodyfit.make_dataset(progress=progress, **options)
    print(
        f"Wrote {count_phrase(kept, 'sample')} to {out}, and left out {left_out:,}: doubtful, rejected or out of view."
    )


@app.command()
def release(
    source: Out,
    out: Folder,
    split: Annotated[Path | None, Option(metavar="FILE", help="A benchmark's split.json: withhold its test.")] = None,
    test: TestSubjects = None,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    only: Only = None,
    pseudonyms: Pseudonyms = False,
    footage: Annotated[bool, Option("--footage", help="Copy the videos too.")] = False,
    about: Annotated[
        Path | None, Option(metavar="FILE", help="Markdown for the datasheet: title, licence, consent, credits.")
    ] = None,
) -> None:
    """Write the fits as a dataset that strangers can read with NumPy alone, with a datasheet and checksums."""
    options: dict[str, Any] = dict(locals()) | {"test": test or (), "only": only or ()}
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        written, unchanged, deleted = bodyfit.make_release(progress=progress, **options)
    print(f"{out}: {count_phrase(written, 'file')} written, {unchanged:,} unchanged, {deleted:,} deleted.")
    print(f"Read {out / 'DATASHEET.md'} before you publish it.")
