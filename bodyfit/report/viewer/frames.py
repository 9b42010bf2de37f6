"""All that the viewer draws in one frame.

Points are in metres. In the free view they are in the fit's axes. Through a camera they are in that camera's axes, and
are moved sideways by its lens's distortion, so that the page's plain pinhole puts each on its true pixel.
"""

from base64 import b64encode
from typing import Any

import numpy as np
from jaxtyping import Float

from bodyfit.body.placement import offset_jacobians
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES
from bodyfit.body.skinning import pose_points
from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import Status
from bodyfit.capture.records import Record
from bodyfit.capture.take import Views
from bodyfit.evaluation.measures import on_hands
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.projection import Cameras, project, rays, to_camera
from bodyfit.io.video import Footage
from bodyfit.render.pictures import is_in_view
from bodyfit.render.scenery import contact_rings, floor_grid, prop_meshes, touching
from bodyfit.report.pictures import recorded_videos, video_frames, videos_by_camera
from bodyfit.report.viewer.library import Choice, Library
from bodyfit.report.viewer.pictures import picture_at
from bodyfit.session.saved import SavedFit, is_there

APART = 1.1
FLOOR_REACH = 1.5
FRUSTUM_DEPTH = 0.3
"""Metres: between two fits that are side by side; of floor round the pelvis; of a camera's drawing."""


class FrameRequest(Choice):
    frame: int
    """Of the take."""
    against: str | None = None
    """The id of a second version to show."""
    apart: bool = False
    """Whether that stands beside the first, in the free view."""
    camera: str | None = None
    marker: str | None = None
    """One that is being moved."""
    playing: bool = False


class FacesRequest(Record):
    model: str
    """As a fit names it."""


