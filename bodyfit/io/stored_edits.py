"""The edits of a fit, as the `edits` table of its settings JSON.

The table holds each kind of edit as a list of lines of text, and under `causes` the cause of each `found` one.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from bodyfit.capture.edits import Cause, Edit, parse_edit

Kind = Literal["given", "found", "moves"]
"""Written by a person; made by the repair; the moves among both, in the fit's own frames and labels."""

CAUSES_UP_TO_0_3 = {
    "a spike": Cause.SPIKE,
    "another point is this marker": Cause.DUPLICATE,
    "far from its place on the body": Cause.GHOST,
    "it misses the other views": Cause.BAD_VIEW,
    "stuck": Cause.STUCK,
    "on another person": Cause.OTHER_PERSON,
    "swapped": Cause.SWAPPED,
    "unnamed": Cause.UNNAMED,
    "it sits elsewhere on the body": Cause.MOVED,
    "left and right arms swapped": Cause.MIRRORED_ARMS,
    "left and right ears swapped": Cause.MIRRORED_EARS,
    "left and right hands swapped": Cause.MIRRORED_HANDS,
    "left and right legs swapped": Cause.MIRRORED_LEGS,
}
"""Fits up to 0.3.0 have no `causes`, only these comments. They are a stored format, and don't follow `REASONS`."""


def edits_table(given: Sequence[Edit], found: Sequence[Edit], moves: Sequence[Edit]) -> dict[str, Any]:
    """The table to store, for the three kinds of edit."""
    return {
        "given": [str(edit) for edit in given],
        "found": [str(edit) for edit in found],
        "moves": [str(edit) for edit in moves],
        "causes": [edit.cause.name.lower() for edit in found],
    }


def edits_in_table(table: Mapping[str, Any], kind: Kind) -> list[Edit]:
    """The stored edits of one kind. The `found` ones have their causes; one that is not known reads as `GIVEN`."""
    edits = [edit for edit in map(parse_edit, table.get(kind, ())) if edit]
    if kind != "found":
        return edits
    if "causes" in table:
        causes = [Cause.__members__.get(name.upper(), Cause.GIVEN) for name in table["causes"]]
    else:
        causes = [CAUSES_UP_TO_0_3.get(edit.reason, Cause.GIVEN) for edit in edits]
    return [edit._replace(cause=cause) for edit, cause in zip(edits, causes, strict=True)]
