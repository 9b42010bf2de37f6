"""Finding the takes, cameras and scans in the folders that labs have.

A file belongs to the nearest folder above it that is not merely a container, such as `videos/` or `cam01/`. That
folder is one take, or, where it holds several marker files or Fit3D's actions, a take for each name.
"""

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bodyfit.calibration.models.motion_files import MOTION_SUFFIXES
from bodyfit.io.depth_images import holds_depth
from bodyfit.io.edits_txt import SUFFIX as EDITS_SUFFIX
from bodyfit.io.files import natural_key, visible
from bodyfit.io.keypoints_json import holds_keypoints, json_views
from bodyfit.io.marker_exports import EXPORT_SUFFIXES, is_marker_export
from bodyfit.io.scans import SCAN_SUFFIXES
from bodyfit.io.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from bodyfit.pipeline.sources import CAPTURE_READERS, Source
from bodyfit.session.camera_search import cameras_for
from bodyfit.session.store import STATE_FOLDER

CONTAINER = re.compile(
    r"(videos?|recordings|images|frames|pose|markers?|keypoints|c3d|trc|mocap[ _]?(data)?|scans?|cam(era)?[ _-]?\d\w*)",
    re.IGNORECASE,
)
CAMERA_FOLDER = re.compile(r"cam(era)?[ _-]?\d\w*", re.IGNORECASE)
NAMELESS = re.compile(r"(markers?|mocap[ _]?(data)?|keypoints.*|data|c3d)", re.IGNORECASE)
"""File names that say what is in the file, but not which take it is."""
NOT_A_SUBJECT = re.compile(
    r"train|test|val|data|raw|takes|trials|subjects|(take|trial|session|day)[ _-]?\d*", re.IGNORECASE
)
PASSED_OVER = re.compile(r"\..*|__MACOSX|calibration|camera_parameters|pose-3d|kinematics|depth", re.IGNORECASE)
"""Hidden folders, calibration footage, depth images and Pose2Sim's outputs."""
DEPTH_FOLDER = re.compile("depth", re.IGNORECASE)
HUM4D_TAKE = re.compile(r"take_\d+", re.IGNORECASE)
STATIC = re.compile(r"static|[ta][ _-]?pose|calib|(^|[ _-])(cal|st|rom)([ _\d-]|$)", re.IGNORECASE)


def source_of_file(path: Path) -> Source:
    name = path.absolute().parent.name if NAMELESS.fullmatch(path.stem) else path.stem
    if path.is_dir() or _holds_keypoints(path):
        name = path.absolute().parent.name if path.is_dir() else name
        return Source(name=name, keypoints=path, **cameras_for(path.parent, path.parent))
    return Source(name=name, markers=path, edits=_edits_for(path))


def source_of_videos(videos: Sequence[Path]) -> Source:
    """Named for the files if they share a name, as Fit3D's do, or else for their folder."""
    home = Path(os.path.commonpath([video.absolute().parent for video in videos]))
    while CONTAINER.fullmatch(home.name):
        home = home.parent
    name = videos[0].stem if len({video.stem for video in videos}) == 1 < len(videos) else home.resolve().name
    return Source(name=name, videos=tuple(videos), **cameras_for(home, home))


def find_takes(root: Path) -> list[Source]:
    by_home: dict[Path, list[Path]] = {}
    for path in _files(root):
        home = path if path == root else path.parent
        if root not in (home, home.parent) and (home.parent.parent / "camera_parameters").is_dir():
            home = home.parent  # Fit3D names its cameras' folders by serial number alone.
        while home != root and CONTAINER.fullmatch(home.name):
            home = home.parent
        by_home.setdefault(home, []).append(path)
    return [source for home, files in by_home.items() for source in _takes_in(root, home, files)]


def find_scans(root: Path) -> dict[str, Path]:
    """Meshes with "scan" in their path, by the subject that the folder tree, or else the file's name, suggests."""
    meshes = (path for path in _files(root) if path.suffix.lower() in SCAN_SUFFIXES)
    scans = (path for path in meshes if "scan" in str(path.relative_to(root)).lower())
    return {
        _folder_subject(path.relative_to(root).parts[:-1]) or re.sub("(?i)[ _-]?scan[ _-]?", "", path.stem): path
        for path in scans
    }


def _files(root: Path) -> Iterator[Path]:
    visited = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        is_output = STATE_FOLDER in subfolders and Path(folder) != root
        subfolders[:] = (
            [] if is_output or real in visited else sorted(n for n in subfolders if not PASSED_OVER.fullmatch(n))
        )
        if not is_output and real not in visited:
            yield from _gathered(Path(folder), subfolders, files)
            yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))
        visited.add(real)


def _gathered(folder: Path, subfolders: list[str], files: list[str]) -> Iterator[Path]:
    """Folders that stand for one file: a camera's images, or all the cameras' JSON. They are not looked into."""
    if any(name.lower().endswith(".json") for name in files) or any(
        next((folder / sub).glob("*.json"), None) for sub in subfolders
    ):
        views = json_views(folder)
        if len(views) > 1 or (views and any(name in subfolders for name in views)):
            subfolders[:] = [name for name in subfolders if name not in views]
            yield folder
    for name in [name for name in subfolders if CAMERA_FOLDER.fullmatch(name)]:
        inside = (
            file.suffix.lower()
            for pattern in ("*", "*/*")
            for file in (folder / name).glob(pattern)
            if not DEPTH_FOLDER.fullmatch(file.parent.name)
        )
        if next((suffix for suffix in inside if suffix in (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)), "") in IMAGE_SUFFIXES:
            subfolders.remove(name)
            yield folder / name


