"""Shape from a scan."""

import numpy as np
import pytest
import trimesh
from helpers import command, marker_take, save_c3d, subject_of, true_subject
from scipy.spatial.transform import Rotation

import bodyfit
from bodyfit.body.anthropometry import stature
from bodyfit.body.detail import own_body, pack_detail
from bodyfit.body.girths import girths
from bodyfit.body.meshes import posed_points
from bodyfit.body.sites import Anchors, named_sites
from bodyfit.body.skinning import t_pose
from bodyfit.calibration.scan.detail import detail_heights
from bodyfit.calibration.scan.figure import Figure, rest_pose
from bodyfit.evaluation import measures
from bodyfit.io.scans import read_scan
from bodyfit.io.subject_toml import read_subject, write_subject


def t_posed(body, betas):
    return np.array(posed_points(body, np.array([betas]), t_pose().at(None))[0, : body.vertex_count])


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".stl", ".glb"])
def test_every_format_gives_points_on_the_surface(tmp_path, suffix):
    trimesh.creation.icosphere(4, radius=2).export(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(np.linalg.norm(read_scan(tmp_path / f"a{suffix}"), axis=1), 2, atol=0.01)
    (tmp_path / f"b{suffix}").write_bytes(b"ply\n")
    with pytest.raises(bodyfit.InputError, match=rf"b\{suffix}"):
        read_scan(tmp_path / f"b{suffix}")


def test_a_noisy_scan_on_a_floor_gives_the_shape_and_then_places_the_markers(body, tmp_path, rng):
    betas = np.array(true_subject().betas)
    _, truth = marker_take("squat")
    vertices = t_posed(body, betas)
    points = trimesh.sample.sample_surface(trimesh.Trimesh(vertices, body.faces, process=False), 30_000, seed=0)[0]
    floor = rng.uniform(-0.7, 0.7, (15_000, 3)) * (1, 0, 1) + (0, vertices[:, 1].min(), 0)
    points = np.concatenate([points[np.linalg.norm(points - points[0], axis=1) > 0.1], floor])
    points = 1000 * Rotation.random(rng=rng).apply(points + rng.normal(0, 0.002, points.shape)) + 5000
    save_c3d(tmp_path / "day/ann/squat.c3d")
    trimesh.PointCloud(points).export(scan := tmp_path / "day/ann/scan.ply")
    figures = bodyfit.shape(scan, tmp_path / "shape")
    apart = trimesh.load(tmp_path / "shape/t_pose.ply", process=False).vertices - vertices
    assert np.linalg.norm(apart - apart.mean(0), axis=1).mean() < 0.004
    assert figures["height_m"] == pytest.approx(stature(body, betas), abs=0.005)
    assert figures["waist_cm"] == pytest.approx(100 * girths(body, betas)["waist"], abs=1)
    assert max(figures["scan_to_body_mm"], figures["body_to_scan_mm"]) < 2.5

    (found,) = bodyfit.fit_session(tmp_path / "day", tmp_path / "out")
    with pytest.raises(bodyfit.InputError, match="--recalibrate"):
        bodyfit.fit_session(tmp_path / "day", tmp_path / "out", no_scan=True)
    given = bodyfit.fit(tmp_path / "day/ann/squat.c3d", subject=tmp_path / "shape/subject.toml")
    alone = bodyfit.fit(tmp_path / "day", no_scan=True)
    frames = np.array([0, 60])
    np.testing.assert_allclose(subject_of(found.load()).betas, subject_of(given).betas, atol=0.1)
    with_scan, without = (
        measures.vertex_errors(fit, truth, frames)[:, body.point_joints[:-52] < 20].mean() for fit in (given, alone)
    )
    assert with_scan < 0.8 * without


def test_detail_is_stored_with_the_subject_and_the_fit_and_is_in_the_mesh(body, tmp_path):
    heights = 0.004 * np.sin(30 * body.template[: body.vertex_count, 1])
    write_subject(tmp_path / "ann.toml", true_subject().changed(detail=pack_detail(heights)))
    subject = read_subject(tmp_path / "ann.toml")
    plain = marker_take("squat")[1]
    plain.with_shape(own_body(subject), plain.betas).save(tmp_path / "a.fit.npz")
    fit = bodyfit.load(tmp_path / "a.fit.npz")
    moved = np.linalg.norm(fit.vertices(0) - plain.vertices(0), axis=-1)[0]
    assert np.median(np.abs(moved - np.abs(heights))) < 1e-4
    np.testing.assert_allclose(fit.points(0)[:, :-52], fit.vertices(0), atol=1e-5)
    assert (fit.body.plain, len(plain.detail)) == (body, 0)
    (tmp_path / "ann.toml").write_text(
        (tmp_path / "ann.toml").read_text().replace(subject.detail, subject.detail[:-40])
    )
    with pytest.raises(bodyfit.InputError, match=r"ann\.toml.*`detail` is damaged"):
        read_subject(tmp_path / "ann.toml")


def test_a_girth_is_a_tapes(body):
    mesh = trimesh.Trimesh(t_posed(body, np.zeros(1)), body.faces, process=False)
    rings = [trimesh.intersections.mesh_plane(mesh, (0, 1, 0), (0, y, 0)) for y in np.linspace(0.08, 0.2, 7)]
    shortest = min(np.linalg.norm(ring[:, 0] - ring[:, 1], axis=1).sum() for ring in rings)
    assert girths(body, np.zeros(1))["waist"] == pytest.approx(shortest, rel=0.025)


def test_what_is_no_body_is_a_bad_scan(tmp_path):
    trimesh.creation.capsule(1.2, 0.3).export(tmp_path / "a.stl")
    done = command("shape", tmp_path / "a.stl", "-o", tmp_path)
    assert (done.returncode, "a bad scan" in done.stderr, (tmp_path / "subject.toml").exists()) == (1, True, False)
    trimesh.creation.capsule(1.2, 0.3).export(tmp_path / "t_pose.ply")
    with pytest.raises(bodyfit.InputError, match="would be overwritten"):
        bodyfit.shape(tmp_path / "t_pose.ply", tmp_path)


def test_real_scans(data, tmp_path):
    assert 1.5 < bodyfit.shape(data / "scans/kinect_apose.ply", tmp_path)["height_m"] < 1.8
    with pytest.raises(bodyfit.FitError, match="a bad scan"):
        bodyfit.shape(data / "scans/kinect_misregistered.ply", tmp_path)


def test_detail_is_a_swelling_of_the_skin_but_not_a_pocket_or_hair(body, rng):
    figure = Figure(body, np.zeros(1), rest_pose(body))
    areas = trimesh.triangles.area(figure.points[body.faces])
    faces = rng.choice(body.faces, 20_000, p=areas / areas.sum())
    anchors = Anchors(faces, rng.dirichlet(np.ones(3), len(faces)))
    centres = named_sites(body, ["left_lateral_thigh", "right_lateral_thigh", "head_top"])
    near = np.linalg.norm(anchors.blend(figure.points)[:, None] - centres.blend(figure.points), axis=-1) < 0.07
    heights = detail_heights(figure, anchors, near @ [0.006, 0.025, 0.008] + rng.normal(0, 0.001, len(faces)))
    assert centres.blend(heights[:, None])[:, 0] == pytest.approx([0.006, 0, 0], abs=0.0015)
