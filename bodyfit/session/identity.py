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
FEWEST_PAIRS = 4


def difference_mm(first: Mapping[str, float], second: Mapping[str, float]) -> float | None:
    """None where too few pairs of markers are in both."""
    shared = [abs(distance - second[pair]) for pair, distance in first.items() if pair in second]
    return float(np.median(shared)) if len(shared) >= FEWEST_PAIRS else None


class Roster:
    """The subjects so far. Takes keep the subject that they were first given, whatever is added or removed later."""

    def __init__(self, distances: dict[str, dict[str, float]], earlier: dict[str, str], progress: Progress) -> None:
        self.distances = distances
        self.assigned = earlier
        self._progress = progress

    def names_for(self, source: Source, survey: Survey) -> list[str]:
        names: list[str] = []
        for person in survey.people:
            alone = len(survey.people) == 1
            folder = source.folder_subject if alone else None
            suggested = file_name(folder or person.prefix or "subject")
            # Also remembered without its folder, for when the file is given by itself.
            recording = (
                survey.digests.get("markers") or (source.detected and source.origin) or survey.digests["keypoints"]
            )
            alone_key = f"{recording} {person.prefix} "
            key = alone_key + (folder or "")
            told = person.prefix if source.people_named else alone and source.subject
            if told:
                name = self._as_told(file_name(told), source, person)
            elif (earlier := self.assigned.get(key, "")) in self.distances and earlier not in names:
                name = earlier
            else:
                name = self._recognised(suggested, person, trusted=bool(folder), taken=names)
            self.assigned[key] = self.assigned[alone_key] = name
            self.distances[name] = self.distances.get(name) or person.rigid_distances_mm
            names.append(name)
        return names

    def _as_told(self, name: str, source: Source, person: SurveyedPerson) -> str:
        difference = difference_mm(self.distances.get(name, {}), person.rigid_distances_mm)
        if difference is not None and difference > SAME_PERSON_MM:
            self._progress.note(
                f"{source.name} is fitted as {name}, as asked, but its markers' spacing differs by {difference:.0f} mm."
                " It looks like another person, or markers put on again."
            )
        return name

    def _recognised(self, suggested: str, person: SurveyedPerson, trusted: bool, taken: list[str]) -> str:
        """With no markers to compare, only the folder tree can join two takes."""
        family = [
            name
            for name in self.distances
            if re.fullmatch(re.escape(suggested) + r"(_\d+)?", name) and name not in taken
        ]
        differences = {name: difference_mm(self.distances[name], person.rigid_distances_mm) for name in family}
        alike = {name: mm for name, mm in differences.items() if mm is not None and mm <= SAME_PERSON_MM}
        if alike:
            return min(alike, key=alike.__getitem__)
        if trusted and suggested in family and not (self.distances[suggested] and person.rigid_distances_mm):
            return suggested
        # Names that differ only in case would be one file on some disks.
        used = {name.casefold() for name in self.distances}
        numbered = (suggested if number == 1 else f"{suggested}_{number}" for number in count(1))
        return next(name for name in numbered if name.casefold() not in used)
