"""Keypoints in JSON. OpenPose writes a folder for each camera with a file for each frame, MMPose a file a camera."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.people import MOST_PEOPLE
from bodyfit.io.files import check_points, naming, open_text, read_text, reading, visible_paths
from bodyfit.io.video import Footage

FIX = "Give a folder with, for each camera, a folder of OpenPose's files or one file of MMPose's."
FILES_TRIED = 5
"""Of a folder, to tell whether it holds keypoints."""


class _Instance(NamedTuple):
    """One person in one image."""

    pose: Float[np.ndarray, "N 3"]
    hands: Float[np.ndarray, "42 3"] | None = None
    """OpenPose lists these apart."""


def json_views(path: Path) -> dict[str, list[Path]]:
    """Each camera's keypoint files by its name, in a file, a folder of files or a folder of folders."""
    if path.is_file():
        return {path.stem: [path]}
    folders = {}
    for child in visible_paths(path.iterdir()):
        files = _json_files(child)
        if any(map(holds_keypoints, files[:FILES_TRIED])):
            folders[child.name] = files
    if folders:
        return folders
    # One that is empty is kept, so that it is reported rather than passed over.
    files = [file for file in _json_files(path) if holds_keypoints(file) or not file.stat().st_size]
    if not any(map(holds_keypoints, files)):
        return {}
    is_openpose = any('"people"' in _head(file) for file in files[:FILES_TRIED])
    return {path.name: files} if is_openpose else {file.stem: [file] for file in files}


def holds_keypoints(path: Path) -> bool:
    """Whether a JSON file begins as OpenPose's or MMPose's do."""
    return bool(re.search('"(people|frame_id|instances|meta_info|instance_info)"', _head(path)))


def read_json_keypoints(path: Path) -> tuple[Float[np.ndarray, "C T P N 3"], int, tuple[str, ...]]:
    """Read every camera's keypoints. Of more than `MOST_PEOPLE` in one image, the surest are kept.

    Returns:
        x and y in pixels and a confidence, with zeros for nobody; how many of the N points are the pose's, the rest
        being OpenPose's two hands; and the cameras' names.

    Raises:
        InputError: A file is damaged, or the files hold no detections or disagree on their number of points.
    """
    views = json_views(path)
    frames_by_view = [_read_frames(files) for files in views.values()]
    images = [people for frames in frames_by_view for people in frames.values()]
    instances = [instance for people in images for instance in people]
    pose_sizes = {len(instance.pose) for instance in instances}
    if len(pose_sizes) != 1:
        raise InputError(f"{path}: it holds {'poses of different sizes' if pose_sizes else 'no detections'}. {FIX}")
    (pose_size,) = pose_sizes
    hands_size = 42 if any(instance.hands is not None for instance in instances) else 0
    frame_count = max(max(frames, default=0) for frames in frames_by_view) + 1
    slot_count = min(max(map(len, images)), MOST_PEOPLE)
    if frame_count > 1000 * max(map(len, frames_by_view)):
        raise InputError(f"{path}: its frames are numbered up to {frame_count:,}, far beyond those that it holds.")
    with naming(path):
        check_points(frame_count, pose_size, 12 * len(views) * slot_count)
    keypoints = np.zeros((len(views), frame_count, slot_count, pose_size + hands_size, 3), np.float32)
    for camera, frames in enumerate(frames_by_view):
        for frame, people in frames.items():
            surest_first = sorted(people, key=lambda instance: -instance.pose[:, 2].sum())
            for slot, instance in enumerate(surest_first[:MOST_PEOPLE]):
                keypoints[camera, frame, slot, :pose_size] = instance.pose
                if instance.hands is not None:
                    keypoints[camera, frame, slot, pose_size:] = instance.hands
    return keypoints, pose_size, tuple(views)


def place_on_video_clocks(
    keypoints: Float[np.ndarray, "C pictures P N 3"], footage: Sequence[Footage]
) -> Float[np.ndarray, "C T P N 3"]:
    """Move each picture's keypoints to the frame at which it was taken, if a video dropped frames or varied its rate.

    OpenPose and MMPose count the pictures that they decode. A camera whose detections run past its video's last picture
    was detected on a constant-rate copy, and is left as it is.
    """
    irregular = {}
    for camera, video in enumerate(footage):
        picture_count = len(video.picture_frames)
        is_steady = np.array_equal(video.picture_frames, np.arange(picture_count))
        if video.video and not is_steady and not (keypoints[camera, picture_count:, ..., 2] > 0).any():
            irregular[camera] = video
    if not irregular:
        return keypoints
    row_count = keypoints.shape[1]
    frame_count = max(row_count, *(video.count for video in irregular.values()))
    placed = np.zeros((len(keypoints), frame_count, *keypoints.shape[2:]), keypoints.dtype)
    placed[:, :row_count] = keypoints
    for camera, video in irregular.items():
        frames = np.arange(video.count)
        pictures = video.nearest_pictures(frames)
        is_detected = video.has_pictures(frames) & (pictures < row_count)
        placed[camera] = 0
        placed[camera, frames[is_detected]] = keypoints[camera, pictures[is_detected]]
    return placed


def _json_files(folder: Path) -> list[Path]:
    return [file for file in visible_paths(folder.glob("*.[jJ][sS][oO][nN]")) if file.is_file()]


def _head(path: Path) -> str:
    with open_text(path) as handle:
        return handle.read(200)


def _read_frames(files: list[Path]) -> dict[int, list[_Instance]]:
    """One camera's people by frame. A frame's number is in its file's name, or in the file, so gaps are kept."""
    frames: dict[int, list[_Instance]] = {}
    for index, file in enumerate(files):
        with reading(file, "OpenPose's or MMPose's JSON", FIX):
            document = json.loads(read_text(file))
            if "people" not in document:
                frames |= _mmpose_frames(document)
                continue
            numbers = re.findall(r"\d+", file.stem)
            frame = int(numbers[-1]) if numbers and len(files) > 1 else index
            if frame in frames:
                raise InputError(f"its folder has another file for frame {frame}. Keep one camera to a folder.")
            people = [person for person in document["people"] if person.get("pose_keypoints_2d")]
            frames[frame] = list(map(_openpose_instance, people))
    return frames


def _mmpose_frames(document: Any) -> dict[int, list[_Instance]]:
    """The demo scripts count frames from 1 and wrap the list. The inferencer counts from 0."""
    is_demo = isinstance(document, dict)
    first_id = 1 if is_demo else 0
    frames = {}
    for frame in document["instance_info"] if is_demo else document:
        poses = [np.column_stack([person["keypoints"], person["keypoint_scores"]]) for person in frame["instances"]]
        number = max(int(frame["frame_id"]) - first_id, 0)
        frames[number] = [_Instance(pose.reshape(-1, 3).astype(np.float32)) for pose in poses]
    return frames


def _openpose_instance(person: dict) -> _Instance:
    pose = np.array(person["pose_keypoints_2d"], np.float32)
    hands = np.array([person.get(f"hand_{side}_keypoints_2d") or [0] * 63 for side in ("left", "right")], np.float32)
    return _Instance(pose.reshape(-1, 3), hands.reshape(42, 3) if hands.any() else None)
