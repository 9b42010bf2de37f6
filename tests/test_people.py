"""Several people: whose each detection and marker is, contact between them, and their outputs."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import trimesh
from helpers import marker_take, problem_for, true_subject
from scipy.optimize import brentq

import bodyfit
from bodyfit.body.fit import TrackedPoses
from bodyfit.body.keypoint_sets import MEDIAPIPE, mirror_order
from bodyfit.body.model import default_body
from bodyfit.capture.edits import Cause
from bodyfit.capture.errors import InputError
from bodyfit.capture.rig import Rig
from bodyfit.capture.take import Markers, TakeData
from bodyfit.cleanup.crowds import Crowd
from bodyfit.cleanup.editing import ANY, apply_edits
from bodyfit.cleanup.jumps import return_jumped_labels
from bodyfit.evaluation import measures, surface
from bodyfit.fitting.between_people import SoloFit, separate_people
from bodyfit.geometry.meshes import Mesh
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.c3d import write_c3d
from bodyfit.io.cameras_toml import write_rig
from bodyfit.io.keypoints_npz import write_keypoints
from bodyfit.pipeline.sources import Source, read_takes
from bodyfit.session.saved import SavedFit
from bodyfit.simulation.depth_cameras import RGBD_NAMES, ring_cameras
from bodyfit.simulation.group_takes import record_together
from bodyfit.simulation.recording import Faults

RIG = Rig(ring_cameras(), RGBD_NAMES, np.zeros(6))
NAMES = ("ann", "bo", "cy")


@cache
def group(kind, seconds):
    subjects = [true_subject(seed).changed(name=name) for seed, name in enumerate(NAMES)]
    return record_together(default_body(), subjects, kind, seconds, Faults(), np.random.default_rng(1))


def takes_of(markers):
    parts = np.split(markers.positions, 3, axis=1)
    return {
        name: TakeData("take", 120, 0, Markers(tuple(true_subject().markers), own))
        for name, own in zip(NAMES, parts, strict=True)
    }


def whose(found, take):
    """The share of the detections given to each subject (rows) that are of each true person."""
    tables = []
    for own in found:
        same = (own.keypoints.swapaxes(0, 1)[:, :, None, :, :2] == take.keypoints.keypoints[..., :2]).all((3, 4))
        given = take.order[same & own.keypoints[..., 2].any(-1).T[..., None]]
        tables.append(np.bincount(given, minlength=4) / len(given))
    return np.array(tables)


@pytest.mark.parametrize("marked", [True, False])
def test_people_who_swap_places_keep_their_identities_and_the_bystander_is_nobody(marked):
    take = group("identity_swap", 4)
    found = Crowd.of(take.keypoints, RIG, print).subjects(list(takes_of(take.markers).values()) if marked else ())
    shares = whose(found, take)
    heights = [np.ptp(truth.body.shaped(truth.betas)[:, 1]) for truth in take.truths]
    assert shares.argmax(1).tolist() == ([0, 1, 2] if marked else np.argsort(heights)[::-1].tolist())
    assert shares.max(1).min() > 0.98


def test_three_cameras_that_miss_people_and_swap_their_sides_still_make_no_more_of_them(rng):
    take = group("identity_swap", 4)
    cameras = [0, 2, 4]
    keypoints = take.keypoints.keypoints[cameras]
    keypoints[..., :2] += rng.normal(0, 4, keypoints[..., :2].shape) * (keypoints[..., 2:] > 0)
    keypoints[rng.random(keypoints.shape[:3]) < 0.15] = 0
    swapped = rng.random(keypoints.shape[:3]) < 0.1
    keypoints[swapped] = keypoints[swapped][:, mirror_order(MEDIAPIPE)]
    rough = take._replace(keypoints=take.keypoints._replace(keypoints=keypoints), order=take.order[cameras])
    shares = whose(Crowd.of(rough.keypoints, RIG.select(cameras), print).subjects(), rough)
    assert (sorted(shares.argmax(1)), shares.max(1).min() > 0.9) == ([0, 1, 2], True)


def test_people_are_known_again_by_their_size_after_all_have_been_away_for_seconds():
    take = group("identity_swap", 4)
    keypoints = take.keypoints.keypoints.copy()
    keypoints[:, 17:43] = 0
    keypoints[:, :45][take.order[:, :45] == 2] = 0  # One comes in only afterwards.
    shares = whose(Crowd.of(take.keypoints._replace(keypoints=keypoints), RIG, print).subjects(), take)
    assert (sorted(shares.argmax(1)), shares.max(1).min() > 0.98) == ([0, 1, 2], True)


def test_people_without_markers_are_numbered_named_or_counted(tmp_path):
    write_keypoints(tmp_path / "keypoints.npz", group("identity_swap", 4).keypoints)
    write_rig(tmp_path / "cameras.toml", RIG)
    files = {"keypoints": tmp_path / "keypoints.npz", "cameras": tmp_path / "cameras.toml"}
    assert list(read_takes(Source(name="take", **files))) == ["person1", "person2", "person3"]
    assert list(read_takes(Source(name="take", people=1, **files))) == [""]
    planned = bodyfit.fit_session(tmp_path, tmp_path / "out", dry_run=True, people="Zoë, al,mo")
    assert [outcome.subject for outcome in planned] == ["Zoë", "al", "mo"]
    with pytest.raises(InputError, match="of its 7 people"):
        read_takes(Source(name="take", people=7, **files))
    for people in (0, "a,A", "a,,b"):
        with pytest.raises(InputError, match="different names"):
            bodyfit.fit_session(tmp_path, tmp_path / "out", dry_run=True, people=people)


def test_labels_that_jump_to_another_person_come_back_and_the_edits_say_how():
    take = group("identity_swap", 4)
    clean = np.concatenate([truth.markers for truth in take.truths], axis=1)
    clean = np.where(
        np.linalg.norm(take.markers.positions - clean, axis=-1)[..., None] < 0.04, take.markers.positions, np.nan
    )
    column = take.markers.labels.index
    positions = clean.copy()
    assert return_jumped_labels(takes_of(Markers((), clean)))[1] == []

    hand = [(f"ann:{label}", f"bo:{label}", 100, 190) for label in ("LIWR", "LOWR", "LIHAND", "LOHAND")]
    for a, b, first, last in (*hand, ("ann:RKNE", "cy:LANK", 0, 60), ("bo:C7", "cy:C7", 300, 303)):
        positions[first:last, [column(a), column(b)]] = positions[first:last, [column(b), column(a)]]
    positions[400:, column("ann:STRN")] = clean[400:, column("cy:T10")]
    positions[400:, column("cy:T10")] = np.nan
    clean[400:, column("ann:STRN")] = np.nan
    takes, edits = return_jumped_labels(takes_of(Markers((), positions)))
    repaired = np.concatenate([own.markers.positions for own in takes.values()], axis=1)
    np.testing.assert_array_equal(repaired, clean)
    np.testing.assert_array_equal(apply_edits(Markers(take.markers.labels, positions), edits).positions, clean)
    assert return_jumped_labels(takes_of(Markers((), positions)), np.full(clean.shape[:2], ANY))[1] == []


@cache
def back_to_back(count):
    """Two who stand back to back, and overlap by 10 cm³."""

    def placed(apart):
        for seed, side in ((0, 1), (1, -1)):
            take, truth = marker_take("curls", seed)
            take = take.at(slice(count))
            truth = truth.at(np.arange(count), truth.fps)
            across = truth.joints[0, 1] - truth.joints[0, 2]
            turn = from_axis_angle(np.array([0, 0, -np.arctan2(across[1], across[0])]))
            turn = np.diag([side, side, 1]) @ turn
            shift = ((0, -side * apart, 0) - turn @ truth.joints[0, 0]) * (1, 1, 0)
            yield take.with_positions(take.markers.positions @ turn.T + shift), truth.moved(turn, shift)

    return list(placed(brentq(lambda apart: overlap([t for _, t in placed(apart)], 0) - 1e-5, 0.05, 0.3, xtol=1e-3)))


def overlap(fits, frame):
    return surface.overlap_between(*(Mesh(fit.vertices(frame)[0], fit.faces) for fit in fits))


def test_overlap_is_area_times_depth():
    ball = trimesh.creation.icosphere(5)
    apart = [Mesh(ball.vertices + np.array([x, 0, 0]), ball.faces) for x in (0, 1.9)]
    # Two caps of height 0.05 make the lens, and each surface counts it once.
    assert surface.overlap_between(*apart) == pytest.approx(4 * np.pi * 0.05**2 * (3 - 0.05) / 3, rel=0.05)


def test_of_two_who_overlap_the_one_whose_data_are_weaker_gives_way():
    pairs = back_to_back(3)
    people = []
    for seed, (take, truth) in enumerate(pairs):
        take = take.with_positions(np.where(np.c_[np.arange(53) % 8 * seed > 0], np.nan, take.markers.positions))
        track = TrackedPoses(truth.poses, truth.joints[:, 0], truth.status, truth.observed, truth.joint_error)
        people.append(SoloFit(problem_for(take, true_subject(seed)), track, np.array([1.0, 1, 0])))
    before = [truth for _, truth in pairs]
    after = [
        replace(truth, poses=track.poses, transl=truth.transl + track.pelvis - truth.joints[:, 0])
        for truth, track in zip(before, separate_people(people), strict=True)
    ]
    firm, weak = (
        np.abs(new.with_pose(new.pose()).joints - old.joints)[0, :22].max()
        for new, old in zip(after, before, strict=True)
    )
    assert overlap(after, 0) < 0.1 * overlap(before, 0)
    assert weak > 3 * firm
    np.testing.assert_array_equal(after[1].poses[2], before[1].poses[2])


def test_a_take_of_two_is_fitted_together_shown_together_and_exported_as_one_scene(tmp_path):
    (first, _), (second, _) = pairs = back_to_back(40)
    labels = tuple(f"{name}:{label}" for name in ("ann", "bo") for label in first.markers.labels)
    positions = np.concatenate([first.markers.positions, second.markers.positions], axis=1)
    pair = [labels.index("ann:RELB"), labels.index("bo:LELB")]
    positions[10:20, pair] = positions[10:20, pair[::-1]]
    write_c3d(take := tmp_path / "hug.c3d", Markers(labels, positions), 50)
    outcomes = bodyfit.fit_session(take, out := tmp_path / "out", jobs=1)
    fits = [outcome.load() for outcome in outcomes]
    assert overlap(fits, 0) < 0.2 * overlap([truth for _, truth in pairs], 0)
    assert all(
        measures.joint_errors(fit, truth)[:, :22].mean() < 0.025 for fit, (_, truth) in zip(fits, pairs, strict=True)
    )
    for outcome in outcomes:
        (swap,) = [edit for edit in SavedFit(outcome.path).edits("found") if edit.cause == Cause.OTHER_PERSON]
        assert (sorted(swap.labels), swap.first, swap.last) == (["ann:RELB", "bo:LELB"], 10, 20)

    # One person's settings bear on the other's fit too, which is then out of date.
    assert [own.state for own in bodyfit.fit_session(take, out, only="bo/hug", lambdas={"markers": 2}, jobs=1)] == [
        "fitted"
    ]
    assert [own.state for own in bodyfit.fit_session(take, out, dry_run=True)] == ["to fit", "up to date"]

    picture = np.asarray(bodyfit.picture(outcomes[0].path, [0]), int)
    assert (picture[..., 0] - picture[..., 2] > 40).mean() > 0.02  # The other is drawn in a warm colour.
    pages = bodyfit.write_report(out).parent / "takes"
    ann, bo = sorted(pages.glob("*.html"))
    assert f'href="{bo.name}"' in ann.read_text()
    assert "inside others" in ann.read_text()
    bodyfit.export(out, scene := tmp_path / "hug.glb")
    document = json.loads(scene.read_bytes()[20 : 20 + int.from_bytes(scene.read_bytes()[12:16], "little")])
    assert [node["name"] for node in document["nodes"] if "skin" in node] == ["ann", "bo"]
    assert not {*document["skins"][0]["joints"]} & {*document["skins"][1]["joints"]}
