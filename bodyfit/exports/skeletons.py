"""A fit's skeleton as BVH, and its points as C3D and TRC."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from bodyfit.body.fit import Fit, frame_blocks
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import JOINT_NAMES, PARENTS
from bodyfit.capture.take import Markers
from bodyfit.io.c3d import write_c3d
from bodyfit.io.files import writing

TIPS = {"head": "head_top", "left_foot": "left_toe_tip", "right_foot": "right_toe_tip"}
"""The site at which a chain ends. A finger's ends at its own tip."""


def write_bvh(path: Path, fit: Fit) -> None:
    """Write the 52 joints as BVH: Y up, in metres, with ZXY Euler angles in degrees from the subject's T-pose."""
    fit = fit.upright("+y")
    order = list[int]()
    rest = t_posed_sites(fit.body, fit.betas, JOINT_NAMES)

    def offset(vector: np.ndarray) -> str:
        return "OFFSET {:.6f} {:.6f} {:.6f}".format(*vector)

    def hierarchy(joint: int) -> Iterator[str]:
        """The lines for a joint and all below it. `order` records the joints as they come, for the motion's columns."""
        name = JOINT_NAMES[joint]
        children = np.flatnonzero(joint == PARENTS).tolist()
        order.append(joint)
        channels = "3" if joint else "6 Xposition Yposition Zposition"
        inside = [
            offset(rest[joint] - rest[max(PARENTS[joint], 0)]),
            f"CHANNELS {channels} Zrotation Xrotation Yrotation",
        ]
        inside += [line for child in children for line in hierarchy(child)]
        if not children:
            tip = t_posed_sites(fit.body, fit.betas, [TIPS.get(name, f"{name[:-1]}_tip")])[0]
            inside += ["End Site", "{", f"\t{offset(tip - rest[joint])}", "}"]
        yield from (f"{'JOINT' if joint else 'ROOT'} {name}", "{", *(f"\t{line}" for line in inside), "}")

    lines = ["HIERARCHY", *hierarchy(0), "MOTION", f"Frames: {len(fit)}", f"Frame Time: {1 / fit.fps:.9f}", ""]
    angles = Rotation.from_rotvec(fit.poses[:, order].reshape(-1, 3)).as_euler("ZXY", suppress_warnings=True)
    with writing(path) as handle:
        handle.write("\n".join(lines).encode())
        channels = np.degrees(np.unwrap(angles.reshape(len(fit), -1), axis=0))
        np.savetxt(handle, np.hstack([fit.joints[:, 0], channels]), "%.5f")


def write_points_c3d(path: Path, fit: Fit) -> None:
    """Write the markers' sites and the joint centres (`<joint>_JC`) as C3D, all flagged as computed points."""
    points = _points(fit)
    write_c3d(path, points, fit.fps, fit.first_frame, filled=points.seen)


def write_points_trc(path: Path, fit: Fit) -> None:
    """Write the markers' sites and the joint centres (`<joint>_JC`) as OpenSim's TRC, in millimetres."""
    points = _points(fit)
    first = max(fit.first_frame, 1)
    labels = ["_".join(label.split()) for label in points.labels]
    rate = f"{fit.fps:g}"
    head: list[list] = [
        ["PathFileType", "4", "(X/Y/Z)", "_".join(path.name.split())],
        "DataRate CameraRate NumFrames NumMarkers Units OrigDataRate OrigDataStartFrame OrigNumFrames".split(),  # noqa: SIM905
        [rate, rate, len(fit), len(labels), "mm", rate, first, len(fit)],
        ["Frame#", "Time", *(f"{label}\t\t" for label in labels)],
        ["", "", *(f"{axis}{number + 1}" for number in range(len(labels)) for axis in "XYZ")],
        [],
    ]
    with writing(path) as handle:
        handle.write("".join("\t".join(map(str, row)) + "\n" for row in head).encode())
        for block in frame_blocks(len(fit)):
            rows = np.arange(len(fit))[block]
            table = np.column_stack(
                [first + rows, rows / fit.fps, 1000 * points.positions[block].reshape(len(rows), -1)]
            )
            np.savetxt(handle, table, ["%d", "%.6f", *["%.3f"] * (table.shape[1] - 2)], "\t")


def _points(fit: Fit) -> Markers:
    """In the input's own axes, so that they overlay the recording."""
    labels = (*fit.marker_labels.tolist(), *(f"{name}_JC" for name in JOINT_NAMES))
    return Markers(labels, np.concatenate([fit.markers, fit.joints], axis=1))
