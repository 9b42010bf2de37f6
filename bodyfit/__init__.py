"""Fit a full body mesh with fingers to optical markers, calibrated video and body scans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0.dev0"

_HOMES = {
    "biomechanics.angles": "joint_angles",
    "biomechanics.gait": "GaitEvent gait_events",
    "body.fit": "Fit",
    "capture.errors": "BodyfitError FitError InputError",
    "capture.fit": "Status",
    "capture.subject": "Subject",
    "commands.benchmark": "make_benchmark",
    "commands.calibrate": "calibrate",
    "commands.clean": "clean",
    "commands.compare": "compare",
    "commands.convert": "convert",
    "commands.dataset": "make_dataset",
    "commands.detect": "detect",
    "commands.evaluate": "evaluate",
    "commands.export": "export",
    "commands.fit": "fit fit_session",
    "commands.files": "load read_subject read_take write_subject",
    "commands.release": "make_release",
    "commands.render": "picture",
    "commands.report": "write_report",
    "commands.review": "review",
    "commands.serve": "add_team remove_team serve",
    "commands.shape": "shape",
    "commands.simulate": "simulate",
    "commands.train_prior": "train_prior",
    "detection.detector": "Detector",
    "fitting.presets": "default_terms",
    "fitting.robust": "Cauchy Squared",
    "fitting.term": "SiteTerm Term",
    "geometry.projection": "Cameras",
    "pipeline.live": "LiveFrame Tracker",
    "pipeline.subject": "fit_subject",
    "pipeline.take": "Take",
    "pipeline.track": "track",
}
__all__ = [name for names in _HOMES.values() for name in names.split()]

if TYPE_CHECKING:
    from bodyfit.biomechanics.angles import joint_angles  # noqa: F401
    from bodyfit.biomechanics.gait import GaitEvent, gait_events  # noqa: F401
    from bodyfit.body.fit import Fit  # noqa: F401
    from bodyfit.capture.errors import BodyfitError, FitError, InputError  # noqa: F401
    from bodyfit.capture.fit import Status  # noqa: F401
    from bodyfit.capture.subject import Subject  # noqa: F401
    from bodyfit.commands.benchmark import make_benchmark  # noqa: F401
    from bodyfit.commands.calibrate import calibrate  # noqa: F401
    from bodyfit.commands.clean import clean  # noqa: F401
    from bodyfit.commands.compare import compare  # noqa: F401
    from bodyfit.commands.convert import convert  # noqa: F401
    from bodyfit.commands.dataset import make_dataset  # noqa: F401
    from bodyfit.commands.detect import detect  # noqa: F401
    from bodyfit.commands.evaluate import evaluate  # noqa: F401
    from bodyfit.commands.export import export  # noqa: F401
    from bodyfit.commands.files import load, read_subject, read_take, write_subject  # noqa: F401
    from bodyfit.commands.fit import fit, fit_session  # noqa: F401
    from bodyfit.commands.release import make_release  # noqa: F401
    from bodyfit.commands.render import picture  # noqa: F401
    from bodyfit.commands.report import write_report  # noqa: F401
    from bodyfit.commands.review import review  # noqa: F401
    from bodyfit.commands.serve import add_team, remove_team, serve  # noqa: F401
    from bodyfit.commands.shape import shape  # noqa: F401
    from bodyfit.commands.simulate import simulate  # noqa: F401
    from bodyfit.commands.train_prior import train_prior  # noqa: F401
    from bodyfit.detection.detector import Detector  # noqa: F401
    from bodyfit.fitting.presets import default_terms  # noqa: F401
    from bodyfit.fitting.robust import Cauchy, Squared  # noqa: F401
    from bodyfit.fitting.term import SiteTerm, Term  # noqa: F401
    from bodyfit.geometry.projection import Cameras  # noqa: F401
    from bodyfit.pipeline.live import LiveFrame, Tracker  # noqa: F401
    from bodyfit.pipeline.subject import fit_subject  # noqa: F401
    from bodyfit.pipeline.take import Take  # noqa: F401
    from bodyfit.pipeline.track import track  # noqa: F401


def __getattr__(name: str) -> Any:
    """On first use, so that `bodyfit --help` imports next to nothing."""
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"bodyfit.{home}"), name)
    raise AttributeError(f"module 'bodyfit' has no attribute {name!r}")
