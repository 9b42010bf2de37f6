"""Training sets: their samples, shards and dense labels."""

import json
import pickletools
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import cv2
import igl
import numpy as np
import pytest
import webdataset
import yaml
from helpers import simulated
from PIL import Image
from stand_in import smpl_forward

import bodyfit
from bodyfit.body.joint_sets import SMPL_24
from bodyfit.body.skinning import t_pose
from bodyfit.exports import shards
from bodyfit.geometry.projection import look_at
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.render.dense_labels import HIDDEN, OUTSIDE, PART_NAMES, VISIBLE, Labeller


def test_samples_leave_out_flagged_and_rejected_frames_and_test_subjects(pair_session, tmp_path):
    out = shutil.copytree(pair_session, tmp_path / "out")
    fit = bodyfit.load(out / "squat/ann.fit.npz")
    replace(fit, status=np.uint8(8 * (np.arange(len(fit)) == 30))).save(out / "squat/ann.fit.npz")
    bodyfit.review(out, "ann/squat", "cleared")
    bodyfit.review(out, "ann/squat", "accepted", "0:25")
    bodyfit.review(out, "ann/squat", "rejected", "5:15")
    assert bodyfit.make_dataset(out, tmp_path / "a", only="ann/*") == (4, 4)
    arrays = np.load(tmp_path / "a/ann/squat/cam2.npz")
    assert (arrays["frame"].tolist(), arrays["keypoints3d"].shape) == ([0, 20], (2, 24, 3))
    assert Image.open(tmp_path / "a/images" / arrays["imgname"][1]).getpixel((400, 400)) == (60, 60, 60)
    assert (arrays["keypoints2d"][..., :2] > arrays["bbox_xyxy"][:, None, :2]).all()
    assert arrays["scale"] == pytest.approx(1.2 * np.ptp(arrays["bbox_xyxy"][:, 1::2], axis=1) / 200)

    (split := tmp_path / "split.json").write_text(json.dumps({"train": ["ann"], "test": ["bo"]}))
    with pytest.raises(bodyfit.InputError, match="none of these takes"):
        bodyfit.make_dataset(out, tmp_path / "b", split=split)
    with pytest.raises(bodyfit.InputError, match="Did you mean mask"):
        bodyfit.make_dataset(out, tmp_path / "b", labels="masks")


def test_shards_have_what_the_loader_of_4d_humans_reads(pair_session, model_file, tmp_path, monkeypatch):
    with pytest.raises(bodyfit.InputError, match="--model"):
        bodyfit.make_dataset(pair_session, tmp_path, format="4dhumans")
    monkeypatch.setattr(shards, "SAMPLES_PER_SHARD", 3)
    options = {"format": "4DHumans", "model": model_file("smpl"), "only": "ann/*", "rate": 2, "labels": "All"}
    assert bodyfit.make_dataset(pair_session, tmp_path, **options) == (4, 0)
    ((name, entry),) = yaml.safe_load((tmp_path / "datasets_tar.yaml").read_text()).items()
    assert (entry["epoch_size"], entry["URLS"][-20:]) == (4, "{000000..000001}.tar")
    recipe = yaml.safe_load((Path(__file__).parents[1] / "examples/4dhumans_finetune.yaml").read_text())
    assert recipe["DATASETS"]["TRAIN"][name]["WEIGHT"] == pytest.approx(0.3 / 0.7, abs=1e-3)

    samples = list(webdataset.WebDataset(entry["URLS"], shardshuffle=False).decode("rgb8").rename(jpg="jpg;jpeg;png"))
    assert [sample["__key__"] for sample in samples] == [f"ann/squat/cam{c}/0000{n}" for c in "12" for n in ("00", 25)]
    sample = samples[3]
    (person,) = sample["data.pyd"]
    shapes = {"keypoints_2d": (44, 3), "keypoints_3d": (44, 4), "center": (2,), "scale": (2,), "body_pose": (72,)}
    shapes |= {"betas": (10,), "has_body_pose": (), "has_betas": (), "visibility": (44,)}
    assert {key: person[key].shape for key in shapes} == shapes
    mask = sample["detection.npz"]["masks"][person["extra_info"]["detection_npz_idx"]]
    assert (sample["jpg"].shape, sample["jpg"][0, 0, 0], mask.shape) == ((900, 900, 3), 75, (900, 900))
    assert (mask == (sample["labels.npz"]["depth"] > 0)).all()
    assert 200 * person["scale"][1] == pytest.approx(1.2 * mask.any(1).sum(), rel=0.05)

    rotations = from_axis_angle(person["body_pose"].reshape(24, 3))
    joints = smpl_forward(np.load(model_file("smpl")), person["betas"], rotations, person["transl"])[1]
    pixels = cv2.projectPoints(joints, np.zeros(3), np.zeros(3), person["intrinsics"], person["distortion"][:8])[0][
        :, 0
    ]
    limbs = [8, 5, 2, 1, 4, 7, 21, 19, 17, 16, 18, 20]
    np.testing.assert_allclose(pixels[limbs], person["keypoints_2d"][25:37, :2], atol=0.01)
    np.testing.assert_allclose(pixels[[17, 19, 21, 16, 18, 20]], person["keypoints_2d"][2:8, :2], atol=0.01)
    np.testing.assert_allclose(joints[limbs], person["keypoints_3d"][25:37, :3], atol=1e-4)
    with tarfile.open(tmp_path / "000001.tar") as archive:
        words = [word for _, word, _ in pickletools.genops(archive.extractfile(sample["__key__"] + ".data.pyd").read())]
    assert {word for word in words if "numpy" in str(word)} == {"numpy"}


