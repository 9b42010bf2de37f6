"""The shipped priors, with the user's own in their place."""

from pathlib import Path
from typing import TYPE_CHECKING

from bodyfit.io.files import check_finite, check_shapes, read_arrays, reading

if TYPE_CHECKING:
    from bodyfit.priors.prior import Priors

SHAPES = {
    "mean": "D",
    "whitening": "D D",
    "to_hidden": "layers half H",
    "hidden_bias": "layers H",
    "to_shift": "layers H half",
    "mix": "layers D D",
    "mix_bias": "layers D",
    "curvature": "half half",
    "examples": "E N 3 3",
}


def load_priors(files: tuple[Path, ...]) -> "Priors":
    """The shipped pose priors, with those of these files in their place. Each file says whether it is of body or hand.

    Raises:
        InputError: One is not a prior that `train_prior` wrote.
    """
    from bodyfit.priors.prior import JOINTS_OF_KIND, default_priors, prior_from_arrays  # Imports JAX.

    priors = default_priors()
    for path in files:
        with reading(path, "a prior", "Give a file that `bodyfit train-prior` wrote."):
            arrays = read_arrays(path)
            prior = prior_from_arrays(arrays)
            check_shapes(arrays, SHAPES)
            check_finite(arrays, SHAPES)
            joints = JOINTS_OF_KIND[prior.kind]
            check_shapes(
                arrays,
                {"mean": f"{6 * joints}", "curvature": f"{3 * joints} {3 * joints}", "examples": f"E {joints} 3 3"},
            )
        priors = priors._replace(**{prior.kind: prior})
    return priors
