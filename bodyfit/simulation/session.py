"""A simulated capture session on disk, laid out as a lab's would be, with its truth beside it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import trimesh

from bodyfit.body.model import Body, default_body
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.motion import Motion
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import plain_key
from bodyfit.capture.rig import KeypointFile, Rig
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Markers, TakeData
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.bvh import read_bvh
from bodyfit.io.c3d import write_c3d
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.files import check_empty, writing
from bodyfit.io.fit_npz import write_fit
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.io.subject_toml import write_subject
from bodyfit.simulation.animation import TO_Z_UP, perform, replay
from bodyfit.simulation.depth_cameras import RGBD_NAMES, ring_cameras
from bodyfit.simulation.exercises import EXERCISES
from bodyfit.simulation.group_takes import MARKER_RATE, record_together, write_group_take
from bodyfit.simulation.groups import KINDS
from bodyfit.simulation.recording import CAMERA_NAMES, Faults, random_subject, record, standard_cameras

SCAN_POINTS = 50_000
MOST_FRAMES = 50_000
MOST_TOGETHER = 4


def simulate_session(
    folder: Path,
    motions: Sequence[str | Path],
    subjects: int | None,
    takes: int | None,
    seconds: float | None,
    fps: float | None,
    seed: int,
    progress: Progress,
) -> None:
    """Write a session's markers, keypoints, cameras and scans, with the true subjects and fits under truth/.

    Args:
        folder: An empty or a new one.
        motions: Each is an exercise's name, a kind of group take or a BVH file. With none, every exercise is done.
        subjects: How many. None is one, or three in group takes.
        takes: How many of each subject, going round the motions. None is one for each motion.
        seconds: Of each take. None is the motion's own length.
        fps: The frame rate. None is 50 Hz, or 120 Hz in group takes.
        seed: The same seed gives the same session.
        progress: Advances once a take.

    Raises:
        InputError: The folder holds something, or an option is out of range.
    """
    check_empty(folder, "nothing is overwritten")
    names = [plain_key(str(motion)) for motion in motions]
    together = [name for name in names if name in KINDS]
    if subjects is None:
        subjects = 3 if together else 1
    if fps is None:
        fps = MARKER_RATE if together else 50.0
    if not (1 <= fps <= 1000 and 2 <= (seconds or 2) * fps <= MOST_FRAMES and subjects > 0 and seed >= 0):
        raise InputError(
            f"Simulate at 1 to 1000 Hz, 2 to {MOST_FRAMES} frames a take, a subject or more, from a seed ≥ 0."
        )
    if together:
        if len(together) < len(motions) or subjects > MOST_TOGETHER or fps != MARKER_RATE:
            raise InputError(
                f"{together[0]} is for up to {MOST_TOGETHER} people at {MARKER_RATE:g} Hz, on a rig of its own. "
                "Simulate other motions apart."
            )
        _simulate_groups(folder, together, subjects, takes or len(together), seconds, seed, progress)
        return
    sources = [_source(motion) for motion in motions or EXERCISES]
    body = default_body()
    faults = Faults()
    takes = takes or len(sources)
    advance = progress.stage("simulating", subjects * takes, "takes")
    write_rig(folder / "cameras.toml", Rig(standard_cameras(), CAMERA_NAMES, np.zeros(len(CAMERA_NAMES))))
    for number in range(subjects):
        rng = np.random.default_rng([seed, number])
        subject = random_subject(body, f"s{number + 1:02}", faults, rng)
        write_subject(folder / "truth" / "subjects" / f"{subject.name}.toml", subject)
        _write_scan(folder / subject.name / "scan.ply", body, subject, faults, rng)
        for index in range(takes):
            name, motion = sources[index % len(sources)]
            name = _take_name(name, index, takes, len(sources))
            betas = np.array(subject.betas)
            if isinstance(motion, str):
                poses = perform(body, betas, motion, seconds, fps, rng)
            else:
                poses = replay(body, betas, motion, seconds or MOST_FRAMES / fps, fps, rng)
            take, truth = record(body, subject, name, poses, fps, faults, rng)
            _write_take(folder / subject.name / name, subject.name, take)
            write_fit(folder / "truth" / name / f"{subject.name}.fit.npz", truth)
            advance(1)


def _simulate_groups(
    folder: Path, kinds: list[str], count: int, takes: int, seconds: float | None, seed: int, progress: Progress
) -> None:
    body = default_body()
    faults = Faults()
    advance = progress.stage("simulating", takes, "takes")
    write_rig(folder / "cameras.toml", Rig(ring_cameras(), RGBD_NAMES, np.zeros(len(RGBD_NAMES))))
    subjects = [random_subject(body, f"s{n + 1:02}", faults, np.random.default_rng([seed, n])) for n in range(count)]
    for subject in subjects:
        write_subject(folder / "truth" / "subjects" / f"{subject.name}.toml", subject)
    for index in range(takes):
        kind = kinds[index % len(kinds)]
        rng = np.random.default_rng([seed, count, index])
        name = _take_name(kind, index, takes, len(kinds))
        take = record_together(body, subjects, kind, seconds, faults, rng)
        write_group_take(folder / name, take, rng)
        for subject, truth in zip(subjects, take.truths, strict=True):
            write_fit(folder / "truth" / name / f"{subject.name}.fit.npz", truth)
        advance(1)


def _take_name(motion: str, index: int, take_count: int, motion_count: int) -> str:
    """The motion's name, with the number of the round if any motion is done more than once."""
    return f"{motion}_{index // motion_count + 1:02}" if take_count > motion_count else motion


def _source(motion: str | Path) -> tuple[str, str | Motion]:
    if Path(motion).suffix:
        return Path(motion).stem, read_bvh(Path(motion))
    name = plain_key(str(motion))
    if name not in EXERCISES:
        raise unknown("exercise", name, [*EXERCISES, *KINDS])
    return name, name


def _write_take(folder: Path, prefix: str, take: TakeData) -> None:
    labels = tuple(f"{prefix}:{label}" for label in take.markers.labels)
    write_c3d(folder / "markers.c3d", Markers(labels, take.markers.positions), take.fps)
    assert take.views is not None
    points = np.concatenate([take.views.pixels, take.views.confidence[..., None]], axis=-1)
    write_keypoints(folder / "keypoints.npz", KeypointFile(points.swapaxes(0, 1), take.fps))


def _write_scan(path: Path, body: Body, subject: Subject, faults: Faults, rng: np.random.Generator) -> None:
    """Noisy points on the skin in an A-pose, standing on the floor and facing anywhere."""
    mesh = trimesh.Trimesh(body.shaped(np.array(subject.betas))[: body.vertex_count], body.faces, process=False)
    points = trimesh.sample.sample_surface(mesh, SCAN_POINTS, seed=int(rng.integers(2**31)))[0]
    points = points @ (from_axis_angle(np.array([0, 0, rng.uniform(0, 2 * np.pi)])) @ TO_Z_UP).T
    points[:, 2] -= points[:, 2].min()
    with writing(path) as handle:
        trimesh.PointCloud(points + rng.normal(0, faults.scan_noise, points.shape)).export(handle, file_type="ply")
