"""The mistakes that labs make, each as a change to a sound recording."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from bodyfit import Take
from bodyfit.geometry.arrays import unit


@dataclass(frozen=True)
class Clip:
    """Markers as a lab hands them over, in metres."""

    name: str
    labels: tuple[str, ...]
    positions: np.ndarray
    fps: float

    def take(self):
        return Take(self.positions, self.labels, self.fps, name=self.name)

    def changed(self, positions):
        return replace(self, positions=positions)

    def track(self, label):
        return self.positions[:, self.labels.index(label)]

    def with_points(self, labels, positions):
        return replace(self, labels=(*self.labels, *labels), positions=np.hstack([self.positions, positions]))

    def with_track(self, label, frames, values):
        positions = self.positions.copy()
        positions[frames, self.labels.index(label)] = values
        return self.changed(positions)

    def rotated(self, cycles, frames=slice(None)):
        """Each label of a cycle gets the next one's point."""
        positions = self.positions.copy()
        for cycle in cycles:
            columns = [self.labels.index(label) for label in cycle]
            positions[frames, columns] = self.positions[frames, np.roll(columns, -1)]
        return self.changed(positions)


class Lab(NamedTuple):
    """What a mistake needs to know of the marker set. It comes from the sound fit."""

    places: dict[str, np.ndarray]
    """Of each marker on the T-posed body, which faces +z with its left at +x."""
    joints: dict[str, str]
    """The joint whose bone carries each."""
    rng: np.random.Generator

    def any_of(self, things):
        things = list(things)
        return things[self.rng.integers(len(things))]

    def nearest(self, count):
        """A marker and its nearest neighbours."""
        middle = self.places[self.any_of(self.places)]
        return sorted(self.places, key=lambda label: np.linalg.norm(self.places[label] - middle))[:count]

    def twins(self, *joints):
        """Pairs of markers at mirrored places: on these bones, or on all."""

        def twin(label):
            image = self.places[label] * (-1, 1, 1)
            return min(self.places, key=lambda other: np.linalg.norm(self.places[other] - image))

        lefts = [label for label, place in self.places.items() if place[0] > 0.02 and twin(twin(label)) == label]
        chosen = [label for label in lefts if not joints or self.joints[label].removeprefix("left_") in joints]
        return [(label, twin(label)) for label in chosen if twin(label) != label]

    def a_while(self, clip):
        """A tenth to a half of the take."""
        count = len(clip.positions)
        length = int(count * self.rng.uniform(0.1, 0.5))
        first = self.rng.integers(1, count - length + 1)
        return slice(first, first + length)

    def offset(self, shortest, longest):
        return unit(self.rng.normal(size=3)) * self.rng.uniform(shortest, longest)


LEG = ("hip", "knee", "ankle", "foot")
ARM = ("shoulder", "elbow", "wrist", "index1", "middle1", "ring1", "pinky1")
LIMB_PARTS = (LEG, LEG[1:], LEG[2:], ARM, ARM[1:])


def pair_for_a_while(clip, lab):
    return clip.rotated([lab.any_of(lab.twins())], lab.a_while(clip))


def pair(clip, lab):
    return clip.rotated([lab.any_of(lab.twins())])


def neighbours(clip, lab):
    return clip.rotated([lab.nearest(2)])


def _after_a_gap(clip, lab, count):
    """The markers vanish for three frames on both sides, so that no jump gives the mistake away."""
    labels = lab.nearest(count)
    frames = lab.a_while(clip)
    clip = clip.rotated([labels], frames)
    for label in labels:
        for edge in (frames.start, frames.stop):
            clip = clip.with_track(label, slice(max(edge - 1, 0), edge + 2), np.nan)
    return clip


def neighbours_for_a_while(clip, lab):
    return _after_a_gap(clip, lab, 2)


def cluster_for_a_while(clip, lab):
    return _after_a_gap(clip, lab, 3)


def legs(clip, lab):
    return clip.rotated(lab.twins(*LEG))


def limb(clip, lab):
    return clip.rotated(lab.twins(*lab.any_of(LIMB_PARTS)))


def limb_for_a_while(clip, lab):
    return clip.rotated(lab.twins(*lab.any_of(LIMB_PARTS)), lab.a_while(clip))


def sides(clip, lab):
    return clip.rotated(lab.twins())


