"""What `benchmark`, `dataset` and `release` share: the split of the subjects, and going through a folder's takes."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bodyfit.body.fit import Fit
from bodyfit.body.model import Body
from bodyfit.calibration.models.conversion import MOST_BETAS
from bodyfit.capture.errors import unknown
from bodyfit.commands.export import to_model
from bodyfit.io.benchmark_files import Split
from bodyfit.session.saved import SavedFit

TEST_SHARE = 3 / 11
"""Of the subjects, as in Fit3D."""


def draw_split(subjects: Collection[str], test: Collection[str], seed: int) -> Split:
    """The subjects under "train" and "test". Unless `test` names some, they are drawn at random.

    Raises:
        InputError: A test subject is not among the subjects.
    """
    names = sorted(subjects)
    for name in set(test) - set(names):
        raise unknown("subject", name, names)
    drawn = np.random.default_rng(seed).permutation(names)[: max(1, round(TEST_SHARE * len(names)))]
    chosen = sorted(set(test) or drawn.tolist())
    return {"train": [name for name in names if name not in chosen], "test": chosen}


def is_for_training(people: Sequence[SavedFit], split: Split) -> bool:
    """Whether everyone in a recording is a training subject. One whom the split does not name may be a test subject."""
    return all(saved.place.subject in split["train"] for saved in people)


def recordings_of(fits: Sequence[SavedFit]) -> Iterator[list[SavedFit]]:
    """For each recording that any of these fits is of: that fit, and then everyone else's in it.

    They are opened afresh, so that what was read of one recording is let go before the next.
    """
    done = set[str]()
    for listed in fits:
        if listed.name not in done:
            first = SavedFit(listed.path)
            people = [first, *first.company]
            done.update(saved.name for saved in people)
            yield people


def in_model(fit: Fit, body: Body, most_betas: int | None = None) -> Fit:
    """A fit in this body model. One that is in it already, and has few enough betas, keeps its subject's detail."""
    if fit.model == body.identity:
        return to_model(fit, fit.body, most_betas or len(fit.betas))
    return to_model(fit, body, most_betas or MOST_BETAS)
