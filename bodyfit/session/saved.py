"""A fit in an output folder, with what was kept beside it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from bodyfit.body.fit import Fit
from bodyfit.capture.edits import Edit, parsed
from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import Take, no_markers
from bodyfit.io.fit_npz import read_fit
from bodyfit.io.take_npz import read_take
from bodyfit.session.store import Place, Summary

FIT_SUFFIX = ".fit.npz"


@dataclass(frozen=True)
class Saved:
    path: Path

    @property
    def place(self) -> Place:
        return Place(self.path.parent, self.path.name.removesuffix(FIT_SUFFIX))

    @property
    def name(self) -> str:
        """As --only takes it."""
        return f"{self.place.subject}/{self.path.parent.name}"

    @cached_property
    def fit(self) -> Fit:
        return read_fit(self.path)

    @cached_property
    def take(self) -> Take:
        """With no data, if the fit was copied away from its own."""
        beside, fit = self.place.path(".take.npz"), self.fit
        return (
            read_take(beside)
            if beside.exists()
            else Take(self.path.name, fit.fps, fit.first_frame, no_markers(len(fit)))
        )

    @cached_property
    def record(self) -> dict[str, Any]:
        return json.loads(self.fit.settings)

    @cached_property
    def subject(self) -> Subject:
        """As it was used."""
        return Subject.checked(self.record["subject"])

    @cached_property
    def summary(self) -> Summary:
        if (summary := self.place.summary()) is None:
            raise InputError(f"{self.path}: the files that belong beside it are missing. Run `bodyfit fit` again.")
        return summary

    @property
    def first_row(self) -> int:
        """The take's frame that the fit begins with."""
        return self.record.get("frames", [0])[0]

    def edits(self, kind: Literal["given", "found", "moves"]) -> list[Edit]:
        """See `session.cleaning.Cleaned`."""
        return list(filter(None, map(parsed, self.record.get("edits", {}).get(kind, ()))))


def saved_in(out: Path) -> list[Saved]:
    """The current fits."""
    found = [Saved(path) for path in sorted(out.glob(f"*/*{FIT_SUFFIX}"))]
    if not found:
        raise InputError(f"{out}: it holds no fits. Give the folder that `bodyfit fit -o` wrote to.")
    return found
