"""A scan file made into a subject with a shape and no markers yet."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.body.anthropometry import mass, stature
from bodyfit.body.girths import girths
from bodyfit.body.meshes import posed_points
from bodyfit.body.model import body_of
from bodyfit.body.skinning import t_pose
from bodyfit.calibration.scan.shape import ScanFit, fit_scan
from bodyfit.capture.errors import FitError, InputError
from bodyfit.capture.subject import Subject, Traits
from bodyfit.io.files import check_output, digest, naming, write_picture, write_text
from bodyfit.io.scans import read_scan, write_mesh
from bodyfit.io.subject_toml import write_subject
from bodyfit.render.heat_map import draw_heat_map

PICTURE = "distances.png"


def scanned_subject(path: Path, model: str, traits: Traits) -> Subject:
    return _subject(path, _fitted(path, model, traits), traits)


def write_shape(path: Path, model: str, traits: Traits, folder: Path) -> dict[str, Any]:
    """Returns the figures. A bad scan gets its picture, and no subject."""
    check_output(folder, is_folder=True)
    for own in (folder / name for name in ("on_scan.ply", "t_pose.ply", "subject.toml")):
        if own.exists() and (own.resolve() == path.resolve() or not (folder / "shape.json").exists()):
            raise InputError(f"{own} would be overwritten. Choose another folder.")
    found = _fitted(path, model, traits)
    body = found.figure.body
    betas = found.figure.betas
    vertices = found.figure.points[: body.vertex_count]
    axes = found.figure.pose.world[0]
    write_picture(
        folder / PICTURE, draw_heat_map(vertices, body.faces, found.to_scan, found.points, found.to_body, axes)
    )
    subject = _subject(path, found, traits, f" See {folder / PICTURE}.")
    figures: dict[str, Any] = {"sex": found.sex, "height_m": stature(body, betas), "weight_kg": mass(body, betas)}
    figures |= {f"{name}_cm": 100 * girth for name, girth in girths(body, betas).items()}
    for name, distances in (("scan_to_body", found.to_body), ("body_to_scan", found.to_scan)):
        figures[f"{name}_mm"] = 1000 * float(np.nanmean(np.abs(distances)))
        figures[f"{name}_median_mm"] = 1000 * float(np.nanmedian(np.abs(distances)))
    figures |= {"coverage": found.coverage, "metres_per_unit": found.metres_per_unit}
    write_mesh(folder / "on_scan.ply", vertices / found.metres_per_unit, body.faces)
    write_mesh(
        folder / "t_pose.ply", posed_points(body, betas[None], t_pose().at(None))[0, : len(vertices)], body.faces
    )
    write_text(folder / "shape.json", json.dumps(figures, indent=2))
    write_subject(folder / "subject.toml", subject)
    return figures


def _fitted(path: Path, model: str, traits: Traits) -> ScanFit:
    points = read_scan(path)
    with naming(path):
        return fit_scan(body_of(model), points, traits)


def _subject(path: Path, found: ScanFit, traits: Traits, advice: str = "") -> Subject:
    fault = found.fault
    if fault:
        raise FitError(f"{path}: {fault}{advice}")
    name = path.absolute().parent.name if path.stem.lower() == "scan" else path.stem
    betas = tuple(np.round(found.figure.betas, 3).tolist())
    return Subject(
        name=name, model=found.figure.body.label, sex=found.sex, betas=betas, given=traits, scan=digest(path)
    )
