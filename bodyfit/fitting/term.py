"""What a term of the loss is.

A term gives residual vectors r_i, and costs

    weight · Σ_i ρ(p_i ‖r_i‖²)

in each frame, where ρ is its robust loss and p_i the residual's precision, one over its variance. The solver also needs
half of the cost's Gauss-Newton matrix, Σ_i w_i J_iᵀ J_i with w_i = weight · p_i · ρ′, which is called its curvature.

`prepare`, `levers`, `observe`, `improve` and `revise` run in NumPy. All other methods are compiled, so they use
`jax.numpy` and must not branch on an array's value.
"""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.derivatives import apply_step, pose_jacobian_rows, sites_last, unknown_count
from bodyfit.body.skinning import Pose
from bodyfit.capture.errors import InputError, unknown
from bodyfit.collision.contacts import Contacts
from bodyfit.fitting.robust import RobustLoss, Squared, slope
from bodyfit.fitting.skeleton import Skeleton
from bodyfit.geometry.arrays import Array

if TYPE_CHECKING:
    from bodyfit.fitting.problem import Problem


class Observation(NamedTuple):
    """What a term knows of one frame or, with a leading axis, of several."""

    values: Any
    """Arrays that are handed to `residuals` as `data`."""
    precision: Float[Array, "..."]
    """One for each residual vector, or one for all. Zero where the data are missing."""


class Curvature(NamedTuple):
    """Half of a term's Gauss-Newton matrix: the sum of these two parts."""

    matrix: Float[jax.Array, "n n"] | float = 0.0
    diagonal: Float[jax.Array, "J+1 3"] | float = 0.0
    """For each joint's axes, and last for the pelvis's position."""


