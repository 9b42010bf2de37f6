"""Inside tests and nearest faces, for a few points against every face of a closed mesh.

Arrays here put the coordinate first and the faces last, so that the compiler vectorises over faces.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

OFF_THE_EDGES = np.array([2.3e-6, 1.1e-6, 0], np.float32)
"""A ray from the middle of a symmetric body would run exactly through edges, and count both of their faces."""


class Triangles(NamedTuple):
    """A face's points are origin + u · first_edge + v · second_edge, with u, v ≥ 0 and u + v ≤ 1."""

    origin: Float[jax.Array, "3 F"]
    first_edge: Float[jax.Array, "3 F"]
    second_edge: Float[jax.Array, "3 F"]
    normal: Float[jax.Array, "3 F"]
    """Outward, and twice the area long."""


def triangles_of(vertices: Float[jax.Array, "V 3"], faces: Int[jax.Array, "F 3"]) -> Triangles:
    a, b, c = jax.lax.optimization_barrier(vertices[faces.T].transpose(0, 2, 1))
    return Triangles(a, b - a, c - a, jnp.cross(b - a, c - a, axis=0))


def winding_numbers(triangles: Triangles, points: Float[jax.Array, "N 3"]) -> Float[jax.Array, " N"]:
    """How many times a closed mesh encloses each point: 0 outside, 1 inside, 2 where it overlaps itself.

    It is the sum, over the faces that a ray along +z crosses, of the sign of the normal's z. A face is crossed if the
    point lies within it in the xy plane, by its barycentric coordinates u and v, and below it.
    """
    offset = _offsets(triangles, points + OFF_THE_EDGES)
    _, first, second, normal = triangles
    facing = jnp.sign(normal[2])
    u = facing * (offset[0] * second[1] - offset[1] * second[0])
    v = facing * (offset[1] * first[0] - offset[0] * first[1])
    crossed = (u >= 0) & (v >= 0) & (u + v < facing * normal[2]) & (facing * _dot(offset, normal) < 0)
    return jnp.where(crossed, facing, 0).sum(-1)


def nearest_faces(
    triangles: Triangles, points: Float[jax.Array, "N 3"], allowed: Float[jax.Array, "N F"]
) -> Int[jax.Array, " N"]:
    """The nearest `allowed` face to each point. Beyond a face's edges its distance is slightly overstated."""
    offset = _offsets(triangles, points)
    u, v = _barycentric(triangles, offset)
    miss = [offset[axis] - u * triangles.first_edge[axis] - v * triangles.second_edge[axis] for axis in range(3)]
    return fast_argmin(jnp.where(allowed, _dot(miss, miss), 1e3))


def nearest_barycentric(triangles: Triangles, points: Float[jax.Array, "N 3"]) -> Float[jax.Array, "N 3"]:
    """Barycentric coordinates of the place on the nth triangle that is nearest to the nth point."""
    u, v = _barycentric(triangles, points.T - triangles.origin)
    return jnp.stack([1 - u - v, u, v], axis=1)


def fast_argmin(values: Float[jax.Array, "... N"]) -> Int[jax.Array, "..."]:
    """`argmin` of non-negative values, to 1 part in 1,000.

    XLA vectorises `min` but not `argmin`, so each number's lowest bits are replaced by its index.
    """
    low_bits = (1 << values.shape[-1].bit_length()) - 1
    bits = jax.lax.bitcast_convert_type(values + 1e-20, jnp.int32) & ~low_bits | jnp.arange(values.shape[-1])
    return jax.lax.bitcast_convert_type(jax.lax.bitcast_convert_type(bits, jnp.float32).min(-1), jnp.int32) & low_bits


def _barycentric(triangles: Triangles, offset: list[jax.Array] | jax.Array) -> tuple[jax.Array, jax.Array]:
    """The u and v of a point's foot on a face's plane, pushed back into the face."""
    _, first, second, normal = triangles
    scale = 1 / (_dot(normal, normal) + 1e-20)
    u = jnp.maximum(_dot(offset, jnp.cross(second, normal, axis=0) * scale), 0)
    v = jnp.maximum(_dot(offset, jnp.cross(normal, first, axis=0) * scale), 0)
    excess = jnp.maximum(u + v - 1, 0) / 2
    return jnp.clip(u - excess, 0, 1), jnp.clip(v - excess, 0, 1)


def _offsets(triangles: Triangles, points: Float[jax.Array, "N 3"]) -> list[jax.Array]:
    """From each face's origin to each point: x, y and z, each (N, F)."""
    return [points[:, axis, None] - triangles.origin[axis] for axis in range(3)]


def _dot(a: list[jax.Array] | jax.Array, b: list[jax.Array] | jax.Array) -> jax.Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
