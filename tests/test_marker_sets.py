"""Markers whose names are another lab's, or nobody's."""

import numpy as np
import pytest
from helpers import calibrated_on, marker_take, relabelled, tracked, true_subject

import bodyfit
from bodyfit.body.landmarks import LANDMARKS, REGIONS, expected_at
from bodyfit.body.marker_sets import VICON_53, places_of_labels
from bodyfit.body.placement import bind_sites
from bodyfit.body.sites import site_joints
from bodyfit.body.skeleton import JOINT, LIMB_OF_JOINT
from bodyfit.capture.errors import FitError, InputError
from bodyfit.capture.subject import Layout
from bodyfit.capture.take import MarkerFile, Markers
from bodyfit.cleanup.labels import computed_labels
from bodyfit.evaluation import measures
from bodyfit.io.layout_toml import read_layout
from bodyfit.io.subject_toml import placement_notes
from bodyfit.pipeline.props import with_props_marked

ANCHORS = [side + name for side in "LR" for name in ("IWR", "KNE", "ANK")]


@pytest.mark.parametrize(
    ("place", "labels"),
    [
        ("right_lateral_knee", "RKNE r.knee R_FLE RKneeOut R.Knee.Lat r_knee_study pRightKneeLatEpicondyle Knee_Right"),
        ("left_medial_ankle", "LMED L_mankle L_TAM L.Ankle.Medial LAnkleIn"),
        ("left_asis", "LASI L.ASIS l_ias"),
        ("left_front_waist", "LFWT WaistLFront"),
        ("right_acromion", "RSHO R.Acromium RShoulderTop RSH"),
        ("right_any_shank", "RSH1 r_shank_antsup R.MidShank"),
        ("left_index3_back", "LIDX3 left-index-tip"),
        ("sacrum", "SACR V.Sacral"),
    ],
)
def test_many_labs_names_for_one_place(place, labels):
    assert {places_of_labels([label]).get(label) for label in labels.split()} == {place}


def test_a_last_l_is_a_side_only_beside_its_twin():
    assert places_of_labels(["ASISl", "ASISr", "ARMl", "ARMm"]) == {"ASISl": "left_asis", "ASISr": "right_asis"}


def test_every_landmark_is_on_the_skin_of_its_own_limb(body):
    placed = bind_sites(body, np.zeros(1), [expected_at(body, name, 0.01).placement for name in LANDMARKS])
    np.testing.assert_allclose(placed.standoffs, 0.01, atol=0.003)
    for name, x in zip(LANDMARKS, placed.points[:, 0], strict=True):
        assert {"left": x > 0.02, "right": x < -0.02}.get(name.split("_")[0], abs(x) < 0.01), name
    assert not REGIONS.keys() & {*LANDMARKS, *body.site_names} - {"head", "pelvis"}


def test_computed_points_are_told_from_markers():
    computed = ("LKneeAngles", "RHipPowerAbs", "R_HJC_reg", "V_Mid_ASIS", "PELO", "PELA", "PELL", "PELP", "odd")
    labels = (*computed, *VICON_53, "V_Sacral", "RTOP", "RRAD")
    assert set(computed_labels(MarkerFile(Markers(labels, np.zeros(0)), 50, computed=frozenset({"odd"})))) == set(
        computed
    )


@pytest.mark.parametrize("known", [ANCHORS, []], ids=["six names", "no names"])
def test_meaningless_labels_are_placed_by_their_motion(body, known):
    take, truth = marker_take("burpee", 1)
    nameless = relabelled(take, {label: f"q{number}" for number, label in enumerate(VICON_53) if label not in known})
    subject = calibrated_on(nameless)
    fit = tracked(nameless, subject)
    assert np.nanmean(measures.residuals(fit, nameless)) < 0.005
    assert measures.joint_errors(fit, truth)[:, :22].mean() < (0.016 if known else 0.02)
    found, true = (
        site_joints(body, [marker.site for marker in own.markers.values()]) for own in (subject, true_subject(1))
    )
    assert (LIMB_OF_JOINT[found] == LIMB_OF_JOINT[true]).mean() > 0.88


