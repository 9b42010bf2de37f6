"""Settings in layers: defaults, session, subject, take, and what earlier commands asked for. Later ones win."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from bodyfit.capture.edits import parsed
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.fit import UP_AXES
from bodyfit.capture.records import Record
from bodyfit.capture.settings import Lambdas, Preset, Settings, Solver
from bodyfit.capture.wording import folded
from bodyfit.pipeline.cleaning import Cleaning


def _frame_range(value: Any) -> Any:
    if isinstance(value, slice | range) and value.step in (None, 1):
        value = (value.start or 0, value.stop)
    elif not (isinstance(value, tuple | list) and len(value) == 2):
        first, colon, last = (part.strip() for part in str(value).partition(":"))
        if not (colon and (first or "0").isdecimal() and (last or "0").isdecimal()):
            raise InputError(f"{value!r} is not a range of frames. Write A:B, counting from 0 and leaving B out.")
        value = (int(first or 0), int(last) if last else None)
    if value[0] < 0 or (value[1] is not None and value[1] <= value[0]):
        raise InputError(f"{value[0]}:{value[1]} holds no frames. Write A:B, counting from 0 and leaving B out.")
    return value


def _up_axis(value: Any) -> str:
    axis = str(value).strip().lower()
    axis = axis if axis.startswith(("+", "-")) else f"+{axis}"
    if axis not in UP_AXES:
        raise unknown("axis", str(value), UP_AXES)
    return axis


Rate = Annotated[float, Field(gt=0, lt=1e5)]
DetectionRate = Annotated[float, Field(ge=0)]
"""Frames a second. Zero turns detection off."""
OneOrMore = Annotated[tuple[str, ...], BeforeValidator(lambda texts: (texts,) if isinstance(texts, str) else texts)]
FrameRange = Annotated[
    tuple[int, int | None], BeforeValidator(_frame_range), PlainSerializer(lambda span: f"{span[0]}:{span[1] or ''}")
]


class Layer(Record):
    preset: Preset | None = None
    solver: Solver | None = None
    lambdas: Lambdas = {}
    priors: tuple[Path, ...] | None = None
    up_axis: Annotated[str, BeforeValidator(_up_axis)] | None = None
    edit: Annotated[OneOrMore, AfterValidator(lambda lines: tuple(map(str, filter(None, map(parsed, lines)))))] = ()
    """Lines of an edit list. Those of all the layers apply, in order."""
    repair: bool | None = None
    registration: Path | None = None
    """A marker file, such as a T-pose, that shows where the markers now sit."""

    def over(self, settings: Settings) -> Settings:
        lambdas = {name: value for name, value in sorted((settings.lambdas | self.lambdas).items()) if value != 1}
        priors = settings.priors if self.priors is None else self.priors
        return Settings(
            preset=self.preset or settings.preset, solver=self.solver or settings.solver, lambdas=lambdas, priors=priors
        )

    def __str__(self) -> str:
        fields = self.model_dump(mode="json", exclude_defaults=True, include={*Layer.model_fields, "frames"})
        edits = fields.pop("edit", [])
        return " ".join([*(f"{key}={value}" for key, value in (fields.pop("lambdas", {}) | fields).items()), *edits])


class Override(Layer):
    """A layer for the takes that match a glob, or for some of their frames."""

    takes: OneOrMore = ("*",)
    frames: FrameRange | None = None


class KeptOverrides(Record):
    """What commands have asked for, by `subject/take`, oldest first."""

    format_version: Literal[1] = 1
    detection_rate: DetectionRate | None = None
    takes: dict[str, tuple[Override, ...]] = {}
    files: dict[str, dict[Literal["edits", "layout"], Path]] = {}
    """By the recording that they were given for."""


def matches(globs: Sequence[str], subject: str, take: str) -> bool:
    """By the take's name, or by `subject/take`, in any letter case."""
    names = (folded(take), folded(f"{subject}/{take}"))
    return any(glob in names or fnmatchcase(names["/" in glob], glob) for glob in map(folded, globs))


def no_such_take(globs: Sequence[str], takes: Iterable[str], subjects: Iterable[str]) -> InputError:
    return unknown("take", " or ".join(globs), [*sorted(set(takes)), *(f"{name}/*" for name in sorted(set(subjects)))])


def cleaning_of(layers: Sequence[Layer]) -> Cleaning:
    """The edits of all the layers in order, and the last word of any on repair and registration."""
    chosen: dict[str, Any] = {}
    for layer in layers:
        chosen |= layer.model_dump(include={"repair", "registration"}, exclude_none=True)
    return Cleaning(edits=tuple(line for layer in layers for line in layer.edit), **chosen)


def schedule_of(layers: Sequence[Layer], first: int, last: int) -> dict[int, Settings]:
    """The settings from each frame at which they change, between `first`, which counts as 0, and `last`."""
    spans = [(isinstance(layer, Override) and layer.frames) or (0, None) for layer in layers]
    edges = {first} | {edge for span in spans for edge in span if edge is not None and first < edge < last}
    schedule: dict[int, Settings] = {}
    for edge in sorted(edges):
        settings = Settings()
        for layer, (start, stop) in zip(layers, spans, strict=True):
            if start <= edge < (stop or last):
                settings = layer.over(settings)
        if not schedule or settings != next(reversed(schedule.values())):
            schedule[edge - first] = settings
    return schedule
