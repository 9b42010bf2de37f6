"""Whose each take is.

A name that the user gives settles it. Otherwise the folder tree or the label prefix suggests a name, and the
distances between markers on one bone must agree with that subject's. Where they don't, the take starts a new subject.
"""

import re
from collections.abc import Mapping
from itertools import count

import numpy as np

from bodyfit.capture.progress import Progress
from bodyfit.io.files import file_name
from bodyfit.pipeline.sources import Source
from bodyfit.session.survey import Survey, SurveyedPerson

SAME_PERSON_MM = 5.0
"""The median difference. Skin movement makes under 3 mm of it; another person, or markers put on again, over 7."""
SAME_IN_MOTION_MM = 9.0
"""Violent motion, such as a sprint, shifts the medians up to so far from a static trial's, though the ranges meet."""
FEWEST_PAIRS = 4


def difference_mm(first: Mapping[str, float], second: Mapping[str, float]) -> float | None:
    """The median difference between two sets of distances in millimetres. None if too few pairs are in both."""
    shared = [abs(distance - second[pair]) for pair, distance in first.items() if pair in second]
    return float(np.median(shared)) if len(shared) >= FEWEST_PAIRS else None


def ranges_meet(first: Mapping[str, tuple[float, float]], second: Mapping[str, tuple[float, float]]) -> bool:
    """Whether most of the distances in both have a value that each take passes through."""
    shared = [(*first[pair], *second[pair]) for pair in first.keys() & second.keys()]
    meeting = sum(low <= other_high and other_low <= high for low, high, other_low, other_high in shared)
    return 2 * meeting > len(shared)


class Roster:
    """The subjects so far. Takes keep the subject that they were first given, whatever is added or removed later.

    Args:
        distances: Each known subject's rigid distances, in millimetres. New subjects are added to it.
        earlier: The subject that each recording was given in earlier runs. This run's are added to it.
        progress: Hears of a take that looks unlike the subject that the user or the folder names.
    """

    def __init__(self, distances: dict[str, dict[str, float]], earlier: dict[str, str], progress: Progress) -> None:
        self.distances = distances
        self.assigned = earlier
        self._progress = progress
        self._ranges: dict[str, dict[str, tuple[float, float]]] = {}

    def names_for(self, source: Source, survey: Survey) -> list[str]:
        """The subject of each person in a take. New ones join the roster."""
        is_alone = len(survey.people) == 1
        folder = source.folder_subject if is_alone else None
        recording = survey.digests.get("markers") or (source.origin if source.detected else survey.digests["keypoints"])
        names: list[str] = []
        for person in survey.people:
            # Also remembered without its folder, for when the file is given by itself.
            file_key = f"{recording} {person.prefix} "
            key = file_key + (folder or "")
            given_name = source.subject if is_alone else None
            if source.people_named:
                given_name = person.prefix
            earlier = self.assigned.get(key, "")
            if given_name:
                name = file_name(given_name)
                self._warn_if_unlike(name, source, person)
            elif earlier in self.distances and earlier not in names:
                name = earlier
            else:
                suggested = file_name(folder or person.prefix or "subject")
                name = self._recognise(suggested, person, trusted=bool(folder), taken=names)
                if name not in self.distances and suggested in self.distances and suggested not in names:
                    self._explain_new_subject(name, suggested, source, person)
            self.assigned[key] = name
            self.assigned[file_key] = name
            self.distances[name] = self.distances.get(name) or person.rigid_distances_mm
            self._ranges.setdefault(name, person.rigid_ranges_mm)
            names.append(name)
        return names

    def _warn_if_unlike(self, name: str, source: Source, person: SurveyedPerson) -> None:
        difference = difference_mm(self.distances.get(name, {}), person.rigid_distances_mm)
        if difference is not None and not self._is_alike(name, person, difference):
            self._progress.note(
                f"{source.name} is fitted as {name}, as asked, but its markers' spacing differs by {difference:.0f} mm."
                " It looks like another person, or markers put on again."
            )

    def _is_alike(self, name: str, person: SurveyedPerson, difference: float) -> bool:
        ranges = self._ranges.get(name) or {pair: (mm, mm) for pair, mm in self.distances[name].items()}
        is_in_reach = difference <= SAME_IN_MOTION_MM and ranges_meet(ranges, person.rigid_ranges_mm)
        return difference <= SAME_PERSON_MM or is_in_reach

    def _explain_new_subject(self, name: str, suggested: str, source: Source, person: SurveyedPerson) -> None:
        difference = difference_mm(self.distances[suggested], person.rigid_distances_mm)
        reason = "they share too few markers to compare"
        if difference is not None:
            reason = f"their markers' spacing differs by {difference:.0f} mm, as after they are put on again"
        self._progress.note(
            f"{source.name} is fitted as {name} and not as {suggested}, since {reason}. "
            f"If they are one, give --subject {suggested}."
        )

    def _recognise(self, suggested: str, person: SurveyedPerson, trusted: bool, taken: list[str]) -> str:
        """Of the subjects named `suggested`, `suggested_2` and so on, the one who is like this person, or a new one.

        With no markers to compare, only a name that is `trusted`, as the folder tree's is, can join two takes.
        """
        family = [
            name
            for name in self.distances
            if re.fullmatch(re.escape(suggested) + r"(_\d+)?", name) and name not in taken
        ]
        differences = {name: difference_mm(self.distances[name], person.rigid_distances_mm) for name in family}
        alike = {name: mm for name, mm in differences.items() if mm is not None and self._is_alike(name, person, mm)}
        if alike:
            return min(alike, key=alike.__getitem__)
        if trusted and suggested in family and not (self.distances[suggested] and person.rigid_distances_mm):
            return suggested
        # Names that differ only in case would be one file on some disks.
        used = {name.casefold() for name in self.distances}
        numbered = (suggested if number == 1 else f"{suggested}_{number}" for number in count(1))
        return next(name for name in numbered if name.casefold() not in used)
