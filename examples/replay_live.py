"""Replay a marker file frame by frame through the live tracker, and compare it with the fit of the whole take."""

import argparse
import time
from pathlib import Path

import numpy as np

import bodyfit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("markers", type=Path, help="a C3D or any other marker file")
    take = bodyfit.read_take(parser.parse_args().markers)
    subject = bodyfit.fit_subject([take])
    tracker = bodyfit.Tracker(subject, fps=take.fps)

    stream = take.positions_of(tracker.labels)
    frames = []
    milliseconds = []
    for positions in stream:
        began = time.perf_counter()
        frames.append(tracker.step(positions))
        milliseconds.append(1000 * (time.perf_counter() - began))

    whole = bodyfit.track(take, subject)
    apart = 1000 * np.linalg.norm([frame.joints for frame in frames] - whole.joints, axis=-1)
    flagged = sum(bool(frame.status) for frame in frames)
    print(f"{len(frames)} frames, {len(tracker.labels)} markers, {np.isnan(stream).mean():.1%} missing")
    print(f"flagged: {flagged} frames")
    print(f"ms a step: median {np.median(milliseconds):.2f}, 99th percentile {np.percentile(milliseconds, 99):.2f}")
    print(f"mm from the whole take's: mean {np.nanmean(apart):.1f}, 99th percentile {np.nanpercentile(apart, 99):.1f}")


if __name__ == "__main__":
    main()
