"""Rebuild bodyfit/assets/body.npz from Anny (NAVER, Apache-2.0; its MakeHuman assets are CC0): `make body`.

That is the body `anny`. Stored fits name it by its hash, so improvements go into `reskin_body.py`.
"""

from dataclasses import asdict, replace

import numpy as np
from anny_source import AnnySource
from binding import binding
from body_sites import place_sites
from jaxtyping import Float

from bodyfit.body.anthropometry import hand_length, mass, stature
from bodyfit.body.model import ASSETS, FIRST, SHAPE_QUANTUM, Body
from bodyfit.body.sites import Anchors, nearest_on_surface, vertex_normals
from bodyfit.body.skeleton import (
    JOINT,
    JOINT_COUNT,
    SIDES,
    bone_joints,
)
from bodyfit.capture.subject import SEXES
from bodyfit.geometry.arrays import dot, unit

COMPONENTS = 96
SAMPLES_PER_SEX = 1500


def shape_space(samples: Float[np.ndarray, "N P 3"], faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted principal components of some bodies, from the eigenvectors of their Gram matrix.

    Returns:
        The mean, the directions scaled to one standard deviation, and each sample's betas.
    """
    mean = samples.mean(0)
    a, b, c = mean[faces.T]
    area = np.bincount(faces.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1).repeat(3), len(mean))
    # Mostly by area, or the face and fingers, with over half of the vertices, would take all the components.
    importance = np.sqrt(area + 0.3 * area.mean())
    importance[-JOINT_COUNT:] = 3 * importance.max()
    weighted = ((samples - mean) * importance[:, None].astype(np.float32)).reshape(len(samples), -1)
    betas = np.linalg.eigh((weighted @ weighted.T).astype(float))[1][:, ::-1][:, :COMPONENTS] * np.sqrt(len(samples))
    directions = np.tensordot(betas.T.astype(np.float32), samples - mean, 1) / len(samples)
    signs = np.sign((directions * mean).sum((1, 2)))
    return mean, directions * signs[:, None, None], betas * signs


def with_steady_shoulders(points: Float[np.ndarray, "P 3"], weights: Float[np.ndarray, "P bones"]) -> np.ndarray:
    """Give the top of each shoulder to the collar. Anny swings it with the arm; markers on the acromion stay put."""
    weights = weights.copy()
    for side in SIDES:
        collar, shoulder, elbow = (JOINT[f"{side}_{name}"] for name in ("collar", "shoulder", "elbow"))
        pivot = points[shoulder - JOINT_COUNT]
        down_the_arm = (points - pivot) @ unit(points[elbow - JOINT_COUNT] - pivot)
        share = np.interp(down_the_arm, (-0.045, 0.005), (1, 0)) * (np.arange(len(points)) < len(points) - JOINT_COUNT)
        for bone in np.flatnonzero(bone_joints() == shoulder):
            moved = weights[:, bone] * share**2 * (3 - 2 * share)
            weights[:, bone] -= moved
            weights[:, collar] += moved
    return weights


def proxy_offsets(
    points: np.ndarray, faces: np.ndarray, proxy: Anchors, proxy_faces: np.ndarray
) -> Float[np.ndarray, "N 3"]:
    """Flat faces between points on the skin cut inside it. These shifts along the normals centre them on it."""
    coarse = proxy.blend(points)
    normals = vertex_normals(coarse, proxy_faces)
    vertices = points[: faces.max() + 1]
    beneath = nearest_on_surface(coarse, proxy_faces, vertices)
    heights = dot(vertices - beneath.blend(coarse), unit(beneath.blend(normals)))
    shares = beneath.blend(np.eye(len(coarse), dtype=np.float32))
    lifts = np.linalg.solve(shares.T @ shares + 0.1 * np.eye(len(coarse)), shares.T @ heights)
    return normals * lifts.clip(0, 0.008)[:, None]


def build() -> Body:
    """Sample adults from Anny, reduce them to a shape space, and add the proxy and the sites. Prints what is lost."""
    source = AnnySource()
    rng = np.random.default_rng(0)
    samples = np.concatenate([source.adults(sex, SAMPLES_PER_SEX, rng) for sex in SEXES])
    template, directions, betas = shape_space(samples, source.faces)
    by_sex = betas.reshape(len(SEXES), SAMPLES_PER_SEX, -1)
    weights = np.concatenate([source.skin_weights, np.eye(JOINT_COUNT, source.skin_weights.shape[1])])

    proxy_vertices, proxy_faces = source.proxy()
    proxy = nearest_on_surface(source.template, source.faces, proxy_vertices)
    body = Body(
        name=FIRST,
        digest="",
        template=template,
        shape_directions=directions,
        skin_weights=with_steady_shoulders(template, weights),
        faces=source.faces,
        **binding(template, weights),
        sex_means=by_sex.mean(1),
        sex_covariances=np.stack([np.cov(group.T) for group in by_sex]),
        proxy_corners=proxy.corners,
        proxy_shares=proxy.shares,
        proxy_offsets=proxy_offsets(template, source.faces, proxy, proxy_faces),
        proxy_faces=proxy_faces,
        site_names=(),
        site_corners=np.empty((0, 3), int),
        site_shares=np.empty((0, 3)),
    )
    names, sites = place_sites(body)
    body = replace(body, site_names=names, site_corners=sites.corners, site_shares=sites.shares)
    for count in (16, 32, 48, 64, COMPONENTS):
        rebuilt = template + np.tensordot(betas[::30, :count], directions[:count], 1)
        print(f"{count} components leave {1000 * np.linalg.norm(rebuilt - samples[::30], axis=-1).mean():.1f} mm")
    for measure in (stature, mass, hand_length):
        values = [measure(body, row) for row in betas[::5]]
        print(measure.__name__, "percentiles 0, 5, 50, 95, 100:", np.percentile(values, [0, 5, 50, 95, 100]).round(3))
    return body


def save(body: Body) -> None:
    """Write the asset, with its shape directions rounded to `SHAPE_QUANTUM`."""
    compact = {"f": np.float32, "i": np.int32, "U": str}
    arrays = {key: np.asarray(value) for key, value in asdict(body).items() if key != "name" and len(value)}
    arrays = {key: value.astype(compact[value.dtype.kind]) for key, value in arrays.items()}
    arrays["shape_directions"] = np.round(body.shape_directions / SHAPE_QUANTUM).astype(np.int16)
    np.savez_compressed(ASSETS / "body.npz", **arrays)


if __name__ == "__main__":
    save(build())
