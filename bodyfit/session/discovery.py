"""Finding the takes, cameras and scans in the folders that labs have.

A file belongs to the nearest folder above it that is not merely a container, such as `videos/` or `cam01/`. That
folder is one take, or, where it holds several marker files or Fit3D's actions, a take for each name.
"""

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from bodyfit.calibration.models.motion_files import MOTION_SUFFIXES
from bodyfit.io.depth_images import holds_depth
from bodyfit.io.edits_txt import SUFFIX as EDITS_SUFFIX
from bodyfit.io.files import natural_key, visible_paths
from bodyfit.io.keypoints_json import holds_keypoints, json_views
from bodyfit.io.marker_exports import EXPORT_SUFFIXES, is_marker_export
from bodyfit.io.scans import SCAN_SUFFIXES
from bodyfit.io.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from bodyfit.pipeline.sources import CAPTURE_READERS, Source
from bodyfit.session.camera_search import with_nearest_cameras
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
PASSED_OVER = re.compile(r"\..*|__MACOSX|calibration|camera_parameters|pose-3d|kinematics|depth|masks", re.IGNORECASE)
"""Hidden folders, calibration footage, depth images, masks and Pose2Sim's outputs."""
DEPTH_FOLDER = re.compile("depth", re.IGNORECASE)
HUM4D_TAKE = re.compile(r"take_\d+", re.IGNORECASE)
STATIC = re.compile(r"static|[ta][ _-]?pose|calib|(^|[ _-])(cal|st|rom)([ _\d-]|$)", re.IGNORECASE)


def source_of_file(path: Path) -> Source:
    """The take of one marker or keypoint file, or one folder of JSON, with its edit list or its cameras."""
    name = path.absolute().parent.name if NAMELESS.fullmatch(path.stem) else path.stem
    if path.is_dir() or _holds_keypoints(path):
        name = path.absolute().parent.name if path.is_dir() else name
        return with_nearest_cameras(Source(name=name, keypoints=path), path.parent, path.parent)
    return Source(name=name, markers=path, edits=_edits_for(path))


def source_of_videos(videos: Sequence[Path]) -> Source:
    """The take of some videos, named for the files if they share a name, as Fit3D's do, or else for their folder."""
    take_folder = Path(os.path.commonpath([video.absolute().parent for video in videos]))
    while CONTAINER.fullmatch(take_folder.name):
        take_folder = take_folder.parent
    name = videos[0].stem if len({video.stem for video in videos}) == 1 < len(videos) else take_folder.resolve().name
    return with_nearest_cameras(Source(name=name, videos=tuple(videos)), take_folder, take_folder)


def find_takes(root: Path) -> list[Source]:
    """Every take under a folder, in the order of their paths. No marker or keypoint data are parsed."""
    by_take_folder: dict[Path, list[Path]] = {}
    for path in _walk(root):
        take_folder = path if path == root else path.parent
        if root not in (take_folder, take_folder.parent) and (take_folder.parent.parent / "camera_parameters").is_dir():
            take_folder = take_folder.parent  # Fit3D names its cameras' folders by serial number alone.
        while take_folder != root and CONTAINER.fullmatch(take_folder.name):
            take_folder = take_folder.parent
        by_take_folder.setdefault(take_folder, []).append(path)
    return [source for take_folder, files in by_take_folder.items() for source in _takes_in(root, take_folder, files)]


def find_scans(root: Path) -> dict[str, Path]:
    """Meshes with "scan" in their path, by the subject that the folder tree, or else the file's name, suggests."""
    meshes = (path for path in _walk(root) if path.suffix.lower() in SCAN_SUFFIXES)
    scans = (path for path in meshes if "scan" in str(path.relative_to(root)).lower())
    return {
        _folder_subject(path.relative_to(root).parts[:-1]) or re.sub("(?i)[ _-]?scan[ _-]?", "", path.stem): path
        for path in scans
    }


def _walk(root: Path) -> Iterator[Path]:
    """The files under a folder, but for hidden ones and those of output folders. Links are followed once."""
    visited = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        real_path = os.path.realpath(folder)
        is_output = STATE_FOLDER in subfolders and Path(folder) != root
        if is_output or real_path in visited:
            subfolders.clear()
        else:
            subfolders[:] = sorted(name for name in subfolders if not PASSED_OVER.fullmatch(name))
            yield from _claim_data_folders(Path(folder), subfolders, files)
            yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))
        visited.add(real_path)


def _claim_data_folders(folder: Path, subfolders: list[str], files: list[str]) -> Iterator[Path]:
    """Folders that stand for one file: a camera's images, or all the cameras' JSON. They leave `subfolders`."""
    has_json = any(name.lower().endswith(".json") for name in files)
    if has_json or any(next((folder / name).glob("*.json"), None) for name in subfolders):
        views = json_views(folder)
        if len(views) > 1 or any(name in subfolders for name in views):
            subfolders[:] = [name for name in subfolders if name not in views]
            yield folder
    for name in list(subfolders):
        if CAMERA_FOLDER.fullmatch(name) and _holds_images(folder / name):
            subfolders.remove(name)
            yield folder / name


