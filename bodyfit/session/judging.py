"""One fit under review: what was found in it, what reviewers decided, and so which of its frames pass."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Bool
from pydantic import TypeAdapter

from bodyfit import __version__
from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import Status
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.evaluation.findings import Finding, of_repairs
from bodyfit.evaluation.inspection import inspect
from bodyfit.io.files import write_text
from bodyfit.session.reviews import Mark, read_marks
from bodyfit.session.saved import SavedFit
from bodyfit.session.store import STATE_FOLDER


@dataclass(frozen=True)
class Review:
    """A saved fit with the marks on its take. Its masks have an entry for each row of the fit."""

    saved: SavedFit
    all_marks: Sequence[Mark]
    """Those on earlier fits are among them."""

    @staticmethod
    def of(saved: SavedFit) -> "Review":
        """For one fit by itself. `Catalogue.review` reads the marks once for all of a folder's."""
        return Review(saved, [mark for mark in read_marks(saved.out) if mark.take == saved.name])

    @cached_property
    def marks(self) -> list[Mark]:
        """Those that are about this fit."""
        return [mark for mark in self.all_marks if mark.fit in ("", self.saved.summary.key)]

    @property
    def verdict(self) -> str:
        """On the whole take: "accepted", "rejected" or blank."""
        verdicts = [mark.verdict for mark in self.marks if mark.frames is None and mark.verdict != "noted"]
        return verdicts[-1] if verdicts else ""

    @cached_property
    def rejected(self) -> Bool[np.ndarray, " T"]:
        """The frames that a reviewer rejected. No fit is opened for this.

        A mark on some frames prevails over one on the whole take. Where two such marks overlap, rejection does.
        """
        with_the_take = ~self._marked("accepted") & (self.verdict == "rejected")
        return with_the_take | self._marked("rejected", with_findings=True)

    @cached_property
    def accepted(self) -> Bool[np.ndarray, " T"]:
        """The frames that a reviewer accepted, whatever was found in them."""
        return (self._marked("accepted") | (self.verdict == "accepted")) & ~self.rejected

    @cached_property
    def findings(self) -> list[Finding]:
        """The stretches that look wrong or were repaired, worst first. They are worked out once, and kept on disk."""
        path = self._findings_file()
        with suppress(OSError, ValueError):
            return TypeAdapter(list[Finding]).validate_json(path.read_bytes())
        saved = self.saved
        repairs = [*of_repairs([edit.later_by(-saved.first_row) for edit in saved.edits("found")], saved.fit)]
        findings = inspect(saved.fit, saved.subject, saved.take, repairs, None, ()).findings
        with suppress(OSError):
            write_text(path, json.dumps(findings, default=np.generic.item))
        return findings

    def verdict_on(self, finding: Finding) -> str:
        """ "accepted", "rejected" or blank: by its own mark, or else by marks that cover all its frames."""
        rows = slice(finding.first, finding.last)
        if self.rejected[rows].all():
            return "rejected"
        target = (self.frames_of(finding), finding.name)
        if any((mark.frames, mark.finding) == target and mark.verdict == "accepted" for mark in self.marks):
            return "accepted"
        if (self.accepted | self.rejected)[rows].all():
            return "partly rejected" if self.rejected[rows].any() else "accepted"
        return ""

    def passed(self, camera: str | None = None) -> Bool[np.ndarray, " T"]:
        """The frames that are fit to be ground truth.

        A frame passes if a reviewer accepted it. Otherwise it must have no status bit and lie in no finding, but for
        findings that were repaired or accepted. Rejected frames and those with no data never pass.

        Args:
            camera: For use with this camera's images, so that findings about its view count too.
        """
        status = self.saved.fit.status
        cleared = status == 0
        suspect = np.full(len(status), self.saved.fault is not None)
        for finding in self.findings:
            if finding.repaired or finding.camera not in (None, camera):
                continue
            if self.verdict_on(finding) != "accepted":
                suspect[finding.first : finding.last] = True
            elif finding.camera is None:
                cleared[finding.first : finding.last] = True
        return (self.accepted | (cleared & ~suspect)) & ~self.rejected & (status & Status.NO_DATA.value == 0)

    def frames_of(self, finding: Finding) -> tuple[int, int]:
        """A finding's span in the take's frames, which marks use."""
        first = self.saved.summary.frames[0]
        return first + finding.first, first + finding.last

    def spans(self, mask: Bool[np.ndarray, " T"]) -> list[tuple[int, int]]:
        """Each run of a mask's rows, in the take's frames."""
        offset = self.saved.summary.frames[0]
        return [(offset + first, offset + last) for first, last in runs_of(mask)]

    def new_marks(self, verdict: str, frames: object = None, note: str = "", finding: str = "") -> list[Mark]:
        """The marks that record one decision on this fit, for `add_marks`.

        Args:
            verdict: One of `Verdict`. "cleared" takes back every verdict within the frames, or the finding's.
            frames: Of the take, as "A:B". None is all of it.
            note: For people.
            finding: The name of the finding in those frames that it is about, if any.

        Raises:
            InputError: The verdict or the frames can't be used.
        """
        saved = self.saved
        fields = {"verdict": verdict, "frames": frames, "note": note, "finding": finding}
        mark = Mark.checked(fields | {"take": saved.name, "fit": saved.summary.key})
        rows = self._rows(mark)
        if not len(rows):
            first, last = saved.summary.frames
            raise InputError(f"The frames {frames} are not in {saved.name}, which has {first}:{last}. Check them.")
        if mark.verdict != "cleared" or finding:
            return [mark]
        within = [other for other in self.marks if np.isin(self._rows(other), rows).all()]
        return [mark, *(other.changed(verdict="cleared") for other in within)]

    def _rows(self, mark: Mark) -> np.ndarray:
        first, last = self.saved.summary.frames
        start, stop = mark.frames or (0, None)
        return np.arange(max(start, first), min(stop or last, last)) - first

    def _marked(self, verdict: str, with_findings: bool = False) -> Bool[np.ndarray, " T"]:
        marked = np.zeros(self.saved.summary.quality.frames, bool)
        for mark in self.marks:
            if mark.verdict == verdict and mark.frames and (with_findings or not mark.finding):
                marked[self._rows(mark)] = True
        return marked

    def _findings_file(self) -> Path:
        file = self.saved.path.stat()
        about = [__version__, self.saved.name, self.saved.summary.key, file.st_size, file.st_mtime_ns]
        key = hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]
        return self.saved.out / STATE_FOLDER / "findings" / f"{key}.json"
