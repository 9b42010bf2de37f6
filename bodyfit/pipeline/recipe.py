"""What one person's fit of one take is made from, apart from the data themselves."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from bodyfit import __version__
from bodyfit.body.model import ASSETS, body_of
from bodyfit.capture.errors import InputError
from bodyfit.capture.extras import import_extra
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Subject
from bodyfit.capture.take import FEWEST_POINTS
from bodyfit.capture.terms import SILHOUETTE, TERMS
from bodyfit.io.files import digest
from bodyfit.pipeline.options import Cleaning, Layer, cleaning_of, schedule_of


@dataclass(frozen=True)
class Recipe:
    """A subject, which person of the recording they are, and the options for cleaning and solving."""

    subject: Subject
    prefix: str
    frames: tuple[int, int]
    """Of the take: the first, and the one after the last."""
    schedule: dict[int, Settings]
    up_axis: str | None
    cleaning: Cleaning

    @staticmethod
    def from_layers(subject: Subject, prefix: str, frames: tuple[int, int], layers: Sequence[Layer]) -> "Recipe":
        """With the options that these layers come to."""
        up_axis = next((layer.up_axis for layer in reversed(layers) if layer.up_axis), None)
        return Recipe(subject, prefix, frames, schedule_of(layers, *frames), up_axis, cleaning_of(layers))

    def __len__(self) -> int:
        return self.frames[1] - self.frames[0]

    def identity(self) -> dict[str, Any]:
        """As JSON: all of it that the fit's numbers depend on, with files by their hashes."""
        registration = self.cleaning.registration
        schedule = [
            {
                "from_frame": frame,
                "preset": settings.preset,
                "solver": settings.solver,
                "lambdas": {name: settings.lambda_of(name) for name in TERMS if name != SILHOUETTE},
                "priors": list(map(digest, settings.priors)),
            }
            for frame, settings in self.schedule.items()
        ]
        said = [
            name
            for name in ("detail", "doubts", "joint_error_mm", "soft_tissue_mm", "sole_mm", "floor")
            if getattr(self.subject, name)
        ]
        return {
            "bodyfit": __version__,
            "assets": _asset_digests(),
            "prefix": self.prefix,
            "frames": self.frames,
            "up_axis": self.up_axis,
            "cleaning": dict(self.cleaning) | {"registration": digest(registration) if registration else None},
            "schedule": schedule,
            "subject": self.subject.model_dump(mode="json", include={"model", "betas", "markers", "keypoints", *said}),
        }

    def record(self) -> dict[str, Any]:
        """As JSON, for the fit's `settings`: its identity, with the whole subject and where the model's file is."""
        return self.identity() | {
            "model_file": body_of(self.subject.model).source,
            "subject": self.subject.model_dump(mode="json", exclude_none=True),
        }


def check_schedule(schedule: dict[int, Settings], data_kinds: Collection[str], take_name: str) -> None:
    """Refuse lambdas that turn off every kind of data that a take has, and a solver that is not installed."""
    for settings in schedule.values():
        if settings.solver == "reference":
            import_extra("jaxopt", "reference")
        if not any(settings.lambda_of(kind) for kind in ("markers", "keypoints") if kind in data_kinds):
            raise InputError(f"The lambdas turn off all the data of {take_name}. Leave a data term on.")


def has_enough_markers(subject: Subject, labels: Sequence[str]) -> bool:
    """Whether a subject was calibrated with enough of a take's labels. A take with no labels needs none."""
    return not labels or sum(label in subject.markers for label in labels) >= FEWEST_POINTS


@cache
def _asset_digests() -> dict[str, str]:
    # The population serves only calibration, and the further shape directions are in their model's identity.
    paths = set(ASSETS.glob("*.npz")) - {ASSETS / "population.npz", ASSETS / "body_shapes.npz"}
    return {path.name: digest(path) for path in sorted(paths)}
