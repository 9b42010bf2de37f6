"""Users' own SMPL-family models, and conversion between models."""

import collections
import pickle
import sys
import types
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from helpers import marker_take, simulated
from stand_in import smpl_forward

import bodyfit
from bodyfit.body.correctives import marker_corrections
from bodyfit.body.meshes import posed_points
from bodyfit.body.model import body_of, cached_model_path
from bodyfit.body.placement import bind_sites
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.smpl_parameters import pose_from_smpl, shared_joints, smpl_rotations
from bodyfit.calibration.models.conversion import convert_fit
from bodyfit.capture.fit import NO_FLOOR
from bodyfit.capture.subject import Placement
from bodyfit.exports.datasets import write_amass
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.array_pickle import read_array_pickle
from bodyfit.io.smpl_files import read_model, read_smpl_motion
from bodyfit.pipeline.bodies import load_body

NAMES = ("smpl", "smplh", "smplx")


def random_parameters(model, rng):
    count = model["weights"].shape[1]
    poses = np.zeros((count, 3))
    poses[shared_joints(count)] = rng.normal(0, 0.4, (len(shared_joints(count)), 3))
    return rng.normal(size=10), poses, rng.normal(size=3)


@pytest.mark.parametrize("name", NAMES)
def test_the_forward_pass_is_smpls_and_the_sites_carry_over(model_file, body, rng, name):
    model = dict(np.load(model_file(name)))
    theirs = load_body(model_file(name))
    betas, poses, transl = random_parameters(model, rng)
    rotations = from_axis_angle(poses)
    pose = pose_from_smpl(theirs, rotations[None], betas, transl[None])
    vertices, joints = smpl_forward(model, betas, rotations, transl)
    points = posed_points(theirs, betas[None], pose)[0]
    np.testing.assert_allclose(points[:-52], vertices, atol=2e-5)
    np.testing.assert_allclose(points[-52:-30], joints[:22], atol=2e-5)
    np.testing.assert_allclose(smpl_rotations(theirs, pose)[0], rotations, atol=1e-5)
    ours, carried = (t_posed_sites(own, np.zeros(1), body.site_names) for own in (body, theirs))
    apart = np.linalg.norm(ours - carried, axis=1)
    assert apart.mean() < (0.03 if name == "smplh" else 0.015)


def test_the_smplx_package_agrees(model_file, tmp_path, rng):
    smplx, torch = (pytest.importorskip(name, reason="smplx is for non-commercial use") for name in ("smplx", "torch"))
    model = dict(np.load(model_file("smplx")))
    betas, poses, transl = random_parameters(model, rng)
    # It wants as many vertices as SMPL-X has, and its hands and landmarks.
    larger = {key: np.concatenate([model[key]] * 3) for key in ("v_template", "shapedirs", "posedirs", "weights")}
    larger["J_regressor"] = np.tile(model["J_regressor"], 3) / 3
    hands = {
        f"hands_{part}{side}": own
        for side in "lr"
        for part, own in (("components", np.eye(45)), ("mean", np.zeros(45)))
    }
    np.savez(
        tmp_path / "a.npz", **model | larger | hands, lmk_faces_idx=np.zeros(51, int), lmk_bary_coords=np.eye(51, 3)
    )
    parts = {
        "global_orient": poses[0],
        "body_pose": poses[1:22],
        "left_hand_pose": poses[25:40],
        "right_hand_pose": poses[40:],
    }
    given = {
        key: torch.tensor(own).float().reshape(1, -1)
        for key, own in (parts | {"betas": betas, "transl": transl}).items()
    }
    theirs = smplx.SMPLX(str(tmp_path / "a.npz"), use_pca=False, flat_hand_mean=True)(**given).vertices.detach().numpy()
    body = load_body(model_file("smplx"))
    ours = posed_points(body, betas[None], pose_from_smpl(body, from_axis_angle(poses)[None], betas, transl[None]))
    np.testing.assert_allclose(ours[0, :-52], theirs[0, : body.vertex_count], atol=2e-5)


@pytest.mark.parametrize("protocol", [0, 2])
def test_a_pickle_with_chumpy_and_sparse_arrays_is_read_without_running_it(model_file, tmp_path, monkeypatch, protocol):
    model = dict(np.load(model_file("smpl")))
    module = types.ModuleType("chumpy")
    module.Ch, module.Select = (type(name, (), {"__module__": "chumpy"}) for name in ("Ch", "Select"))
    template = module.Ch()
    shapes = module.Select()
    whole = module.Ch()
    template.x = model["v_template"]
    whole.x = model["shapedirs"].ravel()[::-1].copy()
    shapes.a = whole
    shapes.idxs = np.arange(whole.x.size)[::-1].copy()
    shapes.preferred_shape = model["shapedirs"].shape
    template._dirty_vars = set()
    fields = {"v_template": template, "shapedirs": shapes, "J_regressor": scipy.sparse.csc_matrix(model["J_regressor"])}
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "chumpy", module)
        (tmp_path / "a.pkl").write_bytes(pickle.dumps(model | fields | {"bs_style": "lbs"}, protocol))
    for ours, expected in zip(read_model(tmp_path / "a.pkl"), read_model(model_file("smpl")), strict=True):
        np.testing.assert_array_equal(ours, expected)

    class Trap:
        def __reduce__(self):
            return np.save, (str(tmp_path / "sprung.npy"), 1)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"v_template": Trap()}, protocol))
    with pytest.raises(bodyfit.InputError, match=r"a\.pkl: not an SMPL"):
        read_model(tmp_path / "a.pkl")
    assert not (tmp_path / "sprung.npy").exists()


