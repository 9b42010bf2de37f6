"""Two surveys of body size, and ANSUR II's measurements as taken on the body model.

ANSUR II has 6,068 US soldiers, and NHANES 2017-18 8,005 people of all ages. Both are works of the US government.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial import ConvexHull

from bodyfit.body.meshes import posed_points
from bodyfit.body.model import Body
from bodyfit.body.sites import Anchors, named_sites
from bodyfit.body.skeleton import JOINT, JOINT_COUNT, to_world
from bodyfit.body.skinning import Pose, t_pose
from bodyfit.geometry.rotations import from_axis_angle

X, Y, Z = range(3)
TRUNK = ("pelvis", "spine1", "spine2", "spine3", "left_collar", "right_collar", "left_hip", "right_hip")
STANCE = {"shoulder": 80, "hip": 3, "ankle": -3}
"""Degrees inward from the T-pose: the arms hang, and the heels are together."""


class People(NamedTuple):
    """Lengths are in metres, and masses in kilograms."""

    is_male: np.ndarray
    years: np.ndarray
    stature: np.ndarray
    mass: np.ndarray

    def at(self, rows: np.ndarray) -> People:
        return People(*(column[rows] for column in self))


def _read_table(path: Path) -> np.ndarray:
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def read_nhanes(folder: Path) -> People:
    """Those whose stature and mass were measured."""
    table = _read_table(folder / "nhanes_2017_2018.csv.gz")
    table = table[np.isfinite(table["StandingHeightCm"] + table["WeightKg"])]
    return People(
        table["Gender"] == "Male", table["AgeInYearsAtScreening"], table["StandingHeightCm"] / 100, table["WeightKg"]
    )


def read_ansur(folder: Path, names: list[str]) -> tuple[People, Float[np.ndarray, "N M"]]:
    """The soldiers, and these measurements of them in metres."""
    table = _read_table(folder / "ansur2.csv.gz")
    people = People(table["Gender"] == "Male", table["Age"], table["stature"] / 1000, table["weightkg"] / 10)
    return people, np.column_stack([table[name] for name in names]) / 1000


class Measurement(NamedTuple):
    """The length of a path through places on the standing body."""

    path: Anchors
    axes: tuple[int, ...]
    """Those that count: one for a height or a breadth, and two for a girth."""
    is_exact: bool = True
    """If not, the survey's differs from it by an unknown constant."""


