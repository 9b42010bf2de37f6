"""A fit in an output folder, with what was kept beside it."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from bodyfit.body.fit import Fit
from bodyfit.body.placement import BoundSites, bind_subject
from bodyfit.capture.edits import Edit
from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import Status
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import TakeData, no_markers
from bodyfit.geometry.meshes import Mesh
from bodyfit.io.files import file_name, visible_paths
from bodyfit.io.stored_edits import edits_in_table
from bodyfit.io.take_npz import read_stored_take
from bodyfit.pipeline.bodies import open_fit
from bodyfit.session.origins import Origins
from bodyfit.session.store import FitFiles, Store, Summary

FIT_SUFFIX = ".fit.npz"


@dataclass(frozen=True)
class SavedFit:
    """A `.fit.npz` file, and what lies beside it. Each part is read when it is first used."""

    path: Path

    @property
    def place(self) -> FitFiles:
        """Where its three files are."""
        return FitFiles(self.path.parent, self.path.name.removesuffix(FIT_SUFFIX))

    @property
    def name(self) -> str:
        """As `subject/take`, which --only takes."""
        return f"{self.place.subject}/{self._take_folder.name}"

    @property
    def out(self) -> Path:
        """The output folder that it is in, as a current fit or as a version."""
        return self._take_folder.parent

    @property
    def _take_folder(self) -> Path:
        folder = Path(os.path.normpath(self.path.absolute())).parent
        is_version = len(folder.parents) > 3 and folder.parents[1].name == "versions"
        return folder.parents[2] if is_version else folder

    @cached_property
    def fault(self) -> str | None:
        """Why `bodyfit fit` called this fit failed, if it did."""
        summary = self.place.summary()
        return summary.quality.fault if summary else None

    @property
    def schedule(self) -> dict[int, Settings]:
        """The solver's settings from each frame at which they change, but with the shipped priors."""
        return {
            step["from_frame"]: Settings(
                preset=step["preset"],
                solver=step["solver"],
                lambdas={name: value for name, value in step["lambdas"].items() if value != 1},
            )
            for step in self.record.get("schedule", ())
        }

    @cached_property
    def fit(self) -> Fit:
        return open_fit(self.path)

    @cached_property
    def take(self) -> TakeData:
        """The data that it was fitted to. They are empty if the fit was copied away from them."""
        beside = self.place.path(".take.npz")
        fit = self.fit
        if not beside.exists():
            return TakeData(self.path.name, fit.fps, fit.first_frame, no_markers(len(fit)))
        take = read_stored_take(beside)
        if len(take) != len(fit):
            raise InputError(
                f"{beside}: it is not the take that {self.path.name} was fitted to. Delete it, and fit again."
            )
        return take

    @cached_property
    def record(self) -> dict[str, Any]:
        """The fit's `settings`, parsed."""
        return json.loads(self.fit.settings)

    @cached_property
    def subject(self) -> Subject:
        """The subject as they were when this was fitted."""
        if "subject" not in self.record:
            raise InputError(f"{self.path}: its `settings` name no subject. Give a fit that `bodyfit fit` wrote.")
        return Subject.checked(self.record["subject"])

    @cached_property
    def bound(self) -> BoundSites:
        """The take's markers and keypoints on the fit's body."""
        return bind_subject(self.fit.body, self.subject, self.take)

    @cached_property
    def summary(self) -> Summary:
        """Its key, frames and quality."""
        summary = self.place.summary()
        if summary is None:
            if "converted_from" in self.record:
                raise InputError(f"{self.path}: a converted fit has no recording beside it. Use the original.")
            raise InputError(f"{self.path}: the files that belong beside it are missing. Run `bodyfit fit` again.")
        return summary

    @cached_property
    def company(self) -> list["SavedFit"]:
        """The others who were fitted in this take. Those who merely have a take of its name are not."""
        if "company" not in self.record:
            return []
        beside = map(SavedFit, visible_paths(self._take_folder.glob(f"*{FIT_SUFFIX}")))
        replaced = {name for name, origin in Origins.read(Store(self.out)).fits.items() if origin.replaced_by}
        others = (other for other in beside if other.name != self.name and other.name not in replaced)
        return [other for other in others if other.record.get("inputs") == self.record["inputs"]]

    def others_at(self, row: int) -> list[Mesh]:
        """The meshes of the others who are there in this row of the fit."""
        rows = ((other.fit, row + self.first_row - other.first_row) for other in self.company)
        return [Mesh(fit.vertices(its_row)[0], fit.faces) for fit, its_row in rows if is_there(fit, its_row)]

    @property
    def first_row(self) -> int:
        """The take's frame that the fit begins with."""
        return self.record.get("frames", [0])[0]

    def named_file(self, pattern: str) -> Path:
        """A path with {take} and {subject} filled in."""
        return Path(pattern.replace("{take}", self.path.parent.name).replace("{subject}", self.place.subject))

    def edits(self, kind: Literal["given", "found", "moves"]) -> list[Edit]:
        """The edits of one kind that were made before fitting. See `pipeline.cleaning.CleanedTake`."""
        return edits_in_table(self.record.get("edits", {}), kind)


def is_there(fit: Fit, row: int) -> bool:
    """Whether a fit has data in this row. Someone who has left is held where last seen, and should not be shown."""
    return 0 <= row < len(fit) and not fit.status[row] & Status.NO_DATA.value


@dataclass(frozen=True)
class UnsavedFit(SavedFit):
    """A fit in memory, for the calls that otherwise take a saved one. Its path is only a name: take/subject.fit.npz."""

    given_fit: Fit
    given_take: TakeData | None

    @staticmethod
    def of(fit: Fit, take: TakeData | None = None) -> "UnsavedFit":
        """Named for its subject and its take.

        Args:
            fit: The fit.
            take: The whole take that it is a fit of, if that is at hand.

        Raises:
            InputError: The fit is not of that take.
        """
        record = json.loads(fit.settings)
        take_name = take.name if take else Path(record.get("paths", {}).get("markers", "take")).stem.strip("<>")
        subject_name = record.get("subject", {}).get("name", "subject")
        if take:
            first = record.get("frames", [0])[0]
            take = take.at(slice(first, first + len(fit)))
            if len(take) != len(fit) or take.fps != fit.fps:
                raise InputError(f"The fit is not of {take.name}, whose length or frame rate differs. Check `take`.")
            take = replace(take, markers=take.markers.select(tuple(fit.marker_labels.tolist())))
        return UnsavedFit(Path(file_name(take_name), file_name(subject_name) + FIT_SUFFIX), fit, take)

    @cached_property
    def fit(self) -> Fit:
        return self.given_fit

    @cached_property
    def take(self) -> TakeData:
        fit = self.fit
        return self.given_take or TakeData(self.path.parent.name, fit.fps, fit.first_frame, no_markers(len(fit)))

    @cached_property
    def company(self) -> list[SavedFit]:
        return []
