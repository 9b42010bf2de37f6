"""Whether `joint_error` tells the truth: on the foreign simulation, and on real takes with markers withheld.

python benchmarks/error_bars.py [report | tuning]
"""

import sys

import numpy as np
from common import cell, print_table
from scoreboard.splits import SPLITS

import bodyfit
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT

SOMA_JOINTS = {"Leg": "hip", "Shin": "knee", "Foot": "ankle", "Arm": "shoulder", "ForeArm": "elbow", "Hand": "wrist"}
"""Those that mean the same in both skeletons."""
LIMB_ENDS = ("left_wrist", "right_ankle")
LIMB_REACH = 0.35
"""Metres from a limb's end within which its markers are withheld."""
MOST_FRAMES = 480


def fit_markers(recording, hidden=False):
    """Calibrated and tracked with these samples hidden."""
    positions = np.where(np.asarray(hidden)[..., None], np.nan, recording.markers[:MOST_FRAMES])
    return bodyfit.fit(positions, labels=recording.labels, fps=recording.fps)


def withholdings(recording, complete, rng):
    """Masks of hidden samples, by name."""
    markers = recording.markers[:MOST_FRAMES]
    ends = complete.joints[:, [JOINT[name] for name in LIMB_ENDS], None]
    on_limbs = (np.nanmedian(np.linalg.norm(markers[:, None] - ends, axis=-1), axis=0) < LIMB_REACH).any(0)
    middle = np.abs(np.linspace(-1, 1, len(markers))) < 0.6
    return {
        "a random third of the markers": rng.permutation(len(on_limbs)) % 3 == 0,
        "a forearm and a shank, for 60% of the take": middle[:, None] & on_limbs,
        "a forearm and a shank, throughout": on_limbs,
    }


def row(name, pairs):
    """From pairs of true and stated errors, in metres."""
    true, stated = (np.concatenate([np.ravel(errors) for errors in kind]) for kind in zip(*pairs, strict=True))
    far = true > 0.05
    return {
        "": name,
        "true error, median, mm": cell(1000 * np.median(true)),
        "stated, median, mm": cell(1000 * np.median(stated)),
        "within twice the stated, %": cell(100 * np.mean(true < 2 * stated)),
        "over 50 mm off, %": cell(100 * far.mean()),
        "of those, stated over 25, %": cell(100 * np.mean(stated[far] > 0.025)) if far.any() else "",
    }


def simulated_errors(case):
    capture = case.capture()
    fit = fit_markers(case.recording())
    names = [
        (side + theirs, f"{side.lower()}_{ours}") for side in ("Left", "Right") for theirs, ours in SOMA_JOINTS.items()
    ]
    truth = capture.body.posed_joints(capture.motion)[
        :MOST_FRAMES, [capture.body.names.index(name) for name, _ in names]
    ]
    joints = [JOINT[name] for _, name in names]
    return np.linalg.norm(fit.joints[:, joints] - truth, axis=-1), fit.joint_error[:, joints]


def main(split="report"):
    rng = np.random.default_rng(0)
    body = slice(BODY_JOINT_COUNT)
    pairs = {"foreign simulation, 12 limb joints": list(map(simulated_errors, SPLITS[split]["adults"]))}
    medians = {}
    for case in SPLITS[split]["withheld"]:
        recording = case.recording()
        complete = fit_markers(recording)
        medians[case.name] = cell(1000 * np.median(complete.joint_error[:, body]))
        for name, hidden in withholdings(recording, complete, rng).items():
            fit = fit_markers(recording, hidden)
            apart = np.linalg.norm(fit.joints - complete.joints, axis=-1)
            pairs.setdefault(f"real, without {name}", []).append((apart[:, body], fit.joint_error[:, body]))
    print_table(
        "Error bars. On real takes the truth is the fit of all the markers.", [row(*item) for item in pairs.items()]
    )
    print_table("The median stated error of sound takes, mm", [medians])


if __name__ == "__main__":
    main(*sys.argv[1:])