def test_dense_labels_agree_with_rays_cast_through_the_lens(pair_session, tmp_path, rng):
    bodyfit.make_dataset(pair_session, tmp_path, only="ann/*", rate=1, labels=["mask, parts", "depth", "visibility"])
    arrays = np.load(tmp_path / "ann/squat/cam1.npz")
    mask, parts, depth = (
        np.array(Image.open(tmp_path / kind / "ann/squat/cam1/000000.png")) for kind in ("mask", "parts", "depth")
    )
    camera = simulated("squat")[0].views.cameras
    ann, bo = (bodyfit.load(pair_session / f"squat/{name}.fit.npz") for name in ("ann", "bo"))
    vertices = np.concatenate([ann.vertices(0)[0], bo.vertices(0)[0]]) @ camera.rotation[0].T + camera.translation[0]
    faces = np.concatenate([ann.faces, bo.faces + len(vertices) // 2]).astype(np.int64)
    outline = np.argwhere(mask != np.roll(mask, 1, axis=1))[:, ::-1]
    in_box = rng.integers(*arrays["bbox_xyxy"][0].astype(int).reshape(2, 2), (150, 2))
    at_edge = rng.choice(outline, 50)
    hidden_count = 0
    for x, y in (*in_box, *at_edge, *(at_edge - (1, 0))):
        ideal = cv2.undistortPoints(np.array([[[x, y]]], float), arrays["intrinsics"][0], arrays["distortion"][0, :8])
        hits = sorted(igl.ray_mesh_intersect(np.zeros(3), np.append(ideal, 1), vertices, faces), key=lambda hit: hit[1])
        is_ann = [hit[0] < len(ann.faces) for hit in hits]
        assert mask[y, x] == (parts[y, x] > 0) == any(is_ann[:1])
        assert depth[y, x] == pytest.approx(1000 * hits[0][1] if mask[y, x] else 0, abs=1)
        hidden_count += any(is_ann) and not is_ann[0]
    assert hidden_count > 10

    x, y = np.round(arrays["keypoints2d"][0, :, :2]).astype(int).T
    is_visible = arrays["visibility"][0] == VISIBLE
    assert (is_visible.any(), (~mask[y, x]).any(), (is_visible & ~mask[y, x]).any()) == (True, True, False)
    assert arrays["part_names"].tolist() == list(PART_NAMES)


def seen_from(position, names, target=(0, 0, 0), **lens):
    """A T-pose, which faces +z."""
    fit = simulated("squat")[1].at(np.zeros(1), 50).with_pose(t_pose().at(np.newaxis))
    camera = look_at(np.array([position], float), np.array(target), np.array([0, 1, 0]), 300, (240, 240))
    seen = fit.moved(camera.rotation[0], camera.translation[0])
    at_origin = camera._replace(rotation=np.eye(3)[None], translation=np.zeros((1, 3)), **lens)
    return Labeller(at_origin, seen, names).labels(0, [])


def test_a_body_hides_its_own_keypoints_and_has_its_parts_in_order():
    front = seen_from((0, 0, 3), (*SMPL_24, "nose"))
    assert (front.visibility == VISIBLE).all()
    places = {name: np.argwhere(front.parts == part).mean(0) for part, name in enumerate(PART_NAMES)}
    assert np.all(np.diff([places[name][0] for name in ("head", "spine2", "pelvis", "left_hip", "left_knee")]) > 0)
    assert np.all(np.diff([places[name][1] for name in ("right_wrist", "right_elbow", "head", "left_shoulder")]) > 0)
    assert seen_from((0, 0, -3), ("nose", "left_knee")).visibility.tolist() == [HIDDEN, VISIBLE]
    from_the_left = seen_from((3, 0, 0), ("left_knee", "right_knee", "left_hip", "right_hip"))
    assert from_the_left.visibility.tolist() == [VISIBLE, HIDDEN] * 2


def test_someone_far_aside_is_not_folded_into_the_image_by_the_lens():
    """With k1 = −0.3 the polynomial puts a point at 61° back in the middle."""
    aside = seen_from((0, 0, 6), ("pelvis",), target=(11, 0, 0), distortion=np.array([[-0.3, 0, 0, 0, 0]]))
    assert (aside.parts.any(), aside.visibility.tolist()) == (False, [OUTSIDE])
