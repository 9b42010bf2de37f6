"""Whole commands, start-up and compilation included: single takes, and a session the size of Fit3D's.

`--long` adds an hour-long take, and the session on one core.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from common import DATA, print_table

import bodyfit
from bodyfit.capture.take import Markers
from bodyfit.io.c3d import read_c3d, write_c3d

LONG = "--long" in sys.argv


def measured(name, *words, cores=2, frames=None):
    """Memory is the peak of all the command's processes together."""
    pinned = sorted(os.sched_getaffinity(0))[:cores]
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [sys.executable, "-m", "bodyfit", *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(root / "compiled")},
        preexec_fn=lambda: os.sched_setaffinity(0, pinned),
    ) as command:
        while command.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                command.wait(0.5)
            with suppress(psutil.Error):
                parent = psutil.Process(command.pid)
                peak = max(peak, sum(process.memory_info().rss for process in (parent, *parent.children(True))))
    seconds = time.perf_counter() - began
    assert command.returncode == 0, name
    speed = f"{frames / seconds:,.0f}" if frames else ""
    rows.append({"": name, "seconds": f"{seconds:.2f}", "frames/s": speed, "GB": f"{peak / 1e9:.1f}" if peak else ""})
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
    root, rows = Path(scratch), []
    measured("`--help`", "--help")
    if DATA.is_dir():
        for name in ("the first time", "compiled already"):
            measured(f"squat.c3d, {name}", "fit", DATA / "markers/vicon53/squat.c3d", "-o", root / name, frames=2539)
        for minutes in (6, 60) if LONG else (6,):
            path, count = long_take(minutes)
            measured(f"one take of {minutes} minutes at 120 Hz", "fit", path, "-o", root / path.stem, frames=count)
    session, count = root / "session", 3 * 47 * 22 * 50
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
