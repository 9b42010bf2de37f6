"""Which of the proxy's vertices are inside the body or another's, and the partner outside that each is pulled to."""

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
from bodyfit.geometry.branching import if_so
from bodyfit.geometry.rotations import rotate, transpose

MARGIN = 0.008
"""Vertices this near to another part are kept as contacts too, so that a step can't carry them in unnoticed."""
DEEPEST_KEPT = 64
MOST_INSIDE = 256
BATCH = 8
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
    clearance: Float[jax.Array, ""]
    """No two parts are nearer than this."""

    def world_normals(self, bones: Float[jax.Array, "bones 3 3"]) -> Float[jax.Array, "slots 3"]:
        return rotate(bones[self.joints], self.normals)


class Touches(NamedTuple):
    """Slots that each hold a vertex of one mesh and its partner on the faces of that mesh or of another."""

    levers: Float[jax.Array, "slots bones 3"]
    partner_levers: Float[jax.Array, "slots bones 3"]
    faces: Int[jax.Array, " slots"]
    normals: Float[jax.Array, "slots 3"]
    """The partners', in the world."""
    give: Float[jax.Array, " slots"]
    active: Bool[jax.Array, " slots"]


def contacts_between_parts(proxy: Proxy, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
    """Vertices in, or nearly in, a part that they share no crease with. Partners lie on that part's faces."""
    vertices = carry(proxy.levers, bones)
    depths = _depth_in_pieces(proxy, vertices, bones, vertices, proxy.piece_give)

    def examine() -> Contacts:
        found = _touches(proxy, vertices, proxy, vertices, proxy.vertex_give, depths)
        joints = proxy.face_joints[found.faces]
        normals = rotate(transpose(bones[joints]), found.normals)
        return Contacts(found.levers - found.partner_levers, joints, normals, found.give, found.active, jnp.zeros(()))

    return if_so(depths.max() > -MARGIN, examine)._replace(clearance=jnp.maximum(-depths.max(), 0))


def touches_between_people(
    proxy: Proxy,
    bones: Float[jax.Array, "bones 3 3"],
    other: Proxy,
    other_bones: Float[jax.Array, "others 3 3"],
    other_pelvis: Float[jax.Array, " 3"],
) -> Touches:
    """Vertices in, or nearly in, someone whose pelvis is there, seen from this one's. No part is spared."""
    # What touches nothing of its own body, as a finger that is only guessed, touches nothing of another's.
    guessed = proxy.vertex_give.min(1) >= NO_CONTACT
    parts_guessed = other.vertex_give.min(0) >= NO_CONTACT
    give = NO_CONTACT * (guessed[:, None] | parts_guessed)
    piece_give = jnp.broadcast_to(NO_CONTACT * guessed, (len(other.piece_joints), len(guessed)))
    vertices = carry(proxy.levers, bones)
    mesh = carry(other.levers, other_bones) + other_pelvis
    depths = _depth_in_pieces(other, mesh, other_bones, vertices, piece_give)
    return if_so(depths.max() > -MARGIN, lambda: _touches(proxy, vertices, other, mesh, give, depths))


def _touches(
    proxy: Proxy,
    vertices: Float[jax.Array, "N 3"],
    other: Proxy,
    mesh: Float[jax.Array, "M 3"],
    give: Float[jax.Array, "N parts"],
    depths: Float[jax.Array, " N"],
) -> Touches:
    depths, candidates = jax.lax.top_k(depths, DEEPEST_KEPT)
    triangles = triangles_of(mesh, other.faces)

    def test(batch: jax.Array) -> tuple[jax.Array, jax.Array]:
        touchable = ((give[batch] < NO_CONTACT) << jnp.arange(give.shape[1])).sum(1)
        allowed = (touchable[:, None] >> other.face_parts) & 1 == 1
        inside = (
            _inside(proxy, triangles, vertices, batch)
            if mesh is vertices
            else winding_numbers(triangles, vertices[batch]) > 0.5
        )
        return inside, nearest_faces(triangles, vertices[batch], allowed)

    def blended(values: Float[jax.Array, "M ..."]) -> Float[jax.Array, "slots ..."]:
        rows = values.reshape(len(values), -1)
        a, b, c = (shares[:, k, None] * rows[corners[:, k]] for k in range(3))
        return (a + b + c).reshape(-1, *values.shape[1:])

    inside, faces = _in_batches(test, candidates, (depths > -MARGIN).sum())
    partners = Triangles(*(field[:, faces] for field in triangles))
    shares = nearest_shares(partners, vertices[candidates])
    corners = other.faces[faces]
    apart = vertices[candidates] - blended(mesh)
    normals = unit(partners.normal.T)
    touching = ((inside & (dot(apart, normals) < 0)) | (dot(apart, apart) < MARGIN**2)) & (depths > -MARGIN)
    give = give[candidates, other.face_parts[faces]]
    return Touches(proxy.levers[candidates], blended(other.levers), faces, normals, give, touching)


def contacts_of_all_vertices(proxy: Proxy, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
    """The paper's rule: every inside vertex, creases too, with the nearest outside vertex as its partner."""
    vertices = carry(proxy.levers, bones)
    triangles = triangles_of(vertices, proxy.faces)
    total = len(vertices)
    everyone = jnp.arange(total + -total % BATCH) % total
    inside = _in_batches(lambda batch: _inside(proxy, triangles, vertices, batch), everyone, total)[:total]
    (chosen,) = jnp.nonzero(inside, size=MOST_INSIDE)
    spokes = vertices[chosen, None] - vertices
    partners = smallest(jnp.where(inside, NO_CONTACT, dot(spokes, spokes)))
    levers = proxy.levers[chosen] - proxy.levers[partners]
    active = jnp.arange(MOST_INSIDE) < inside.sum()
    return no_contacts(proxy, MOST_INSIDE)._replace(levers=levers, active=active)


def no_contacts(proxy: Proxy, slots: int) -> Contacts:
    levers = jnp.zeros((slots, *proxy.levers.shape[1:]))
    return Contacts(
        levers,
        jnp.zeros(slots, jnp.int32),
        jnp.zeros((slots, 3)),
        jnp.zeros(slots),
        jnp.zeros(slots, bool),
        jnp.zeros(()),
    )


def _depth_in_pieces(
    proxy: Proxy, mesh: jax.Array, bones: jax.Array, vertices: jax.Array, give: jax.Array
) -> Float[jax.Array, " N"]:
    """How deep each vertex is in the bounding slabs of any piece that it may not enter. Never understated."""
    axes = jnp.einsum("pij,dj->pdi", bones[proxy.piece_joints], SLABS)
    extents = axes @ mesh[proxy.piece_vertices].transpose(0, 2, 1)
    low = extents.min(-1, keepdims=True)
    high = extents.max(-1, keepdims=True)
    # The barriers keep XLA from folding the producers, or the reduction, into the loop below: that is 4 times slower.
    axes, middle, half, (x, y, z) = jax.lax.optimization_barrier((axes, (low + high) / 2, (high - low) / 2, vertices.T))
    depth = jnp.full(give.shape, NO_CONTACT / 2)
    for slab in range(len(SLABS)):
        along = axes[:, slab, 0, None] * x + axes[:, slab, 1, None] * y + axes[:, slab, 2, None] * z
        within = half[:, slab] - jnp.abs(along - middle[:, slab])
        depth = jnp.where(within < depth, within, depth)
    return jax.lax.optimization_barrier(depth - give).max(0)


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
