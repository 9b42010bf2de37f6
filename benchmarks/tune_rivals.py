"""Search a rival's settings on the tuning split, one at a time, and print those that it ends with.

A value is kept if it lowers the geometric mean of the errors by over half a percent. A failure rules it out. The
`mesh` and `views` searches give the rival's `SETTINGS`, and the `sites` search its `site_settings`.
"""

import argparse

import loky
import numpy as np
from scoreboard.methods import METHODS, Method
from scoreboard.rows import ROWS
from scoreboard.scoring import score_split
from scoreboard.splits import TUNING, Split

LEAST_GAIN = 0.005
JUDGES = {
    "mesh": ("surface", "unseen-markers"),
    "views": ("surface-views", "hands-views", "surface-video"),
    "sites": ("gaps-own",),
}
"""The rows that judge each search."""
STEPS = {
    ("mosh", "mesh"): {"betas": 2, "layout": 2, "components": 2, "calibration_prior": 2, "tracking_prior": 2},
    ("mosh", "sites"): {"layout": 2, "calibration_prior": 2, "tracking_prior": 2, "velocity": 4},
    ("momentum", "mesh"): {
        "blend_gain": 2,
        "pose_weight": 3,
        "mesh_weight": 4,
        "size_weight": 5,
        "damping": 4,
        "blend_shapes": 2,
        "calibration_iterations": 3,
    },
    ("momentum", "views"): {"keypoint_weight": 4, "keypoint_hold": 20, "projection_weight": 10},
    ("momentum", "sites"): {"mesh_weight": 0.03, "pose_weight": 0.25, "gap_seconds": 0.2, "refine_smoothing": 5},
}
"""The factor by which each setting is stepped."""


def mean_error(method: Method, row_keys: tuple[str, ...], split: Split, jobs: int) -> float:
    scores = score_split(split, {key: ROWS[key] for key in row_keys}, {method.title: method}, jobs)
    return float(np.nan_to_num(np.exp(np.log([score.error for score in scores]).mean()), nan=np.inf))


def tune_setting(
    method: Method, name: str, row_keys: tuple[str, ...], factor: float, split: Split, jobs: int
) -> Method:
    """Multiply the setting by the factor for as long as that helps. If it doesn't at once, divide."""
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
    parser.add_argument("rival", choices=["mosh", "momentum"])
    parser.add_argument("search", choices=JUDGES)
    parser.add_argument("--cases", type=int, help="use only the first so many of each group")
    parser.add_argument("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args()
    if (options.rival, options.search) not in STEPS:
        parser.error(f"{options.rival} has no settings for {options.search}.")
    split = {group: cases[: options.cases] for group, cases in TUNING.items()}
    method = METHODS[options.rival]
    if options.search == "sites":
        method = method.for_sites()
    for name, factor in STEPS[options.rival, options.search].items():
        method = tune_setting(method, name, JUDGES[options.search], factor, split, options.jobs)
    print(method.settings)


if __name__ == "__main__":
    main()