def _holds_images(folder: Path) -> bool:
    """Whether the first footage in a camera's folder is an image rather than a video. Depth images don't count."""
    for file in chain(folder.glob("*"), folder.glob("*/*")):
        suffix = file.suffix.lower()
        if suffix in (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES) and not DEPTH_FOLDER.fullmatch(file.parent.name):
            return suffix in IMAGE_SUFFIXES
    return False


def _takes_in(root: Path, take_folder: Path, files: list[Path]) -> Iterator[Source]:
    """The takes that the files of one folder, and of the containers in it, make up."""
    markers = _marker_files(files)
    keypoints = [path for path in files if path.suffix.lower() == ".npz" and _holds_keypoints(path)]
    json_folders = [path for path in files if path.is_dir() and not CAMERA_FOLDER.fullmatch(path.name)]
    json_folders = [path for path in json_folders if path.name == "annots"] or json_folders  # EasyMocap's final ones.
    videos = [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]
    videos = videos or [path for path in files if CAMERA_FOLDER.fullmatch(path.name) and path.is_dir()]
    videos.sort(key=lambda path: natural_key(str(path)))
    folders = take_folder.relative_to(root).parts
    is_fit3d = (take_folder / "camera_parameters").is_dir()

    stems = set(markers) | {path.stem for path in videos if is_fit3d}
    for path in keypoints:
        stem = re.sub("(?i)[ ._-]keypoints.*", "", path.stem)
        goes_with_the_markers = len(markers) == 1 and (stem == path.stem or NAMELESS.fullmatch(next(iter(markers))))
        if not (NAMELESS.fullmatch(path.stem) or goes_with_the_markers or _take_of_file(stem, stems)):
            stems.add(stem)
    if len(stems) > 1 or is_fit3d:
        strays = [path for path in keypoints if _take_of_file(path.stem, stems) is None]
        doubt = {"keypoints": f"{strays[0]}: it could be any take's. Name it <take>.keypoints.npz."} if strays else {}
        for stem in sorted(stems):
            its_keypoints = [path for path in keypoints if _take_of_file(path.stem, stems) == stem]
            its_videos = [path for path in videos if _take_of_file(path.stem, stems) == stem]
            source = _make_source(stem, markers.get(stem), its_keypoints, its_videos, root, take_folder)
            yield source.changed(folder_subject=_folder_subject(folders), faults=source.faults | doubt)
    elif stems or keypoints or videos or json_folders:
        stem = next(iter(stems), "data")
        name, subject = _name_only_take(stem, keypoints, take_folder, folders)
        source = _make_source(
            name or take_folder.name, markers.get(stem), keypoints or json_folders, videos, root, take_folder
        )
        masks = next(take_folder.glob("masks/", case_sensitive=False), None)
        yield source.changed(folder_subject=subject, depth=_depth_folders(take_folder), masks=masks)


def _marker_files(files: list[Path]) -> dict[str, Path]:
    """By stem. Animated skeletons count only where there are no markers, since they were solved from those."""
    markers = {
        path.stem: path
        for suffix in CAPTURE_READERS
        for path in files
        if path.suffix.lower() == suffix and (suffix not in EXPORT_SUFFIXES or is_marker_export(path))
    }
    return markers or {path.stem: path for suffix in MOTION_SUFFIXES for path in files if path.suffix.lower() == suffix}


def _name_only_take(
    stem: str, keypoints: list[Path], take_folder: Path, folders: tuple[str, ...]
) -> tuple[str, str | None]:
    """The name of a folder's only take, and the subject that the folders above it suggest."""
    if HUM4D_TAKE.fullmatch(take_folder.name) and any(take_folder.glob("cam_*")):
        return "_".join(folders[-3:]), None
    if NAMELESS.fullmatch(stem):
        return take_folder.absolute().resolve().name, _folder_subject(folders[:-1])
    is_take_folder = stem == take_folder.name or any(NAMELESS.fullmatch(path.stem) for path in keypoints)
    return stem, _folder_subject(folders[:-1] if is_take_folder else folders)


def _make_source(
    name: str, markers: Path | None, keypoints: list[Path], videos: list[Path], root: Path, take_folder: Path
) -> Source:
    keypoint_file = keypoints[0] if keypoints else None
    edits = _edits_for(markers or keypoint_file)
    source = Source(name=name, markers=markers, keypoints=keypoint_file, videos=tuple(videos), edits=edits)
    if keypoints or videos:
        source = with_nearest_cameras(source, take_folder, root)
    if len(keypoints) > 1:
        fault = (
            f"{take_folder}: both {keypoints[0].name} and {keypoints[1].name} hold keypoints. Choose with --keypoints."
        )
        source = source.changed(faults=source.faults | {"keypoints": fault})
    return source


def _depth_folders(take_folder: Path) -> tuple[Path, ...]:
    """`<camera>/depth` or `depth/<camera>`."""
    folders = (
        path for path in take_folder.glob("*/*/") if any(DEPTH_FOLDER.fullmatch(part) for part in path.parts[-2:])
    )
    return tuple(visible_paths(filter(holds_depth, folders)))


def _edits_for(recording: Path | None) -> Path | None:
    beside = recording and recording.with_name(recording.stem + EDITS_SUFFIX)
    return beside if beside and beside.exists() else None


def _take_of_file(stem: str, takes: set[str]) -> str | None:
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
