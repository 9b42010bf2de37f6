"""Whether a change leaves the fits as they were, on a dozen varied inputs.

    python benchmarks/same_fits.py record FOLDER     # before the change
    python benchmarks/same_fits.py compare FOLDER    # after it

It goes through the command line alone, so it runs against any release. Exits with 1 if a case's joints have moved by
more than 0.1 mm on average.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("BODYFIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
LIMIT_MM = 0.1


def run_bodyfit(*arguments):
    command = [sys.executable, "-m", "bodyfit", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stdout}{done.stderr}")


def cases(folder):
    """The arguments of `bodyfit fit`, by name."""
    markers = DATA / "markers"
    squat = markers / "vicon53/squat.c3d"
    video = DATA / "video/pose2sim_single"
    pair = DATA / "video/pose2sim_two_people_keypoints"
    solo = folder / "solo"
    group = folder / "group"
    depth = sorted(group.glob("occlusion/cam*/depth"))
    return {
        "markers": [squat],
        "lambdas": [squat, "--lambda", "temporal=0", "--lambda", "body_prior=0.3"],
        "paper": [squat, "--preset", "paper"],
        "breakdance": [markers / "cmu/85_02.c3d"],
        "two_takes": [markers / "pig_pycgm"],
        "no_head": [markers / "opencap/subject4_DJ1.trc"],
        "unknown_names": [markers / "uottawa/KneeltoProne01.c3d"],
        "two_players": [markers / "optitrack_ktk/kinematics_tennis_serve_2players.c3d"],
        "views": ["--keypoints", video / "keypoints_mediapipe.npz", "--cameras", video / "Calib_scene.toml"],
        "two_people_views": [
            "--keypoints",
            pair / "openpose_body25b",
            "--cameras",
            pair / "Calib_scene.toml",
            "--fps",
            60,
        ],
        "both": [solo, "--no-scan"],
        "both_paper": [solo, "--no-scan", "--preset", "paper"],
        "scan": [solo],
        "group": [group],
        "depth": ["--keypoints", group / "occlusion/keypoints.npz", "--cameras", group / "cameras.toml"]
        + [word for path in depth for word in ("--depth", path)],
    }


def joints_in(out):
    paths = sorted(path for path in out.glob("*/*.fit.npz"))
    return {str(path.relative_to(out)): np.load(path)["joints"] for path in paths}


def record(folder, chosen):
    if not (folder / "solo").exists():
        run_bodyfit("simulate", "arms_crossed", "-o", folder / "solo", "--seconds", 3)
        run_bodyfit("simulate", "occlusion", "-o", folder / "group", "--seconds", 2)
    for name, arguments in cases(folder).items():
        if name in (chosen or [name]):
            run_bodyfit("fit", *arguments, "-o", folder / "fits" / name)
    return True


def compare(folder, chosen):
    means = []
    for name, arguments in cases(folder).items():
        if name not in (chosen or [name]):
            continue
        before = joints_in(folder / "fits" / name)
        with tempfile.TemporaryDirectory() as out:
            run_bodyfit("fit", *arguments, "-o", out)
            after = joints_in(Path(out))
        if not before or before.keys() != after.keys():
            sys.exit(f"{name}: the fits were {sorted(before)}, and are {sorted(after)}.")
        moved = 1000 * np.concatenate([np.linalg.norm(after[fit] - before[fit], axis=-1) for fit in before])
        means.append(moved.mean())
        print(f"{name:18} mean {moved.mean():.4f} mm, most {moved.max():.3f} mm", flush=True)
    return max(means) <= LIMIT_MM


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("record", "compare"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help="by default, all")
    options = parser.parse_args()
    action = record if options.action == "record" else compare
    sys.exit(not action(options.folder.absolute(), options.cases))