def mirrored(clip, lab):
    return clip.changed(clip.positions * (-1, 1, 1))


def mirrored_with_waist_exchanged(clip, lab):
    return mirrored(clip, lab).rotated(lab.twins("pelvis", "spine1"))


def ghost(clip, lab):
    label = lab.any_of(lab.places)
    frames = lab.a_while(clip)
    return clip.with_track(label, frames, np.nanmean(clip.track(label)[frames], axis=0) + lab.offset(0.08, 0.4))


def fallen(clip, lab):
    """It lies still from some frame on, where a foot was."""
    label = lab.any_of(lab.places)
    foot = clip.track(min(lab.places, key=lambda label: lab.places[label][1]))
    frames = slice(lab.a_while(clip).start, None)
    noise = lab.rng.normal(0, 0.0002, clip.track(label)[frames].shape)
    return clip.with_track(label, frames, np.nanmedian(foot, axis=0) + lab.offset(0.05, 0.1) + noise)


def spikes(clip, lab):
    for _ in range(6):
        label = lab.any_of(lab.places)
        first = lab.rng.integers(len(clip.positions))
        frames = slice(first, first + lab.rng.integers(1, 4))
        clip = clip.with_track(label, frames, clip.track(label)[frames] + lab.offset(0.04, 0.3))
    return clip


def stuck(clip, lab):
    label = lab.any_of(lab.places)
    frames = lab.a_while(clip)
    return clip.with_track(label, frames, clip.track(label)[frames.start - 1])


def doubled(clip, lab):
    """Two labels are on one point."""
    first, second = lab.nearest(2)
    frames = lab.a_while(clip)
    return clip.with_track(first, frames, clip.track(second)[frames])


def jumbled(clip, lab):
    return clip.rotated([lab.rng.choice(list(lab.places), 6, replace=False).tolist()])


def two_at_once(clip, lab):
    return neighbours_for_a_while(limb(clip, lab), lab)


def put_back_elsewhere(clip, lab):
    """By 40 to 80 mm, in the frame of itself and its two nearest neighbours."""
    label, *others = lab.nearest(3)
    first, second = (unit(clip.track(other) - clip.track(label)) for other in others)
    across = unit(np.cross(first, second))
    axes = np.stack([first, across, np.cross(first, across)], axis=-1)
    return clip.with_track(label, slice(None), clip.track(label) + axes @ lab.offset(0.04, 0.08))


def labels_dropped(clip, lab):
    """Four neighbours become unnamed points for a while, beside two reflections."""
    labels = lab.nearest(4)
    frames = lab.a_while(clip)
    loose = np.full((len(clip.positions), 6, 3), np.nan)
    loose[:, 4:] = np.nanmean(clip.positions, axis=(0, 1)) + np.stack([lab.offset(0.3, 1), lab.offset(0.3, 1)])
    for column, label in enumerate(labels):
        loose[frames, column] = clip.track(label)[frames]
        clip = clip.with_track(label, frames, np.nan)
    return clip.with_points([f"*{column}" for column in range(6)], loose)


def unlabelled(clip, lab):
    order = lab.rng.random(clip.positions.shape[:2]).argsort(1)
    labels = tuple(f"*{column}" for column in range(len(clip.labels)))
    return replace(clip, labels=labels, positions=np.take_along_axis(clip.positions, order[..., None], 1))


def another_person(clip, lab):
    return clip.changed(clip.positions * lab.any_of((0.9, 1.1)))


def millimetres(clip, lab):
    return clip.changed(1000 * clip.positions)


def affixed(clip, lab):
    pattern = lab.any_of(("L{}", "S07_{}", "{}_1", "m{}", "{}.raw"))
    return replace(clip, labels=tuple(pattern.format(label) for label in clip.labels))


def numbered(clip, lab):
    numbers = dict(zip(sorted(clip.labels), lab.rng.permutation(len(clip.labels)), strict=True))
    return replace(clip, labels=tuple(f"M{numbers[label]:03d}" for label in clip.labels))


def virtual_points(clip, lab):
    """Midpoints of left and right, and of neighbours, under names that say nothing."""
    pairs = [*lab.twins("pelvis", "spine1", "spine3", "collar", "head")[:2], *(lab.nearest(2) for _ in range(4))]
    points = np.stack([(clip.track(first) + clip.track(second)) / 2 for first, second in pairs], axis=1)
    return clip.with_points([f"pt{column}" for column in range(len(pairs))], points)


