"""What one command asks for, and the takes that it names."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, InstanceOf

from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.people import People
from bodyfit.capture.records import Record
from bodyfit.capture.subject import Traits
from bodyfit.detection.checks import CheckedDetector
from bodyfit.pipeline.arrays import Arrays
from bodyfit.pipeline.options import DetectionRate, FrameRange, Layer, MirrorAxis, Rate
from bodyfit.pipeline.sources import NO_ARRAYS, Source
from bodyfit.session.config import FILE_NAME, LEVELS_ABOVE, Config, read_config
from bodyfit.session.discovery import find_takes, source_of_file, source_of_videos
from bodyfit.session.layers import matches


class Request(Record):
    """The inputs and options of `bodyfit fit`. `bodyfit.fit_session` describes them."""

    inputs: tuple[Path, ...]
    arrays: InstanceOf[Arrays] = NO_ARRAYS
    """Markers, keypoints or cameras that the caller holds in memory."""
    cameras: Path | None = None
    keypoints: Path | None = None
    videos: tuple[Path, ...] = ()
    depth: tuple[Path, ...] = ()
    masks: Path | None = None
    people: People | None = None
    edits: Path | None = None
    layout: Path | None = None
    mirror: MirrorAxis | None = None
    keypoint_set: str | None = None
    fps: Rate | None = None
    detection_rate: DetectionRate | None = None
    detector: CheckedDetector | None = None
    subject: str | None = None
    """A name, or a saved subject's file."""
    traits: Traits = Traits()
    scan: Path | None = None
    no_scan: bool = False
    model: Path | None = None
    layer: Layer = Layer()
    only: tuple[str, ...] = ()
    frames: FrameRange | None = None
    sweep: tuple[Layer, ...] = ()
    reset: bool = False
    undo: bool = False
    recalibrate: bool = False
    jobs: Annotated[int, Field(ge=1)] | None = None
    scheduler: str | None = None

    @property
    def command(self) -> list[str]:
        """The arguments of `bodyfit fit` that name these takes and subjects again."""
        words = [str(path.absolute()) for path in self.inputs]
        files = {
            "cameras": self.cameras,
            "keypoints": self.keypoints,
            "masks": self.masks,
            "subject": self.subject_file,
        }
        words += [f"--{option}={path.absolute()}" for option, path in files.items() if path]
        values = {"keypoint-set": self.keypoint_set, "fps": self.fps, "mirror": self.mirror}
        words += [f"--{option}={value}" for option, value in values.items() if value]
        words += [f"--depth={path.absolute()}" for path in self.depth]
        if self.people:
            words.append(f"--people={self.people if isinstance(self.people, int) else ','.join(self.people)}")
        if self.subject and not self.subject_file:
            words.append(f"--subject={self.subject}")
        return words + [f"--video={path.absolute()}" for path in self.videos]

    @property
    def subject_file(self) -> Path | None:
        return Path(self.subject) if self.subject and self.subject.lower().endswith(".toml") else None

    def chooses(self, subject: str, take: str) -> bool:
        """Whether `only` lets this subject's take through."""
        return matches(self.only or ["*"], subject, take)


class LocatedTake(NamedTuple):
    """A take's files, and the settings of the session that it is in."""

    source: Source
    config: Config


def gather(request: Request) -> list[LocatedTake]:
    """Find the takes that a request names, and give each a name of its own. No take is parsed.

    Raises:
        InputError: A path does not exist or holds no take, or an option for a single take is given for several.
    """
    files = (request.cameras, request.keypoints, request.masks, request.subject_file, request.edits, request.layout)
    check_exist(*request.inputs, *files, request.layer.registration, *request.videos, *request.depth)
    takes = _locate_takes(request)
    has_own_views = request.keypoints or request.arrays.keypoints or request.videos or request.depth or request.masks
    if len(takes) > 1 and has_own_views:
        raise InputError(
            f"--keypoints, --video, --depth and --masks are for a single take, but the input holds {len(takes)}."
        )
    choices = _fields_given(
        request, ("cameras", "keypoints", "videos", "depth", "masks", "people", "keypoint_set", "fps", "mirror")
    )
    choices |= request.arrays.names | {"arrays": request.arrays}
    sources = _name_distinctly([source.with_choices(**choices, name=_as_text(source.name)) for source, _ in takes])
    return [
        LocatedTake(source.without_unposed_videos(), take.config) for source, take in zip(sources, takes, strict=True)
    ]


