"""The marker table of a subject in calibration: where each label is expected, and which are not markers at all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from bodyfit.body.landmarks import (
    REGIONS,
    SLIDE_MM,
    UNKNOWN_SLIDE_MM,
    USUAL_SITES,
    ExpectedPlacement,
    expected_at,
    expected_keypoint,
)
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import Body
from bodyfit.body.placement import bind_sites, offset_axes, placement_at
from bodyfit.body.sites import named_sites, site_joints
from bodyfit.body.skeleton import LIMB_NAMES, LIMB_OF_JOINT
from bodyfit.calibration.subject.locating import Spot
from bodyfit.capture.subject import Layout, Placement, Subject
from bodyfit.capture.take import MOVED, Markers
from bodyfit.geometry.rotations import rotate, transpose

FARTHEST_WAND = 0.14
DEEPEST = 0.025
MOST_WANDER = 0.045
"""Metres. A point that is further from the skin, deeper beneath it or less steady on it is no marker."""
LEEWAY = 2.5
"""Those limits are so many times wider while the body is still a guess."""
TOGETHER = 0.13
"""Metres within which two markers must stay to count as travelling together."""
HEAD = LIMB_NAMES.index("head")
"""In `LIMB_NAMES`, the arms and legs come after it."""
ANYWHERE_NEAR = (UNKNOWN_SLIDE_MM,) * 3
NEAR_LANDMARK = 0.06
"""Metres within which a located marker is taken to be on a landmark."""
GUESSED_SLIDE_MM = 16.0


@dataclass
class MarkerTable:
    """What is known of each label. It changes as calibration goes on."""

    body: Body
    layout: Layout
    standoff: float
    """Metres from the skin to a marker's centre."""
    expected: dict[str, ExpectedPlacement] = field(default_factory=dict)
    """The mean and the standard deviations of each marker's prior."""
    regions: dict[str, str] = field(default_factory=dict)
    """For each marker that is located from its motion, the region of the body that it may be in."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The labels that are not fitted, each with a reason to show the user."""
    misnamed: tuple[str, ...] = ()
    """The labels of `regions` that turned out to be far from where their names put them."""
    guessed: tuple[str, ...] = ()
    """The labels of `regions` that are held to the landmarks that `guess_sites` gave them."""

    def copy(self) -> "MarkerTable":
        """One that can be changed without touching this one."""
        return replace(self, expected=dict(self.expected), regions=dict(self.regions), left_out=dict(self.left_out))

    def enter(self, labels: Sequence[str]) -> dict[str, Placement]:
        """Add labels to the table, and return every label's first placement.

        A label's site comes from the layout, or else from its name. One that gives only a region, or nothing, is left
        out until `place_at_spots` has placed it.
        """
        places = places_of_labels([label for label in labels if MOVED not in label])
        for label in labels:
            original = label.partition(MOVED)[0]
            entry = self.layout.of(original)
            name = entry.site if entry else places.get(original, "anywhere")
            if name in REGIONS:
                self.regions[label] = name
                self.left_out[label] = "it is seen too seldom"
                name = "sacrum"  # Any site will do until it is located.
            expected = expected_at(self.body, name, self.standoff)
            if entry and entry.noise_mm:
                expected = expected_keypoint(expected.placement.site)
            if entry and label not in self.regions:
                given = entry.model_dump(exclude={"site"}, exclude_none=True)
                slide = (SLIDE_MM / 2,) * 3 if entry.offset_mm else expected.slide_mm
                expected = expected._replace(placement=expected.placement.changed(by="layout", **given), slide_mm=slide)
            if label != original:
                expected = expected._replace(slide_mm=ANYWHERE_NEAR, at_site=False)
            self.expected[label] = expected
        return {label: expected.placement for label, expected in self.expected.items()}

    def guess_sites(self, subject: Subject, sites: Mapping[str, str | None]) -> Subject:
        """Hold some located markers to these landmarks. One with None is left out until it is located again."""
        markers = dict(subject.markers)
        for label, site in sites.items():
            if site is None:
                self.left_out[label] = "it is seen too seldom"
                continue
            self.expected[label] = self._expected_by_guess(site)
            self.guessed += (label,)
            markers[label] = self.expected[label].placement.changed(by="motion")
        return subject.changed(markers=markers)

    def _expected_by_guess(self, site: str) -> ExpectedPlacement:
        expected = expected_at(self.body, site, self.standoff)
        return expected._replace(slide_mm=tuple(np.maximum(expected.slide_mm, GUESSED_SLIDE_MM)))

    def is_named(self, label: str) -> bool:
        """Whether the marker's site rests on its name alone, which may be wrong."""
        return label not in self.regions and MOVED not in label and not self.layout.of(label)

    def place_at_spots(self, subject: Subject, spots: Sequence[Spot | None], sure: bool) -> Subject:
        """Move the markers of `regions` to their spots, and leave out those whose spots no marker could have.

        A marker that is already on its spot's bone stays where it is.

        Args:
            subject: With the current placements.
            spots: In the order of `regions`.
            sure: Whether the shape has settled, so that the limits apply with no leeway.
        """
        markers = dict(subject.markers)
        betas = np.array(subject.betas)
        leeway = 1 if sure else LEEWAY
        joints = dict(zip(markers, site_joints(self.body, [marker.site for marker in markers.values()]), strict=True))
        for label, spot in zip(self.regions, spots, strict=True):
            if spot is None or label in self.guessed:
                continue
            was_placed = self.left_out.pop(label, None) is None and markers[label].by == "motion"
            fault = _reason_to_leave_out(spot, leeway)
            if fault and not self.layout.of(label):
                self.left_out[label] = fault
            elif not was_placed or joints[label] != spot.joint:
                markers[label] = placement_at(self.body, betas, spot.point, spot.joint).changed(by="motion", wand=True)
        if sure:
            self._leave_out_lone_markers(markers)
        return self._snap_to_landmarks(subject.changed(markers=markers), sure)

    def split_between_limbs(self, subject: Subject, markers: Markers) -> list[str]:
        """Markers that travel together, and yet were put on two limbs. It happens when the points are not a body."""
        limbs = self._limbs(subject.markers)
        labels = [label for label, limb in limbs.items() if limb > HEAD]
        tracks = np.ma.masked_invalid(markers.select(tuple(labels)).positions)
        apart = np.sqrt(((tracks[:, :, None] - tracks[:, None]) ** 2).sum(-1))
        limb_of = np.array([limbs[label] for label in labels])
        travel = np.sqrt(tracks.var(0).sum(-1))
        together = (apart.max(0) < TOGETHER) & (apart.std(0) < 0.15 * travel) & (travel > 0.03)
        is_split = (together & (limb_of[:, None] != limb_of)).filled(False).any(1)
        return [label for label, split in zip(labels, is_split, strict=True) if split and label in self.regions]

    def on_a_lone_limb(self, subject: Subject) -> list[str]:
        """The markers of a leg that has no named one, if just one leg and one arm have markers.

        Any prop nearby could pass for that leg.
        """
        limbs = {label: LIMB_NAMES[limb] for label, limb in self._limbs(subject.markers).items() if limb > HEAD}
        if sorted(limb.split("_")[1] for limb in set(limbs.values())) != ["arm", "leg"]:
            return []
        named = {limb for label, limb in limbs.items() if label not in self.regions}
        return [label for label, limb in limbs.items() if limb not in named and limb.endswith("leg")]

    def _leave_out_lone_markers(self, markers: Mapping[str, Placement]) -> None:
        """An arm or a leg could be bent to reach any one stray point."""
        limbs = self._limbs(markers)
        counts = Counter(limbs.values())
        for label in self.regions:
            if limbs.get(label, 0) > HEAD and counts[limbs[label]] == 1 and not self.layout.of(label):
                self.left_out[label] = "it would be the only marker on its limb"

    def _limbs(self, markers: Mapping[str, Placement]) -> dict[str, int]:
        kept = {label: marker.site for label, marker in markers.items() if label not in self.left_out}
        return dict(zip(kept, LIMB_OF_JOINT[site_joints(self.body, list(kept.values()))].tolist(), strict=True))

    def _snap_to_landmarks(self, subject: Subject, sure: bool) -> Subject:
        """Expect each located marker on a free landmark near it, matched one to one.

        Labs mark the same bony landmarks, and motion alone would leave each bone free to turn beneath its markers. The
        other markers may be anywhere near where they were found, and may stand out as clusters do.
        """
        labels = [label for label in self.regions if label not in (*self.left_out, *self.guessed)]
        if not labels:
            return subject
        body = self.body
        markers = dict(subject.markers)
        shaped = body.shaped(np.array(subject.betas))
        taken = {marker.site for label, marker in markers.items() if label not in self.regions or label in self.guessed}
        free = [site for site in USUAL_SITES if site not in taken]
        bound = bind_sites(body, np.array(subject.betas), [markers[label] for label in labels])
        nominal = named_sites(body, free).blend(shaped)
        apart = cdist(bound.skin.blend(shaped), nominal)
        for column, site in enumerate(free):
            # A joint's only marker is on its outer side, even if the limb has been fitted the wrong way round.
            outer = site.replace("medial", "lateral")
            if outer != site and outer in free:
                apart[:, free.index(outer)] = np.minimum(apart[:, free.index(outer)], apart[:, column] + 0.01)
                apart[:, column] += 0.02
        apart = np.minimum(apart, NEAR_LANDMARK)
        matched = {
            row: column
            for row, column in zip(*linear_sum_assignment(apart**2), strict=True)
            if apart[row, column] < NEAR_LANDMARK
        }
        normals = rotate(transpose(offset_axes(body, bound.sites)), bound.normals)
        for row, label in enumerate(labels):
            if row in matched:
                expected = self._expected_by_guess(free[matched[row]])
                site = expected.placement.site
                wand = markers[label].wand if sure else expected.placement.wand
                offset = 1000 * (bound.points[row] - nominal[matched[row]]) @ offset_axes(body, [site])[0]
                markers[label] = Placement(site=site, offset_mm=offset.tolist(), wand=wand, by="motion")
                self.expected[label] = expected
            else:
                self.expected[label] = ExpectedPlacement(markers[label], normals[row], ANYWHERE_NEAR, at_site=False)
        return subject.changed(markers=markers)

    def is_wand(self, label: str, stands_clear: bool) -> bool:
        """What the layout says, or else whether the marker was found to stand clear of the skin."""
        entry = self.layout.of(label)
        return stands_clear if entry is None or entry.wand is None else entry.wand


def _reason_to_leave_out(spot: Spot, leeway: float) -> str | None:
    if spot.wander > leeway * MOST_WANDER:
        return "it does not move with the body"
    if spot.height > leeway * FARTHEST_WAND:
        return "it is too far from the body"
    if spot.height < -leeway * DEEPEST:
        return "it is inside the body, as a virtual point is"
    return None
