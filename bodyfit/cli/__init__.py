"""The `bodyfit` command: argument parsing and printing, nothing else."""

import sys

from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.cli import cameras, converting, fitting, looking, making, scoring  # noqa: F401  Each adds its commands.
from bodyfit.cli.app import app, spread_videos
from bodyfit.cli.text import printable


def main() -> None:
    try:
        app(spread_videos(sys.argv[1:]), prog_name="bodyfit")
    except (BodyfitError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
