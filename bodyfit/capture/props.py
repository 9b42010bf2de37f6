"""Props: rigid objects that carry markers, such as a dumbbell, and their poses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.meshes import Mesh, linked_points
from bodyfit.geometry.rotations import from_6d, to_6d, to_axis_angle
from bodyfit.geometry.tracks import interpolate_track

MARKER_RADIUS = 0.012
ROD_RADIUS = 0.006
"""Metres, in a prop's mesh."""


@dataclass(frozen=True, eq=False)
class Prop:
    """One rigid object in every frame of a take. Its own point x is at `rotations[t] @ x + positions[t]`, in metres."""

    name: str
    labels: tuple[str, ...]
    shape: Float[np.ndarray, "M 3"]
    """Its markers in its own axes, which have their origin at the markers' mean and x along their longest spread."""
    rotations: Float[np.ndarray, "T 3 3"]
    positions: Float[np.ndarray, "T 3"]
    observed: Bool[np.ndarray, " T"]
    """Whether enough of its markers were seen. Elsewhere the pose is interpolated, or held at the take's ends."""

    @property
    def markers(self) -> Float[np.ndarray, "T M 3"]:
        """Its markers in the take's axes, with no gaps."""
        return self.placed(self.shape)

    @property
    def mesh(self) -> Mesh:
        """A stand-in for its surface, in its own axes: a ball on each marker, and rods that join them."""
        return linked_points(self.shape, MARKER_RADIUS, ROD_RADIUS)

    def placed(self, points: Float[np.ndarray, "N 3"], rows: Any = slice(None)) -> Float[np.ndarray, "... N 3"]:
        """Points of its own, such as `mesh.vertices`, in the take's axes in a row, or a slice or list of rows."""
        return as_float32(points @ self.rotations[rows].swapaxes(-1, -2) + self.positions[rows][..., None, :])

    def at(self, rows: Float[np.ndarray, " N"]) -> "Prop":
        """Resampled at these rows, which need not be whole numbers."""
        return replace(
            self,
            rotations=from_6d(interpolate_track(to_6d(self.rotations)[:, None], rows)[:, 0]),
            positions=interpolate_track(self.positions[:, None], rows)[:, 0],
            observed=self.observed[np.round(rows).astype(int)],
        )

    def moved(self, rotation: Float[np.ndarray, "3 3"], translation: Float[np.ndarray, " 3"]) -> "Prop":
        """In other axes: each point x becomes rotation @ x + translation."""
        return replace(self, rotations=rotation @ self.rotations, positions=self.positions @ rotation.T + translation)


def prop_arrays(props: Sequence[Prop], frame_count: int) -> dict[str, Any]:
    """Props as the keys of a fit."""
    rotations = np.zeros((frame_count, len(props), 3), np.float32)
    positions = np.zeros((frame_count, len(props), 3), np.float32)
    observed = np.zeros((frame_count, len(props)), bool)
    for column, prop in enumerate(props):
        rotations[:, column] = to_axis_angle(prop.rotations)
        positions[:, column] = prop.positions
        observed[:, column] = prop.observed
    return {
        "prop_names": np.array([prop.name for prop in props], str),
        "prop_rotations": rotations,
        "prop_positions": positions,
        "prop_observed": observed,
        "prop_markers": as_float32([point for prop in props for point in prop.shape]).reshape(-1, 3),
        "prop_marker_labels": np.array([label for prop in props for label in prop.labels], str),
        "prop_of_marker": np.array([column for column, prop in enumerate(props) for _ in prop.labels], int),
    }
