"""`bodyfit shape`: a subject's shape from a scan."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.body.anthropometry import mass, stature
from bodyfit.body.detail import own_body
from bodyfit.body.girths import girths
from bodyfit.body.meshes import posed_points
from bodyfit.body.model import DEFAULT
from bodyfit.body.skinning import t_pose
from bodyfit.calibration.scan.shape import ScanFit
from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Traits
from bodyfit.io.files import check_output, write_picture, write_text
from bodyfit.io.scans import write_mesh
from bodyfit.io.subject_toml import write_subject
from bodyfit.pipeline.arguments import PathLike
from bodyfit.pipeline.bodies import load_body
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
    """Find a subject's shape from a body scan.

    Args:
        scan: A mesh or bare points, in PLY, OBJ, STL or GLB.
        out: The folder for `subject.toml`, `shape.json`, two meshes and a picture of the distances.
        model: Your own SMPL, SMPL-H or SMPL-X file, in place of the default body.
        sex: "female" or "male". By default the likelier.
        height: The subject's stature, in metres.
        weight: The subject's mass, in kilograms.

    Returns:
        The figures of `shape.json`, each with its unit in its name: size, girths, and distances from the scan.

    Raises:
        InputError: The scan can't be read, or `out` holds files that `shape` did not write.
        FitError: No body explains the scan. Only the picture is written.
    """
    traits = Traits.checked({"sex": sex, "height_m": height, "weight_kg": weight})
    label = load_body(Path(model or DEFAULT)).label
    path = Path(scan)
    folder = Path(out)
    check_output(folder, is_folder=True)
    for output in (folder / name for name in ("on_scan.ply", "t_pose.ply", "subject.toml")):
        if output.exists() and (output.resolve() == path.resolve() or not (folder / "shape.json").exists()):
            raise InputError(f"{output} would be overwritten. Choose another folder.")
    scan_fit = fit_scan_file(path, label, traits)
    body = scan_fit.figure.body
    vertices = scan_fit.figure.points[: body.vertex_count]
    axes = scan_fit.figure.pose.world[0]
    heat_map = draw_heat_map(vertices, body.faces, scan_fit.to_scan, scan_fit.points, scan_fit.to_body, axes)
    write_picture(folder / PICTURE, heat_map)
    subject = subject_of_scan(path, scan_fit, traits, f" See {folder / PICTURE}.")
    figures = _measure(scan_fit)
    t_posed = posed_points(own_body(subject), scan_fit.figure.betas[None], t_pose().at(None))[0, : len(vertices)]
    on_scan = replace(scan_fit.figure, body=own_body(subject)).points[: len(vertices)]
    write_mesh(folder / "on_scan.ply", on_scan / scan_fit.metres_per_unit, body.faces)
    write_mesh(folder / "t_pose.ply", t_posed, body.faces)
    write_text(folder / "shape.json", json.dumps(figures, indent=2))
    write_subject(folder / "subject.toml", subject)
    return figures


def _measure(scan_fit: ScanFit) -> dict[str, Any]:
    body = scan_fit.figure.body
    betas = scan_fit.figure.betas
    figures: dict[str, Any] = {"sex": scan_fit.sex, "height_m": stature(body, betas), "weight_kg": mass(body, betas)}
    figures |= {f"{name}_cm": 100 * girth for name, girth in girths(body, betas).items()}
    for name, distances in (("scan_to_body", scan_fit.to_body), ("body_to_scan", scan_fit.to_scan)):
        figures[f"{name}_mm"] = 1000 * float(np.nanmean(np.abs(distances)))
        figures[f"{name}_median_mm"] = 1000 * float(np.nanmedian(np.abs(distances)))
    return figures | {"coverage": scan_fit.coverage, "metres_per_unit": scan_fit.metres_per_unit}
