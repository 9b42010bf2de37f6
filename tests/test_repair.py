"""Edits by a person, and the automatic repair."""

from dataclasses import replace

import ezc3d
import numpy as np
import pytest
from helpers import calibrated_on, command, marker_take, relabelled, tracked, true_subject, unmeasured
from hypothesis import given
from hypothesis import strategies as st
from test_c3d import events_of, save_lab_file

import bodyfit
from bodyfit.body.marker_sets import VICON_53
from bodyfit.body.placement import bind_subject, offset_jacobians
from bodyfit.body.skeleton import JOINT
from bodyfit.capture.edits import Cause, Edit, parse_edit
from bodyfit.capture.errors import InputError
from bodyfit.capture.take import Markers
from bodyfit.cleanup.editing import apply_edits, barred_labels
from bodyfit.cleanup.glitches import without_glitches
from bodyfit.cleanup.moves import split
from bodyfit.cleanup.repair import registration, repair_markers
from bodyfit.cleanup.trajectories import trajectories
from bodyfit.evaluation import measures
from bodyfit.geometry.arrays import unit
from bodyfit.geometry.rotations import from_axis_angle
from bodyfit.io.c3d import read_c3d, write_c3d
from bodyfit.io.edits_txt import read_edits
from bodyfit.io.subject_toml import write_subject

AT = {label: column for column, label in enumerate(VICON_53)}
LINE = Markers(("Ann:A", "Ann:b c", "*1"), np.arange(90, dtype=np.float32).reshape(10, 3, 3))


@pytest.fixture
def repair(body, priors):
    def run(take, edits=(), subject=None):
        return repair_markers(body, priors, subject or true_subject(), take, barred_labels(edits, "", take.markers))

    return run


@pytest.fixture(scope="module")
def clean():
    return marker_take("burpee", seconds=8)[0]


def with_edits(take, *lines):
    return replace(take, markers=apply_edits(take.markers, list(map(parse_edit, lines))))


def with_move(take, label, shift, first=0):
    truth = marker_take("burpee", seconds=8)[1]
    positions = take.markers.positions.copy()
    turns = offset_jacobians(truth.body, bind_subject(truth.body, true_subject(), take), truth.pose(slice(first, None)))
    positions[first:, AT[label]] += turns[:, AT[label]] @ np.array(shift) / 1000
    return take.with_positions(positions)


LABEL = st.text(
    st.characters(codec="utf-8", exclude_characters='"', exclude_categories=("C", "Z")) | st.just(" "), min_size=1
)


@given(LABEL, LABEL, st.integers(0, 10**6), st.none() | st.integers(1, 10**6))
def test_an_edit_reads_back_as_written(first, second, start, length):
    edit = Edit("swap", (first, second), start, length and start + length, reason="why")
    assert parse_edit(str(edit)) == edit


def test_an_edit_list_as_people_type_it(tmp_path):
    (tmp_path / "a.txt").write_bytes(
        b"\xef\xbb\xbf# Monday\r\n\r\n  SWAP\tA , B ; 1:5\r\nDrop A 7\r\nmove A 3: 1 -2.5 0\r\n"
    )
    assert list(map(str, read_edits(tmp_path / "a.txt"))) == ["swap A B 1:5", "drop A 7:8", "move A 3: 1 -2.5 0"]


@pytest.mark.parametrize(
    ("line", "hint"),
    [("swop A B", "Did you mean swap"), ("drop A 5-9", "A:B"), ("drop A 9:5", "no frames"), ("swap A", "swap LKNE")],
)
def test_a_bad_edit_is_refused_with_its_line(tmp_path, line, hint):
    (tmp_path / "a.txt").write_text(f"drop A\n{line}\n")
    with pytest.raises(InputError, match=rf"a\.txt: line 2.*{hint}"):
        read_edits(tmp_path / "a.txt")


def test_each_kind_of_edit():
    def after(*lines):
        return apply_edits(LINE, list(map(parse_edit, lines)))

    np.testing.assert_array_equal(after('swap a "B C" 2:4').positions[1:5, 0, 0], [9, 21, 30, 36])
    np.testing.assert_array_equal(after("drop Ann:A 8:").seen[:, 0], np.arange(10) < 8)
    np.testing.assert_allclose(after("drop A 4:6", "interpolate A 3:7").positions, LINE.positions, atol=1e-4)
    renamed = after("rename *1 D :5")
    assert (renamed.labels[-1], renamed.seen.sum(0).tolist()) == ("Ann:D", [10, 10, 5, 5])
    assert LINE.seen.all()


