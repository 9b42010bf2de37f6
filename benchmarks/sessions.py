"""Whole commands, start-up included: long takes, and a session the size of Fit3D's.

`--long` adds an hour-long take, and the session on one core.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, print_table
from timing import command_cost

import bodyfit
from bodyfit.capture.take import Markers
from bodyfit.io.c3d import read_c3d, write_c3d

LONG = "--long" in sys.argv


def measured(name, *words, cores=2, frames=None):
    seconds, peak = command_cost(words, root / "compiled", cores)
    speed = f"{frames / seconds:,.0f}" if frames else ""
    rows.append({"": name, "seconds": f"{seconds:.2f}", "frames/s": speed, "GB": f"{peak:.1f}" if peak else ""})
    print(rows[-1], file=sys.stderr)
    return seconds


def long_take(minutes):
    """A real take, played forward and backward for that long."""
    file = read_c3d(DATA / "markers/hdm05/HDM_bd_05-01_01_120.c3d")
    there = np.arange(len(file.markers.positions))
    frames = np.resize(np.r_[there, there[-2:0:-1]], round(minutes * 60 * file.fps))
    path = root / f"{minutes}_minutes.c3d"
    write_c3d(path, Markers(file.markers.labels, file.markers.positions[frames] / 1000), file.fps)
    return path, len(frames)


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    rows = []
    measured("`--help`", "--help")
    if DATA.is_dir():
        command_cost(["fit", DATA / "markers/hdm05/HDM_bd_05-01_01_120.c3d", "-o", root / "first"], root / "compiled")
        for minutes in (6, 60) if LONG else (6,):
            path, count = long_take(minutes)
            measured(f"one take of {minutes} minutes at 120 Hz", "fit", path, "-o", root / path.stem, frames=count)
    session = root / "session"
    count = 3 * 47 * 22 * 50
    bodyfit.simulate(session, subjects=3, takes=47, seconds=22, seed=2027)
    measured(
        "one take of 22 s with four views, the first time",
        "fit",
        session / "s01/squat_01",
        "-o",
        root / "one",
        frames=1100,
    )
    name = f"141 takes, {count:,} frames"
    two = measured(f"{name}, two cores", "fit", session, "-o", root / "two cores", frames=count)
    if LONG:
        one = measured(f"{name}, one core", "fit", session, "-o", root / "one core", cores=1, frames=count)
        print(f"Two workers are {one / two:.2f} times as fast as one.")
    measured("the same again, with nothing to do", "fit", session, "-o", root / "two cores")
    print_table("Whole commands", rows)
