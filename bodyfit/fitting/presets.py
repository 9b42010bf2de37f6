"""From settings to a list of terms."""

from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from bodyfit.capture.errors import InputError
from bodyfit.capture.settings import Settings
from bodyfit.capture.terms import PRESETS
from bodyfit.fitting.term import Term


def default_terms(preset: str = "default") -> list[Term]:
    """A new list of the built-in terms, to add to or change and give to `track` or `Tracker`.

    Args:
        preset: "default", or "paper" for the loss of the Fit3D paper.
    """
    entries = (entry.split(".") for entry in PRESETS[Settings.checked({"preset": preset}).preset])
    return [getattr(import_module(f"bodyfit.fitting.terms.{module}"), kind)() for module, kind in entries]


def describe_terms(terms: Sequence[Term], frame_count: int) -> dict[str, dict[str, Any]]:
    """What a fit records of the terms that a caller gave. Raises `InputError` if they don't suit so many frames."""
    by_name = terms_of(Settings(), terms)
    for term in by_name.values():
        term.check_data_length(frame_count)
    return {
        name: {"class": f"{type(term).__module__}.{type(term).__qualname__}", "weight": float(term.weight)}
        for name, term in by_name.items()
    }


def terms_of(settings: Settings, terms: Sequence[Term] | None = None) -> dict[str, Term]:
    """The given terms, or else the preset's, by name and with their weights multiplied by the lambdas.

    A second term of one name is called `name_2`, and so on.
    """
    by_name = {}
    counts = Counter[str]()
    for term in default_terms(settings.preset) if terms is None else terms:
        if not isinstance(term, Term):
            raise InputError(f"`terms` holds {term!r}. Give instances of subclasses of `bodyfit.Term`.")
        name = term.name or type(term).__name__
        if not 0 <= term.weight < np.inf:
            raise InputError(f"The weight of {name} is {term.weight}. It must be 0, which is off, or more.")
        counts[name] += 1
        key = name if counts[name] == 1 else f"{name}_{counts[name]}"
        by_name[key] = term.changed(weight=term.weight * settings.lambda_of(name))
    return by_name
