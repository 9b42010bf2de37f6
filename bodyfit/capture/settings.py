"""What a user can set about the loss and its solver."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.records import Record, lower_case, plain_key
from bodyfit.capture.terms import TERMS

LARGEST_LAMBDA = 1e4
"""Beyond it a term swamps the others in float32."""


def _checked_lambdas(lambdas: dict[str, float]) -> dict[str, float]:
    checked = {plain_key(name): value for name, value in lambdas.items()}
    for name, value in checked.items():
        if name not in TERMS:
            raise unknown("lambda", name, TERMS)
        if not 0 <= value <= LARGEST_LAMBDA:
            raise InputError(f"Lambda {name} is {value:g}. It must be from 0, which is off, to {LARGEST_LAMBDA:g}.")
    return checked


Lambdas = Annotated[dict[str, float], AfterValidator(_checked_lambdas)]
Preset = Annotated[Literal["default", "paper"], BeforeValidator(lower_case)]
Solver = Annotated[Literal["fast", "reference"], BeforeValidator(lower_case)]


class Settings(Record):
    preset: Preset = "default"
    solver: Solver = "fast"
    lambdas: Lambdas = {}
    """Those that are not 1."""
    priors: tuple[Path, ...] = ()
    """Files that replace the shipped priors."""

    def lambda_of(self, term: str) -> float:
        return self.lambdas.get(term, 1.0)
