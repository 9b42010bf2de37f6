"""A reimplementation of MoSh++ on bodyfit's body. It shares no code with MoSh++.

Stage I, `calibrate`, finds the shape and the markers' places on twelve frames. Stage II, `track`, then solves each
frame from the one before. Both use the published weights unless they are given others.
"""

from bodyfit.baselines.mosh.calibration import calibrate, calibrate_in, marker_layout
from bodyfit.baselines.mosh.model import Calibration, ShapeSpace, Weights
from bodyfit.baselines.mosh.tracking import NAME, track

__all__ = ["NAME", "Calibration", "ShapeSpace", "Weights", "calibrate", "calibrate_in", "marker_layout", "track"]
