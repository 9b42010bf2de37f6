"""A picture of what a prior has learnt."""

import numpy as np
from PIL import Image

from bodyfit.body.model import Body
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, to_world, with_hands
from bodyfit.body.skinning import Pose, pose_points, t_pose, vertex_levers
from bodyfit.geometry.projection import look_at
from bodyfit.priors.flow import pose_of
from bodyfit.priors.prior import Prior
from bodyfit.render.pictures import contact_sheet, draw_mesh

SIZE = 240
TEMPERATURE = 0.7
"""Under one, so that samples show the poses rather than the noise added in training."""


def draw_samples(body: Body, prior: Prior, count: int = 24) -> Image.Image:
    """A contact sheet of the prior's likeliest pose and then random draws, on the mean body or its left hand."""
    latents = np.random.default_rng(0).normal(0, TEMPERATURE, (count, len(prior.flow.mean)))
    latents[0] = 0
    drawn = pose_of(prior.flow, latents)
    flat = t_pose().world
    if prior.kind == "body":
        local = with_hands(np.concatenate([np.tile(flat[:1], (count, 1, 1, 1)), drawn], axis=1), flat[:15])
        target = np.zeros(3)
        eye = (2.0, 0.3, 3.5)
        up = (0, 1, 0)
        zoom = 1.9
    else:
        local = with_hands(np.tile(flat[:BODY_JOINT_COUNT], (count, 1, 1, 1)), drawn)
        target = t_posed_sites(body, np.zeros(1), ["left_middle1"])[0]
        eye = (0.1, -0.45, 0.5)
        up = (1, 0, 0)
        zoom = 2.8
    camera = look_at(target + np.array([eye]), target, np.array(up), zoom * SIZE, (SIZE, SIZE))
    meshes = pose_points(body, vertex_levers(body, np.zeros(1)), Pose(to_world(local), np.zeros((count, 3))))
    return contact_sheet([draw_mesh(camera, vertices, body.faces) for vertices in meshes], columns=8)
