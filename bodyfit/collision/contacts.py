"""Contacts: the proxy's vertices that are inside the body or another's, each with a partner point on the surface.

The collision term pulls each vertex to its partner. The search has two phases. The broad one bounds every vertex's
depth in each piece of the mesh by a 26-sided polytope (a k-DOP). The narrow one takes the deepest vertices, tests
them by winding number, and finds their nearest faces. All shapes are fixed, so that it compiles once.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from bodyfit.body.skinning import apply_levers
from bodyfit.collision.parts import LIFT
from bodyfit.collision.proxy import GUESSED_FINGERS, NO_CONTACT, Proxy
from bodyfit.collision.winding import (
    Triangles,
    fast_argmin,
    nearest_barycentric,
    nearest_faces,
    triangles_of,
    winding_numbers,
)
from bodyfit.geometry.arrays import dot, unit
from bodyfit.geometry.branching import run_if
from bodyfit.geometry.rotations import rotate, transpose

MARGIN = 0.008
"""Metres. Vertices this near to another part are contacts too, so that a step can't carry them in unnoticed."""
DEEPEST_KEPT = 64
"""Slots for contacts, and so the vertices that reach the narrow phase."""
MOST_INSIDE = 256
"""Slots under the paper's rule."""
BATCH = 8
"""Vertices that the narrow phase tests at once."""
SLABS = unit(np.array([d for d in product((-1.0, 0.0, 1.0), repeat=3) if d > (0, 0, 0)], np.float32))
"""A piece is bounded by two planes across each of these 13 directions, in its bone's frame."""


class Contacts(NamedTuple):
    """A fixed number of slots, each holding one vertex and its partner while the solver takes some steps."""

    levers: Float[jax.Array, "slots bones 3"]
    """Of the vector from the partner to the vertex."""
    joints: Int[jax.Array, " slots"]
    normals: Float[jax.Array, "slots 3"]
    """The partners', in the frames of those joints. Held in the world, they would reward turning the whole body."""
    give: Float[jax.Array, " slots"]
    """Metres of penetration that cost nothing."""
    firmness: Float[jax.Array, " slots"]
    """A factor on the depth."""
    active: Bool[jax.Array, " slots"]
    """Which slots are in use."""
    clearance: Float[jax.Array, ""]
    """Metres. No two parts are nearer than this."""

    def world_normals(self, bones: Float[jax.Array, "bones 3 3"]) -> Float[jax.Array, "slots 3"]:
        """The partners' normals under these bone orientations."""
        return rotate(bones[self.joints], self.normals)


class Touches(NamedTuple):
    """Slots that each hold a vertex of one mesh and its partner on the faces of that mesh or of another."""

    levers: Float[jax.Array, "slots bones 3"]
    partner_levers: Float[jax.Array, "slots bones 3"]
    faces: Int[jax.Array, " slots"]
    normals: Float[jax.Array, "slots 3"]
    """The partners', in the world."""
    give: Float[jax.Array, " slots"]
    firmness: Float[jax.Array, " slots"]
    active: Bool[jax.Array, " slots"]


