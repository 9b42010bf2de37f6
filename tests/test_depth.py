"""Depth images: their cameras, their faults, and what they add to keypoints."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import calibrated_on, tracked
from PIL import Image

import bodyfit
from bodyfit.capture.errors import InputError
from bodyfit.evaluation import measures
from bodyfit.geometry.image_grids import crop_camera
from bodyfit.geometry.projection import to_camera
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.depth_images import read_sensor, write_depth
from bodyfit.pipeline.depth import read_coarse_depth
from bodyfit.pipeline.sources import read_takes
from bodyfit.render.raster import rasterise
from bodyfit.session.discovery import find_takes
from bodyfit.simulation.depth_cameras import ring_cameras


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Two people in six frames, with no markers."""
    folder = tmp_path_factory.mktemp("rgbd") / "session"
    bodyfit.simulate(folder, "jittering", subjects=2, seconds=0.4, seed=3)
    (folder / "jittering" / "markers.c3d").rename(folder.parent / "markers.c3d")
    return folder


@pytest.fixture
def copy(session, tmp_path):
    return shutil.copytree(session, tmp_path / "session") / "jittering"


def tallest(folder, note=print):
    (source,) = find_takes(folder)
    return read_takes(source, note)["person1"]


def truth_of(fit, session):
    truths = (bodyfit.load(path).at(np.arange(6) * 8.0, 15) for path in (session / "truth/jittering").iterdir())
    return min(truths, key=lambda truth: measures.joint_errors(fit, truth).mean())


def test_depth_lowers_the_vertex_error_among_other_people_holes_and_furniture(session):
    take = tallest(session / "jittering")
    fit = tracked(take, calibrated_on(take))
    truth = truth_of(fit, session)
    frames = np.arange(6)
    blind = replace(take, depth=replace(take.depth, exposures=np.fromiter([()] * 6, object)))
    without = tracked(blind, calibrated_on(blind))
    assert (
        measures.vertex_errors(fit, truth, frames).mean() < 0.85 * measures.vertex_errors(without, truth, frames).mean()
    )


def test_depth_is_read_beside_markers(session, copy):
    shutil.copy(session.parent / "markers.c3d", copy)
    (source,) = find_takes(copy)
    for take in read_takes(source).values():
        assert take.markers.labels
        assert len(take.depth.exposures[len(take) // 2]) == 6


def test_the_rotation_is_read_column_by_column_as_librealsense_gives_it(tmp_path, rng):
    rotation = from_axis_angle(np.array([0.1, -0.2, 0.05])).ravel(order="F")
    shift = [-0.059, 0.001, 0.002]
    fields = {"depth_scale": 0.001, "depth_fx_fy": [430, 431], "depth_ppx_ppy": [424, 245], "size_depth": [848, 480]}
    fields |= {"depth_to_color_rot": rotation.reshape(3, 3).tolist(), "depth_to_color_trans": shift}
    (tmp_path / "a.json").write_text(json.dumps(fields))
    colour = ring_cameras().select([1])
    point = rng.normal(size=(1, 3))
    x, y, z = to_camera(read_sensor(tmp_path / "a.json").beside(colour), point)[0, 0]
    in_colour = [rotation[i] * x + rotation[i + 3] * y + rotation[i + 6] * z + shift[i] for i in range(3)]
    np.testing.assert_allclose(in_colour, to_camera(colour, point)[0, 0], atol=1e-9)


def test_a_real_description_is_read(data):
    camera = read_sensor(data / "calibration/realsense/camera_config.json").camera
    np.testing.assert_allclose([*camera.positions[0], *camera.size[0]], [-0.059, 0, 0.0003, 848, 480], atol=1e-4)


def test_holes_and_flying_pixels_give_no_depth(tmp_path):
    image = np.where(np.arange(24) < 12, 2.0, 4.0) * np.ones((8, 1))
    image[:, 12] = 3.0
    image[:2, :2] = 0
    image[4, 4] = 0
    write_depth(tmp_path / "0.png", image, 0.001)
    blocks = read_coarse_depth(tmp_path / "0.png", 0.001, 2, (24, 8))
    assert np.isnan(blocks[0, 0])
    np.testing.assert_allclose(blocks[2], [2] * 5 + [np.nan] * 3 + [4] * 4, rtol=1e-6)


def test_depth_that_is_aligned_to_colour_is_told_from_the_sensors_own(copy):
    colour = crop_camera(ring_cameras().select([0]), np.zeros(2), 848 / 1280, (848, 477))
    truths = [bodyfit.load(path) for path in (copy.parent / "truth/jittering").iterdir()]
    for frame, path in enumerate(sorted(copy.glob("cam1/depth/*"))):
        depth = np.min([rasterise(colour, own.vertices(8 * frame)[0], own.faces)[1] for own in truths], axis=0)
        write_depth(path, np.where(np.isfinite(depth), depth, 0), 0.001)
    description = copy / "cam1/realsense.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"size_depth": [848, 477]}))
    first, second, *_ = (exposure.camera.positions[0] for exposure in tallest(copy).depth.exposures[0])
    apart = np.linalg.norm([first, second] - ring_cameras().positions[:2], axis=1)
    np.testing.assert_allclose(apart, [0, 0.059], atol=1e-6)


def test_a_camera_whose_depth_misses_the_body_is_left_out_and_all_of_them_are_refused(copy):
    for number, path in enumerate(sorted(copy.glob("*/realsense.json"))):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"depth_scale": 0.00025}))
        if number == 0:
            assert len(tallest(copy, (notes := []).append).depth.exposures[0]) == 5
            assert "cam1" in notes[-1]
    with pytest.raises(InputError, match="not where the keypoints put the body"):
        tallest(copy)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda cam: Image.new("RGB", (848, 480)).save(cam / "depth/000000.png"), "16-bit depth itself"),
        (lambda cam: (cam / "depth/000000.png").write_bytes(b"\x89PNG"), "000000.png"),
        (lambda cam: (cam / "realsense.json").unlink(), "RealSense JSON"),
        (lambda cam: (cam / "realsense.json").write_text('{"depth_scale": 1}'), "realsense.json"),
        (lambda cam: [path.unlink() for path in sorted(cam.glob("depth/*"))[1:]], "one depth image for each"),
    ],
)
def test_bad_depth_is_refused_by_name(copy, damage, cause):
    damage(copy / "cam2")
    with pytest.raises(InputError, match=cause):
        tallest(copy)
