"""The commands that show and judge fits."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bodyfit
from bodyfit.capture.errors import InputError
from bodyfit.cli.app import (
    Videos,
    app,
)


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
