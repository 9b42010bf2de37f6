"""The `bodyfit` command: argument parsing and printing, nothing else."""

import sys
from contextlib import AbstractContextManager, nullcontext

from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.cli import cameras, conversion, fitting, generation, inspection, scoring  # noqa: F401  Each adds its commands.
from bodyfit.cli.app import app, spread_videos
from bodyfit.cli.text import printable


def main() -> None:
    """Run the command line. The exit status is 2 for bad input, and 1 for any other failure."""
    try:
        with _head_start(sys.argv[1:]):
            app(spread_videos(sys.argv[1:]), prog_name="bodyfit")
    except (BodyfitError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _head_start(words: list[str]) -> AbstractContextManager[None]:
    """Importing the solver takes a worker longer than planning takes this process, so it begins first."""
    if words[:1] not in (["fit"], ["clean"]) or {"--help", "--dry-run", "--scheduler"} & set(words):
        return nullcontext()
    from bodyfit.session.workers import warming_up

    return warming_up()
