"""The SOMA body and its linear blend skinning."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import igl
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

SIDES = ("Left", "Right")


@dataclass(frozen=True)
class Motion:
    """Each joint's rotation from the bind pose, in the world's axes, and the path of the hips."""

    fps: float
    turns: Float[np.ndarray, "T J 3 3"]
    hips: Float[np.ndarray, "T 3"]

    def __len__(self) -> int:
        return len(self.hips)

    def at(self, frames: slice | np.ndarray) -> "Motion":
        return Motion(self.fps, self.turns[frames], self.hips[frames])


@dataclass(frozen=True)
class SomaBody:
    """A mesh and its skeleton in the bind pose, a relaxed A. A parent comes before its children."""

    vertices: Float[np.ndarray, "V 3"]
    faces: Int[np.ndarray, "F 3"]
    weights: Float[np.ndarray, "V J"]
    names: tuple[str, ...]
    parents: Int[np.ndarray, " J"]
    joints: Float[np.ndarray, "J 3"]
    axes: Float[np.ndarray, "J 3 3"]
    """Each joint's own frame."""

    @cached_property
    def normals(self) -> Float[np.ndarray, "V 3"]:
        return igl.per_vertex_normals(self.vertices, self.faces)

    @property
    def stature(self) -> float:
        return float(np.ptp(self.vertices[:, 1]))

    @property
    def volume(self) -> float:
        a, b, c = self.vertices[self.faces.T]
        return float((a * np.cross(b, c)).sum() / 6)

    @property
    def on_hands(self) -> Bool[np.ndarray, " V"]:
        return self.moved_by("Hand") > 0.5

    def joint(self, name: str) -> Float[np.ndarray, " 3"]:
        return self.joints[self.names.index(name)]

    def moved_by(self, *words: str) -> Float[np.ndarray, " V"]:
        """Each vertex's skin weight on the joints whose names hold one of these words."""
        return self.weights @ [any(word in name for word in words) for name in self.names]

    def beyond(self, name: str) -> Bool[np.ndarray, " J"]:
        """A joint and all that it carries."""
        carried = np.array(self.names) == name
        for joint in range(1, len(carried)):
            carried[joint] |= carried[self.parents[joint]]
        return carried

    def posed_joints(self, motion: Motion) -> Float[np.ndarray, "T J 3"]:
        positions = np.empty((len(motion), len(self.joints), 3))
        positions[:, 0] = motion.hips
        for joint, parent in enumerate(self.parents[1:], 1):
            bone = self.joints[joint] - self.joints[parent]
            positions[:, joint] = positions[:, parent] + motion.turns[:, parent] @ bone
        return positions

    def skin(
        self, motion: Motion, points: Float[np.ndarray, "... N 3"], weights: Float[np.ndarray, "... N J"]
    ) -> Float[np.ndarray, "T N 3"]:
        """Points of the bind pose, carried by the joints: Σ w (R (p − j) + j′). They may differ from frame to frame."""
        shifts = self.posed_joints(motion) - np.einsum("tjab,jb->tja", motion.turns, self.joints)
        turns = weights @ motion.turns.reshape(len(motion), -1, 9)
        return (turns.reshape(len(motion), -1, 3, 3) @ points[..., None])[..., 0] + weights @ shifts

    def posed_vertices(self, motion: Motion) -> Float[np.ndarray, "T V 3"]:
        return self.skin(motion, self.vertices, self.weights)

    def smooth(self, values: Float[np.ndarray, "V D"], steps: int) -> Float[np.ndarray, "V D"]:
        """Values on the vertices, averaged with their neighbours' so many times."""
        neighbours = sparse.csr_array(igl.adjacency_matrix(self.faces)) + sparse.eye_array(len(values))
        average = sparse.diags_array(1 / neighbours.sum(1)) @ neighbours
        for _ in range(steps):
            values = average @ values
        return values


@cache
def read_body(folder: Path) -> SomaBody:
    """From `skin_standard.npz` in the folder."""
    stored = np.load(folder / "skin_standard.npz")
    bind = stored["bind_rig_transform"].astype(float)
    vertices = stored["bind_vertices"]
    weights = np.zeros((len(vertices), len(bind)))
    np.add.at(weights, (np.arange(len(vertices))[:, None], stored["lbs_indices"]), stored["lbs_weights"])
    parents = np.full(len(bind), -1)
    parents[stored["rig_joint_connections"][:, 1]] = stored["rig_joint_connections"][:, 0]
    names = tuple(stored["rig_joint_names"].tolist())
    return SomaBody(vertices, stored["faces"], weights, names, parents, bind[:, :3, 3], bind[:, :3, :3])
