"""The application, and the options that several commands share.

Each command imports what it needs when it runs, so that `--help` is instant.
"""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

import bodyfit

EVERYDAY_COMMANDS = ("fit", "report", "view", "export", "demo")


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """The everyday ones first, and each with its whole first sentence."""
        others = [name for name in self.commands if name not in EVERYDAY_COMMANDS]
        for title, names in (("Commands", EVERYDAY_COMMANDS), ("More commands", others)):
            with formatter.section(title):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(limit=200)) for name in names])


app = typer.Typer(
    cls=_Commands,
    help="Fit a full body mesh with fingers to optical markers, calibrated video and body scans.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

OPTIONS_WITH_SEVERAL_PATHS = ("--video", "--intrinsics", "--extrinsics")

Videos = Annotated[
    list[Path] | None, Option("--video", metavar="FILE...", help="A video or a folder of images for each camera.")
]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Worker processes. Default: one for each core.")]
CameraFile = Annotated[Path | None, Option(metavar="FILE", help="The camera calibration, in any known format.")]
Keypoints = Annotated[Path | None, Option(metavar="PATH", help="One take's keypoints: npz, or a folder of JSON.")]
Mirror = Annotated[str | None, Option(metavar="x|y|z", help="Negate this axis of markers that are mirrored.")]
KeypointSet = Annotated[str | None, Option(metavar="NAME", help="Their order, such as body_25, body_25b or halpe_26.")]
Fps = Annotated[float | None, Option(metavar="HZ", help="The frame rate of JSON keypoints or of image folders.")]
DetectionRate = Annotated[
    float | None, Option(min=0, metavar="HZ", help="Detect in fewer frames than all. 0: in none.")
]
Out = Annotated[Path, Argument(metavar="OUT", help="The folder that `bodyfit fit` wrote.")]
Only = Annotated[list[str] | None, Option(metavar="GLOB", help="Just these takes, by name or subject/take.")]
SubjectName = Annotated[str | None, Option(metavar="NAME|FILE", help="Whose takes these are, or a saved subject.")]
Sex = Annotated[str | None, Option(metavar="female|male", help="Guessed from the body unless given.")]
Height = Annotated[float | None, Option(metavar="M", help="The subject's stature in metres.")]
Weight = Annotated[float | None, Option(metavar="KG", help="The subject's mass.")]
MarkerDiameter = Annotated[float | None, Option(metavar="MM", help="Default: 14.")]
LayoutFile = Annotated[Path | None, Option(metavar="FILE", help="Where labels are on the body, overriding the guess.")]
EditFile = Annotated[Path | None, Option(metavar="FILE", help="One take's edit list. Default: <take>.edits.txt.")]
EditLines = Annotated[list[str] | None, Option(metavar="LINE", help="One edit, such as 'swap LKNE RKNE 120:180'.")]
Repair = Annotated[
    bool | None, Option("--repair/--no-repair", help="Mend swaps, spikes, ghosts and moved markers. Default: on.")
]
Registration = Annotated[
    Path | None, Option(metavar="FILE", help="A marker file, such as a T-pose, that shows where the markers now sit.")
]
Model = Annotated[Path | None, Option(metavar="FILE", help="Your own SMPL, SMPL-H or SMPL-X file, or `default`.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(bodyfit.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def _is_same_kind(path: Path, other: Path) -> bool:
    """Files of one type, or folders whose names differ only in their numbers."""
    if path.is_dir() and other.is_dir():
        return re.sub(r"\d", "", path.name) == re.sub(r"\d", "", other.name)
    return path.suffix.lower() == other.suffix.lower() != ""


def spread_videos(arguments: list[str]) -> list[str]:
    """`--video a.mp4 b.mp4`, as a shell glob gives it, becomes `--video a.mp4 --video b.mp4`."""
    spread: list[str] = []
    for argument in arguments:
        if (
            len(spread) > 1
            and spread[-2] in OPTIONS_WITH_SEVERAL_PATHS
            and _is_same_kind(Path(argument), Path(spread[-1]))
        ):
            spread.append(spread[-2])
        spread.append(argument)
    return spread
