"""`bodyfit shape`: a subject's shape from a scan."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.body.anthropometry import mass, stature
from bodyfit.body.girths import girths
from bodyfit.body.meshes import posed_points
from bodyfit.body.model import DEFAULT
from bodyfit.body.skinning import t_pose
from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Traits
from bodyfit.io.files import check_output, write_picture, write_text
from bodyfit.io.scans import write_mesh
from bodyfit.io.subject_toml import write_subject
from bodyfit.pipeline.arguments import PathLike
from bodyfit.pipeline.bodies import body_from
from bodyfit.pipeline.scanning import fit_scan_file, subject_of_scan
from bodyfit.render.heat_map import draw_heat_map

PICTURE = "distances.png"


def shape(
    scan: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    sex: str | None = None,
    height: float | None = None,
    weight: float | None = None,
) -> dict[str, Any]:
    """Write the subject, meshes and picture that a scan gives, and return its figures. A bad one raises `FitError`."""
    traits = Traits.checked({"sex": sex, "height_m": height, "weight_kg": weight})
    return write_shape(Path(scan), body_from(Path(model or DEFAULT)).label, traits, Path(out))


def write_shape(path: Path, model: str, traits: Traits, folder: Path) -> dict[str, Any]:
    """Returns the figures. A bad scan gets its picture, and no subject."""
    check_output(folder, is_folder=True)
    for own in (folder / name for name in ("on_scan.ply", "t_pose.ply", "subject.toml")):
        if own.exists() and (own.resolve() == path.resolve() or not (folder / "shape.json").exists()):
            raise InputError(f"{own} would be overwritten. Choose another folder.")
    found = fit_scan_file(path, model, traits)
    body = found.figure.body
    betas = found.figure.betas
    vertices = found.figure.points[: body.vertex_count]
    axes = found.figure.pose.world[0]
    write_picture(
        folder / PICTURE, draw_heat_map(vertices, body.faces, found.to_scan, found.points, found.to_body, axes)
    )
    subject = subject_of_scan(path, found, traits, f" See {folder / PICTURE}.")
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