def test_trajectories_follow_points_through_shuffled_columns(rng):
    clean, _ = marker_take("burpee", 1, seconds=5, fps=120)
    order = rng.random(clean.markers.seen.shape).argsort(1)
    numbers = trajectories(np.take_along_axis(clean.markers.positions, order[..., None], 1), 0, clean.fps)
    pairs = {(number, marker) for number, marker in zip(numbers.ravel(), order.ravel(), strict=True) if number >= 0}
    assert len(pairs) - 5 < numbers.max() + 1 < 0.01 * numbers.size


def test_a_clean_take_is_left_alone(repair, clean):
    assert repair(clean).edits == []


@pytest.mark.parametrize(
    "lines",
    [
        ["swap LKNE RKNE 100:103"],
        ["swap LIWR LOWR 60:"],
        ["swap LMT1 LMT5"],
        ["swap LANK RANK", "swap CLAV STRN 50:200", "swap C7 CLAV 100:120"],
        [f"swap L{name} R{name} 100:210" for name in ("ELB", "IEL", "WRE", "IWR", "OWR", "IHAND", "OHAND")],
    ],
    ids=lambda lines: lines[0],
)
def test_swaps_are_undone_and_the_list_says_how(repair, clean, lines):
    faulty = with_edits(clean, *lines)
    result = repair(faulty)
    assert np.mean((result.take.markers.positions != clean.markers.positions).any(-1) & clean.markers.seen) < 0.001
    np.testing.assert_array_equal(apply_edits(faulty.markers, result.edits).positions, result.take.markers.positions)


def test_spikes_ghosts_and_stuck_markers_are_dropped(repair, clean):
    positions = clean.markers.positions.copy()
    bad = np.zeros(clean.markers.seen.shape, bool)
    for label, frames in (
        ("RIHAND", slice(30, 31)),
        ("LTOE", slice(70, 73)),
        ("T10", slice(200, 240)),
        ("LELB", slice(100, 125)),
    ):
        positions[frames, AT[label]] = (
            positions[frames.start - 1, AT[label]] if label == "LELB" else positions[frames, AT[label]] + 0.08
        )
        bad[frames, AT[label]] = True
    result = repair(clean.with_positions(positions))
    np.testing.assert_array_equal(result.take.markers.seen, clean.markers.seen & ~bad)
    assert {edit.cause for edit in result.edits} == {Cause.SPIKE, Cause.STUCK}


def test_what_a_person_has_decided_is_not_repaired(repair, clean):
    faulty = with_edits(clean, "swap LKNE RKNE 100:140", "swap LANK RANK 100:140")
    assert [
        edit.labels for edit in repair(faulty, [parse_edit("keep LKNE 90:150"), parse_edit("keep RKNE 90:150")]).edits
    ] == [("LANK", "RANK")]


def test_an_edit_changes_the_fit_only_near_its_own_frames(repair, clean):
    take = clean.at(slice(150))
    lines = [f"swap L{name} R{name} 110:130" for name in ("WRE", "IWR", "OWR", "IHAND", "OHAND")]
    edited = repair(with_edits(take, *lines), list(map(parse_edit, lines))).take
    moved = measures.joint_errors(tracked(edited), tracked(repair(take).take))
    assert moved[110:130].max() > 0.02
    assert moved[:60].max() < 0.001


def test_a_persons_swaps_leave_other_faults_of_those_markers_to_the_repair(repair, clean):
    legs = [parse_edit(f"swap L{name} R{name}") for name in ("KNE", "ANK", "HEL", "MT5", "MT1", "TOE")]
    edited = with_edits(clean, "swap LMT1 LMT5")
    edited.markers.positions[70, AT["RANK"]] += 0.08
    swap, drop = repair(edited, legs).edits
    assert (set(swap.labels), swap.frames) == ({"LMT1", "LMT5"}, slice(0, 400))
    assert (drop.labels, drop.frames) == (("RANK",), slice(70, 71))


def test_labels_that_are_all_one_column_off_are_put_right(repair, clean):
    take = clean.at(slice(2))
    result = repair(take.with_positions(np.roll(take.markers.positions, 1, axis=1)))
    np.testing.assert_array_equal(result.take.markers.positions, take.markers.positions)


def test_a_mirrored_take_of_a_sound_subject_is_refused(repair, clean):
    exchanged = ("FWT", "MWT", "BWT", "FSH", "BSH", "FHD", "BHD")
    take = with_edits(clean.at(slice(2)), *(f"swap L{name} R{name}" for name in exchanged))
    with pytest.raises(bodyfit.FitError, match="--mirror"):
        repair(take.with_positions(take.markers.positions * (-1, 1, 1)))


