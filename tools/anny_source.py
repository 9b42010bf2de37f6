"""Anny's mesh, skeleton and shapes as NumPy arrays, Y up and facing +Z. The only module that needs torch."""

import re

import anny
import numpy as np
import torch
from anny.shape_distribution import SimpleShapeDistribution
from jaxtyping import Float

from bodyfit.body.skeleton import FINGERS, JOINT, JOINT_COUNT, JOINT_NAMES, SIDES, TWIST_HOSTS, other_side

TO_Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
FINGER_NUMBER = dict(zip(FINGERS, (2, 3, 5, 4, 1), strict=True))

# Our joint: patterns of the Anny bones whose heads place it, and of those whose skin it takes.
CENTRE_BONES = {
    "pelvis": ("root", r"root|pelvis\..|spine0[45]"),
    "spine1": ("spine0[34]", "spine0[34]"),
    "spine2": ("spine02", "spine02"),
    "spine3": ("spine01", "spine01"),
    "neck": ("neck01", "neck0."),
    "head": ("head", r"head|eye\.."),
}
SIDE_BONES = {
    "hip": ("upperleg01", "upperleg02"),
    "knee": ("lowerleg01", "lowerleg0."),
    "ankle": ("foot", "foot"),
    "foot": ("toe.-1", "toe.-."),
    "collar": ("clavicle", "clavicle|shoulder01"),
    "shoulder": ("upperarm01", "upperarm02"),
    "elbow": ("lowerarm01", "lowerarm02"),
    "wrist": ("wrist", "wrist|metacarpal."),
} | {f"{finger}{n}": (f"finger{number}-{n}",) * 2 for finger, number in FINGER_NUMBER.items() for n in (1, 2, 3)}

PIVOT_SHIFTS = {"hip": ("pelvis", 0.2)} | {f"{f}1": ("{}_wrist", 0.3 if f == "thumb" else 0.11) for f in FINGERS}
"""Joints moved a share of the way to another. Anny's hips are 22 cm apart and its knuckles sit at the finger webs."""
PIVOT_OFFSETS_MM = {
    "spine1": (0, -8, 12),
    "left_hip": (0, 0, 15),
    "left_shoulder": (-2, -6, -5),
    "left_elbow": (0, 0, -6),
}
"""Toward the centres of rotation that seven real subjects' markers agreed on."""

USUAL_CHANGES = {
    "measure-lowerleg-height-incr": (-0.55, -0.65),
    "measure-upperleg-height-incr": (0.2, 0.15),
    "measure-upperarm-length-incr": (0.2, 0.25),
    "measure-lowerarm-length-incr": (0.3, 0),
    "measure-shoulder-dist-incr": (-0.2, -0.3),
    "torso-vshape-incr": (0, -0.5),
    "hand-scale-incr": (-0.1, -0.2),
}
"""Means for women and men. Left at zero, Anny has longer shanks and broader men than real markers show."""

STATURE = {"female": (1.65, 0.085), "male": (1.78, 0.09)}
"""Mean and spread in metres, wider than in any one population."""
FACE_DETAIL = re.compile("ear-|eye|mouth|nose|cheek|navel|bulge")
LOPSIDED = re.compile("trans-out|head-angle|(foot|hand|torso|hip|neck)-trans|legs-height")


