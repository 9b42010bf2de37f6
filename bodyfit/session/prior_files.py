"""The shipped priors, with the user's own in their place."""

from pathlib import Path
from typing import TYPE_CHECKING

from bodyfit.io.files import read_arrays, reading

if TYPE_CHECKING:
    from bodyfit.priors.prior import Priors


def priors_with(files: tuple[Path, ...]) -> "Priors":
    from bodyfit.priors.prior import default_priors, prior_from_arrays  # Imports JAX.

    priors = default_priors()
    for path in files:
        with reading(path, "a prior", "Give a file that `bodyfit train-prior` wrote."):
            prior = prior_from_arrays(read_arrays(path))
        priors = priors._replace(**{prior.kind: prior})
    return priors
