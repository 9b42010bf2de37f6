"""Add a term from outside bodyfit: two hands that stay on a barbell.

It fits a take, then hides one forearm's markers for half of it, as a barbell's plates do, and fits it again without
and with the term. It prints how far the hidden wrist is from where its markers had put it.
"""

import argparse
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import bodyfit


class Barbell(bodyfit.SiteTerm):
    """Hands that hold one bar keep their distance, and the bar stays level."""

    sites = ("left_wrist", "right_wrist")
    robust_loss = bodyfit.Cauchy(5.0)  # It lets go if the hands do.
    noise = 0.005
    grip_width: float
    up: np.ndarray

    def residuals(self, positions, data):
        bar = positions[0] - positions[1]
        return jnp.stack([jnp.linalg.norm(bar) - self.grip_width, bar @ self.up]) / self.noise


def wrists(fit):
    names = list(fit.joint_names)
    return fit.joints[:, [names.index("left_wrist"), names.index("right_wrist")]]


def without_right_forearm(take, fit, frames):
    """The take, less the markers from the right elbow to the hand in these frames."""
    positions = take.positions_of(fit.marker_labels).copy()
    distances = np.linalg.norm(fit.markers - wrists(fit)[:, 1:], axis=-1).max(0)
    positions[frames, distances < 0.33] = np.nan
    return bodyfit.Take(positions, labels=fit.marker_labels.tolist(), fps=take.fps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("markers", type=Path, help="a marker file of an exercise with a barbell")
    parser.add_argument("-o", "--out", type=Path, help="save the fit with the term as this .fit.npz file")
    options = parser.parse_args()
    take = bodyfit.read_take(options.markers)
    subject = bodyfit.fit_subject([take])
    complete = bodyfit.track(take, subject)
    hidden = slice(len(take) // 4, 3 * len(take) // 4)
    occluded = without_right_forearm(take, complete, hidden)

    plain = bodyfit.track(occluded, subject)
    widths = np.linalg.norm(wrists(plain)[:, 0] - wrists(plain)[:, 1], axis=-1)
    up = np.eye(3)["xyz".index(plain.up_axis[1])]
    barbell = Barbell(grip_width=float(np.median(np.delete(widths, hidden))), up=up)
    held = bodyfit.track(occluded, subject, terms=[*bodyfit.default_terms(), barbell])

    print(
        f"The right forearm is hidden in frames {hidden.start}:{hidden.stop}. The grip is {barbell.grip_width:.2f} m."
    )
    for name, fit in (("default terms", plain), ("with Barbell", held)):
        errors = 1000 * np.linalg.norm(wrists(fit) - wrists(complete), axis=-1)[hidden, 1]
        print(f"{name:14} the hidden wrist is {errors.mean():.0f} mm off on average, and {errors.max():.0f} mm at most")
    if options.out:
        held.save(options.out)


if __name__ == "__main__":
    main()
