"""`bodyfit render`: a fit's mesh drawn over its data."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from bodyfit.commands.arguments import PathLike, Paths, paths_of
from bodyfit.report.pictures import picture_of
from bodyfit.session.saved import Saved


def picture(path: PathLike, frames: Sequence[int] = (), videos: Paths = ()) -> Image.Image:
    """A saved fit's shaded mesh over its markers, or in each of its cameras."""
    return picture_of(Saved(Path(path)), list(frames), paths_of(videos))
