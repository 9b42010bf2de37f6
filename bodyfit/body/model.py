"""The body model: a skinned mesh with a linear shape space.

The mesh is stored and skinned in its bind pose, a relaxed A. Zero pose parameters mean SMPL's T-pose all the same
(Y up, facing +Z, flat hands, palms down), because each bone first turns from the one to the other by `bind_turns`.
"""

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from jaxtyping import Float, Int

from bodyfit.body.skeleton import JOINT_COUNT, bone_joints
from bodyfit.capture.errors import InputError

ASSETS = Path(__file__).parent.parent / "assets"
FIRST = "anny"
SECOND = "anny2"
DEFAULT = "anny3"
SHIPPED = (FIRST, SECOND, DEFAULT)
"""They share a mesh and its sites. The second has other joint centres and skin weights, and the third more betas."""
SHAPE_QUANTUM = 2e-5
"""The step, in metres, to which the stored shape directions are rounded."""


@dataclass(frozen=True, eq=False)
class Body:
    """A body model. Its P points are the V vertices followed by the J joints, so that a site can lie on either."""

    name: str
    digest: str
    """The SHA-256 of its files."""
    template: Float[np.ndarray, "P 3"]
    """The mean shape in the bind pose, in metres."""
    shape_directions: Float[np.ndarray, "B P 3"]
    """Metres per unit of each beta, which is about a standard deviation."""
    skin_weights: Float[np.ndarray, "P bones"]
    faces: Int[np.ndarray, "F 3"]
    bind_turns: Float[np.ndarray, "bones 3 3"]
    """Each bone's rotation from the bind pose to the T-pose."""
    twist_axes: Float[np.ndarray, "helpers 3"]
    """Along each of the `TWIST_HOSTS`, in the T-pose."""
    sex_means: Float[np.ndarray, "2 A"]
    """Of the first A betas among the model's own adults, in the order of `SEXES`. Calibration has `body.population`."""
    sex_covariances: Float[np.ndarray, "2 A A"]
    proxy_corners: Int[np.ndarray, "N 3"]
    """The collision mesh's vertices: each is a barycentric blend of three points, plus an offset in metres."""
    proxy_shares: Float[np.ndarray, "N 3"]
    proxy_offsets: Float[np.ndarray, "N 3"]
    proxy_faces: Int[np.ndarray, "M 3"]
    site_names: tuple[str, ...]
    site_corners: Int[np.ndarray, "S 3"]
    """The named sites: each is a barycentric blend of three points."""
    site_shares: Float[np.ndarray, "S 3"]
    pose_directions: Float[np.ndarray, "features P 3"] = field(default_factory=lambda: np.zeros((0, 0, 3)))
    """See `body.correctives`. This and the rest are only for a user's own model."""
    counterpart_corners: Int[np.ndarray, "ours 3"] = field(default_factory=lambda: np.zeros((0, 3), int))
    counterpart_shares: Float[np.ndarray, "ours 3"] = field(default_factory=lambda: np.zeros((0, 3)))
    """Where each vertex of the default body is on this one."""
    source: str = ""
    detail: Float[np.ndarray, "V 3"] = field(default_factory=lambda: np.zeros((0, 3), np.float16))
    """What one subject's scan adds to the vertices (`body.detail`). It is in `template` already. A model has none."""

    @property
    def plain(self) -> "Body":
        """The model itself, without any subject's `detail`."""
        return body_of(self.identity) if len(self.detail) else self

    @property
    def vertex_count(self) -> int:
        return len(self.template) - JOINT_COUNT

    @property
    def identity(self) -> str:
        """As a fit names it."""
        return f"{self.name}:{self.digest}"

    @property
    def family(self) -> str:
        """Models of one family give their parameters the same meaning."""
        return self.name if self.source else FIRST

    @property
    def label(self) -> str:
        """As a subject names it."""
        return self.identity if self.source else self.name

    @cached_property
    def directions_by_axis(self) -> Float[np.ndarray, "B 3 P"]:
        """`shape_directions` with the points last, which is faster for posing the whole mesh."""
        return self.plain.directions_by_axis if len(self.detail) else np.ascontiguousarray(self.shape_directions.mT)

    def rest_pelvis(self, betas: Float[np.ndarray, "... B"]) -> Float[np.ndarray, "... 3"]:
        """The pelvis joint in the bind pose: SMPL's J₀(β), in metres."""
        return self.template[-JOINT_COUNT] + betas @ self.shape_directions[: np.shape(betas)[-1], -JOINT_COUNT]

    @cached_property
    def point_joints(self) -> Int[np.ndarray, " P"]:
        """The joint that moves each point most."""
        return (self.skin_weights @ np.eye(JOINT_COUNT, dtype=np.float32)[bone_joints()]).argmax(1)

    def shaped(self, betas: Float[np.ndarray, " B"]) -> Float[np.ndarray, "P 3"]:
        """The points in the bind pose. Betas beyond those given are zero."""
        return self.template + np.tensordot(np.asarray(betas, np.float32), self.shape_directions[: len(betas)], 1)


@cache
def first_body() -> Body:
    """The shipped body `anny`, from which the others are derived."""
    path = ASSETS / "body.npz"
    arrays = dict(np.load(path))
    arrays["shape_directions"] = arrays["shape_directions"] * np.float32(SHAPE_QUANTUM)
    arrays["site_names"] = tuple(arrays["site_names"].tolist())
    return Body(name=FIRST, digest=hashlib.sha256(path.read_bytes()).hexdigest(), **arrays)


@cache
def second_body() -> Body:
    """The shipped body `anny2`: the first with other joint centres and skin weights."""
    first = first_body()
    path = ASSETS / "body_skinning.npz"
    digest = hashlib.sha256(first.digest.encode() + path.read_bytes()).hexdigest()
    arrays = dict(np.load(path))
    template = np.concatenate([first.template[:-JOINT_COUNT], arrays.pop("joints")])
    return replace(first, name=SECOND, digest=digest, template=template, **arrays)


@cache
def default_body() -> Body:
    """The shipped body `anny3`: the second, with more shape directions after its own."""
    second = second_body()
    path = ASSETS / "body_shapes.npz"
    digest = hashlib.sha256(second.digest.encode() + path.read_bytes()).hexdigest()
    further = np.load(path)["shape_directions"] * np.float32(SHAPE_QUANTUM)
    directions = np.concatenate([second.shape_directions, further])
    return replace(second, name=DEFAULT, digest=digest, shape_directions=directions)


def cached_model_path(digest: str) -> Path:
    """Where a user's model is kept once it has been registered. Licences forbid a copy among the outputs."""
    return platformdirs.user_cache_path("bodyfit") / "bodies" / f"{digest}.npz"


@cache
def body_of(model: str) -> Body:
    """The body with this `label` or `identity`.

    Raises:
        InputError: It is neither shipped nor registered on this machine.
    """
    for shipped in (default_body(), second_body(), first_body()):
        if model in (shipped.name, shipped.identity):
            return shipped
    match = re.fullmatch(r"smpl[hx]?:([0-9a-f]{64})", model)
    if not match or not cached_model_path(match[1]).exists():
        raise InputError(f"The body model {model} is not known on this machine. Give its file with --model.")
    with np.load(cached_model_path(match[1])) as arrays:
        text_fields: dict[str, Any] = {key: arrays[key].tolist() for key in ("name", "digest", "source")}
        text_fields["site_names"] = tuple(arrays["site_names"].tolist())
        return Body(**{**arrays, **text_fields})
