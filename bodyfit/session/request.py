"""What one command asks for, and the takes that it names."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.people import People
from bodyfit.capture.records import Record
from bodyfit.capture.subject import Traits
from bodyfit.detection.checks import CheckedDetector
from bodyfit.pipeline.sources import Source
from bodyfit.session.config import FILE_NAME, LEVELS_ABOVE, Config, read_config
from bodyfit.session.discovery import find_takes, source_of_file, source_of_videos
from bodyfit.session.layers import DetectionRate, FrameRange, Layer, Rate


class Request(Record):
    inputs: tuple[Path, ...]
    out: Path
    cameras: Path | None = None
    keypoints: Path | None = None
    videos: tuple[Path, ...] = ()
    depth: tuple[Path, ...] = ()
    people: People | None = None
    edits: Path | None = None
    layout: Path | None = None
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
        named = {"cameras": self.cameras, "keypoints": self.keypoints, "subject": self.subject_file}
        options = [f"--{key}={path.absolute()}" for key, path in named.items() if path]
        options += [
            f"--{key}={value}" for key, value in (("keypoint-set", self.keypoint_set), ("fps", self.fps)) if value
        ]
        options += [f"--depth={path.absolute()}" for path in self.depth]
        if self.people:
            options += [f"--people={self.people if isinstance(self.people, int) else ','.join(self.people)}"]
        options += [f"--subject={self.subject}"] * bool(self.subject and not self.subject_file)
        return [
            *(str(path.absolute()) for path in self.inputs),
            *options,
            *(f"--video={path.absolute()}" for path in self.videos),
        ]

    @property
    def subject_file(self) -> Path | None:
        return Path(self.subject) if self.subject and self.subject.lower().endswith(".toml") else None


class Found(NamedTuple):
    source: Source
    config: Config
    """Of the session that the take is in."""


def gather(request: Request) -> list[Found]:
    inputs = request.inputs or ((request.keypoints,) if request.keypoints else ())
    if not (inputs or request.videos):
        raise InputError("There is nothing to fit. Give marker files, a take folder, a session folder or --video.")
    for path in (
        *inputs,
        request.cameras,
        request.keypoints,
        request.subject_file,
        request.edits,
        request.layout,
        request.layer.registration,
        *request.videos,
        *request.depth,
    ):
        if path and not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
    by_origin = {} if inputs else {request.videos[0]: Found(source_of_videos(request.videos), Config())}
    for path in inputs:
        takes = list(takes_of(path, request.keypoints, expecting_views=bool(request.keypoints or request.videos)))
        if not takes:
            raise InputError(f"{path}: it holds no takes. A take needs a marker file, videos or keypoints.")
        by_origin |= {(take.source.origin or path).resolve(): take for take in takes}
    found = list(by_origin.values())
    if len(found) > 1 and (request.keypoints or request.videos or request.depth):
        raise InputError(f"--keypoints, --video and --depth are for a single take, but the input holds {len(found)}.")
    chosen = {
        key: value
        for key in ("cameras", "keypoints", "videos", "depth", "people", "keypoint_set", "fps")
        if (value := getattr(request, key))
    }
    sources = _distinctly_named([source.resolved(**chosen, name=_as_text(source.name)) for source, _ in found])
    return [Found(source, config) for source, (_, config) in zip(sources, found, strict=True)]


def takes_of(path: Path, keypoints: Path | None = None, expecting_views: bool = False) -> Iterator[Found]:
    """What is found at a path, as its session's file amends it."""
    if path.name == FILE_NAME:
        path = path.parent
    inside = path if path.is_dir() else path.parent
    above = (inside, *inside.resolve().parents)[: LEVELS_ABOVE + 1]
    session = next((folder for folder in above if (folder / FILE_NAME).exists()), inside)
    config = read_config(session)
    sources = find_takes(path) if path.is_dir() and path != keypoints else [source_of_file(path)]
    if expecting_views and not sources:
        sources = [Source(name=path.resolve().name)]
    by_origin = {(source.origin or path).resolve(): source for source in sources}
    shared = {
        key: value for key in ("cameras", "layout", "people", "keypoint_set", "fps") if (value := getattr(config, key))
    }
    by_origin = {origin: source.resolved(**shared) for origin, source in by_origin.items()}
    for entry in config.takes:
        fields = {key: value for key, value in entry if value is not None and key != "skip"}
        listed = Source(**fields).origin
        origins = (
            [listed.resolve()] if listed else [at for at, source in by_origin.items() if source.name == entry.name]
        )
        if not origins and session == path:
            raise InputError(f"{session / FILE_NAME}: {unknown('take', entry.name, (s.name for s in sources))}")
        for origin in origins:
            if entry.skip:
                by_origin.pop(origin, None)
            elif origin in by_origin or session == path:
                by_origin[origin] = by_origin.get(origin, Source(name=entry.name, **shared)).resolved(**fields)
    return (Found(source, config) for source in by_origin.values())


def _as_text(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which could be neither typed nor written to a file."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def _distinctly_named(sources: list[Source]) -> list[Source]:
    """Takes of one name under one subject's folder are told apart by their own folders."""

    def identity(source: Source) -> tuple[str | None, str]:
        return source.subject or source.folder_subject, source.name.casefold()

    for level in range(3):
        counts = Counter(map(identity, sources))
        for index, source in enumerate(sources):
            folders = [part for part in (source.origin or Path()).resolve().parent.parts[::-1] if part != source.name]
            if counts[identity(source)] > 1 and level < len(folders):
                sources[index] = source.changed(name=f"{folders[level]}_{source.name}")
    return sources
