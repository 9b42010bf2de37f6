"""One fit to be made, and the key by which the output folder knows it."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bodyfit.capture.errors import InputError
from bodyfit.pipeline.recipe import Recipe
from bodyfit.pipeline.sources import Source
from bodyfit.session.store import FitFiles, Summary
from bodyfit.session.survey import Survey


@dataclass(frozen=True)
class Job:
    """One person in one take, with their recipe and where the fit is to go."""

    source: Source
    survey: Survey
    recipe: Recipe
    files: FitFiles
    command: list[str]
    """The arguments of `bodyfit fit` that name the take again."""
    company: tuple["Job", ...] = ()
    """Where a take has several people: each one's job by itself. They are fitted together."""

    def __len__(self) -> int:
        return len(self.recipe)

    @property
    def subject_name(self) -> str:
        return self.recipe.subject.name

    @cached_property
    def key(self) -> str:
        """A hash of everything that the result depends on, and nothing else: not where the files are."""
        identity = self._input_identity() | self.recipe.identity()
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def recordings(self) -> dict[str, str]:
        """The hashes of the marker and keypoint files, by their paths from the fit's folder."""
        files = self.source.recordings
        return {os.path.relpath(path, self.files.folder): self.survey.digests[kind] for kind, path in files.items()}

    def record(self) -> dict[str, Any]:
        """What the fit's `settings` say, apart from the edits."""
        videos = zip(self.source.videos, self.survey.video_digests, strict=True)
        provenance = {
            "key": self.key,
            "corrections": self.survey.corrections,
            "command": self.command,
            "paths": {kind: str(path) for kind, path in self.source.data_files.items()},
            "videos": [{"path": str(path), "sha256": sha256} for path, sha256 in videos],
        }
        return self._input_identity() | self.recipe.record() | provenance

    def check_may_replace(self, current: Summary | None) -> None:
        """Refuse to replace the fit of another recording. Two may share a name, as two days' Trial01 do."""
        earlier = current.recordings if current else {}
        if {*earlier, *earlier.values()} & {*self.recordings, *self.recordings.values()}:
            return
        for name in earlier:
            path = Path(os.path.normpath(self.files.folder / name))
            if path.exists():
                raise InputError(
                    f"{self.files.path()} is the fit of another recording, {path}. Rename {self.source.origin}, "
                    "fit it into another folder, or delete that fit."
                )

    def _input_identity(self) -> dict[str, Any]:
        company = {"company": [job.key for job in self.company]} if self.company else {}
        return company | {
            "inputs": self.survey.digests,
            "keypoints_as": [self.source.keypoint_set, self.source.fps],
            "people": self.source.people_count,
        }
