"""One fit under review: what was found in it, what reviewers decided, and so which of its frames pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import Status
from bodyfit.cleanup.trajectories import runs_of
from bodyfit.evaluation.assessment import Assessment
from bodyfit.evaluation.findings import Finding
from bodyfit.session.assessing import assessment_of
from bodyfit.session.reviews import Mark, read_marks
from bodyfit.session.saved import SavedFit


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
    def assessment(self) -> Assessment:
        """What was found in the fit, before any review. It is worked out once, and kept on disk."""
        return assessment_of(self.saved)

    @property
    def findings(self) -> list[Finding]:
        """The stretches that look wrong, worst first, and then those that were repaired."""
        return self.assessment.findings

    @cached_property
    def open_findings(self) -> list[Finding]:
        """Those that still ask for a look: neither repaired nor judged."""
        return [finding for finding in self.findings if not (finding.repaired or self.verdict_on(finding))]

    @cached_property
    def likely_errors(self) -> Float[np.ndarray, " T"]:
        """Metres by which the worst joint of each frame is likely to be off. Zero in frames that were judged."""
        excused = [finding for finding in self.findings if not finding.repaired and self.verdict_on(finding)]
        return np.where(self.accepted | self.rejected, 0, self.assessment.likely_errors(self.open_findings, excused))

    @cached_property
    def score(self) -> float:
        """What takes are ranked by: the likely error in millimetres, in the worst quarter second not yet judged."""
        return 1000 * self.assessment.at_worst(self.likely_errors)

    @property
    def suspect_seconds(self) -> float:
        """The time in `open_findings` that no mark covers."""
        suspect = np.zeros(len(self.rejected), bool)
        for finding in self.open_findings:
            suspect[finding.first : finding.last] = True
        return np.count_nonzero(suspect & ~self.accepted & ~self.rejected) / self.assessment.fps

    @property
    def standing(self) -> str:
        """The take's `verdict`, or "partly rejected" if only some of its frames are."""
        if self.rejected.any():
            return "rejected" if self.rejected.all() else "partly rejected"
        return self.verdict

    def mark_on(self, finding: Finding) -> Mark | None:
        """The mark that is about this finding alone, if there is one."""
        return self._marks_by_finding.get((self.frames_of(finding), finding.name))

    @cached_property
    def _marks_by_finding(self) -> dict[tuple, Mark]:
        return {(mark.frames, mark.finding): mark for mark in self.marks}

    def verdict_on(self, finding: Finding) -> str:
        """ "accepted", "rejected" or blank: by its own mark, or else by marks that cover all its frames."""
        rows = slice(finding.first, finding.last)
        if self.rejected[rows].all():
            return "rejected"
        own = self.mark_on(finding)
        if own and own.verdict == "accepted":
            return "accepted"
        if (self.accepted[rows] | self.rejected[rows]).all():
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
        if not rows:
            first, last = saved.summary.frames
            raise InputError(f"The frames {frames} are not in {saved.name}, which has {first}:{last}. Check them.")
        if mark.verdict != "cleared" or finding:
            return [mark]
        marks = [mark]
        for other in self.marks:
            theirs = self._rows(other)
            if theirs and theirs[0] in rows and theirs[-1] in rows:
                marks.append(other.changed(verdict="cleared"))
        return marks

    def _rows(self, mark: Mark) -> range:
        first, last = self.saved.summary.frames
        start, stop = mark.frames or (0, None)
        return range(max(start, first) - first, min(stop or last, last) - first)

    def _marked(self, verdict: str, with_findings: bool = False) -> Bool[np.ndarray, " T"]:
        marked = np.zeros(self.saved.summary.quality.frames, bool)
        for mark in self.marks:
            if mark.verdict == verdict and mark.frames and (with_findings or not mark.finding):
                rows = self._rows(mark)
                marked[rows.start : rows.start + len(rows)] = True
        return marked


def worst_first(reviews: Iterable[Review]) -> list[Review]:
    """The one ranking of takes, which the terminal, the report and the viewer all show."""
    return sorted(reviews, key=lambda review: (-review.score, review.saved.name))
