"""Which vertices of the proxy are inside the body, and the partner on the outside that each is pulled to."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.skinning import carry
from bodyfit.collision.parts import LIFT
from bodyfit.collision.proxy import NO_CONTACT, Proxy
from bodyfit.collision.winding import Triangles, nearest_faces, nearest_shares, smallest, triangles_of, winding_numbers
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.rotations import rotate, transpose

MARGIN = 0.008
"""Vertices this near to another part are kept as contacts too, so that a step can't carry them in unnoticed."""
DEEPEST_KEPT = 64
MOST_INSIDE = 256
BATCH = 16
SLABS = unit(np.array([d for d in product((-1.0, 0.0, 1.0), repeat=3) if d > (0, 0, 0)], np.float32))
"""A piece is bounded by two planes across each of these 13 directions, in its bone's frame."""

Result = TypeVar("Result")


class Contacts(NamedTuple):
    """A fixed number of slots, each holding one vertex and its partner while the solver takes some steps."""

    levers: Float[jax.Array, "slots bones 3"]
    """Of the vector from the partner to the vertex."""
    joints: Int[jax.Array, " slots"]
    normals: Float[jax.Array, "slots 3"]
    """The partners', in the frames of those joints. Held in the world, they would reward turning the whole body."""
    give: Float[jax.Array, " slots"]
    active: Bool[jax.Array, " slots"]

    def world_normals(self, bones: Float[jax.Array, "bones 3 3"]) -> Float[jax.Array, "slots 3"]:
        return rotate(bones[self.joints], self.normals)


def contacts_between_parts(proxy: Proxy, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
    """Vertices in, or nearly in, a part that they share no crease with. Partners lie on that part's faces."""
    vertices = carry(proxy.levers, bones)
    depths, candidates = jax.lax.top_k(_depth_in_pieces(proxy, vertices, bones), DEEPEST_KEPT)
    count = (depths > -MARGIN).sum()

    def examine() -> Contacts:
        triangles = triangles_of(vertices, proxy.faces)

        def test(batch: jax.Array) -> tuple[jax.Array, jax.Array]:
            touchable = ((proxy.vertex_give[batch] < NO_CONTACT) << jnp.arange(proxy.vertex_give.shape[1])).sum(1)
            allowed = (touchable[:, None] >> proxy.face_parts) & 1 == 1
            return _inside(proxy, triangles, vertices, batch), nearest_faces(triangles, vertices[batch], allowed)

        inside, faces = _in_batches(test, candidates, count)
        partners = Triangles(*(field[:, faces] for field in triangles))
        shares = nearest_shares(partners, vertices[candidates])
        levers = proxy.levers[candidates] - (shares[..., None, None] * proxy.levers[proxy.faces[faces]]).sum(1)
        apart, normals = carry(levers, bones), unit(partners.normal.T)
        give = proxy.vertex_give[candidates, proxy.face_parts[faces]]
        touching = (inside & (dot(apart, normals) < 0)) | (dot(apart, apart) < MARGIN**2)
        joints = proxy.face_joints[faces]
        return Contacts(levers, joints, rotate(transpose(bones[joints]), normals), give, touching & (depths > -MARGIN))

    return jax.lax.cond(count > 0, examine, lambda: no_contacts(proxy, DEEPEST_KEPT))


def contacts_of_all_vertices(proxy: Proxy, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
    """The paper's rule: every inside vertex, creases too, with the nearest outside vertex as its partner."""
    vertices = carry(proxy.levers, bones)
    triangles, total = triangles_of(vertices, proxy.faces), len(vertices)
    everyone = jnp.arange(total + -total % BATCH) % total
    inside = _in_batches(lambda batch: _inside(proxy, triangles, vertices, batch), everyone, total)[:total]
    (chosen,) = jnp.nonzero(inside, size=MOST_INSIDE)
    spokes = vertices[chosen, None] - vertices
    partners = smallest(jnp.where(inside, NO_CONTACT, dot(spokes, spokes)))
    levers, active = proxy.levers[chosen] - proxy.levers[partners], jnp.arange(MOST_INSIDE) < inside.sum()
    return no_contacts(proxy, MOST_INSIDE)._replace(levers=levers, active=active)


def no_contacts(proxy: Proxy, slots: int) -> Contacts:
    levers = jnp.zeros((slots, *proxy.levers.shape[1:]))
    return Contacts(
        levers, jnp.zeros(slots, jnp.int32), jnp.zeros((slots, 3)), jnp.zeros(slots), jnp.zeros(slots, bool)
    )


def _depth_in_pieces(proxy: Proxy, vertices: jax.Array, bones: jax.Array) -> Float[jax.Array, " N"]:
    """How deep each vertex is in the bounding slabs of any piece that it may not enter. Never understated."""
    axes = jnp.einsum("pij,dj->pdi", bones[proxy.piece_joints], SLABS)
    extents = axes @ vertices[proxy.piece_vertices].transpose(0, 2, 1)
    low, high = extents.min(-1, keepdims=True), extents.max(-1, keepdims=True)
    # The barriers keep XLA from folding the producers, or the reduction, into the loop below: that is 4 times slower.
    axes, middle, half, (x, y, z) = jax.lax.optimization_barrier((axes, (low + high) / 2, (high - low) / 2, vertices.T))
    depth = jnp.full(proxy.piece_give.shape, NO_CONTACT / 2)
    for slab in range(len(SLABS)):
        along = axes[:, slab, 0, None] * x + axes[:, slab, 1, None] * y + axes[:, slab, 2, None] * z
        within = half[:, slab] - jnp.abs(along - middle[:, slab])
        depth = jnp.where(within < depth, within, depth)
    return jax.lax.optimization_barrier(depth - proxy.piece_give).max(0)


def _inside(proxy: Proxy, triangles: Triangles, vertices: jax.Array, which: jax.Array) -> Bool[jax.Array, " N"]:
    around = proxy.vertex_faces[which]
    normals = unit(jnp.where(around >= 0, triangles.normal[:, around], 0).sum(-1).T)
    return winding_numbers(triangles, jax.lax.optimization_barrier(vertices[which] + LIFT * normals)) > 0.5


def _in_batches(work: Callable[[jax.Array], Result], items: Int[jax.Array, " N"], count: jax.Array | int) -> Result:
    """`work` over the first `count` items, so that the cost follows the count. The other results are zero."""
    batches = items.reshape(-1, BATCH)
    empty = jax.tree.map(lambda leaf: jnp.zeros(batches.shape, leaf.dtype), jax.eval_shape(work, batches[0]))

    def step(index: jax.Array, results: Result) -> Result:
        return jax.tree.map(lambda whole, part: whole.at[index].set(part), results, work(batches[index]))

    return jax.tree.map(jnp.ravel, jax.lax.fori_loop(0, (count + BATCH - 1) // BATCH, step, empty))
