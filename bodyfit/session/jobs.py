"""One fit to be made, and the key by which it is known."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from bodyfit import __version__
from bodyfit.body.model import ASSETS, body_of
from bodyfit.capture.errors import InputError
from bodyfit.capture.settings import TERMS, Settings
from bodyfit.capture.subject import Subject
from bodyfit.io.files import digest
from bodyfit.pipeline.cleaning import Cleaning
from bodyfit.pipeline.sources import Source
from bodyfit.session.store import FitFiles
from bodyfit.session.survey import Survey, SurveyedPerson


@dataclass(frozen=True)
class Job:
    source: Source
    survey: Survey
    person: SurveyedPerson
    subject: Subject
    frames: tuple[int, int]
    schedule: dict[int, Settings]
    up_axis: str | None
    cleaning: Cleaning
    place: FitFiles
    command: list[str]
    company: tuple["Job", ...] = ()
    """Where a take has several people: each one's job by itself. They are fitted together."""

    def __len__(self) -> int:
        return self.frames[1] - self.frames[0]

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """Everything that the result depends on, and nothing else: not where the files are."""
        company = {"company": [job.key for job in self.company]} if self.company else {}
        return company | {
            "bodyfit": __version__,
            "assets": _asset_digests(),
            "inputs": self.survey.digests,
            "keypoints_as": [self.source.keypoint_set, self.source.fps],
            "prefix": self.person.prefix,
            "people": self.source.people_count,
            "frames": self.frames,
            "up_axis": self.up_axis,
            "cleaning": dict(self.cleaning)
            | {"registration": self.cleaning.registration and digest(self.cleaning.registration)},
            "schedule": [
                {"from_frame": frame, "preset": settings.preset, "solver": settings.solver}
                | {
                    "lambdas": dict.fromkeys(TERMS, 1.0) | settings.lambdas,
                    "priors": list(map(digest, settings.priors)),
                }
                for frame, settings in self.schedule.items()
            ],
            "subject": self.subject.model_dump(mode="json", include={"model", "betas", "markers", "keypoints"}),
        }

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.recipe, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def recordings(self) -> dict[str, str]:
        files = self.source.recordings
        return {os.path.relpath(path, self.place.folder): self.survey.digests[kind] for kind, path in files.items()}

    def check_replaces_its_own(self) -> None:
        """Two recordings may share a name, as two days' Trial01 do. One must not take the other's place."""
        earlier = current.recordings if (current := self.place.summary()) else {}
        if not {*earlier, *earlier.values()} & {*self.recordings, *self.recordings.values()}:
            for path in (Path(os.path.normpath(self.place.folder / name)) for name in earlier):
                if path.exists():
                    raise InputError(
                        f"{self.place.path()} is the fit of another recording, {path}. Rename {self.source.origin}, "
                        "fit it into another folder, or delete that fit."
                    )

    @property
    def record(self) -> dict[str, Any]:
        """The fit's `settings`."""
        videos = zip(self.source.videos, self.survey.video_digests, strict=True)
        return self.recipe | {
            "key": self.key,
            "corrections": self.survey.corrections,
            "command": self.command,
            "model_file": body_of(self.subject.model).source,
            "subject": self.subject.model_dump(mode="json", exclude_none=True),
            "paths": {kind: str(path) for kind, path in self.source.data_files.items()},
            "videos": [{"path": str(path), "sha256": sha256} for path, sha256 in videos],
        }


@cache
def _asset_digests() -> dict[str, str]:
    return {path.name: digest(path) for path in sorted(ASSETS.glob("*.npz"))}