class Python2Pickler(pickle._Pickler):
    """Writes bytes as Python 2 wrote its strings under protocol 0, which was its default."""

    def save(self, value, *rest):
        if isinstance(value, bytes):
            self.write(b"S" + repr(value)[1:].encode() + b"\n")
        else:
            super().save(value, *rest)


@pytest.mark.parametrize("layout", [scipy.sparse.csc_matrix, scipy.sparse.coo_matrix])
def test_a_pickle_that_python_2_wrote_as_text(tmp_path, rng, layout):
    dense = rng.normal(size=(5, 4)).clip(0)
    with (tmp_path / "a.pkl").open("wb") as handle:
        Python2Pickler(handle, 0).dump({"weights": dense, "J_regressor": layout(dense), "bs_style": b"lbs"})
    assert b"\\x" in (tmp_path / "a.pkl").read_bytes()
    fields = read_array_pickle(tmp_path / "a.pkl")
    np.testing.assert_array_equal([fields["weights"], fields["J_regressor"]], [dense, dense])


def test_a_pickle_from_python_2_itself(data):
    assert read_array_pickle(data / "formats/python2_protocol0_tiny.pkl")["v_template"].tolist() == [[0.1, -0.2, 1.3]]


def test_a_pickle_of_moshpp_gives_its_rate(tmp_path):
    details = {"mocap_frame_rate": np.float64(120), "cfg": {"dirs": {"work": tmp_path}}, "labels_obs": [["C7"]]}
    fields = {"fullpose": np.ones((2, 165)), "trans": np.zeros((2, 3)), "betas": np.zeros(400)}
    others = {"marker_meta": collections.OrderedDict(C7=3), "stageii_debug_details": details}
    (tmp_path / "a_stageii.pkl").write_bytes(pickle.dumps(fields | others))
    motion = read_smpl_motion(tmp_path / "a_stageii.pkl")
    assert (motion.fps, motion.poses.shape) == (120, (2, 55, 3))


@pytest.mark.parametrize("name", NAMES)
def test_conversion_leaves_little_more_than_the_shapes_differ(model_file, body, name):
    truth = simulated("burpee")[1]
    truth = truth.at(np.arange(0, len(truth), 6), 50)
    there, miss, at_rest = convert_fit(truth, load_body(model_file(name)))
    assert miss < at_rest + 0.002
    back, *_ = convert_fit(there, body)
    assert np.linalg.norm(back.joints - truth.joints, axis=-1)[:, :22].mean() < 0.012


def test_a_fit_of_the_first_body_is_carried_to_the_default(body):
    truth = replace(simulated("burpee")[1], model=body_of("anny").identity).at(np.arange(0, 180, 12), 50)
    there, miss, _ = convert_fit(truth, body)
    assert there.model == body.identity
    assert max(miss, np.linalg.norm(there.vertices() - truth.vertices(), axis=-1).mean()) < 0.004


def test_a_take_is_fitted_with_a_users_model_and_opens_after_the_cache_is_gone(model_file, tmp_path):
    take, truth = marker_take("squat")
    path = model_file("smplh")
    options = {"labels": take.markers.labels, "fps": 50}
    fit = bodyfit.fit(take.markers.positions, tmp_path, model=path, **options)
    assert (fit.model[:6], len(fit.betas), fit.vertices(0).shape[1]) == ("smplh:", 20, len(np.load(path)["weights"]))
    assert np.nanmean(np.linalg.norm(fit.markers - take.markers.positions, axis=-1)) < 0.005
    assert np.linalg.norm(fit.joints - truth.joints, axis=-1)[:, :22].mean() < 0.016
    with pytest.raises(bodyfit.InputError, match=r"another model.*--recalibrate"):
        bodyfit.fit(take.markers.positions, tmp_path, model="default", **options)

    write_amass(tmp_path / "theirs_stageii.npz", replace(fit, floor=NO_FLOOR), "neutral")
    table = bodyfit.compare(tmp_path, mosh=tmp_path / "theirs_stageii.npz", jobs=1).table
    assert (abs(table["marker–surface, mean, mm"][2].value) < 0.01, "gap error, mm" in table) == (True, False)
    assert "reimplementation" not in (tmp_path / "compare/index.html").read_text()

    (saved,) = tmp_path.glob("*/*.fit.npz")
    before = fit.vertices(5)
    cached_model_path(fit.body.digest).unlink()
    body_of.cache_clear()
    np.testing.assert_array_equal(bodyfit.load(saved).vertices(5), before)
    with pytest.raises(bodyfit.InputError, match="--model"):
        replace(fit, model="smplh:" + "0" * 64).vertices(0)


def test_markers_ride_on_the_pose_correctives(model_file, rng):
    body = load_body(model_file("smplx"))
    betas, poses, transl = random_parameters(np.load(model_file("smplx")), rng)
    pose = pose_from_smpl(body, from_axis_angle(poses)[None], betas, transl[None])
    placed = bind_sites(
        body, betas, [Placement(site=site) for site in ("left_lateral_knee", "right_medial_elbow", "t10")]
    )
    shifts = marker_corrections(body, placed, pose)
    plain = replace(body, pose_directions=np.zeros((0, 0, 3)))
    bulged, smooth = (placed.skin.blend(posed_points(own, betas[None], pose)) for own in (body, plain))
    assert np.abs(shifts).max() > 0.001
    np.testing.assert_allclose(shifts, bulged - smooth, atol=3e-4)
