"""Keypoints in JSON: OpenPose's, a folder for each camera and a file for each frame, or MMPose's, a file for each."""

import json
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bodyfit.capture.errors import InputError
from bodyfit.io.files import check_points, naming, opened, read_text, reading, visible

FIX = "Give a folder with, for each camera, a folder of OpenPose's files or one file of MMPose's."
MOST_PEOPLE = 8
"""In one image, the surest are kept."""
FILES_TRIED = 5

Person = tuple[Float[np.ndarray, "N 3"], Float[np.ndarray, "42 3"] | None]
"""The pose, and OpenPose's separate hands."""


def json_views(path: Path) -> dict[str, list[Path]]:
    """Each camera's files, by its name."""
    if path.is_file():
        return {path.stem: [path]}
    folders = {entry.name: files for entry in visible(path.iterdir()) if (files := _json_files(entry))}
    folders = {name: files for name, files in folders.items() if any(map(holds_keypoints, files[:FILES_TRIED]))}
    files = [] if folders else _json_files(path)
    # One that is empty is kept, so that it is reported rather than passed over.
    files = [file for file in files if holds_keypoints(file) or not file.stat().st_size]
    files = files if any(map(holds_keypoints, files)) else []
    if any('"people"' in _head(file) for file in files[:FILES_TRIED]):
        return {path.name: files}
    return folders or {file.stem: [file] for file in files}


def holds_keypoints(path: Path) -> bool:
    return bool(re.search('"(people|frame_id|instances|meta_info|instance_info)"', _head(path)))


def read_json_keypoints(path: Path) -> tuple[Float[np.ndarray, "C T P N 3"], int, tuple[str, ...]]:
    """Also how many of the points are the pose's, the rest being OpenPose's two hands; and the cameras' names."""
    views = json_views(path)
    by_view = [_frames(files) for files in views.values()]
    people = [person for frames in by_view for own in frames.values() for person in own]
    counts = {len(pose) for pose, _ in people}
    if len(counts) != 1:
        raise InputError(f"{path}: it holds {'poses of different sizes' if counts else 'no detections'}. {FIX}")
    (count,) = counts
    hands = any(own is not None for _, own in people)
    frame_count = max(max(frames, default=0) for frames in by_view) + 1
    most = max(len(own) for frames in by_view for own in frames.values())
    if frame_count > 1000 * max(map(len, by_view)):
        raise InputError(f"{path}: its frames are numbered up to {frame_count:,}, far beyond those that it holds.")
    with naming(path):
        check_points(frame_count, count, 12 * len(views) * min(most, MOST_PEOPLE))
    keypoints = np.zeros((len(views), frame_count, min(most, MOST_PEOPLE), count + 42 * hands, 3), np.float32)
    for camera, frames in enumerate(by_view):
        for frame, own in frames.items():
            for slot, (pose, fingers) in enumerate(
                sorted(own, key=lambda person: -person[0][:, 2].sum())[:MOST_PEOPLE]
            ):
                keypoints[camera, frame, slot, :count] = pose
                keypoints[camera, frame, slot, count:] = 0 if fingers is None else fingers
    return keypoints, count, tuple(views)


def _json_files(folder: Path) -> list[Path]:
    return [file for file in visible(folder.glob("*.[jJ][sS][oO][nN]")) if file.is_file()]


def _head(path: Path) -> str:
    with opened(path) as handle:
        return handle.read(200)


def _frames(files: list[Path]) -> dict[int, list[Person]]:
    """A frame's number is in its file's name, or in the file. So one that is missing keeps its place."""
    frames: dict[int, list[Person]] = {}
    for index, file in enumerate(files):
        with reading(file, "OpenPose's or MMPose's JSON", FIX):
            document = json.loads(read_text(file))
            if "people" in document:
                number = int([index, *re.findall(r"\d+", file.stem)][-1]) if len(files) > 1 else 0
                if number in frames:
                    raise InputError(f"its folder has another file for frame {number}. Keep one camera to a folder.")
                frames[number] = [_openpose(person) for person in document["people"] if person.get("pose_keypoints_2d")]
                continue
            # The demo scripts count from 1 and wrap the list. The inferencer counts from 0.
            first, listed = (1, document["instance_info"]) if isinstance(document, dict) else (0, document)
            for frame in listed:
                poses = (np.column_stack([own["keypoints"], own["keypoint_scores"]]) for own in frame["instances"])
                frames[max(int(frame["frame_id"]) - first, 0)] = [
                    (pose.reshape(-1, 3).astype(np.float32), None) for pose in poses
                ]
    return frames


def _openpose(person: dict) -> Person:
    hands = [person.get(f"hand_{side}_keypoints_2d") or [0] * 63 for side in ("left", "right")]
    pose, fingers = (np.array(part, np.float32) for part in (person["pose_keypoints_2d"], hands))
    return pose.reshape(-1, 3), fingers.reshape(42, 3) if fingers.any() else None