def contacts_between_parts(proxy: Proxy, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
    """Find vertices in, or nearly in, a part that they share no crease with.

    Args:
        proxy: The subject's collision mesh.
        bones: The bones' world orientations.

    Returns:
        `DEEPEST_KEPT` slots. Each partner is the nearest point on the faces of a part that its vertex may touch.
    """
    vertices = apply_levers(proxy.levers, bones)
    depths = _depth_in_pieces(proxy, vertices, bones, vertices, proxy.piece_give)

    def narrow_phase() -> Contacts:
        touches = _touches(proxy, vertices, proxy, vertices, proxy.vertex_give, depths)
        joints = proxy.face_joints[touches.faces]
        normals = rotate(transpose(bones[joints]), touches.normals)
        levers = touches.levers - touches.partner_levers
        return Contacts(levers, joints, normals, touches.give, touches.firmness, touches.active, jnp.zeros(()))

    return run_if(depths.max() > -MARGIN, narrow_phase)._replace(clearance=jnp.maximum(-depths.max(), 0))


def touches_between_people(
    proxy: Proxy,
    bones: Float[jax.Array, "bones 3 3"],
    other: Proxy,
    other_bones: Float[jax.Array, "others 3 3"],
    other_pelvis: Float[jax.Array, " 3"],
) -> Touches:
    """Find one person's vertices that are in, or nearly in, another person.

    Args:
        proxy: The first person's collision mesh.
        bones: Their bones' world orientations.
        other: The second person's mesh.
        other_bones: Their bones' world orientations.
        other_pelvis: The second pelvis less the first, in metres.

    Returns:
        `DEEPEST_KEPT` slots, with partners on the second mesh.
    """
    # Fingers that are only guessed would spoil a handshake.
    is_guessed = proxy.vertex_parts == GUESSED_FINGERS
    give = NO_CONTACT * (is_guessed[:, None] | (np.arange(GUESSED_FINGERS + 1) == GUESSED_FINGERS))
    piece_give = jnp.broadcast_to(NO_CONTACT * is_guessed, (len(other.piece_joints), len(is_guessed)))
    vertices = apply_levers(proxy.levers, bones)
    mesh = apply_levers(other.levers, other_bones) + other_pelvis
    depths = _depth_in_pieces(other, mesh, other_bones, vertices, piece_give)
    return run_if(depths.max() > -MARGIN, lambda: _touches(proxy, vertices, other, mesh, give, depths))


def _touches(
    proxy: Proxy,
    vertices: Float[jax.Array, "N 3"],
    other: Proxy,
    mesh: Float[jax.Array, "M 3"],
    give: Float[jax.Array, "N parts"],
    depths: Float[jax.Array, " N"],
) -> Touches:
    """The narrow phase: `vertices` of `proxy` against the posed `mesh` of `other`, which may be the same one."""
    depths, candidates = jax.lax.top_k(depths, DEEPEST_KEPT)
    triangles = triangles_of(mesh, other.faces)

    def test_batch(batch: jax.Array) -> tuple[jax.Array, jax.Array]:
        # A bit for each part that a vertex may touch.
        touchable = ((give[batch] < NO_CONTACT) << jnp.arange(give.shape[1])).sum(1)
        allowed = (touchable[:, None] >> other.face_parts) & 1 == 1
        if mesh is vertices:
            inside = _inside(proxy, triangles, vertices, batch)
        else:
            inside = winding_numbers(triangles, vertices[batch]) > 0.5
        return inside, nearest_faces(triangles, vertices[batch], allowed)

    def at_partners(values: Float[jax.Array, "M ..."]) -> Float[jax.Array, "slots ..."]:
        rows = values.reshape(len(values), -1)
        terms = [barycentric[:, corner, None] * rows[corners[:, corner]] for corner in range(3)]
        return (terms[0] + terms[1] + terms[2]).reshape(-1, *values.shape[1:])

    inside, faces = _in_batches(test_batch, candidates, (depths > -MARGIN).sum())
    partners = Triangles(*(field[:, faces] for field in triangles))
    barycentric = nearest_barycentric(partners, vertices[candidates])
    corners = other.faces[faces]
    separations = vertices[candidates] - at_partners(mesh)
    normals = unit(partners.normal.T)
    is_penetrating = inside & (dot(separations, normals) < 0)
    is_near = dot(separations, separations) < MARGIN**2
    is_touching = (is_penetrating | is_near) & (depths > -MARGIN)
    give = give[candidates, other.face_parts[faces]]
    firmness = jnp.minimum(
        proxy.part_firmness[proxy.vertex_parts[candidates]], other.part_firmness[other.face_parts[faces]]
    )
    return Touches(proxy.levers[candidates], at_partners(other.levers), faces, normals, give, firmness, is_touching)


def contacts_of_all_vertices(proxy: Proxy, bones: Float[jax.Array, "bones 3 3"]) -> Contacts:
    """The Fit3D paper's rule: every inside vertex, creases too, with the nearest outside vertex as its partner.

    The arguments are those of `contacts_between_parts`. It returns `MOST_INSIDE` slots, with no normals and no give.
    """
    vertices = apply_levers(proxy.levers, bones)
    triangles = triangles_of(vertices, proxy.faces)
    vertex_count = len(vertices)
    whole_batches = jnp.arange(vertex_count + -vertex_count % BATCH) % vertex_count
    inside = _in_batches(lambda batch: _inside(proxy, triangles, vertices, batch), whole_batches, vertex_count)[
        :vertex_count
    ]
    (chosen,) = jnp.nonzero(inside, size=MOST_INSIDE)
    offsets = vertices[chosen, None] - vertices
    partners = fast_argmin(jnp.where(inside, NO_CONTACT, dot(offsets, offsets)))
    levers = proxy.levers[chosen] - proxy.levers[partners]
    active = jnp.arange(MOST_INSIDE) < inside.sum()
    return no_contacts(proxy, MOST_INSIDE)._replace(levers=levers, active=active)


def no_contacts(proxy: Proxy, slots: int) -> Contacts:
    """So many slots, none of them active."""
    return Contacts(
        levers=jnp.zeros((slots, *proxy.levers.shape[1:])),
        joints=jnp.zeros(slots, jnp.int32),
        normals=jnp.zeros((slots, 3)),
        give=jnp.zeros(slots),
        firmness=jnp.zeros(slots),
        active=jnp.zeros(slots, bool),
        clearance=jnp.zeros(()),
    )


def _depth_in_pieces(
    proxy: Proxy, mesh: jax.Array, bones: jax.Array, vertices: jax.Array, give: jax.Array
) -> Float[jax.Array, " N"]:
    """The broad phase: an upper bound on each vertex's depth, beyond its give, in any piece. Negative outside."""
    axes = jnp.einsum("pij,dj->pdi", bones[proxy.piece_joints], SLABS)
    extents = axes @ mesh[proxy.piece_vertices].transpose(0, 2, 1)
    low = extents.min(-1, keepdims=True)
    high = extents.max(-1, keepdims=True)
    # The barriers keep XLA from folding the producers, or the reduction, into the loop below: that is 4 times slower.
    axes, middle, half_width, (x, y, z) = jax.lax.optimization_barrier(
        (axes, (low + high) / 2, (high - low) / 2, vertices.T)
    )
    depth = jnp.full(give.shape, NO_CONTACT / 2)
    for slab in range(len(SLABS)):
        along = axes[:, slab, 0, None] * x + axes[:, slab, 1, None] * y + axes[:, slab, 2, None] * z
        slab_depth = half_width[:, slab] - jnp.abs(along - middle[:, slab])
        depth = jnp.where(slab_depth < depth, slab_depth, depth)
    return jax.lax.optimization_barrier(depth - give).max(0)


def _inside(proxy: Proxy, triangles: Triangles, vertices: jax.Array, indices: jax.Array) -> Bool[jax.Array, " N"]:
    """Whether some of a mesh's own vertices are inside it. Each is first lifted off its own faces."""
    adjacent_faces = proxy.vertex_faces[indices]
    normals = unit(jnp.where(adjacent_faces >= 0, triangles.normal[:, adjacent_faces], 0).sum(-1).T)
    return winding_numbers(triangles, jax.lax.optimization_barrier(vertices[indices] + LIFT * normals)) > 0.5


def _in_batches[Result](
    work: Callable[[jax.Array], Result], items: Int[jax.Array, " N"], count: jax.Array | int
) -> Result:
    """`work` over the first `count` items, so that the cost follows the count. The other results are zero."""
    batches = items.reshape(-1, BATCH)
    empty = jax.tree.map(lambda leaf: jnp.zeros(batches.shape, leaf.dtype), jax.eval_shape(work, batches[0]))

    def step(index: jax.Array, results: Result) -> Result:
        return jax.tree.map(lambda whole, part: whole.at[index].set(part), results, work(batches[index]))

    return jax.tree.map(jnp.ravel, jax.lax.fori_loop(0, (count + BATCH - 1) // BATCH, step, empty))
