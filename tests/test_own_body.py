"""What makes a body the subject's own: the shape prior, stated sizes, lopsided bones, soft tissue and masks."""

import csv
import gzip
from dataclasses import replace

import numpy as np
import pytest
from helpers import calibrated_on, marker_take, simulated, true_subject
from PIL import Image

import bodyfit
from bodyfit.body.anthropometry import hand_length, mass, stature
from bodyfit.body.girths import girths
from bodyfit.body.model import second_body
from bodyfit.body.placement import bind_subject
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import JOINT, JOINT_NAMES
from bodyfit.body.skinning import pose_points
from bodyfit.calibration.quadratic import least_squares
from bodyfit.calibration.shape_prior import is_human, likelier_sex, shape_prior, size_prior
from bodyfit.calibration.subject.apparel import with_apparel_marked
from bodyfit.calibration.subject.marker_table import MarkerTable
from bodyfit.capture.rig import KeypointFile
from bodyfit.capture.subject import Layout, Traits
from bodyfit.capture.take import no_markers
from bodyfit.detection.aiming import SubjectTrack
from bodyfit.io.c3d_parameters import Parameters
from bodyfit.io.c3d_traits import read_traits
from bodyfit.io.masks import read_mask, write_mask
from bodyfit.io.subject_toml import describe, read_subject, write_subject
from bodyfit.io.video import Footage
from bodyfit.pipeline.masks import masks_of
from bodyfit.render.raster import rasterise
from bodyfit.session.masking import detect_masks


def likeliest(body, **given):
    traits = Traits(**given)
    betas = np.zeros(len(body.shape_directions))
    for _ in range(6):
        cost = shape_prior(body, betas, traits.sex, len(betas)).plus(size_prior(body, betas, traits, True, len(betas)))
        betas += cost.best_step()
    return betas


def test_the_default_body_gives_the_second_ones_shapes(body, rng):
    betas = rng.normal(size=96)
    np.testing.assert_array_equal(body.shaped(betas), second_body().shaped(betas))


@pytest.mark.parametrize(("height", "weight"), [(1.12, 19), (1.51, 30), (1.6, 130), (2.1, 180)])
def test_one_prior_reaches_from_a_child_to_a_giant(body, height, weight):
    betas = likeliest(body, height_m=height, weight_kg=weight)
    assert (stature(body, betas), mass(body, betas)) == pytest.approx((height, weight), rel=0.01)
    assert is_human(body, betas)
    assert not is_human(body, betas + 20 * (np.arange(len(betas)) == 10))


def test_a_child_has_a_childs_head_and_weight(body):
    betas = likeliest(body, height_m=1.16)
    top, neck = t_posed_sites(body, betas, ["head_top", "c7"])[:, 1]
    assert (top - neck) / 1.16 > 0.165  # An adult's share is 0.14.
    assert mass(body, betas) == pytest.approx(20.5, abs=2)  # The WHO's median at six years.


def test_the_sex_is_a_prior_and_nothing_jumps_without_it(body):
    for sex in ("female", "male"):
        assert likelier_sex(body, likeliest(body, sex=sex, height_m=1.7)) == sex
    heights = np.linspace(1.6, 1.8, 5)
    shapes = [likeliest(body, height_m=height) for height in heights]
    assert [likelier_sex(body, shapes[index]) for index in (0, -1)] == ["female", "male"]
    joints = [
        t_posed_sites(body, betas, JOINT_NAMES[:22]) / metres for betas, metres in zip(shapes, heights, strict=True)
    ]
    assert 1.7 * np.linalg.norm(np.diff(joints, axis=0), axis=-1).max() < 0.012


@pytest.mark.parametrize(("sex", "height", "weight"), [("female", 1.63, 62), ("male", 1.78, 100)])
def test_girths_and_hands_are_those_of_soldiers_of_that_size(body, data, sex, height, weight):
    with gzip.open(data / "truth/anthropometry/ansur2.csv.gz", "rt") as file:
        alike = [
            row
            for row in csv.DictReader(file)
            if row["Gender"].lower() == sex
            and abs(int(row["stature"]) / 1000 - height) < 0.03
            and abs(int(row["weightkg"]) / 10 - weight) < 3
        ]
    betas = likeliest(body, sex=sex, height_m=height, weight_kg=weight)
    ours = girths(body, betas) | {"hand": hand_length(body, betas)}
    columns = {"hips": "buttockcircumference", "calf": "calfcircumference", "hand": "handlength"}
    for name, column in columns.items():
        assert ours[name] == pytest.approx(np.mean([int(row[column]) for row in alike]) / 1000, rel=0.04)


def test_a_marginal_cost_has_the_same_minimum(rng):
    cost = least_squares(rng.normal(size=(30, 7)), rng.normal(size=30), 7)
    step = cost.best_step()
    marginal = cost.marginal(3)
    np.testing.assert_allclose(cost.best_step_given(marginal.best_step()), step, atol=1e-4)
    assert marginal.after(step[:3]).value == pytest.approx(cost.after(step).value, rel=1e-4)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({"PROCESSING:HEIGHT": 1679.0, "PROCESSING:BODYMASS": 85.0}, Traits(height_m=1.679, weight_kg=85)),
        ({"SUBJECT:HEIGHT": 1.63, "SUBJECT:GENDER": "F"}, Traits(height_m=1.63, sex="female")),
        ({"SUBJECT:HEIGHT": 178.0, "SUBJECT:WEIGHT": 0.0, "SUBJECT:SEX": "?"}, Traits(height_m=1.78)),
        ({"PROCESSING:HEIGHT": np.nan, "PROCESSING:BODYMASS": "heavy"}, Traits()),
    ],
)
def test_a_c3d_states_what_is_believable(stored, expected):
    parameters = Parameters()
    for key, value in stored.items():
        parameters.put(key, value if isinstance(value, str) else np.float32(value))
    assert read_traits(parameters) == expected


