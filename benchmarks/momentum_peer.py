"""Momentum's calibration and tracking: `python momentum_peer.py IN.npz OUT.npz`. `peers.py` writes the one and reads
the other. This runs in Momentum's own environment, which has only NumPy and SciPy. Lengths are in centimetres.
"""

import json
import sys
import time

import numpy as np
from pymomentum import geometry, marker_tracking

ROWS = 7
"""Of the parameter transform, for each joint: its translation, its Euler angles and the logarithm of its scale."""


def parameter_transform(given, skeleton):
    """69 unknowns of pose, then the subject's own: an overall scale, and the offset of each pair of joints."""
    names = [str(name) for name in given["joint_names"]]
    columns = {}

    def drive(parameter, joint, row, gain=1.0):
        columns.setdefault(parameter, np.zeros(ROWS * len(names), np.float32))[ROWS * joint + row] = gain

    hosts = given["twist_hosts"].tolist()
    joints = len(names) - len(hosts)
    for row, axis in enumerate("xyz"):
        drive(f"root_t{axis}", 0, row)
    for joint, name in enumerate(["root", *names[1:joints]]):
        for row, axis in enumerate("xyz"):
            drive(f"{name}_r{axis}", joint, 3 + row)
    for helper, host in enumerate(hosts, joints):
        drive(f"{names[host]}_rx", helper, 3, -0.5)
    drive("scale_global", 0, 6)
    for joint in range(1, joints):
        pair = names[joint].removeprefix("left_").removeprefix("right_")
        for row, length in enumerate(given["offsets"][joint]):
            drive(f"scale_{pair}", joint, row, length)
    return geometry.ParameterTransform(list(columns), skeleton, np.stack(list(columns.values()), axis=1))


def character_of(given):
    joints = zip(*(given[key] for key in ("joint_names", "parents", "turns", "offsets")), strict=True)
    skeleton = geometry.Skeleton([geometry.Joint(str(name), int(parent), *rest) for name, parent, *rest in joints])
    character = geometry.Character("body", skeleton, parameter_transform(given, skeleton)).with_mesh_and_skin_weights(
        geometry.Mesh(given["vertices"], given["faces"]), geometry.SkinWeights.from_dense(given["skin_weights"])
    )
    locators = []
    for label, point, weights in zip(given["labels"], given["sites"], given["site_weights"], strict=True):
        bones = np.argsort(-weights)[: min(8, np.count_nonzero(weights))].astype(np.int32)
        locators.append(geometry.SkinnedLocator(str(label), bones, weights[bones] / weights[bones].sum(), point))
    return character.with_skinned_locators(locators)


def timed(work):
    cpu = time.process_time()
    wall = time.perf_counter()
    return work(), [time.process_time() - cpu, time.perf_counter() - wall]


geometry.set_log_level(geometry.LogLevel.Error)
given = dict(np.load(sys.argv[1]))
character = character_of(given)
labels = given["labels"].tolist()
settings = json.loads(str(given["settings"]))
frames = [
    [geometry.Marker(label, np.nan_to_num(at), bool(np.isnan(at[0]))) for label, at in zip(labels, frame, strict=True)]
    for frame in given["positions"].astype(float)
]
calibration = marker_tracking.CalibrationConfig(**settings["calibration"])
tracking = marker_tracking.TrackingConfig(**settings["tracking"])
(identity, _, _), calibrating = timed(
    lambda: marker_tracking.calibrate_markers(character, np.zeros(0, np.float32), frames, calibration)
)
motion, following = timed(
    lambda: marker_tracking.process_markers(character, identity, frames, tracking, calibration, calibrate=False)
)
states = geometry.model_parameters_to_skeleton_state(character, motion)
np.savez(
    sys.argv[2],
    markers=character.skin_skinned_locators(states),
    joints=states[..., :3],
    seconds=[calibrating, following],
)
