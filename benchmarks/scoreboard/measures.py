"""The measures. Each takes a case and a method's `fit`, and returns an error in its row's unit."""

from typing import Protocol

import numpy as np

from bodyfit.body.anthropometry import DENSITY
from bodyfit.body.skeleton import JOINT, JOINT_NAMES
from bodyfit.geometry.projection import project
from bodyfit.render.raster import rasterise
from scoreboard import distances
from scoreboard.cases import MarkerTake, Simulated, TwoTakes, UnseenCamera
from scoreboard.recording import Recording, Result
from scoreboard.soma.markers import STANDOFF
from scoreboard.withholding import fill_rigidly, halves, hide_gaps

MILLIMETRES = 1000
SKIN_STRIDE = 4
"""The true skin is scored at every fourth vertex."""


class Fitter(Protocol):
    def __call__(self, recording: Recording, fill_gaps: bool = True) -> Result: ...


def surface_error(case: Simulated, fit: Fitter, hands: bool = False, **data: bool) -> float:
    """The mean distance by area from the true skin to the fitted mesh, with no alignment: the hands, or all else.

    `data` says what the method is given, as for `Simulated.recording`.
    """
    recording = case.recording(**data)
    result = fit(recording)
    body = case.capture().body
    scored = np.flatnonzero(body.on_hands == hands)[::SKIN_STRIDE]
    skins = body.skin(case.capture().motion.at(recording.mesh_frames), body.vertices[scored], body.weights[scored])
    errors = [
        distances.distances_to(skin, mesh, result.faces) for skin, mesh in zip(skins, result.vertices, strict=True)
    ]
    areas = distances.vertex_areas(body.vertices, body.faces)[scored]
    return MILLIMETRES * np.average(errors, axis=1, weights=areas).mean()


def stature_error(case: Simulated | MarkerTake, fit: Fitter) -> float:
    """How far the height of the mesh in the T-pose is from the person's."""
    stature = case.build.stature if isinstance(case, Simulated) else case.stature
    return MILLIMETRES * abs(np.ptp(fit(case.recording()).t_pose[:, 1]) - stature)


def mass_error(case: Simulated | MarkerTake, fit: Fitter) -> float:
    """How far the mesh's volume, at a body's usual density, is from the person's mass."""
    mass = DENSITY * case.capture().body.volume if isinstance(case, Simulated) else case.mass
    result = fit(case.recording())
    return abs(DENSITY * distances.volume(result.t_pose, result.faces) - mass)


def unseen_marker_error(case: MarkerTake, fit: Fitter) -> float:
    """How far the withheld markers' height above the fitted skin is from their stand-off."""
    recording = case.recording()
    withheld = case.withheld.split()
    result = fit(recording.without(withheld))
    heights = []
    for markers, mesh in zip(recording.positions(withheld)[recording.mesh_frames], result.vertices, strict=True):
        heights.extend(distances.heights_above(markers[np.isfinite(markers[:, 0])], mesh, result.faces))
    return MILLIMETRES * np.abs(np.array(heights) - STANDOFF).mean()


def halves_distance(case: MarkerTake, fit: Fitter) -> float:
    """Between the posed meshes that come of two halves of a take's markers."""
    first, second = map(fit, halves(case.recording()))
    areas = distances.vertex_areas(first.t_pose, first.faces)
    return MILLIMETRES * distances.vertex_distance(first.vertices, second.vertices, areas)


def two_takes_distance(case: TwoTakes, fit: Fitter) -> float:
    """Between the shapes that come of two takes of one person, in the T-pose with their centres together."""
    first = fit(case.first.recording())
    second = fit(case.second.recording())
    areas = distances.vertex_areas(first.t_pose, first.faces)
    shift = np.average(first.t_pose - second.t_pose, axis=0, weights=areas)
    return MILLIMETRES * distances.vertex_distance(first.t_pose, second.t_pose + shift, areas)


def gap_error(case: MarkerTake, fit: Fitter, filler: str) -> float:
    """From hidden markers to their sites on the fitted body. The filler is "none", "rigid", or the method's "own"."""
    recording = case.recording()
    gappy, hidden = hide_gaps(recording)
    result = fit(fill_rigidly(gappy) if filler == "rigid" else gappy, fill_gaps=filler != "none")
    return MILLIMETRES * np.linalg.norm(result.sites - recording.markers, axis=-1)[hidden].mean()


def unseen_hand_error(case: UnseenCamera, fit: Fitter) -> float:
    """The median distance in pixels from the wrists' and fingers' joints to where the unseen camera detected them."""
    cameras, names, keypoints = case.unseen_view()
    joints = {name: name.replace("_hand_", "_") for name in names if "_hand_" in name}
    joints = {name: JOINT[joint] for name, joint in joints.items() if joint in JOINT_NAMES}
    detections = keypoints[0][:, [names.index(name) for name in joints]]
    pixels = project(cameras, fit(case.recording()).joints[:, list(joints.values())])[:, 0]
    return np.median(np.linalg.norm(pixels - detections[..., :2], axis=-1)[detections[..., 2] > 0])


def unseen_outline_error(case: UnseenCamera, fit: Fitter) -> float:
    """The mean distance in pixels between the mesh's outline and the person's, in the unseen camera."""
    recording = case.recording()
    result = fit(recording)
    cameras = case.unseen_view().cameras
    masks = case.masks(case.camera)
    errors = [
        distances.outline_distance(mask, np.isfinite(rasterise(cameras, mesh, result.faces)[1]))
        for mask, mesh in zip(masks, result.vertices, strict=True)
        if mask.any()
    ]
    return np.mean(errors)