def test_a_real_c3d_states_its_subject(data):
    assert bodyfit.read_take(data / "truth/known_subjects/fmc_179cm.c3d").data.stated == Traits(
        height_m=1.79, weight_kg=81
    )


def test_a_child_with_a_sliding_marker_in_a_file_that_states_an_adult(body, tmp_path):
    take, truth = marker_take("burpee")
    world = truth.pose().world
    positions = 0.72 * take.markers.positions
    thigh = take.markers.labels.index("LHIP")
    slide = (world[:, JOINT["left_knee"]] - world[:, JOINT["left_hip"]]) @ np.array([0, 0.015, 0])
    positions[:, thigh] += slide
    take = replace(take.with_positions(positions), stated=Traits(height_m=1.75))
    write_subject(tmp_path / "child.toml", calibrated_on(take))
    subject = read_subject(tmp_path / "child.toml")
    assert stature(body, np.array(subject.betas)) == pytest.approx(0.72 * stature(body, truth.betas), abs=0.03)
    assert (subject.doubts, subject.stated) == ((), None)
    assert "marker file are not used" in subject.corrections[0]

    still = subject.changed(soft_tissue_mm={})
    sliding, fixed = (pose_points(body, bind_subject(body, one, take).levers, truth.pose()) for one in (subject, still))
    learnt, planted = (
        world[:, JOINT["left_hip"]].mT @ shift[..., None] for shift in ((sliding - fixed)[:, thigh], slide)
    )
    assert np.linalg.norm((learnt - planted).std(0)) < 0.6 * np.linalg.norm(planted.std(0))
    assert "height from the marker file" in describe(subject.changed(stated=take.stated))


def test_masks_give_the_build_that_keypoints_do_not(body, tmp_path):
    take, truth = simulated("curls")
    views = replace(take.views, clocks=np.tile([take.fps, 0.0], (4, 1)))
    take = replace(take, markers=no_markers(len(take)), views=views).at(slice(0, 24))
    heavy = likeliest(body, sex=true_subject().sex, height_m=stature(body, truth.betas), weight_kg=115)
    stout = truth.with_shape(body, heavy)
    for camera, name in enumerate(views.camera_names):
        depth = rasterise(views.cameras.select([camera]), stout.vertices(12)[0], body.faces)[1]
        write_mask(tmp_path, name, 12, np.isfinite(depth)[::2, ::2])
    subject = calibrated_on(replace(take, masks=masks_of(tmp_path, take, views.camera_names)))
    assert mass(body, np.array(subject.betas)) == pytest.approx(115, abs=10)

    with pytest.raises(bodyfit.InputError, match="none of its masks is of a frame"):
        masks_of(tmp_path, take.at(slice(0, 5)), views.camera_names)
    with pytest.raises(bodyfit.InputError, match="holds no masks"):
        masks_of(tmp_path / views.camera_names[0], take, views.camera_names)


def test_a_detectors_masks_reach_their_cameras_by_order_when_one_has_none(tmp_path):
    class Boxes:
        name = "boxes"

        def segment(self, image, box):
            return None if image.any() else np.ones(image.shape[:2])

    take = simulated("curls")[0].at(slice(0, 6))
    take = replace(take, views=replace(take.views, clocks=np.tile([take.fps, 0.0], (4, 1))))
    for view in "abcd":
        for frame in range(6):
            write_mask(tmp_path, view, frame, np.full((8, 8), view == "b"))
    file = KeypointFile(np.ones((4, 6, 5, 3)), take.fps, views=tuple("abcd"))
    detect_masks(Boxes(), [Footage.of(tmp_path / view) for view in "abcd"], file, tmp_path / "masks", None)
    masks = masks_of(tmp_path / "masks", take, take.views.camera_names)
    assert [name for name, _ in masks.images[3]] == [take.views.camera_names[camera] for camera in (0, 2, 3)]


def test_masks_are_read_as_tools_save_them(tmp_path, rng):
    mask = rng.random((6, 8)) > 0.5
    cut_out = np.dstack([rng.integers(256, size=(6, 8, 3)), 255 * mask])
    for values in (mask, 255 * mask, np.dstack([0 * mask, 128 * mask, 0 * mask]), cut_out):
        Image.fromarray(np.uint8(values)).save(tmp_path / "0.png")
        np.testing.assert_array_equal(read_mask(tmp_path / "0.png"), mask)
    (tmp_path / "0.png").write_bytes(b"\x89PNG")
    with pytest.raises(bodyfit.InputError, match=r"0\.png"):
        read_mask(tmp_path / "0.png")


def test_views_seek_the_body_where_the_head_has_no_markers():
    markers = marker_take("curls")[0].markers
    headless = tuple(label for label in markers.labels if not label.endswith(("HD", "ARIEL")))
    assert SubjectTrack.of_markers(markers, 50).covers_body
    assert not SubjectTrack.of_markers(markers.select(headless), 50).covers_body


def test_a_marker_on_a_shoe_stands_clear_and_one_on_a_loose_shirt_does_not(body):
    subject = true_subject()
    lifted = {"LTOE": (0, 30, 0), "STRN": (0, 0, 30)}
    markers = {
        label: marker.changed(offset_mm=np.add(marker.offset_mm, lifted.get(label, 0)).tolist())
        for label, marker in subject.markers.items()
    }
    table = MarkerTable(body, Layout(), subject.given.standoff)
    marked = with_apparel_marked(table, subject.changed(markers=markers))
    assert [label for label, marker in marked.markers.items() if marker.wand] == ["LTOE"]
    assert not with_apparel_marked(table, subject.changed(markers={})).markers
