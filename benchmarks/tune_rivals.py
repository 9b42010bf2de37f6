"""Search a rival's settings on the tuning split, one setting at a time. Copy what it ends with into its `SETTINGS`.

A value is kept if it lowers the geometric mean of the errors by over half a percent. A failure rules it out.
"""

import argparse

import loky
import numpy as np
from scoreboard.methods import METHODS, Method
from scoreboard.rows import ROWS
from scoreboard.scoring import score_split
from scoreboard.splits import TUNING, Split

LEAST_GAIN = 0.005
BODY_ROWS = ("surface", "unseen-markers")
GAP_ROWS = ("gaps-own",)
VIEW_ROWS = ("surface-views", "hands-views", "surface-video")
SEARCHES = {
    "mosh": {
        "betas": (BODY_ROWS, 2),
        "layout": (BODY_ROWS, 2),
        "components": (BODY_ROWS, 2),
        "calibration_prior": (BODY_ROWS, 2),
        "tracking_prior": (BODY_ROWS + GAP_ROWS, 2),
        "velocity": (GAP_ROWS, 4),
    },
    "momentum": {
        "blend_gain": (BODY_ROWS, 2),
        "pose_weight": (BODY_ROWS, 3),
        "mesh_weight": (BODY_ROWS, 4),
        "size_weight": (BODY_ROWS, 5),
        "damping": (BODY_ROWS, 4),
        "blend_shapes": (BODY_ROWS, 2),
        "calibration_iterations": (BODY_ROWS, 3),
        "calibration_frames": (BODY_ROWS, 2),
        "refine_smoothing": (GAP_ROWS, 5),
        "gap_seconds": (GAP_ROWS, 4.4),
        "refine_iterations": (GAP_ROWS, 3),
        "keypoint_weight": (VIEW_ROWS, 4),
        "keypoint_hold": (VIEW_ROWS, 20),
        "projection_weight": (VIEW_ROWS, 10),
    },
}
"""For each setting, the rows that judge it and the factor by which it is stepped."""


def mean_error(method: Method, row_keys: tuple[str, ...], split: Split, jobs: int) -> float:
    scores = score_split(split, {key: ROWS[key] for key in row_keys}, {method.title: method}, jobs)
    return float(np.nan_to_num(np.exp(np.log([score.error for score in scores]).mean()), nan=np.inf))


def tune_setting(
    method: Method, name: str, row_keys: tuple[str, ...], factor: float, split: Split, jobs: int
) -> Method:
    """Step the setting up for as long as that helps. If it doesn't, step it down."""
    best = mean_error(method, row_keys, split, jobs)
    start = method.settings[name]
    print(f"{name} = {start:g}: {best:.2f}", flush=True)
    for step in (factor, 1 / factor):
        while True:
            trial = method._replace(settings={**method.settings, name: method.settings[name] * step})
            error = mean_error(trial, row_keys, split, jobs)
            print(f"{name} = {trial.settings[name]:g}: {error:.2f}", flush=True)
            if error >= (1 - LEAST_GAIN) * best:
                break
            method = trial
            best = error
        if method.settings[name] != start:
            break
    return method


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rival", choices=SEARCHES)
    parser.add_argument("settings", nargs="*", help="by default all that are searched")
    parser.add_argument("--cases", type=int, help="use only the first so many of each group")
    parser.add_argument("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args()
    searches = SEARCHES[options.rival]
    if not set(options.settings) <= set(searches):
        parser.error(f"The settings are {', '.join(searches)}.")
    split = {group: cases[: options.cases] for group, cases in TUNING.items()}
    method = METHODS[options.rival]
    for name in options.settings or searches:
        method = tune_setting(method, name, *searches[name], split, options.jobs)
    print(method.settings)


if __name__ == "__main__":
    main()