def test_a_take_with_most_of_its_sides_exchanged_is_refused(repair, clean):
    names = [label[1:] for label in VICON_53 if label.startswith("L") and not label.endswith("WT")]
    with pytest.raises(bodyfit.FitError, match="most of their left and right labels"):
        repair(with_edits(clean.at(slice(2)), *(f"swap L{name} R{name}" for name in names)))


def test_another_persons_take_is_doubted(repair, clean):
    take = clean.at(slice(1))
    assert not repair(take).take.doubts
    (doubt,) = repair(take.with_positions(1.08 * take.markers.positions)).take.doubts
    assert "another person" in doubt


def swung(take, joint, labels, travel):
    """The first frame held, but for some markers that turn about a joint, and so carry the last by `travel` metres."""
    pivot = marker_take("burpee", seconds=8)[1].joints[0, JOINT[joint]]
    columns = [AT[label] for label in labels]
    positions = take.markers.positions[:1].repeat(len(travel), axis=0)
    spokes = positions[0, columns] - pivot
    axis = unit(np.cross(spokes[-1], (1, 0, 0)))
    positions[:, columns] = pivot + spokes @ from_axis_angle(np.outer(travel / np.linalg.norm(spokes[-1]), axis)).mT
    noise = np.random.default_rng(0).normal(0, 0.00015, positions.shape)
    return take.at(np.zeros(len(travel), int)).with_positions((positions + noise).astype(np.float32))


HAND = ("RIHAND", "ROHAND")
FOREARM = ("RWRE", "RIWR", "ROWR", *HAND)
QUICK_MOTIONS = {
    "flick": ("right_wrist", HAND, lambda seconds: 0.06 * np.cos(np.clip(seconds / 0.04, -0.5, 0.5) * np.pi) ** 2),
    "rebound": ("right_elbow", FOREARM, lambda seconds: 0.25 * np.abs(np.sin(np.clip(16 * seconds, -1.57, 1.57)))),
    "tremor": ("right_elbow", FOREARM, lambda seconds: 0.01 * np.sin(2 * np.pi * 12 * seconds)),
}


@pytest.mark.parametrize("fps", [30, 60, 120])
@pytest.mark.parametrize("motion", QUICK_MOTIONS)
def test_quick_motion_is_no_glitch(repair, clean, motion, fps):
    joint, labels, travel = QUICK_MOTIONS[motion]
    take = replace(swung(clean, joint, labels, travel(np.arange(-0.2 * fps, 0.2 * fps) / fps)), fps=fps)
    assert repair(take).edits == []
    np.testing.assert_array_equal(without_glitches(take).markers.positions, take.markers.positions)


@pytest.mark.parametrize(
    ("first", "gap"), [(220, 0), (220, 25), (0, 0)], ids=["at once", "after a gap", "between takes"]
)
def test_a_marker_that_was_put_back_elsewhere_gets_a_new_place(repair, clean, first, gap):
    faulty = with_move(clean, "LHIP", (0, -45, 15), first)
    faulty.markers.positions[first - gap : first, AT["LHIP"]] = np.nan
    result = repair(faulty)
    (move,) = result.edits
    assert (move.action, move.labels, move.first) == ("move", ("LHIP",), first)
    np.testing.assert_allclose(move.shift_mm, (0, -45, 15), atol=9)
    parts = split(result.take, true_subject(), result.edits)
    fit = tracked(parts.take, parts.subject)
    assert measures.joint_errors(fit, tracked(clean)).mean() < 0.001
    assert (
        np.nanmean(np.linalg.norm(parts.merged(fit.markers) - faulty.markers.positions, axis=-1)[:, AT["LHIP"]]) < 0.008
    )


def test_a_registration_take_shows_a_move_too_small_to_find_unasked(body, priors, repair, clean):
    faulty = with_move(clean, "LHIP", (0, -20, 0))
    assert repair(faulty).edits == []
    (move,) = registration(body, priors, true_subject(), faulty)
    np.testing.assert_allclose(move.shift_mm, (0, -20, 0), atol=6)


def test_a_subject_is_true_to_the_anatomy_whatever_was_swapped(repair):
    take, _ = marker_take("burpee")
    faulty = relabelled(take, {"LMT1": "LMT5", "LMT5": "LMT1", "LELB": "RELB", "RELB": "LELB"})
    result = repair(faulty, subject=calibrated_on(faulty))
    np.testing.assert_array_equal(result.take.markers.select(VICON_53).positions, take.markers.positions)


