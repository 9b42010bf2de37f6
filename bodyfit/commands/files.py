"""The calls that read and write single takes, subjects and fits. They have no command of their own."""

from collections.abc import Sequence
from pathlib import Path

from bodyfit.body.fit import Fit
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.subject import Subject
from bodyfit.capture.wording import listing
from bodyfit.commands.fit import make_request
from bodyfit.io import subject_toml
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths
from bodyfit.pipeline.bodies import load_body, open_fit
from bodyfit.pipeline.take import Take
from bodyfit.session.request import gather


def read_take(
    path: PathLike | None = None,
    *,
    person: str | int | None = None,
    keypoints: PathLike | None = None,
    cameras: PathLike | None = None,
    keypoint_set: str | None = None,
    fps: float | None = None,
    videos: Paths = (),
    depth: Paths = (),
    masks: PathLike | None = None,
    people: int | Sequence[str] | None = None,
    edits: PathLike | None = None,
    layout: PathLike | None = None,
    mirror: str | None = None,
    progress: Progress = QUIET,
) -> Take:
    """Read one person's take, in this process.

    Its files are found as `bodyfit fit` finds them: the cameras near it, its `<take>.edits.txt`, and the files that a
    `session.toml` above it names. That file's subjects and settings are not applied: give those to `fit_subject` and
    `track`. Keypoints are not detected in videos: `detect` does that.

    Args:
        path: A marker, BVH, FBX or keypoint file, or a take folder.
        person: Whom to take where there are several: a label prefix, one of `people`, or a number from 0.
            `Take.with_person` then gives the others without reading again.
        keypoints: An npz file or a folder of JSON, to go with the markers or in place of `path`.
        cameras: The camera calibration, in place of any that is found near the take.
        keypoint_set: The keypoints' order by its name, such as "body_25" or "halpe_26".
        fps: Frames a second of keypoints in JSON.
        videos: One for each camera. They give JSON keypoints their rate and image size, and `picture` its background.
        depth: A folder of 16-bit depth images for each camera.
        masks: A folder of masks, with a folder for each camera. They shape the subject.
        people: Without markers: how many people there are, or their names, tallest first.
        edits: An edit list, in place of `<take>.edits.txt`.
        layout: A layout file, which says where labels are on the body.
        mirror: "x", "y" or "z": the axis to negate in markers that were exported mirrored.
        progress: Its `note` hears of what is left out or corrected.

    Returns:
        The take, in metres and in the file's own axes.

    Raises:
        InputError: A file can't be read, or it holds several takes, or several people and none is chosen.
    """
    request = make_request(
        path or (),
        keypoints=keypoints,
        cameras=cameras,
        keypoint_set=keypoint_set,
        fps=fps,
        videos=videos,
        depth=depth,
        masks=masks,
        people=people,
        edits=edits,
        layout=layout,
        mirror=mirror,
    )
    sources = [source for source, _ in gather(request)]
    if len(sources) > 1:
        names = listing([source.name for source in sources])
        raise InputError(f"{path}: it holds several takes ({names}). Give one take's file or folder.")
    source = sources[0].changed(edits=request.edits or sources[0].edits, layout=request.layout or sources[0].layout)
    if source.videos and not source.keypoints and "keypoints" not in source.faults:
        advice = "Write their keypoints with `bodyfit.detect`, and give those as `keypoints`."
        if not source.markers:
            raise InputError(f"{source.origin}: the take has only videos. {advice}")
        progress.note(f"{source.name}: its videos are not used. {advice}")
    return Take.from_source(source, person, progress)


def read_subject(path: PathLike) -> Subject:
    """Read a subject that `write_subject` saved, or one in an output folder's `subjects/`.

    Raises:
        InputError: It is not a subject's file, or its body model is not known on this machine.
    """
    return subject_toml.read_subject(Path(path))


def write_subject(path: PathLike, subject: Subject) -> None:
    """Save a subject as commented TOML, atomically. `read_subject` and `bodyfit fit --subject` read it.

    Args:
        path: The file to write. Its name must end in .toml.
        subject: From `fit_subject`.
    """
    if not isinstance(subject, Subject) or Path(path).suffix.lower() != ".toml":
        raise InputError("Give `write_subject` a path that ends in .toml, and then the subject.")
    subject_toml.write_subject(Path(path), subject)


def load(path: PathLike, model: PathLike | None = None) -> Fit:
    """Read a fit.

    Args:
        path: A `.fit.npz` file.
        model: The file of your own body model. It is needed only if it is new to this machine and has moved.

    Raises:
        InputError: It is not a fit, or it is damaged.
    """
    if model:
        load_body(Path(model))
    return open_fit(Path(path))
