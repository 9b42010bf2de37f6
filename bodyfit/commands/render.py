"""`bodyfit render`: a fit's mesh drawn over its data."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import InputError
from bodyfit.io.files import write_picture
from bodyfit.pipeline.arguments import PathLike, Paths, paths_of
from bodyfit.pipeline.take import Take
from bodyfit.report.pictures import picture_of, write_film
from bodyfit.session.saved import FIT_SUFFIX, SavedFit, UnsavedFit


def picture(
    path: PathLike | Fit, frames: Sequence[int] = (), videos: Paths = (), *, take: Take | None = None
) -> Image.Image:
    """Draw a fit's shaded mesh over its markers, or in each of its cameras.

    Args:
        path: A `.fit.npz` file, or a `Fit`.
        frames: Rows of the fit, from 0. By default six unlike ones.
        videos: One for each camera, to draw over. By default those that the take had when it was fitted.
        take: For a `Fit`, which holds no recorded data: its take, whose markers and cameras are then shown.

    Returns:
        A Pillow image.

    Raises:
        InputError: The fit can't be read, or it has no such frames.
    """
    saved = UnsavedFit.of(path, take.data if take else None) if isinstance(path, Fit) else SavedFit(Path(path))
    return picture_of(saved, list(frames), paths_of(videos))


def render(fit: Path, out: Path | None, frames: Sequence[int], videos: Sequence[Path]) -> Path:
    """Write `picture` as a PNG, or the whole take as a WebM video.

    Args:
        fit: A `.fit.npz` file.
        out: Its suffix chooses which. By default a picture beside the fit.
        frames: For a picture, as in `picture`.
        videos: As in `picture`.

    Returns:
        The file written.
    """
    out = out or fit.with_name(fit.name.removesuffix(FIT_SUFFIX) + ".png")
    if out.suffix.lower() == ".webm":
        write_film(out, SavedFit(fit), videos=videos)
    elif out.suffix.lower() == ".png":
        write_picture(out, picture(fit, frames, videos))
    else:
        raise InputError(f"{out}: the name must end in .png for a picture, or .webm for a video.")
    return out