class AnnySource:
    """Anny, with its bones merged into bodyfit's joints.

    Attributes:
        faces: Of its mesh.
        template: Its base shape's vertices and then our joints, in metres.
        skin_weights: Of its vertices, over our bones.
    """

    def __init__(self) -> None:
        self.model = anny.Anny(
            topology="notoes",
            local_changes="default",
            phenotypes="all",
            extrapolate_phenotypes=True,
            skinning_method="lbs",
        )
        self.faces = self.model.faces.numpy()
        placing, skinning = self._bone_maps()
        heads = np.concatenate([self.model.template_bone_heads[None], self.model.bone_heads_blendshapes])
        vertices = np.concatenate([self.model.template_vertices[None], self.model.blendshapes])
        self._basis = (np.concatenate([vertices, placing @ heads], axis=1) @ TO_Y_UP.T).astype(np.float32)
        self.template = self._basis[0]
        weights = np.zeros((vertices.shape[1], heads.shape[1]))
        rows = np.arange(len(weights))[:, None]
        np.add.at(weights, (rows, self.model.vertex_bone_indices.numpy()), self.model.vertex_bone_weights.numpy())
        self.skin_weights = weights @ skinning.T
        np.testing.assert_allclose(self.skin_weights.sum(1), 1, atol=1e-4)

    def proxy(self) -> tuple[Float[np.ndarray, "N 3"], np.ndarray]:
        """The vertices and faces of Anny's coarse mesh, which has a tenth of the faces."""
        coarse = anny.Anny(topology="notoes_collapse10pc", skinning_method="lbs")
        return coarse.template_vertices.numpy() @ TO_Y_UP.T, coarse.faces.numpy()

    def adults(self, sex: str, count: int, rng: np.random.Generator) -> Float[np.ndarray, "count P 3"]:
        """Vertices and joints of random left-right symmetric adults, with the pelvis at the origin."""
        traits, changes = self._random_traits(sex == "female", count, rng)
        return self._shapes(traits, changes, np.clip(rng.normal(*STATURE[sex], count), 1.45, 2.05))

    def people(
        self, sex: str, years: Float[np.ndarray, " N"], statures: Float[np.ndarray, " N"], rng: np.random.Generator
    ) -> Float[np.ndarray, "N P 3"]:
        """The same for people of these ages and statures, in metres."""
        traits, changes = self._random_traits(sex == "female", len(years), rng)
        ages = SimpleShapeDistribution(self.model).morphological_age_mapping
        traits["age"] = ages.morphological_to_anny_age(torch.tensor(years)).numpy()
        # The local changes have one size for everyone, which is an adult's.
        return self._shapes(traits, changes * np.minimum(statures / 1.7, 1)[:, None] ** 2, statures)

    def _random_traits(
        self, female: bool, count: int, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Anny's phenotypes, all but the height, and its local changes."""
        ancestry = rng.dirichlet([0.6, 0.6, 0.6], count)
        heaviness = np.clip(0.1 + rng.gamma(3.0, 0.2, count), 0, 2.2)
        traits = {
            "gender": np.abs(female - np.abs(rng.normal(0, 0.06, count))),
            "age": rng.uniform(0.64, 0.9, count),
            "muscle": np.clip(rng.normal(0.55, 0.22, count), 0, 1.1),
            "weight": heaviness,
            "proportions": rng.uniform(0, 1, count),
            "cupsize": rng.uniform(0.2, 0.8, count) if female else np.full(count, 0.5),
            "firmness": rng.uniform(0.3, 0.8, count) if female else np.full(count, 0.5),
        } | dict(zip(("african", "asian", "caucasian"), ancestry.T, strict=True))
        return traits, self._local_changes(female, heaviness, rng)

    def _shapes(self, traits: dict[str, np.ndarray], changes: np.ndarray, statures: np.ndarray) -> np.ndarray:
        count = len(statures)

        def shapes(height: np.ndarray) -> np.ndarray:
            table = np.stack([(traits | {"height": height})[label] for label in self.model.phenotype_labels], axis=1)
            coefficients = self.model._get_phenotype_blendshape_coefficients(
                torch.tensor(table), torch.tensor(changes), torch.zeros(count, 0)
            )
            return self.template + np.tensordot(coefficients.numpy().astype(np.float32), self._basis[1:], 1)

        # Anny's height trait has no unit, so interpolate it to the stature wanted.
        short = np.ptp(shapes(np.full(count, 0.2))[..., 1], axis=1)
        tall = np.ptp(shapes(np.full(count, 0.5))[..., 1], axis=1)
        points = shapes(0.2 + 0.3 * (statures - short) / (tall - short))
        for name, offset in PIVOT_OFFSETS_MM.items():
            for joint, flip in {JOINT[other_side(name)]: (-1, 1, 1), JOINT[name]: (1, 1, 1)}.items():
                points[:, joint - JOINT_COUNT] += np.multiply(offset, flip) / 1000
        return points - points[:, -JOINT_COUNT, None]

    def _local_changes(self, female: bool, heaviness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Random values for Anny's local shape modifiers, the same on both sides. A row for each of `heaviness`."""
        drawn: dict[str, np.ndarray] = {}
        columns = []
        for label in self.model.local_change_labels:
            trait = re.sub("^[lr]-", "", label)
            unused = FACE_DETAIL.search(trait) or LOPSIDED.search(trait) or ("breast" in trait and not female)
            spread = 0.15 if re.search("head|pregnant|hand|foot", trait) else 0.25
            if re.search("measure-.*(length|height|dist)", trait):
                spread *= 1.4
            if unused:
                spread = 0.0
            usual = USUAL_CHANGES.get(trait, (0, 0))[0 if female else 1]
            with_weight = 0.25 * np.maximum(heaviness - 0.7, 0) * bool(re.search("fat|waist-circ|pregnant", trait))
            columns.append(drawn.setdefault(trait, rng.normal(usual, spread, len(heaviness)) + with_weight))
        return np.stack(columns, axis=1)

    def _bone_maps(self) -> tuple[Float[np.ndarray, "J anny"], Float[np.ndarray, "bones anny"]]:
        """Two linear maps: from Anny's bone heads to our joints, and from its skin weights to ours."""

        def matching(pattern: str) -> np.ndarray:
            return np.array([bool(re.fullmatch(pattern, label)) for label in self.model.bone_labels], float)

        patterns = CENTRE_BONES | {
            f"{side}_{name}": tuple(rf"({pattern})\.{side[0].upper()}" for pattern in pair)
            for side in SIDES
            for name, pair in SIDE_BONES.items()
        }
        placing = np.stack([matching(patterns[name][0]) for name in JOINT_NAMES])
        skinning = np.stack([matching(patterns[name][1]) for name in JOINT_NAMES])
        assert set(patterns) == set(JOINT)
        # The bone that places a twisting joint is the near half of its limb, which is the helper's skin.
        skinning = np.concatenate([skinning, placing[TWIST_HOSTS]])
        placing /= placing.sum(1, keepdims=True)
        for name, (toward, share) in PIVOT_SHIFTS.items():
            joints = [JOINT[f"{side}_{name}"] for side in SIDES]
            placing[joints] += share * (placing[[JOINT[toward.format(side)] for side in SIDES]] - placing[joints])
        return placing, skinning / skinning.sum(0)
