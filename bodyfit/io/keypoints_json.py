"""Keypoints in JSON, as OpenPose, Pose2Sim, EasyMocap and MMPose write them.

Each camera has a folder with a file for each image. Of a video, MMPose writes one file.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.people import MOST_PEOPLE
from bodyfit.capture.rig import KeypointFile
from bodyfit.io.files import check_points, naming, open_text, read_text, reading, visible_paths

FIX = "Give a folder that has, for each camera, a folder with a file for each image, or MMPose's file of its video."
FILES_TRIED = 5
"""Of a folder, to tell whether it holds keypoints."""
KEYPOINT_KEY = re.compile(r'"(people|annots|frame_id|instances|meta_info|instance_info)"|"keypoints"\s*:\s*\[\s*\[')


class JsonKeypoints(NamedTuple):
    """What the files say, which is neither the frame rate nor the points' names."""

    file: KeypointFile
    """With an axis of people, and zeros for nobody."""
    pose_size: int
    """How many of the points are the pose's. Any others are the two hands'."""
    keypoint_set: str | None
    """The order that the format implies, if it does."""


class _Instance(NamedTuple):
    """One person in one image."""

    pose: Float[np.ndarray, "N 3"]
    hands: Float[np.ndarray, "42 3"] | None = None
    """OpenPose and EasyMocap list these apart."""


class _View(NamedTuple):
    """One camera's files."""

    frames: dict[int, list[_Instance]]
    size: tuple[float, float] | None
    """The images' width and height, which only EasyMocap gives."""


def json_views(path: Path) -> dict[str, list[Path]]:
    """Each camera's keypoint files by its name, in a file, a folder of files or a folder of folders."""
    if path.is_file():
        return {path.stem: [path]}
    folders = {}
    for child in visible_paths(path.iterdir()):
        files = _json_files(child)
        # Spread out, because MMPose's file of an image with nobody in it is an empty list.
        if any(map(holds_keypoints, files[:: 1 + len(files) // (FILES_TRIED + 1)])):
            folders[child.name] = files
    if folders:
        return folders
    # One that is empty is kept, so that it is reported rather than passed over.
    files = [file for file in _json_files(path) if holds_keypoints(file) or not file.stat().st_size]
    first = next(filter(holds_keypoints, files), None)
    if first is None:
        return {}
    is_of_a_video = '"frame_id"' in _head(first, 2**20)  # MMPose's demos describe the skeleton first.
    return {file.stem: [file] for file in files} if is_of_a_video else {path.name: files}


def holds_keypoints(path: Path) -> bool:
    """Whether a JSON file begins as one of keypoints does."""
    return bool(KEYPOINT_KEY.search(_head(path, 500)))


def read_json_keypoints(path: Path) -> JsonKeypoints:
    """Read every camera's keypoints. Of more than `MOST_PEOPLE` in one image, the surest are kept.

    Raises:
        InputError: A file is damaged, or the files hold no detections or disagree on their number of points.
    """
    files_by_view = json_views(path)
    views = [_read_view(files) for files in files_by_view.values()]
    images = [people for view in views for people in view.frames.values()]
    instances = [instance for people in images for instance in people]
    pose_sizes = {len(instance.pose) for instance in instances}
    if len(pose_sizes) != 1:
        raise InputError(f"{path}: it holds {'poses of different sizes' if pose_sizes else 'no detections'}. {FIX}")
    (pose_size,) = pose_sizes
    hands_size = 42 if any(instance.hands is not None for instance in instances) else 0
    frame_count = max(max(view.frames, default=0) for view in views) + 1
    slot_count = min(max(map(len, images)), MOST_PEOPLE)
    if frame_count > 1000 * max(len(view.frames) for view in views):
        raise InputError(f"{path}: its frames are numbered up to {frame_count:,}, far beyond those that it holds.")
    with naming(path):
        check_points(frame_count, pose_size, 12 * len(views) * slot_count)
    keypoints = np.zeros((len(views), frame_count, slot_count, pose_size + hands_size, 3), np.float32)
    for camera, view in enumerate(views):
        for frame, people in view.frames.items():
            surest_first = sorted(people, key=lambda instance: -instance.pose[:, 2].sum())
            for slot, instance in enumerate(surest_first[:MOST_PEOPLE]):
                keypoints[camera, frame, slot, :pose_size] = instance.pose
                if instance.hands is not None:
                    keypoints[camera, frame, slot, pose_size:] = instance.hands
    is_easymocap = all(view.size for view in views)
    sizes = np.array([view.size for view in views]) if is_easymocap else None
    file = KeypointFile(keypoints, np.nan, views=tuple(files_by_view), sizes=sizes)
    return JsonKeypoints(file, pose_size, "body_25" if is_easymocap and pose_size == 25 else None)


def _json_files(folder: Path) -> list[Path]:
    return [file for file in visible_paths(folder.glob("*.[jJ][sS][oO][nN]")) if file.is_file()]


def _head(path: Path, length: int) -> str:
    with open_text(path) as handle:
        return handle.read(length)


def _read_view(files: list[Path]) -> _View:
    """One camera's people by frame. A frame's number is in its file's name, or in the file, so gaps are kept."""
    frames: dict[int, list[_Instance]] = {}
    size = None
    for index, file in enumerate(files):
        with reading(file, "OpenPose's, EasyMocap's or MMPose's JSON", FIX):
            document = json.loads(read_text(file))
            entries = _entries(document)
            if entries and "frame_id" in entries[0]:
                first_id = 1 if isinstance(document, dict) else 0  # MMPose's demos count from 1, its inferencer from 0.
                frames |= {max(int(entry["frame_id"]) - first_id, 0): _people(entry["instances"]) for entry in entries}
                continue
            numbers = re.findall(r"\d+", file.stem)
            frame = int(numbers[-1]) if numbers and len(files) > 1 else index
            if frame in frames:
                raise InputError(f"its folder has another file for frame {frame}. Keep one camera to a folder.")
            frames[frame] = _people(entries)
            if "annots" in document and float(document.get("width", 0)) > 0:
                size = (float(document["width"]), float(document["height"]))
    return _View(frames, size)


def _entries(document: Any) -> list[dict]:
    """The people of an image, or the frames of a video."""
    if isinstance(document, list):
        return document
    return document[next((key for key in ("annots", "instance_info") if key in document), "people")]


def _people(entries: list[dict]) -> list[_Instance]:
    """Those who are there. Pose2Sim keeps an entry for everyone whom it has lost, which is empty or all NaN."""
    instances = (_instance(entry) for entry in entries if entry)
    return [instance for instance in instances if instance.pose[:, 2].any()]


def _instance(entry: dict) -> _Instance:
    if "keypoint_scores" in entry:
        return _Instance(_points(np.column_stack([entry["keypoints"], entry["keypoint_scores"]])))
    is_easymocap = "keypoints" in entry
    pose = _points(entry["keypoints"] if is_easymocap else entry.get("pose_keypoints_2d") or [])
    keys = ("handl2d", "handr2d") if is_easymocap else ("hand_left_keypoints_2d", "hand_right_keypoints_2d")
    hands = np.concatenate([_points(entry.get(key) or [0] * 63) for key in keys]).reshape(42, 3)
    return _Instance(pose, hands if hands.any() else None)


def _points(numbers: Any) -> Float[np.ndarray, "N 3"]:
    """Rows of x, y and a confidence, with zeros for a point that holds NaN or null."""
    points = np.array(numbers, np.float32).reshape(-1, 3)
    return np.where(np.isfinite(points).all(1, keepdims=True), points, 0)