def test_shuffled_points_are_labelled_among_ghosts(repair, rng):
    clean, _ = marker_take("burpee", seconds=5, fps=120)
    points = np.concatenate(
        [clean.markers.positions, np.broadcast_to(rng.uniform(-2, 2, (3, 3)), (len(clean), 3, 3))], axis=1
    )
    points = np.take_along_axis(points, rng.random(points.shape[:2]).argsort(1)[..., None], 1).astype(np.float32)
    nameless = replace(
        clean.with_positions(np.nan * clean.markers.positions),
        unnamed=Markers(tuple(f"*{n}" for n in range(56)), points),
    )
    assert (repair(nameless).take.markers.positions == clean.markers.positions).all(-1)[
        clean.markers.seen
    ].mean() > 0.99


def test_an_unnamed_point_bridges_a_gap(repair, clean):
    markers = apply_edits(clean.markers, [parse_edit("rename RHEL *7 100:160")])
    result = repair(replace(clean, markers=markers.select(VICON_53), unnamed=markers.select(("*7",))))
    np.testing.assert_array_equal(result.take.markers.positions, clean.markers.positions)
    assert {(edit.action, edit.labels) for edit in result.edits} == {("rename", ("*7", "RHEL"))}


def test_clean_writes_a_filled_file_and_a_list_that_can_be_corrected(body, clean, tmp_path):
    faulty = with_edits(clean, "swap LKNE RKNE 100:140", "drop LELB 200:240").markers
    labels = (*(f"Ann:{label}" for label in VICON_53), "Box:1", "Ann:LKneeAngles")
    save_lab_file(tmp_path / "in.c3d", Markers(labels, np.hstack([faulty.positions, np.ones((len(clean), 2, 3))])), 50)
    write_subject(tmp_path / "ann.toml", true_subject())
    original = (tmp_path / "in.c3d").read_bytes()
    options = {"subject": tmp_path / "ann.toml"}
    done = bodyfit.clean(tmp_path / "in.c3d", tmp_path / "out.c3d", **options)
    file = ezc3d.c3d(str(done.path))
    points = file["data"]["points"][:3].T / 1000
    flagged = unmeasured(done.path)
    assert tuple(file["parameters"]["POINT"]["LABELS"]["value"]) == labels
    assert (np.isfinite(points).all(), read_c3d(done.path).first_frame) == (True, 201)
    recorded = ezc3d.c3d(str(tmp_path / "in.c3d"))
    np.testing.assert_array_equal(file["data"]["analogs"], recorded["data"]["analogs"])
    assert events_of(file) == events_of(recorded)
    errors = np.linalg.norm(points[:, :53] - clean.markers.positions, axis=-1)
    assert np.nanmax(errors[~flagged[:, :53]]) < 1e-5
    assert flagged[200:240, AT["LELB"]].all()
    assert np.nanmean(errors[200:240, AT["LELB"]]) < 0.004

    assert "swap Ann:LKNE Ann:RKNE 100:140" in done.edit_list.read_text()
    (tmp_path / "mine.txt").write_text(done.edit_list.read_text().replace("100:140", "100:120"))
    again = bodyfit.clean(tmp_path / "in.c3d", tmp_path / "again.c3d", edits=tmp_path / "mine.txt", **options)
    np.testing.assert_allclose(
        read_c3d(again.path).markers.positions[125, AT["LKNE"]],
        1000 * clean.markers.positions[125, AT["RKNE"]],
        atol=0.01,
    )
    refused = command("clean", tmp_path / "in.c3d", "-o", tmp_path / "in.c3d")
    assert (refused.returncode, (tmp_path / "in.c3d").read_bytes()) == (2, original)


def test_a_sessions_edits_go_on_applying(body, clean, tmp_path):
    write_c3d(tmp_path / "day/walk.c3d", with_edits(clean.at(slice(80)), "swap LKNE RKNE 10:30").markers, 50)
    write_subject(tmp_path / "ann.toml", true_subject())
    (tmp_path / "mine.txt").write_text("drop C7\n")

    def run(**options):
        (outcome,) = bodyfit.fit_session(tmp_path / "day", tmp_path / "out", subject=tmp_path / "ann.toml", **options)
        return outcome.state, outcome.quality.repairs, len(outcome.load().marker_labels)

    assert run() == ("fitted", {"swap": 1}, 53)
    assert run(edit="swap LKNE RKNE 10:30", edits=tmp_path / "mine.txt") == ("fitted", {}, 52)
    assert run() == ("up to date", {}, 52)
    assert run(reset=True) == ("restored", {"swap": 1}, 53)
    (tmp_path / "day/walk.edits.txt").write_text("repair off\n")
    assert run() == ("fitted", {}, 53)
