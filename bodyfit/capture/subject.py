"""One person's shape and marker placement."""

import math
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from bodyfit.capture.records import Record, lower_case
from bodyfit.capture.wording import fold_name

Sex = Literal["female", "male"]
SEXES: tuple[Sex, ...] = get_args(Sex)
IGNORE = "ignore"
PROP = "prop"
Millimetres = Annotated[float, Field(ge=-500, le=500)]
SoftTissue = dict[str, tuple[Millimetres, Millimetres, Millimetres]]
"""Vectors in the T-pose's axes, each of which turns with the joint that it is named for. Their sum moves a marker."""
Noise = Annotated[float | None, Field(gt=0, le=500, exclude_if=lambda noise: noise is None)]


class Traits(Record):
    """What the user knows of a subject. Each is optional."""

    sex: Annotated[Sex | None, BeforeValidator(lower_case)] = None
    height_m: Annotated[float, Field(ge=1.0, le=2.3)] | None = None
    weight_kg: Annotated[float, Field(ge=14, le=250)] | None = None
    marker_diameter_mm: Annotated[float, Field(ge=1, le=40)] | None = None

    @property
    def standoff(self) -> float:
        """Metres from the skin to a marker's centre: its radius and a 2.5 mm base. Markers are 14 mm unless set."""
        return ((self.marker_diameter_mm or 14.0) / 2 + 2.5) / 1000


NOTHING_STATED = Traits()


class Placement(Record):
    """Where a marker's centre, or a keypoint, sits."""

    site: str
    offset_mm: tuple[Millimetres, Millimetres, Millimetres] = (0, 0, 0)
    """From the site, in the T-pose's axes: toward the subject's left, up, forward."""
    wand: bool = False
    """The marker stands clear of the skin."""
    by: Literal["name", "motion", "layout", "hand"] = "name"
    """What told where it is."""
    noise_mm: Noise = None
    """Along each axis. Only a 3D keypoint has one: a point that a tool estimated, with no stand-off from the skin."""

    @property
    def on_skin(self) -> bool:
        """Whether it is a marker that sits on the skin, and so neither a wand nor a 3D keypoint."""
        return not (self.wand or self.noise_mm)


class LayoutEntry(Record):
    """What the user says of one label."""

    site: str
    """A site, a landmark, a region, `IGNORE` or `PROP`."""
    offset_mm: tuple[Millimetres, Millimetres, Millimetres] | None = None
    wand: bool | None = None
    noise_mm: Noise = None


class Layout(Record):
    """What a lab's own labels mean."""

    markers: dict[str, LayoutEntry] = {}

    def of(self, label: str) -> LayoutEntry | None:
        """A label's entry, in any letter case, or None if it has none."""
        matches = (entry for name, entry in self.markers.items() if fold_name(name) == fold_name(label))
        return self.markers.get(label) or next(matches, None)


def _unit_normal(plane: tuple[float, ...]) -> tuple[float, ...]:
    if abs(math.hypot(*plane[:3]) - 1) > 1e-3:
        raise ValueError("its first three numbers must be a unit vector that points up, such as 0, 0, 1")
    return plane


class Subject(Record):
    """The content of a subject's TOML file."""

    format_version: Literal[1] = 1
    name: str
    model: str
    sex: Sex
    """The one given, or else the one that the shape is nearer to."""
    betas: tuple[Annotated[float, Field(ge=-20, le=20)], ...]
    given: Traits = Traits()
    stated: Traits | None = None
    """What the marker files said beyond that, and calibration used."""
    scan: str | None = None
    """The SHA-256 of the scan that the betas come from."""
    detail: str | None = None
    """What the scan shows beyond the betas, as `body.detail` packs it."""
    sole_mm: Annotated[float, Field(ge=-18, le=100, exclude_if=lambda thickness: not thickness)] = 0
    """Of their shoes. The underside of the mesh's feet is moved down by this, or up if it is negative."""
    floor: Annotated[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat], AfterValidator(_unit_normal)] | None = (
        None
    )
    """That of the takes that they were calibrated on, as in a fit. A take that stands on another has its own."""
    markers: dict[str, Placement] = {}
    keypoints: dict[str, Placement] = {}
    soft_tissue_mm: Annotated[dict[str, SoftTissue], Field(exclude_if=lambda slides: not slides)] = {}
    """By label: how a marker slides over its bone as the joints turn."""
    left_out: dict[str, str] = {}
    """Labels that turned out not to be markers on the body, and why."""
    layout: dict[str, LayoutEntry] = {}
    """As it was given."""
    calibrated_on: tuple[str, ...] = ()
    """The names of the takes."""
    rigid_distances_mm: dict[str, float] = {}
    """Between pairs of markers on one bone, by which a later run recognises new takes of this subject."""
    joint_error_mm: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Field(min_length=52, max_length=52)] | None = (
        None
    )
    """How far each joint may be off because the shape and the placements are not known exactly."""
    corrections: Annotated[tuple[str, ...], Field(exclude_if=lambda sentences: not sentences)] = ()
    """What was put right or left out in the takes, for calibration."""
    doubts: tuple[str, ...] = ()
    """What is hard to believe of this subject, and what would settle it. With any, their fits are `DOUBTFUL`."""