def _takes_in(root: Path, home: Path, files: list[Path]) -> Iterator[Source]:
    markers = {
        path.stem: path
        for suffix in CAPTURE_READERS
        for path in files
        if path.suffix.lower() == suffix and (suffix not in EXPORT_SUFFIXES or is_marker_export(path))
    }
    # A skeleton beside markers was solved from them.
    markers = markers or {path.stem: path for kind in MOTION_SUFFIXES for path in files if path.suffix.lower() == kind}
    keypoints = [path for path in files if path.suffix.lower() == ".npz" and _holds_keypoints(path)]
    videos = [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]
    videos = sorted(
        videos or (path for path in files if CAMERA_FOLDER.fullmatch(path.name) and path.is_dir()),
        key=lambda path: natural_key(str(path)),
    )
    in_json = [path for path in files if path.is_dir() and not CAMERA_FOLDER.fullmatch(path.name)]
    folders = home.relative_to(root).parts
    hum4d = bool(HUM4D_TAKE.fullmatch(home.name)) and any(home.glob("cam_*"))
    fit3d = (home / "camera_parameters").is_dir()

    stems = set(markers) | {path.stem for path in videos if fit3d}
    for path in keypoints:
        stem = re.sub("(?i)[ ._-]keypoints.*", "", path.stem)
        goes_with_the_markers = len(markers) == 1 and (stem == path.stem or NAMELESS.fullmatch(next(iter(markers))))
        if not (NAMELESS.fullmatch(path.stem) or goes_with_the_markers or _owner(stem, stems)):
            stems.add(stem)
    if len(stems) > 1 or fit3d:
        for stem in sorted(stems):
            own = [[path for path in group if _owner(path.stem, stems) == stem] for group in (keypoints, videos)]
            stray = [path for path in keypoints if _owner(path.stem, stems) is None]
            source = _source(stem, markers.get(stem), own[0], own[1], root, home, _folder_subject(folders))
            doubt = {"keypoints": f"{stray[0]}: it could be any take's. Name it <take>.keypoints.npz."} if stray else {}
            yield source.changed(faults=source.faults | doubt)
    elif stems or keypoints or videos or in_json:
        stem = next(iter(stems), "data")
        is_take_folder = (
            hum4d or NAMELESS.fullmatch(stem) or stem == home.name or any(NAMELESS.fullmatch(k.stem) for k in keypoints)
        )
        name = "_".join(folders[-3:]) if hum4d else home.absolute().resolve().name if NAMELESS.fullmatch(stem) else stem
        subject = None if hum4d else _folder_subject(folders[:-1] if is_take_folder else folders)
        source = _source(name or home.name, markers.get(stem), keypoints or in_json, videos, root, home, subject)
        yield source.changed(depth=_depth_folders(home))


def _source(
    name: str,
    markers: Path | None,
    keypoints: list[Path],
    videos: list[Path],
    root: Path,
    home: Path,
    subject: str | None,
) -> Source:
    found = cameras_for(home, root) if keypoints or videos else {}
    if len(keypoints) > 1:
        fault = f"{home}: both {keypoints[0].name} and {keypoints[1].name} hold keypoints. Choose with --keypoints."
        found["faults"] = found.get("faults", {}) | {"keypoints": fault}
    return Source(
        name=name,
        markers=markers,
        keypoints=next(iter(keypoints), None),
        videos=tuple(videos),
        edits=_edits_for(markers or next(iter(keypoints), None)),
        folder_subject=subject,
        **found,
    )


def _depth_folders(home: Path) -> tuple[Path, ...]:
    """`<camera>/depth` or `depth/<camera>`."""
    folders = (path for path in home.glob("*/*/") if any(DEPTH_FOLDER.fullmatch(part) for part in path.parts[-2:]))
    return tuple(visible(filter(holds_depth, folders)))


def _edits_for(recording: Path | None) -> Path | None:
    beside = recording and recording.with_name(recording.stem + EDITS_SUFFIX)
    return beside if beside and beside.exists() else None


def _owner(stem: str, takes: set[str]) -> str | None:
    """The take whose name a file's begins with, the longest if several."""
    prefixes = (stem[: end.start()] for end in reversed(list(re.finditer(r"[ ._-]|$", stem))))
    return next((prefix for prefix in prefixes if prefix in takes), None)


def _folder_subject(folders: tuple[str, ...]) -> str | None:
    return next((name for name in folders if not NOT_A_SUBJECT.fullmatch(name) and not CONTAINER.fullmatch(name)), None)


def _holds_keypoints(path: Path) -> bool:
    if path.suffix.lower() != ".npz":
        return path.suffix.lower() == ".json" and holds_keypoints(path)
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "keypoints.npy" in map(str.lower, archive.namelist()) or "keypoints" in path.stem.lower()
    return "keypoints" in path.stem.lower()  # So that a damaged one is reported rather than passed over.
