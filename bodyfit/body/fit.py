"""A fit together with the body that turns it into meshes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from bodyfit.body.model import Body, default_body
from bodyfit.body.skinning import Pose, pose_from_parameters, pose_points, vertex_levers
from bodyfit.capture.errors import InputError
from bodyfit.capture.fit import FitArrays

Frames = int | slice | Sequence[int] | np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Fit(FitArrays):
    """The arrays of a fit's file as attributes, and its mesh."""

    @property
    def body(self) -> Body:
        body = default_body()
        if self.model != body.identity:
            raise InputError(f"This fit was made with the body model {self.model}, not with {body.identity}.")
        return body

    @property
    def faces(self) -> Int[np.ndarray, "F 3"]:
        return self.body.faces

    def pose(self, frames: Frames = slice(None)) -> Pose:
        rows = np.atleast_1d(np.arange(len(self))[frames if isinstance(frames, slice) else np.asarray(frames, int)])
        return pose_from_parameters(self.body, self.betas, self.poses[rows], self.transl[rows])

    def vertices(self, frames: Frames = slice(None)) -> Float[np.ndarray, "frames V 3"]:
        """The mesh in these rows of the fit, counted from 0. Each takes 150 kB."""
        return pose_points(self.body, self._vertex_levers, self.pose(frames))

    @cached_property
    def _vertex_levers(self) -> Float[np.ndarray, "V bones 3"]:
        return vertex_levers(self.body, self.betas)

    def __repr__(self) -> str:
        return f"<Fit: {len(self)} frames at {self.fps:g} Hz, {len(self.marker_labels)} markers, {self.up_axis} up>"