def prop(clip, lab):
    """A stick of a metre with three markers, which swings about the right hand."""
    hand = clip.track(min(lab.places, key=lambda label: lab.places[label][0]))
    turns = Rotation.from_rotvec(np.outer(np.arange(len(hand)) / clip.fps, lab.offset(1, 2)))
    points = np.stack([hand + turns.apply(point) for point in ((0.3, 0, 0), (0.6, 0.05, 0), (1, 0, 0))], axis=1)
    return clip.with_points(("item1", "item2", "item3"), points)


def unchanged(clip, lab):
    return clip


class Kind(NamedTuple):
    title: str
    where: Literal["a later take", "one of two takes", "all takes"]
    """A later take is tracked with a subject that the first take gave. Otherwise both are calibrated on."""
    plant: Callable[[Clip, Lab], Clip]
    cause: str
    """A regular expression that a refusal or a doubt must match, to count as naming the true cause."""
    is_decidable: bool = True
    """Whether the data alone tell what the right fit is."""
    height_error: float = 0.0
    """Metres by which the height that is given is wrong."""


_LABELS = "swapped|exchanged|labels are wrong"
_NAMELESS = "[Nn]ame (four|some)"
_PERSON = "two people|another person"

KINDS = (
    Kind("left for right in one pair, for a while", "a later take", pair_for_a_while, _LABELS),
    Kind("two neighbours, for a while", "a later take", neighbours_for_a_while, _LABELS),
    Kind("three neighbours rotated, for a while", "a later take", cluster_for_a_while, _LABELS),
    Kind("part of a limb for the other, for a while", "a later take", limb_for_a_while, _LABELS),
    Kind("two neighbours", "a later take", neighbours, _LABELS),
    Kind("part of a limb for the other", "a later take", limb, _LABELS),
    Kind("six labels jumbled", "a later take", jumbled, _LABELS),
    Kind("part of a limb, and two neighbours for a while", "a later take", two_at_once, _LABELS),
    Kind("two labels on one point, for a while", "a later take", doubled, _LABELS),
    Kind("a marker sticks, for a while", "a later take", stuck, _LABELS),
    Kind("all left for right", "a later take", sides, f"{_LABELS}|exchange its left", is_decidable=False),
    Kind("mirrored", "a later take", mirrored, "mirror", is_decidable=False),
    Kind("mirrored, waist exchanged", "a later take", mirrored_with_waist_exchanged, "mirror", is_decidable=False),
    Kind("a reflection takes a label", "a later take", ghost, _LABELS),
    Kind("a marker falls off", "a later take", fallen, _LABELS),
    Kind("six spikes", "a later take", spikes, _LABELS),
    Kind("a marker put back elsewhere", "a later take", put_back_elsewhere, "elsewhere"),
    Kind("four labels dropped, for a while", "a later take", labels_dropped, _LABELS),
    Kind("no labels, columns shuffled", "a later take", unlabelled, "label some"),
    Kind("a person 10% larger or smaller", "a later take", another_person, _PERSON, is_decidable=False),
    Kind("millimetres given as metres", "a later take", millimetres, "unit"),
    Kind("legs exchanged", "one of two takes", legs, _LABELS),
    Kind("two neighbours", "one of two takes", neighbours, _LABELS),
    Kind("a marker put back elsewhere", "one of two takes", put_back_elsewhere, "elsewhere"),
    Kind("a person 10% larger or smaller", "one of two takes", another_person, _PERSON, is_decidable=False),
    Kind("a prefix or suffix", "all takes", affixed, _NAMELESS),
    Kind("two neighbours", "all takes", neighbours, _LABELS),
    Kind("left for right in one pair", "all takes", pair, _LABELS),
    Kind("part of a limb for the other", "all takes", limb, _LABELS),
    Kind("mirrored, waist exchanged", "all takes", mirrored_with_waist_exchanged, "mirror", is_decidable=False),
    Kind("a height 15 cm off", "all takes", unchanged, "height given", is_decidable=False, height_error=0.15),
    Kind("virtual points", "all takes", virtual_points, "virtual"),
    Kind("a prop", "all takes", prop, "prop"),
    Kind("numbers for names", "all takes", numbered, _NAMELESS),
)