class Term:
    """A term on the joints' rotations and the pelvis's position. Subclass it and write `residuals`.

    Its derivatives are automatic. For a term on the positions of points of the body, see `SiteTerm`.

    Args:
        **attributes: Values for any attributes that the class declares, such as those below.
    """

    name: str = ""
    """Under which a lambda scales it and a fit records it. By default the class's name."""
    weight: float = 1.0
    """Multiplies the cost. A marker that is 4 mm off costs 1."""
    robust_loss: RobustLoss = Squared()
    data: Any = None
    """An array, or a tuple or dict of arrays, with a row for each frame of the take. `residuals` is given the frame's
    row. The term is off in frames whose row holds a NaN."""
    guides_start: bool = False
    """Whether it also acts while a first pose is sought from nothing, when limbs may be far from their places."""
    is_evidence: bool = True
    """Whether it tells where a limb is in this very frame, as data do and a prior does not. Smoothing then trusts
    it."""
    reads: ClassVar[tuple[str, ...]] = Skeleton._fields
    """The fields of the skeleton that it depends on."""

    def __init__(self, **attributes: Any) -> None:
        declared = {
            name for kind in type(self).__mro__ for name in (*vars(kind), *getattr(kind, "__annotations__", ()))
        }
        for name in attributes.keys() - declared:
            raise unknown(f"attribute of {type(self).__name__}", name, declared)
        vars(self).update(attributes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(weight={self.weight:g}, robust_loss={self.robust_loss})"

    def changed(self, **attributes: Any) -> Self:
        """A copy with these attributes."""
        changed = copy.copy(self)
        Term.__init__(changed, **attributes)
        return changed

    def prepare(self, problem: "Problem") -> Self | None:
        """A copy that holds what the term needs of this subject and take, or None if it has nothing to act on."""
        return self

    def observe(self, problem: "Problem", frames: Int[np.ndarray, " T"]) -> Observation | None:
        """The term's data in these rows of `problem.take`, or None if it has none that change from frame to frame."""
        if self.data is None:
            return None
        numbers = problem.frame_numbers[frames]
        self.check_data_length(numbers.max() + 1, exactly=False)
        rows = jax.tree.map(lambda array: np.asarray(array)[numbers], self.data)
        complete = [np.isfinite(array).reshape(len(frames), -1).all(1) for array in jax.tree.leaves(rows)]
        return Observation(jax.tree.map(np.nan_to_num, rows), np.all(complete, axis=0).astype(np.float32))

    def improve(self, problem: "Problem", poses: Pose) -> Pose:
        """Better poses for the next pass to start from, where the solver's small steps would go the wrong way."""
        return poses

    def revise(self, problem: "Problem", poses: Pose) -> Observation | None:
        """New data for every frame of `problem.take`, once a first pass has found these poses, or None for no change.

        The frames whose data differ from what `observe` gave are solved again. The live tracker has no such pass.
        """
        return None

    def check_data_length(self, frame_count: int, exactly: bool = True) -> None:
        """Raise `InputError` unless `data` is arrays with this many rows, or at least so many."""
        for array in jax.tree.leaves(self.data):
            rows = np.shape(array)[0] if np.ndim(array) else 0
            if rows < frame_count or (exactly and rows > frame_count):
                raise InputError(
                    f"The `data` of {type(self).__name__} must be arrays with a row for each of {frame_count} frames, "
                    f"but one has the shape {np.shape(array)}."
                )

    def residuals(self, skeleton: Skeleton, data: Any) -> Float[jax.Array, "... D"]:
        """What should be zero, in units of its noise.

        Args:
            skeleton: The pose that is being tried.
            data: This frame's row of `self.data`, or None.

        Returns:
            Vectors along the last axis, each of which the robust loss keeps or lets go as a whole. A scalar or an
            array with one axis counts as that many residuals of one number each.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method `residuals`.")

    def is_active(self, observation: Observation) -> Bool[jax.Array, ""] | None:
        """False where the cost is zero and can be skipped, or None if asking would take as long as working it out."""
        return self.weight > 0  # type: ignore[return-value]

    def cost(self, skeleton: Skeleton, observation: Observation) -> Float[jax.Array, ""]:
        return self.cost_of(self.residuals_at(skeleton, observation), observation)

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        joint_count = len(skeleton.local)
        pose = Pose(skeleton.bones[:joint_count], skeleton.pelvis)

        def after(step: jax.Array) -> jax.Array:
            return self.residuals_at(Skeleton.of(apply_step(pose, step), twist_axes), observation)

        jacobian = jax.jacfwd(after)(jnp.zeros(unknown_count(joint_count)))
        return self.curvature_of(self.residuals_at(skeleton, observation), jacobian, observation)

    def residuals_at(self, skeleton: Skeleton, observation: Observation) -> Float[jax.Array, "... D"]:
        return self._residual_vectors(skeleton, observation)

    def cost_of(self, residuals: Float[jax.Array, "... D"], observation: Observation) -> Float[jax.Array, ""]:
        return self.weight * self.robust_loss(observation.precision * _squared_lengths(residuals)).sum()

    def weights_of(self, residuals: Float[jax.Array, "... D"], observation: Observation) -> Float[jax.Array, "..."]:
        """Each residual's w_i."""
        squared = observation.precision * _squared_lengths(residuals)
        return self.weight * observation.precision * slope(self.robust_loss, squared)

    def curvature_of(
        self, residuals: Float[jax.Array, "... D"], jacobian: Float[jax.Array, "... D n"], observation: Observation
    ) -> Curvature:
        weighted = self.weights_of(residuals, observation)[..., None, None] * jacobian
        size = jacobian.shape[-1]
        return Curvature(weighted.reshape(-1, size).T @ jacobian.reshape(-1, size))

    def _residual_vectors(self, state: Any, observation: Observation) -> Float[jax.Array, "... D"]:
        name = type(self).__name__
        try:
            residuals = jnp.asarray(self.residuals(state, observation.values))
        except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
            raise InputError(
                f"{name}.residuals is compiled by JAX. In it, use `jax.numpy` and not `numpy` or `math`, and "
                "`jnp.where` in place of an `if` on a computed value."
            ) from error
        except AttributeError as error:
            if error.obj is not self:
                raise
            raise InputError(f"{name} has no value for `{error.name}`. Give it as {name}({error.name}=…).") from error
        return residuals.reshape(-1, 1) if residuals.ndim < 2 else residuals


class SiteTerm(Term):
    """A term on the positions of points of the body. Subclass it, set `sites`, and write `residuals`.

    Only the derivative of `residuals` by the positions is automatic. That of the positions by the pose has a closed
    form.
    """

    sites: Sequence[str] = ()
    """Names of joints, of sites on the skin, or of the take's markers."""
    site_levers: Float[Array, "bones 3 S"]
    reads = ("bones", "pelvis")

    def prepare(self, problem: "Problem") -> Self | None:
        return self.changed(site_levers=sites_last(problem.named_levers(self.sites)))

    def residuals(self, positions: Float[jax.Array, "S 3"], data: Any) -> Float[jax.Array, "... D"]:  # type: ignore[override]
        """As `Term.residuals`, of the sites' `positions` in the world, in metres and in the order of `sites`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `residuals`.")

    def residuals_at(self, skeleton: Skeleton, observation: Observation) -> Float[jax.Array, "... D"]:
        return self._residual_vectors(skeleton.positions(self.site_levers), observation)

    def curvature(self, skeleton: Skeleton, observation: Observation, twist_axes: jax.Array) -> Curvature:
        positions = skeleton.positions(self.site_levers)
        by_pose = jnp.stack(pose_jacobian_rows(self.site_levers, skeleton.bones, twist_axes))
        jacobian = jnp.einsum("...sc,cns->...n", jax.jacfwd(self._residual_vectors)(positions, observation), by_pose)
        return self.curvature_of(self._residual_vectors(positions, observation), jacobian, observation)


class DataTerm(SiteTerm):
    """A recording, in which each residual depends on one site alone.

    The loss poses the sites of all such terms in one matrix product, and needs only a 3 × 3 block for each site.
    Calibration moves these sites, and the search for a first pose softens their precision.
    """

    guides_start = True

    def levers(self, problem: "Problem") -> Float[np.ndarray, "S bones 3"]:
        """Of its sites, in the order of its observations' last axis."""
        raise NotImplementedError

    def stiffness(self, positions: Float[jax.Array, "S 3"], observation: Observation) -> Float[jax.Array, "S 3 3"]:
        """Half the Gauss-Newton matrix by each site's position."""
        raise NotImplementedError


class ContactTerm(Term):
    """A term whose `data` are contacts. They are found from the pose, and held while the solver takes some steps."""

    is_evidence = False
    reads = ("bones",)

    def find_contacts(self, skeleton: Skeleton) -> Contacts:
        raise NotImplementedError

    def no_contacts(self) -> Contacts:
        raise NotImplementedError

    def is_active(self, observation: Observation) -> Bool[jax.Array, ""]:
        return observation.values.active.any()


def _squared_lengths(vectors: Float[jax.Array, "... D"]) -> Float[jax.Array, "..."]:
    if vectors.shape[-1] > 3:
        return (vectors**2).sum(-1)
    # XLA fuses sums of slices, but not reductions.
    first, *others = (vectors[..., axis] ** 2 for axis in range(vectors.shape[-1]))
    return sum(others, first)
