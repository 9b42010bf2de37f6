"""What one faulty camera of four costs on simulated takes, against the same takes with no fault."""

from dataclasses import replace

import numpy as np
from common import fit_from_nothing, print_table

from bodyfit.body.keypoint_sets import mirror_order
from bodyfit.body.model import default_body
from bodyfit.capture.take import no_markers
from bodyfit.evaluation import measures
from bodyfit.simulation.animation import perform
from bodyfit.simulation.recording import Faults, random_subject, record

SEED = 2028
SECONDS = 8
FPS = 50


def simulated(seed):
    body = default_body()
    rng = np.random.default_rng(seed)
    subject = random_subject(body, "s", Faults(), rng)
    poses = perform(body, np.array(subject.betas), "burpee", SECONDS, FPS, rng)
    return record(body, subject, "take", poses, FPS, Faults(), rng)


def corrupted(take, kind, rng):
    pixels = take.views.pixels.copy()
    confidence = take.views.confidence.copy()
    third = slice(len(take) // 3, 2 * len(take) // 3)
    if kind == "left and right swapped for a third":
        for array in (pixels, confidence):
            array[third, 1] = array[third, 1][:, mirror_order(take.views.names)]
    elif kind == "someone else for a third":
        pixels[third, 1] = pixels[third, 1][::-1] + np.array([150, 20])
    elif kind == "bumped by 12 px throughout":
        pixels[:, 1] += (10, 7)
    elif kind == "bumped by 60 px throughout":
        pixels[:, 1] += (50, 33)
    elif kind == "four frames late throughout":
        pixels[4:, 1] = pixels[:-4, 1].copy()
        confidence[4:, 1] = confidence[:-4, 1].copy()
    elif kind == "noise of 40 px throughout":
        pixels[:, 1] += rng.normal(0, 40, pixels[:, 1].shape)
    elif kind == "gone":
        confidence[:, 1] = 0
    return replace(take, views=replace(take.views, pixels=pixels, confidence=confidence))


def corruption_rows(seeds):
    kinds = ("sound", "left and right swapped for a third", "someone else for a third", "four frames late throughout")
    kinds += ("bumped by 12 px throughout", "bumped by 60 px throughout", "noise of 40 px throughout", "gone")
    pairs = [simulated(seed) for seed in seeds]
    sound = {}
    for kind in kinds:
        row = {"camera 2": kind}
        for title, markers in (("with markers", True), ("views alone", False)):
            errors = []
            for take, truth in pairs:
                take = corrupted(take, kind, np.random.default_rng(0))
                fit, _ = fit_from_nothing(take if markers else replace(take, markers=no_markers(len(take))))
                errors.append(1000 * measures.joint_errors(fit, truth).mean())
            error = np.mean(errors)
            row[title] = f"{error / sound.setdefault(title, error) - 1:+.0%}"
        yield row


if __name__ == "__main__":
    print_table("Rise in the joints' error", list(corruption_rows([SEED, SEED + 1])))