class Tape:
    """Measures a body model in the survey's stance. The places are found once, on the mean shape."""

    def __init__(self, body: Body) -> None:
        self.body = body
        local = t_pose().world.copy()
        for name, degrees in STANCE.items():
            local[JOINT[f"left_{name}"]] = from_axis_angle(np.radians([0, 0, -degrees]))
            local[JOINT[f"right_{name}"]] = from_axis_angle(np.radians([0, 0, degrees]))
        betas = np.eye(len(body.shape_directions) + 1)[:, 1:]
        pose = Pose(to_world(local), np.zeros(3)).at(np.newaxis)
        posed = np.concatenate([posed_points(body, row[None], pose) for row in betas])
        self.points = posed[0]
        self.directions = posed[1:] - posed[0]
        self.measurements = self._measurements()

    def __call__(self, betas: Float[np.ndarray, "N B"]) -> Float[np.ndarray, "N M"]:
        """Metres, in the order of `measurements`."""
        lengths = []
        for path, axes, _ in self.measurements.values():
            places = path.blend(self.points) + np.tensordot(betas, path.blend(self.directions), 1)
            lengths.append(np.linalg.norm(np.diff(places[..., axes], axis=1), axis=-1).sum(1))
        return np.column_stack(lengths)

    def _measurements(self) -> dict[str, Measurement]:
        """By ANSUR II's names."""
        points = self.points
        floor = points[:, Y].min()
        stature = np.ptp(points[:, Y])

        def between(start: str, end: str, axes: tuple[int, ...] = (X, Y, Z), is_exact: bool = True) -> Measurement:
            return Measurement(named_sites(self.body, [start, end]), axes, is_exact)

        def height(site: str, is_exact: bool = True) -> Measurement:
            return between("left_sole", site, (Y,), is_exact)

        def level(start: str, end: str, share: float) -> float:
            low, high = named_sites(self.body, [start, end]).blend(points)[:, Y]
            return low + share * (high - low)

        # These three levels are the survey's mean shares of the stature.
        chest = self._section(TRUNK, floor + 0.73 * stature)
        waist = self._section(TRUNK, floor + 0.602 * stature)
        buttocks = self._section(TRUNK, floor + 0.508 * stature)
        head = self._section(("head",), level("left_eye", "head_top", 0.25))
        midline = np.flatnonzero(np.abs(self.body.template[:-JOINT_COUNT, X]) < 0.002)
        crotch = midline[points[midline, Y].argmin()]
        foot = self._vertices(("left_ankle", "left_foot"))
        shank = ("left_knee", "left_ankle")
        return {
            "stature": height("head_top"),
            "cervicaleheight": height("c7"),
            "suprasternaleheight": height("jugular_notch"),
            "acromialheight": height("left_acromion", is_exact=False),
            "trochanterionheight": height("left_hip", is_exact=False),
            "crotchheight": Measurement(_at_vertices([points[:, Y].argmin(), crotch]), (Y,), is_exact=False),
            "lateralfemoralepicondyleheight": height("left_lateral_knee"),
            "lateralmalleolusheight": height("left_lateral_ankle"),
            "tragiontopofhead": between("left_ear", "head_top", (Y,), is_exact=False),
            "biacromialbreadth": between("left_acromion", "right_acromion", is_exact=False),
            "acromionradialelength": between("left_acromion", "left_elbow", is_exact=False),
            "radialestylionlength": between("left_elbow", "left_wrist", is_exact=False),
            "handlength": between("left_wrist", "left_middle_tip"),
            "footlength": self._extent(foot, Z),
            "footbreadthhorizontal": self._extent(foot, X),
            "bimalleolarbreadth": between("left_lateral_ankle", "left_medial_ankle", (X, Z)),
            "headbreadth": self._extent(head, X),
            "headlength": self._extent(head, Z),
            "chestcircumference": self._girth(chest),
            "chestdepth": self._extent(chest, Z),
            "waistcircumference": self._girth(waist),
            "waistbreadth": self._extent(waist, X),
            "waistdepth": self._extent(waist, Z),
            "buttockcircumference": self._girth(buttocks),
            "buttockdepth": self._extent(buttocks, Z),
            "hipbreadth": self._extent(buttocks, X),
            "thighcircumference": self._girth(self._section(("left_hip",), points[crotch, Y] - 0.03)),
            "lowerthighcircumference": self._girth(
                self._section(("left_hip",), level("left_knee", "left_hip", 0.12)), is_exact=False
            ),
            "calfcircumference": self._tightest(shank, (level(*shank, 0.2), level(*shank, 0.5)), max),
            "anklecircumference": self._tightest(shank, (level(*shank, 0.75), level(*shank, 0.92)), min),
            "neckcircumference": self._girth(
                self._section(("neck", "head"), level("neck", "head", 0.3)), is_exact=False
            ),
            "bicepscircumferenceflexed": self._girth(
                self._section(("left_shoulder",), level("left_shoulder", "left_elbow", 0.6)), is_exact=False
            ),
            "wristcircumference": self._girth(
                self._section(("left_elbow", "left_wrist"), level("left_elbow", "left_wrist", 0.95))
            ),
        }

    def _on(self, bones: tuple[str, ...]) -> np.ndarray:
        return np.isin(self.body.point_joints, [JOINT[bone] for bone in bones])

    def _vertices(self, bones: tuple[str, ...]) -> Anchors:
        return _at_vertices(np.flatnonzero(self._on(bones)[:-JOINT_COUNT]))

    def _section(self, bones: tuple[str, ...], level: float) -> Anchors:
        """Where the edges of these bones' skin cross a height."""
        faces = self.body.faces[self._on(bones)[self.body.faces].any(1)]
        edges = faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
        heights = self.points[edges, Y] - level
        crossing = heights.prod(1) < 0
        distances = np.abs(heights[crossing])
        return Anchors(edges[crossing], distances[:, ::-1] / distances.sum(1, keepdims=True))

    def _girth(self, section: Anchors, is_exact: bool = True) -> Measurement:
        hull = ConvexHull(section.blend(self.points)[:, (X, Z)]).vertices
        return Measurement(_select(section, np.r_[hull, hull[0]]), (X, Z), is_exact)

    def _tightest(self, bones: tuple[str, ...], levels: tuple[float, float], extreme: Callable) -> Measurement:
        """The largest or the smallest girth between two heights."""
        girths = [self._girth(self._section(bones, level)) for level in np.linspace(*levels, 7)]
        return extreme(girths, key=lambda girth: ConvexHull(girth.path.blend(self.points)[:, (X, Z)]).area)

    def _extent(self, places: Anchors, axis: int) -> Measurement:
        along = places.blend(self.points)[:, axis]
        return Measurement(_select(places, [along.argmin(), along.argmax()]), (axis,))


def _at_vertices(indices: np.ndarray | list) -> Anchors:
    return Anchors(np.c_[indices], np.ones((len(indices), 1)))


def _select(anchors: Anchors, rows: np.ndarray | list) -> Anchors:
    return Anchors(anchors.corners[rows], anchors.shares[rows])
