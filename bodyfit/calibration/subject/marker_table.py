"""The roll of a subject's labels during calibration: where each marker is expected, and which are no markers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from bodyfit.body.landmarks import REGIONS, SLIDE_MM, UNKNOWN_SLIDE_MM, USUAL_SITES, Expected, expected_at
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
HEAD = LIMB_NAMES.index("head")
"""The arms and legs come after it."""
ANYWHERE_NEAR = (UNKNOWN_SLIDE_MM,) * 3
NEAR_LANDMARK = 0.06
GUESSED_SLIDE_MM = 16.0


@dataclass
class MarkerTable:
    body: Body
    layout: Layout
    standoff: float
    expected: dict[str, Expected] = field(default_factory=dict)
    regions: dict[str, str] = field(default_factory=dict)
    """Of the markers that are placed by their motion."""
    left_out: dict[str, str] = field(default_factory=dict)

    def enter(self, labels: Sequence[str]) -> dict[str, Placement]:
        places = places_of_labels([label for label in labels if MOVED not in label])
        for label in labels:
            original = label.partition(MOVED)[0]
            laid = self.layout.of(original)
            name = laid.site if laid else places.get(original, "anywhere")
            if name in REGIONS:
                self.regions[label] = name
                self.left_out[label] = "it is seen too seldom"
                name = "sacrum"
            expected = expected_at(self.body, name, self.standoff)
            if laid and label not in self.regions:
                given = laid.model_dump(exclude={"site"}, exclude_none=True)
                slide = (SLIDE_MM / 2,) * 3 if laid.offset_mm else expected.slide_mm
                expected = expected._replace(placement=expected.placement.changed(by="layout", **given), slide_mm=slide)
            self.expected[label] = (
                expected if label == original else expected._replace(slide_mm=ANYWHERE_NEAR, at_site=False)
            )
        return {label: expected.placement for label, expected in self.expected.items()}

    def is_named(self, label: str) -> bool:
        """Its place rests on its name alone, which may be wrong."""
        return label not in self.regions and MOVED not in label and not self.layout.of(label)

    def moved_to(self, subject: Subject, spots: Sequence[Spot | None], sure: bool) -> Subject:
        """With the markers of `regions` at their spots, unless they are on that bone already."""
        markers = dict(subject.markers)
        betas = np.array(subject.betas)
        leeway = 1 if sure else LEEWAY
        joints = dict(zip(markers, site_joints(self.body, [at.site for at in markers.values()]), strict=True))
        for label, spot in zip(self.regions, spots, strict=True):
            if spot is None:
                continue
            was_placed = self.left_out.pop(label, None) is None and markers[label].by == "motion"
            fault = _fault(spot, leeway)
            if fault and not self.layout.of(label):
                self.left_out[label] = fault
            elif not was_placed or joints[label] != spot.joint:
                markers[label] = placement_at(self.body, betas, spot.point, spot.joint).changed(by="motion", wand=True)
        limbs = self._limbs(markers)
        for label in self.regions if sure else ():
            # An arm or a leg could be bent to reach any one stray point.
            if (
                limbs.get(label, 0) > HEAD
                and list(limbs.values()).count(limbs[label]) == 1
                and not self.layout.of(label)
            ):
                self.left_out[label] = "it would be the only marker on its limb"
        return self._at_landmarks(subject.changed(markers=markers), sure)

    def torn_apart(self, subject: Subject, markers: Markers) -> list[str]:
        """Markers that travel together, and yet were put on two limbs. It happens when the points are not a body."""
        limbs = self._limbs(subject.markers)
        labels = [label for label, limb in limbs.items() if limb > HEAD]
        tracks = np.ma.masked_invalid(markers.select(tuple(labels)).positions)
        apart = np.sqrt(((tracks[:, :, None] - tracks[:, None]) ** 2).sum(-1))
        own = np.array([limbs[label] for label in labels])
        travel = np.sqrt(tracks.var(0).sum(-1))
        together = (apart.max(0) < TOGETHER) & (apart.std(0) < 0.15 * travel) & (travel > 0.03) & (own[:, None] != own)
        return [
            label
            for label, torn in zip(labels, together.filled(False).any(1), strict=True)
            if torn and label in self.regions
        ]

    def on_a_lone_limb(self, subject: Subject) -> list[str]:
        """Those of no known name on a single leg, beside a single arm. Anything near could pass for that leg."""
        limbs = {label: LIMB_NAMES[limb] for label, limb in self._limbs(subject.markers).items() if limb > HEAD}
        if sorted(limb.split("_")[1] for limb in set(limbs.values())) != ["arm", "leg"]:
            return []
        named = {limb for label, limb in limbs.items() if label not in self.regions}
        return [label for label, limb in limbs.items() if limb not in named and limb.endswith("leg")]

    def _limbs(self, markers: Mapping[str, Placement]) -> dict[str, int]:
        kept = {label: at.site for label, at in markers.items() if label not in self.left_out}
        return dict(zip(kept, LIMB_OF_JOINT[site_joints(self.body, list(kept.values()))].tolist(), strict=True))

    def _at_landmarks(self, subject: Subject, sure: bool) -> Subject:
        """Labs mark the same bony landmarks, so a marker near a free one is expected on it. Motion alone would leave
        each bone free to turn beneath its markers. The others may be anywhere near, and stand out as clusters do."""
        labels = [label for label in self.regions if label not in self.left_out]
        if not labels:
            return subject
        body, markers, shaped = self.body, dict(subject.markers), self.body.shaped(np.array(subject.betas))
        taken = {at.site for label, at in markers.items() if label not in self.regions}
        free = [site for site in USUAL_SITES if site not in taken]
        bound = bind_sites(body, np.array(subject.betas), [markers[label] for label in labels])
        nominal = named_sites(body, free).blend(shaped)
        apart = cdist(bound.skin.blend(shaped), nominal)
        for column, site in enumerate(free):
            # A joint's only marker is on its outer side, even if the limb has been fitted the wrong way round.
            if "medial" in site and (outer := site.replace("medial", "lateral")) in free:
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
                expected = expected_at(body, free[matched[row]], self.standoff)
                site = expected.placement.site
                wand = markers[label].wand if sure else expected.placement.wand
                offset = 1000 * (bound.points[row] - nominal[matched[row]]) @ offset_axes(body, [site])[0]
                markers[label] = Placement(site=site, offset_mm=offset.tolist(), wand=wand, by="motion")
                self.expected[label] = expected._replace(
                    slide_mm=tuple(np.maximum(expected.slide_mm, GUESSED_SLIDE_MM))
                )
            else:
                self.expected[label] = Expected(markers[label], normals[row], ANYWHERE_NEAR, at_site=False)
        return subject.changed(markers=markers)

    def is_wand(self, label: str, stands_clear: bool) -> bool:
        laid = self.layout.of(label)
        return stands_clear if laid is None or laid.wand is None else laid.wand


def _fault(spot: Spot, leeway: float) -> str | None:
    if spot.wander > leeway * MOST_WANDER:
        return "it does not move with the body"
    if spot.height > leeway * FARTHEST_WAND:
        return "it is too far from the body"
    return "it is inside the body, as a virtual point is" if spot.height < -leeway * DEEPEST else None