class _Lens:
    """Takes points in the world to the space in which the page draws. With no camera that is the world itself."""

    def __init__(self, camera: Cameras | None) -> None:
        self.camera = camera

    def __call__(self, points: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "... 3"]:
        """NaN for a point that the camera can't see."""
        if self.camera is None:
            return points
        flat = points.reshape(-1, 3)
        depths = np.where(is_in_view(self.camera, flat), to_camera(self.camera, flat)[0, :, 2], np.nan)
        return self.at_depths(project(self.camera, flat)[0], depths).reshape(points.shape)

    def at_depths(self, pixels: Float[np.ndarray, "N 2"], depths: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N 3"]:
        assert self.camera is not None
        return np.column_stack([(pixels - self.camera.centre) / self.camera.focal * depths[:, None], depths])


def describe_frame(library: Library, request: FrameRequest) -> dict[str, Any]:
    """The bodies, data, scenery, picture and readout of one frame, as values for JSON.

    Raises:
        InputError: The fit is no longer there.
    """
    saved = library.open(request)
    fit = saved.fit
    row = int(np.clip(request.frame - saved.first_row, 0, len(fit) - 1))
    views = saved.take.views
    index = views.camera_names.index(request.camera) if views and request.camera in views.camera_names else None
    lens = _Lens(None if views is None or index is None else views.cameras.select([index]))
    scene: dict[str, Any] = {"frame": saved.first_row + row, "readout": _readout(saved, row)}
    figures = [_figure(saved, row, lens, "shown")]
    bodies = [fit.joints[row]]
    for other in library.company(saved):
        its_row = scene["frame"] - other.first_row
        if is_there(other.fit, its_row):
            figures.append(_figure(other, its_row, lens, "company"))
            bodies.append(other.fit.joints[its_row])
    if request.against is not None:
        other = library.open(Choice(take=request.take, version=request.against))
        first = other.first_row if "frames" in other.record else saved.first_row
        its_row = round(scene["frame"] / fit.fps * other.fit.fps) - first
        if 0 <= its_row < len(other.fit):
            shift = _sideways(saved) * (request.apart and index is None)
            figures.append(_figure(other, its_row, lens, "against", shift))
            bodies.append(other.fit.joints[its_row] + shift)
            scene["readout"].append(_difference(fit.joints[row], other.fit.joints[its_row]))
        else:
            scene["readout"].append("The other version lacks this frame.")
    joints = np.concatenate(bodies)
    centre = (joints.min(0) + joints.max(0)) / 2
    scene |= {
        "figures": figures,
        "centre": lens(centre),
        "radius": np.linalg.norm(joints - centre, axis=1).max(),
        "joints": dict(zip(JOINT_NAMES[:BODY_JOINT_COUNT], lens(fit.joints[row]), strict=False)),
        "joint_errors": fit.joint_error[row, :BODY_JOINT_COUNT],
        "floor": lens(floor_grid(fit, row, FLOOR_REACH, 13)),
        "contacts": lens(contact_rings(fit, row, 17)),
        "cameras": _frusta(views) if views and index is None else [],
    }
    if views and index is not None:
        _add_view(scene, saved, row, index, lens, request.playing)
    elif request.marker in saved.take.markers.labels:
        scene["handle"] = _handle(saved, row, saved.take.markers.labels.index(request.marker))
    return scene


def _figure(saved: SavedFit, row: int, lens: _Lens, role: str, shift: np.ndarray | float = 0) -> dict[str, Any]:
    """One body with its markers and props. Its faces are asked for once for each `model`."""
    fit = saved.fit
    vertices = fit.vertices(row)[0] + shift
    sites = fit.markers[row] + shift
    recorded = saved.take.markers.positions[row] + shift if saved.take.markers.labels else np.nan * sites
    top = fit.joints[row, JOINT["head"]] + shift + 0.25 * fit.up
    props = [
        {"name": prop.name, "vertices": _packed(lens(mesh.vertices + shift)), "faces": mesh.faces.ravel()}
        for prop, mesh in zip(fit.props, prop_meshes(fit, row), strict=True)
        if role != "company"  # Everyone's fit holds all the props of the take.
    ]
    return {
        "role": role,
        "subject": saved.place.subject,
        "model": fit.model,
        "vertices": _packed(lens(vertices)),
        "top": lens(top),
        "props": props,
        "labels": fit.marker_labels,
        "recorded": lens(recorded),
        "sites": lens(sites),
        "residuals_mm": 1000 * np.linalg.norm(recorded - sites, axis=1),
    }


def _packed(points: Float[np.ndarray, "N 3"]) -> str:
    return b64encode(points.astype("<f4").tobytes()).decode()


def _sideways(saved: SavedFit) -> Float[np.ndarray, " 3"]:
    fit = saved.fit
    across = fit.joints[0, JOINT["left_hip"]] - fit.joints[0, JOINT["right_hip"]]
    return APART * unit(across - (across @ fit.up) * fit.up)


def _add_view(scene: dict[str, Any], saved: SavedFit, row: int, index: int, lens: _Lens, is_playing: bool) -> None:
    """Add one camera's lens, detections and picture."""
    views = saved.take.views
    camera = lens.camera
    assert views is not None and camera is not None
    scene["lens"] = {"focal": camera.focal[0], "centre": camera.centre[0], "size": camera.size[0]}
    seen = views.confidence[row, index] > 0
    if "subject" in saved.record and seen.any():
        levers = saved.bound.levers[len(saved.take.markers.labels) :]
        sites = pose_points(saved.fit.body, levers, saved.fit.pose(row))[0, seen]
        detected = views.pixels[row, index, seen]
        depths = np.abs(to_camera(camera, sites)[0, :, 2])
        misses = np.linalg.norm(project(camera, sites)[0] - detected, axis=1)
        scene["keypoints"] = {
            "detected": lens.at_depths(detected, depths),
            "sites": lens(sites),
            "misses_mm": 1000 * misses * depths / camera.focal.mean(),
        }
        hands = on_hands(saved.take)[seen]
        parts = [
            f"{name} {np.median(misses[on]):.1f} px" for name, on in (("body", ~hands), ("hands", hands)) if on.any()
        ]
        worst = np.array(views.names)[seen][misses.argmax()].replace("_", " ")
        scene["readout"].append(f"Median error: {', '.join(parts)}; worst {worst}, {misses.max():.0f} px.")
    else:
        scene["readout"].append("Nothing was detected in this view.")
    try:
        scene["picture"] = b64encode(_picture(saved, row, index, is_playing)).decode()
    except InputError as error:
        scene["readout"].append(str(error))


def _picture(saved: SavedFit, row: int, index: int, is_playing: bool) -> bytes:
    path = videos_by_camera(saved).get(index)
    if path is None:
        videos = recorded_videos(saved)
        raise InputError(f"The video is no longer in {videos[0].parent}." if videos else "The take has no video.")
    footage = Footage.of(path)
    picture = picture_at(footage, video_frames(saved, index, footage, [row])[0], is_playing)
    if picture is None:
        raise InputError("The video has no picture at this time.")
    return picture


def _handle(saved: SavedFit, row: int, column: int) -> dict[str, Any]:
    """A marker's site as it was fitted, and the matrices between a change in its offset and one in the world."""
    fit = saved.fit
    turn = offset_jacobians(fit.body, saved.bound, fit.pose(row))[0, column]
    return {"site": fit.markers[row, column], "to_world": turn, "to_offset": np.linalg.inv(turn)}


def _frusta(views: Views) -> list[dict[str, Any]]:
    cameras = views.cameras
    corners = cameras.size[:, None] * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    ends = cameras.positions[:, None] + FRUSTUM_DEPTH * rays(
        cameras._replace(distortion=0 * cameras.distortion), corners
    )
    return [
        {"name": name, "position": position, "corners": its_ends}
        for name, position, its_ends in zip(views.camera_names, cameras.positions, ends, strict=True)
    ]


def _readout(saved: SavedFit, row: int) -> list[str]:
    fit = saved.fit
    lines = [f"{str(flag.name).replace('_', ' ').capitalize()}." for flag in Status(int(fit.status[row]))]
    if np.isfinite(saved.take.markers.positions[row]).any():
        residuals = 1000 * np.linalg.norm(saved.take.markers.positions[row] - fit.markers[row], axis=1)
        worst = fit.marker_labels[np.nanargmax(residuals)]
        lines.append(f"Residual {np.nanmean(residuals):.1f} mm; worst {worst}, {np.nanmax(residuals):.0f} mm.")
    errors = 1000 * fit.joint_error[row, :BODY_JOINT_COUNT]
    if np.isfinite(errors).all():
        joint = JOINT_NAMES[errors.argmax()].replace("_", " ")
        lines.append(f"Error bars {np.median(errors):.0f} mm; widest {joint}, {errors.max():.0f} mm.")
    if fit.has_floor:
        lines.append(f"On the floor: {', '.join(touching(fit, row)).replace('_', ' ') or 'nothing'}.")
    else:
        lines.append("The fit holds no floor.")
    return lines


def _difference(ours: Float[np.ndarray, "J 3"], theirs: Float[np.ndarray, "J 3"]) -> str:
    apart = 1000 * np.linalg.norm(ours - theirs, axis=1)[:BODY_JOINT_COUNT]
    joint = JOINT_NAMES[apart.argmax()].replace("_", " ")
    return f"The versions' joints differ by {apart.mean():.1f} mm; most the {joint}, {apart.max():.0f} mm."
