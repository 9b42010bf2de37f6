"""The methods that are scored, and their settings.

A rival's settings are the best that `benchmarks/tune_rivals.py` found on the tuning split. bodyfit has its defaults.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from scoreboard.cache import MEMORY, digest
from scoreboard.methods import momentum, mosh, ours
from scoreboard.recording import Failure, Recording, Result

Settings = Mapping[str, float]
BODY_SOURCES = (
    "bodyfit/assets/body*.npz",
    "bodyfit/body/*.py",
    "bodyfit/geometry/*.py",
    "bodyfit/baselines/**/*.py",
    "benchmarks/scoreboard/recording.py",
    "benchmarks/scoreboard/methods/layout.py",
)


class Method(NamedTuple):
    title: str
    run: Callable[[Recording, Settings, bool], Result]
    settings: Settings
    sources: tuple[str, ...] = ()
    """Globs of all the files that its results depend on. With none, it is run anew every time."""
    site_settings: Settings = {}
    """What is better changed where only the markers' sites are scored, and not the skin."""

    def for_sites(self) -> "Method":
        return self._replace(settings={**self.settings, **self.site_settings}, site_settings={})

    def fit(self, recording: Recording, fill_gaps: bool = True) -> Result:
        """Calibrate and track from nothing. `fill_gaps` lets the method use its own gap filler, if it has one.

        Raises:
            NotSupported: If the method can't use some of the data.
            Failure: If it refuses them or breaks down.
        """
        if not self.sources:
            return self.run(recording, self.settings, fill_gaps)
        recording = replace(recording, masks=())  # Neither rival has a use for them.
        outcome = _kept_outcome(self.run, recording, dict(self.settings), fill_gaps, digest(self.sources))
        if isinstance(outcome, Failure):
            raise outcome
        return outcome


@MEMORY.cache
def _kept_outcome(
    run: Callable[[Recording, Settings, bool], Result],
    recording: Recording,
    settings: Settings,
    fill_gaps: bool,
    source_digest: str,
) -> Result | Failure:
    try:
        return run(recording, settings, fill_gaps)
    except Failure as failure:
        return failure


METHODS = {
    "bodyfit": Method("bodyfit", ours.run, {}),
    "mosh": Method("MoSh++", mosh.run, mosh.SETTINGS, (*BODY_SOURCES, *mosh.SOURCES), {"layout": 75}),
    "momentum": Method(
        "Momentum",
        momentum.run,
        momentum.SETTINGS,
        (*BODY_SOURCES, *momentum.SOURCES),
        {"mesh_weight": 0.03, "pose_weight": 5e-5, "refine_smoothing": 0.5},
    ),
}