def test_a_wand_is_kept_and_a_prop_and_a_joint_centre_are_left_out(rng):
    take, truth = marker_take("burpee")
    world = truth.pose().world
    knee = truth.joints[:, JOINT["left_knee"]]
    extra = {
        "stick": knee + world[:, JOINT["left_hip"]] @ (0.15, 0.2, 0),
        "ball": np.array([0.9, 0.5, 1]) + 0.2 * np.sin(np.arange(len(take)) / 9)[:, None],
        "centre": truth.joints[:, JOINT["pelvis"]],
    }
    positions = np.concatenate([take.markers.positions, np.stack(list(extra.values()), 1)], axis=1).astype(np.float32)
    subject = calibrated_on(type(take)(take.name, take.fps, 0, Markers((*VICON_53, *extra), positions)))
    assert set(subject.left_out) == {"ball", "centre"}
    assert (subject.markers["stick"].wand, subject.markers["stick"].by) == (True, "motion")
    told = " ".join(placement_notes(subject))
    assert all(label in told for label in (*VICON_53, *extra))


@pytest.mark.parametrize(
    ("limbs", "seen", "unseen"), [((0, 4, 5), "left_knee", "left_elbow"), ((1, 2, 3), "left_elbow", "left_knee")]
)
def test_half_a_body_is_fitted_and_the_rest_marked(body, limbs, seen, unseen):
    take, truth = marker_take("squat")
    own = np.isin(LIMB_OF_JOINT[site_joints(body, list(places_of_labels(VICON_53).values()))], limbs)
    kept = [
        label for label, wanted in zip(VICON_53, own, strict=True) if wanted or label in ("C7", "T10", "CLAV", "STRN")
    ]
    hidden = take.with_positions(np.where(np.isin(VICON_53, kept)[:, None], take.markers.positions, np.nan))
    fit = tracked(hidden)
    assert fit.observed[:, JOINT[seen]].mean() > 0.95
    assert not fit.observed[:, JOINT[unseen]].any()
    assert measures.joint_errors(fit, truth)[:, JOINT[seen]].mean() < 0.012
    assert fit.up_axis == "+z"
    assert np.ptp(fit.poses[:, JOINT[unseen]], axis=0).max() < (0.3 if "knee" in unseen else 3)


def test_points_that_are_no_body_are_refused(rng):
    take, _ = marker_take("squat")
    swarm = rng.uniform(-0.5, 0.5, (53, 3)) + 0.3 * np.sin(
        np.arange(len(take))[:, None, None] / 20 + rng.uniform(0, 7, (53, 3))
    )
    with pytest.raises(FitError, match=r"[Nn]o body"):
        calibrated_on(relabelled(take.with_positions(swarm), {label: f"q{n}" for n, label in enumerate(VICON_53)}))


def test_a_layout_overrides_the_names(body, tmp_path):
    path = tmp_path / "layout.toml"
    path.write_text('LKNE = "Right Lateral-Knee"\nrkne = "LKNE"\nR.Odd = { site = "c7", wand = true }\n')
    layout = read_layout(path, body)
    take = relabelled(marker_take("squat")[0], {"LKNE": "RKNE", "RKNE": "LKNE", "C7": "R.Odd"})
    markers = calibrated_on(take, layout=layout).markers
    assert [markers[label].site for label in ("LKNE", "RKNE", "R.Odd")] == [
        "right_lateral_knee",
        "left_lateral_knee",
        "c7",
    ]
    assert (markers["R.Odd"].wand, markers["R.Odd"].by) == (True, "layout")
    path.write_text('A = "left_lateral_nee"')
    with pytest.raises(InputError, match=r"layout\.toml.*Did you mean left_lateral_knee"):
        read_layout(path, body)


def test_a_pillow_beside_an_arm_is_not_taken_for_a_leg(data):
    with pytest.raises(bodyfit.FitError, match="No body was found"):
        bodyfit.fit(data / "markers/text_exports/qualisys_hand_arm.tsv", jobs=1)


def test_a_t_pose_without_names_is_a_body_and_no_prop(data):
    recorded = bodyfit.read_take(data / "markers/hdm05/HDM_bd_05-01_01_120.c3d")
    numbers = [f"M{number}" for number in range(len(recorded.labels))]
    take = bodyfit.Take(recorded.positions[100:292:2], numbers, 60)
    assert with_props_marked(take.data, Layout()).on_props == ()
