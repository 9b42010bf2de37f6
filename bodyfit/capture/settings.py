"""What a user can set about the loss and its solver."""

import difflib
from collections.abc import Iterable
from typing import Literal

from pydantic import field_validator

from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Record

TERMS = ("markers", "keypoints", "collision", "body_prior", "hand_prior", "temporal")

PAPER_LAMBDAS = {
    "markers": 2e6,  # per m²: 53 markers with 5 mm of noise
    "keypoints": 10.0,  # per px²: 300 keypoints with 5.5 px of noise
    "collision": 1e4,  # per m²
    "body_prior": 1.0,
    "hand_prior": 1.0,
    "temporal": 30.0,  # per unit of 6D rotation squared, and per m²
}
LARGEST_LAMBDA_RATIO = 1e6
"""Beyond this multiple of its default, a term swamps the others in float32."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    valid = list(valid)
    hint = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, valid, 1))
    listing = f" Choose from {', '.join(valid)}." if len(valid) <= 16 else ""
    return InputError(f"There is no {kind} called {name!r}.{hint}{listing}")


class Settings(Record):
    preset: Literal["default", "paper"] = "default"
    solver: Literal["fast", "reference"] = "fast"
    lambdas: dict[str, float] = {}
    """Those that differ from the preset's."""

    @field_validator("lambdas")
    @classmethod
    def _known_terms(cls, lambdas: dict[str, float]) -> dict[str, float]:
        for name, value in lambdas.items():
            if name not in TERMS:
                raise unknown("lambda", name, TERMS)
            if value < 0:
                raise InputError(f"Lambda {name} is {value:g}. It can't be negative; 0 turns the term off.")
        return lambdas

    def model_post_init(self, _: object) -> None:
        for name, value in self.lambdas.items():
            if value > (largest := LARGEST_LAMBDA_RATIO * self._default(name)):
                raise InputError(f"Lambda {name} is {value:g}. The most that can be solved is {largest:g}.")

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    def weight(self, term: str) -> float:
        return self.lambdas.get(term, self._default(term))

    def _default(self, term: str) -> float:
        return PAPER_LAMBDAS[term] if self.paper else 1.0
