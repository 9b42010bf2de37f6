"""Marks: what they mean for a fit's frames, and how they are stored."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import bodyfit
from bodyfit.io.fit_npz import write_fit
from bodyfit.session.catalogue import Catalogue
from bodyfit.session.judging import worst_first
from bodyfit.session.reviews import add_marks, read_marks


@pytest.fixture
def out(fitted_session, tmp_path):
    """Frames 20:40 of ann/squat did not converge, and the whole take is in doubt."""
    out = shutil.copytree(fitted_session, tmp_path / "out")
    fit = bodyfit.load(out / "squat/ann.fit.npz")
    status = np.full(len(fit), 16, np.uint8)
    status[20:40] |= 4
    settings = fit.settings.replace("{", '{"doubts": ["Too tall."], ', 1)
    write_fit(out / "squat/ann.fit.npz", replace(fit, status=status, settings=settings))
    return out


def squat(out):
    catalogue = Catalogue.read(out, ["ann/squat"])
    return catalogue.review(catalogue.fits[0])


def passed(out):
    review = squat(out)
    return review.spans(review.passed())


def test_accepting_a_finding_accepts_no_other_in_its_frames(out):
    review = squat(out)
    doubt, unconverged = review.findings
    assert passed(out) == []
    add_marks(out, review.new_marks("accepted", review.frames_of(doubt), finding=doubt.name))
    assert [squat(out).verdict_on(finding) for finding in (doubt, unconverged)] == ["accepted", ""]
    assert passed(out) == [(0, 20), (40, len(review.rejected))]


def test_rejected_frames_stay_so_when_the_take_is_accepted_until_all_is_cleared(out):
    bodyfit.review(out, "ann/squat", "rejected", "10:50")
    bodyfit.review(out, "ann/squat", "accepted")
    review = squat(out)
    assert [review.verdict_on(finding) for finding in review.findings] == ["partly rejected", "rejected"]
    assert passed(out) == [(0, 10), (50, len(review.rejected))]
    bodyfit.review(out, "ann/squat", "cleared")
    assert read_marks(out) == ()


def test_notes_and_comments_outlive_every_later_mark(out):
    bodyfit.review(out, "ann/squat", "rejected", "10:50", "heel off")
    path = out / "reviews.toml"
    path.write_text("# Checked on Monday.\n" + path.read_text().replace('"rejected"', '"Rejected"  # ask Bo'))
    bodyfit.review(out, "bo/*", "accepted")
    bodyfit.review(out, "ann/squat", "accepted", "10:50")
    bodyfit.review(out, "ann/squat", "noted", "10:50", "it is the shoe")
    assert (read_marks(out)[0].verdict, read_marks(out)[0].note) == ("accepted", "heel off; it is the shoe")
    bodyfit.review(out, "*", "cleared")
    assert [(mark.verdict, mark.note) for mark in read_marks(out)] == [("noted", "heel off; it is the shoe")]
    assert "# Checked on Monday." in path.read_text()
    assert "# ask Bo" in path.read_text()


def test_an_export_of_a_folder_leaves_out_rejected_takes(out, tmp_path):
    bodyfit.review(out, "bo/*", "rejected")
    bodyfit.review(out, "ann/curls", "rejected", "3:9")
    assert [path.stem for path in bodyfit.export(out, tmp_path / "all", format="bvh")] == ["ann", "ann"]
    with pytest.raises(bodyfit.InputError, match="name its file"):
        bodyfit.export(out, tmp_path / "none", format="bvh", only="bo/*")
    assert bodyfit.export(out / "squat/bo.fit.npz", tmp_path / "bo.bvh")


def test_only_what_is_not_yet_judged_counts_in_the_ranking(out):
    def order():
        catalogue = Catalogue.read(out)
        return [review.saved.name for review in worst_first(map(catalogue.review, catalogue.fits))]

    review = squat(out)
    doubt, unconverged = review.findings
    assert (order()[0], review.score) == ("ann/squat", pytest.approx(100))
    add_marks(out, review.new_marks("accepted", review.frames_of(doubt), finding=doubt.name))
    assert squat(out).score == pytest.approx(30)
    assert (squat(out).open_findings, squat(out).suspect_seconds) == ([unconverged], 0.4)
    bodyfit.review(out, "ann/squat", "rejected", "20:40")
    assert (squat(out).open_findings, squat(out).score) == ([], 0)
