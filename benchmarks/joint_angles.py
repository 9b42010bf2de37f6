"""Exported OpenSim motions against a lab's own inverse kinematics: OpenCap's subject 4, from the markers alone.

An argument names an output folder to keep the fits in, so that a second run need not solve them again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, cell, print_table

import bodyfit

TRUTH = DATA / "truth/opencap_subject4"
RECORDINGS = (*DATA.glob("markers/opencap/subject4_*.trc"), *TRUTH.glob("walking*.trc"))
TAKES = ("walking1", "walking4", "squats1", "DJ1")
FLEXIONS = ("hip_flexion", "knee_angle", "ankle_angle")
LIMBS = ("hip_adduction", "hip_rotation", "subtalar_angle", "arm_flex", "arm_add", "arm_rot", "elbow_flex", "pro_sup")
TRUNK = ("pelvis_tilt", "pelvis_list", "pelvis_rotation", "lumbar_extension", "lumbar_bending", "lumbar_rotation")


def read_mot(path):
    return np.genfromtxt(path.read_text().partition("endheader")[2].strip().splitlines(), names=True)


def differences(ours, theirs, name):
    """Degrees, at the lab's times: a row for each side, or one for the trunk."""
    columns = [name] if name in TRUNK else [f"{name}_r", f"{name}_l"]
    return np.array([np.interp(theirs["time"], ours["time"], ours[key]) - theirs[key] for key in columns])


def main(work):
    (work / "session").mkdir(parents=True, exist_ok=True)
    for path in RECORDINGS:
        shutil.copyfile(path, work / "session" / path.name.removeprefix("subject4_"))
    bodyfit.fit_session(work / "session", work / "out", jobs=1)
    motions = {}
    for take in TAKES:
        (path,) = bodyfit.export(work / "out", work / f"{take}.mot", only=take, floor=False, overwrite=True)
        motions[take] = (read_mot(path), read_mot(TRUTH / f"{take}_ik.mot"))

    rows = []
    for name in (*FLEXIONS, *LIMBS, *TRUNK):
        rows.append({"coordinate": f"`{name}`"})
        for take, (ours, theirs) in motions.items():
            misses = differences(ours, theirs, name)
            rows[-1][take] = f"{max(misses.mean(1), key=abs):+.1f} ± {cell(misses.std(1).max())}"
    print_table("bodyfit less the lab, in degrees: offset ± spread, each of the worse side", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