def check_exist(*paths: Path | None) -> None:
    """Raise an `InputError` for the first of these paths that is given and does not exist."""
    for path in paths:
        if path and not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")


def _locate_takes(request: Request) -> list[LocatedTake]:
    arrays = request.arrays
    if arrays.markers or (arrays.keypoints and not request.inputs):
        return [LocatedTake(Source(name="take"), Config())]
    inputs = request.inputs or ((request.keypoints,) if request.keypoints else ())
    if not inputs:
        if not request.videos:
            raise InputError("There is nothing to fit. Give marker files, a take folder, a session folder or --video.")
        return [LocatedTake(source_of_videos(request.videos), Config())]
    by_origin: dict[Path, LocatedTake] = {}
    for path in inputs:
        takes = _takes_at(path, request.keypoints, bool(request.keypoints or arrays.keypoints or request.videos))
        if not takes:
            raise InputError(f"{path}: it holds no takes. A take needs a marker file, videos or keypoints.")
        by_origin |= {(take.source.origin or path).resolve(): take for take in takes}
    return list(by_origin.values())


def _takes_at(path: Path, keypoints: Path | None, views_are_given: bool) -> list[LocatedTake]:
    """What is found at a path, as its session's file amends it."""
    if path.name == FILE_NAME:
        path = path.parent
    folder = path if path.is_dir() else path.parent
    searched = (folder, *folder.resolve().parents)[: LEVELS_ABOVE + 1]
    session = next((candidate for candidate in searched if (candidate / FILE_NAME).exists()), folder)
    config = read_config(session)
    sources = find_takes(path) if path.is_dir() and path != keypoints else [source_of_file(path)]
    if views_are_given and not sources:
        sources = [Source(name=path.resolve().name)]
    shared = _fields_given(config, ("cameras", "layout", "people", "keypoint_set", "fps", "mirror"))
    by_origin = {(source.origin or path).resolve(): source.with_choices(**shared) for source in sources}
    for entry in config.takes:
        fields = {key: value for key, value in entry if value is not None and key != "skip"}
        listed_origin = Source(**fields).origin
        if listed_origin:
            origins = [listed_origin.resolve()]
        else:
            origins = [origin for origin, source in by_origin.items() if source.name == entry.name]
        if not origins and session == path:
            names = (source.name for source in sources)
            raise InputError(f"{session / FILE_NAME}: {unknown('take', entry.name, names)}")
        for origin in origins:
            if entry.skip:
                by_origin.pop(origin, None)
            elif origin in by_origin or session == path:
                by_origin[origin] = by_origin.get(origin, Source(name=entry.name, **shared)).with_choices(**fields)
    return [LocatedTake(source, config) for source in by_origin.values()]


def _fields_given(record: Record, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in record if key in keys and value}


def _as_text(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which could be neither typed nor written to a file."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def _name_distinctly(sources: list[Source]) -> list[Source]:
    """Takes of one name under one subject's folder are told apart by their own folders."""

    def identity(source: Source) -> tuple[str, str]:
        return source.likely_subject, source.name.casefold()

    for level in range(3):
        counts = Counter(map(identity, sources))
        for index, source in enumerate(sources):
            folders = [part for part in (source.origin or Path()).resolve().parent.parts[::-1] if part != source.name]
            if counts[identity(source)] > 1 and level < len(folders):
                sources[index] = source.changed(name=f"{folders[level]}_{source.name}")
    return sources
