"""Priors on where a subject's markers and keypoints sit. `calibration.shape_prior` has those on their shape.

Each prior is a `Quadratic` in a step of the unknowns, which are the B betas and then three offsets, in metres, for each
marker and keypoint. Its value is a sum of squared standard deviations, as the data's loss is. `size` is the number of
unknowns.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.keypoint_sets import KEYPOINT_SITES
from bodyfit.body.landmarks import ExpectedPlacement
from bodyfit.body.model import Body
from bodyfit.body.placement import BoundSites, offset_axes
from bodyfit.body.sites import named_sites, t_posed_sites
from bodyfit.body.skeleton import SIDES
from bodyfit.calibration.quadratic import Quadratic, block_diagonal, least_squares
from bodyfit.capture.subject import Placement

STANDOFF_SPREAD = 0.003
"""Metres: the standard deviation of a marker's distance from the skin."""
WAND_SPREAD = 0.05
"""Metres: the standard deviation of a wand's length."""
BAR_SPREAD = 0.006
"""Metres. The two markers on a bar across the wrist or the hand reach equally far, to within this."""
HAND_SCALE_SPREAD = 0.04
"""A detector draws all hands too large or too small by about this share, which must not size the body's."""
CAUCHY_SCALE = 3.0
"""Standard deviations beyond which a marker's prior fades: it was stuck on somewhere else, or over clothes."""


def slide_prior(
    body: Body,
    markers: Mapping[str, Placement],
    expected: Mapping[str, ExpectedPlacement],
    keypoints: Mapping[str, Placement],
    beta_count: int,
) -> Quadratic:
    """Holds each offset near its expected value: under a Cauchy loss for markers, and a Gaussian for keypoints.

    A wand may reach far, but only along the skin's normal.

    Args:
        body: The body model.
        markers: The current placements, by label.
        expected: By label, the expected placement, the skin's normal there, and the standard deviations in mm.
        keypoints: The current placements, by name. Their expected offset is zero.
        beta_count: The number of unknowns that come before the offsets.
    """
    blocks = []
    residuals = []
    for label, marker in markers.items():
        nominal, normal, slide_mm, _ = expected[label]
        outward = np.outer(normal, normal)
        whitening = np.diag(1000 / np.array(slide_mm))
        if marker.wand:
            whitening = whitening @ (np.eye(3) - outward) + outward / WAND_SPREAD
        residual = whitening @ np.subtract(marker.offset_mm, nominal.offset_mm) / 1000
        weight = 1 if marker.noise_mm else (1 + residual @ residual / CAUCHY_SCALE**2) ** -0.5
        blocks.append(weight * whitening)
        residuals.append(weight * residual)
    for name, keypoint in keypoints.items():
        blocks.append(1000 * np.eye(3) / KEYPOINT_SITES[name].spread_mm)
        residuals.append(blocks[-1] @ keypoint.offset_mm / 1000)
    whitening = block_diagonal(np.array(blocks))
    # The covariance gains u uᵀ for the offsets u that scale the hands, so the whitened residuals shrink along W u.
    scaling = whitening @ np.r_[np.zeros(3 * len(markers)), _hand_scaling(body, tuple(keypoints)).ravel()]
    root = np.sqrt(1 + scaling @ scaling)
    shrunk = scaling / (root * (1 + root))
    jacobian = np.pad(whitening - np.outer(shrunk, scaling @ whitening), ((0, 0), (beta_count, 0)))
    misses = np.concatenate(residuals)
    return least_squares(jacobian, misses - shrunk * (scaling @ misses), jacobian.shape[1])


@lru_cache(maxsize=8)
def _hand_scaling(body: Body, keypoints: tuple[str, ...]) -> Float[np.ndarray, "N 3"]:
    """The offsets, in metres, that enlarge each hand's keypoints about their middle by `HAND_SCALE_SPREAD`."""
    offsets = np.zeros((len(keypoints), 3))
    for side in SIDES:
        rows = [row for row, name in enumerate(keypoints) if KEYPOINT_SITES[name].on_hand and name.startswith(side)]
        if rows:
            points = t_posed_sites(body, np.zeros(1), [KEYPOINT_SITES[keypoints[row]].site for row in rows])
            offsets[rows] = HAND_SCALE_SPREAD * (points - points.mean(0))
    return offsets


def standoff_jacobian(body: Body, markers: Mapping[str, Placement], bound: BoundSites) -> Float[np.ndarray, "K U"]:
    """The derivative of each marker's distance from the skin, in metres, with respect to the unknowns."""
    sites = [marker.site for marker in markers.values()]
    directions = body.shape_directions[: len(bound.betas)]
    site_less_skin = named_sites(body, sites).blend(directions) - bound.skin.blend(directions)
    by_offset = block_diagonal(bound.normals[:, None] @ offset_axes(body, sites))
    by_keypoints = np.zeros((len(sites), 3 * (len(bound.points) - len(sites))))
    return np.hstack([(site_less_skin * bound.normals).sum(-1).T, by_offset, by_keypoints])


def standoff_prior(
    body: Body,
    markers: Mapping[str, Placement],
    expected: Mapping[str, ExpectedPlacement],
    bound: BoundSites,
    standoff: float,
) -> Quadratic:
    """Holds each marker's centre at a known distance from the skin, and a wand's at that distance or more.

    A marker that is too far out is under a Cauchy loss. The radial and ulnar markers of a wrist are held equally far
    out.

    Args:
        body: The body model.
        markers: The current placements, by label.
        expected: By label, where each marker is expected.
        bound: The markers and then the keypoints, bound to the current shape.
        standoff: Metres from the skin to a marker's centre.
    """
    excess = (bound.standoffs - standoff) / STANDOFF_SPREAD
    is_wand = np.array([marker.wand for marker in markers.values()], bool)
    is_named = np.array([marker.by != "motion" for marker in markers.values()], bool)
    cauchy_weights = 1 / np.sqrt(1 + (excess / CAUCHY_SCALE) ** 2)
    # A point of unknown name may be a virtual one, which must not shrink the body to get out of it.
    if_inside = np.where(is_named, 1, cauchy_weights)
    if_outside = np.where(is_wand, 0, cauchy_weights)
    rows = [np.diag(np.where(excess < 0, if_inside, if_outside) * (bound.noise == 0))]

    labelled_rows = zip(markers, np.eye(len(markers)), strict=True)
    row_of_site = {markers[label].site: row for label, row in labelled_rows if expected[label].at_site}
    for site, row in row_of_site.items():
        partner = site.replace("radial", "ulnar")
        if partner != site and partner in row_of_site:
            rows.append((row - row_of_site[partner]) * STANDOFF_SPREAD / BAR_SPREAD)
    weighting = np.vstack(rows)
    jacobian = standoff_jacobian(body, markers, bound)
    return least_squares(weighting @ jacobian / STANDOFF_SPREAD, weighting @ excess, jacobian.shape[1])
