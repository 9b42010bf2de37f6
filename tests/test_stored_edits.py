"""An edit's cause is data: it survives storage, is recovered from 0.3.0's fits, and never depends on a comment."""

import json
from types import SimpleNamespace

import pytest

from bodyfit.capture.edits import REASONS, Cause, Edit
from bodyfit.evaluation.findings import of_repairs
from bodyfit.io.stored_edits import edits_in_table, edits_table

FIT = SimpleNamespace(fps=100.0)


def test_causes_are_stored_whatever_the_comment():
    found = [Edit("drop", ("LTOE",), 3, 9, reason="stuck", cause=cause) for cause in REASONS]
    table = json.loads(json.dumps(edits_table([], found, [])))
    assert edits_in_table(table, "found") == found


@pytest.mark.parametrize(
    ("line", "cause", "title"),
    [
        ("drop LTOE 3:9  # a spike", Cause.SPIKE, "spike"),
        ("drop LTOE 3:9  # stuck", Cause.STUCK, "stuck marker"),
        ("drop LTOE 3:9  # far from its place on the body", Cause.GHOST, "stray marker"),
        ("drop cam2 3:9  # it misses the other views", Cause.BAD_VIEW, "bad view"),
        ("swap a:LFIN b:LFIN 3:9  # on another person", Cause.OTHER_PERSON, "swapped labels"),
        ("mirror cam2 3:9  # left and right legs swapped", Cause.MIRRORED_LEGS, "left and right swapped"),
    ],
)
def test_a_repair_stored_by_0_3_is_reported_as_it_was(line, cause, title):
    table = {"given": [line], "found": [line], "moves": []}
    (edit,) = edits_in_table(table, "found")
    (finding,) = of_repairs([edit], FIT)
    assert (edit.cause, finding.cause) == (cause, title)
    assert edits_in_table(table, "given")[0].cause == Cause.GIVEN


def test_a_finding_follows_the_cause_and_not_the_comment():
    (finding,) = of_repairs([Edit("drop", ("LTOE",), 3, 9, reason="a spike", cause=Cause.STUCK)], FIT)
    assert finding.cause == "stuck marker"
