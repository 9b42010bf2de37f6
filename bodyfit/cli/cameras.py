"""The commands for video and cameras."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import bodyfit
from bodyfit.cli.app import CameraFile, DetectionRate, Fps, Height, Jobs, Keypoints, KeypointSet, Videos, app


@app.command()
def detect(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="A video or a folder of images for each camera.")],
    out: Annotated[Path, Option("--out", "-o", metavar="NPZ", help="The keypoint file.")],
    cameras: CameraFile = None,
    markers: Annotated[
        Path | None, Option(metavar="FILE", help="Aim at these markers, and find only the hands.")
    ] = None,
    fit: Annotated[
        Path | None, Option("--fit", metavar="FIT", help="Aim at this fit, and find only the hands.")
    ] = None,
    people: Annotated[
        int | None, Option(min=1, metavar="N", help="Over 1: find everyone. Default: as many as --cameras agree on.")
    ] = None,
    detection_rate: DetectionRate = None,
    fps: Fps = None,
    jobs: Jobs = None,
) -> None:
    """Find people's body and hand keypoints in one take's videos. With --cameras, bystanders are told apart."""
    options: dict[str, Any] = dict(locals())
    from bodyfit.cli.display import progress_display

    with progress_display("Interrupted. Run the same command to resume.") as progress:
        bodyfit.detect(progress=progress, **options)
    print(f"Wrote {out}")


@app.command()
def calibrate(
    out: Annotated[Path, Option("--out", "-o", metavar="TOML", help="The calibration to write.")],
    cameras: CameraFile = None,
    board: Annotated[
        str | None, Option(metavar="SPEC", help="As checker:4x7:60, charuco:4x5:54:40.5 or charuco.toml.")
    ] = None,
    intrinsics: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Each camera's footage of the board, for its lens.")
    ] = None,
    fisheye: Annotated[bool, Option("--fisheye", help="Fit OpenCV's fisheye model.")] = False,
    extrinsics: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Footage of the board in step, for their places.")
    ] = None,
    videos: Videos = None,
    keypoints: Keypoints = None,
    keypoint_set: KeypointSet = None,
    fps: Fps = None,
    detection_rate: DetectionRate = None,
    from_subject: Annotated[
        bool, Option("--from-subject", help="Place the cameras anew, by the moving subject.")
    ] = False,
    markers: Annotated[
        Path | None, Option(metavar="FILE", help="The same take's markers: use their frame and clock.")
    ] = None,
    height: Height = None,
    jobs: Jobs = None,
) -> None:
    """Find cameras' lenses, places and time offsets, from a board or from a moving subject."""
    options: dict[str, Any] = dict(locals())
    from bodyfit.cli.display import progress_display, show_table

    with progress_display() as progress:
        rig, misses = bodyfit.calibrate(progress=progress, **options)
    show_table(
        {
            "camera": list(rig.names),
            "focal px": [f"{focal:.1f}" for focal in rig.cameras.focal.mean(1)],
            "at, m": [" ".join(f"{x:6.3f}" for x in position) for position in rig.cameras.positions],
            "begins at, ms": [f"{1000 * offset:.1f}" for offset in rig.offsets],
            "misses by, px": [f"{miss:.2f}".replace("nan", "") for miss in misses.values()],
        }
    )
    print(f"Wrote {out}")
