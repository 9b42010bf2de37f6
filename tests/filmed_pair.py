"""An output folder, made without solving, of two people in one short take with two cameras' images."""

import json
from dataclasses import replace

import numpy as np
from helpers import simulated, true_subject
from PIL import Image

import bodyfit
from bodyfit.body.model import default_body
from bodyfit.evaluation.quality import quality_of
from bodyfit.io.take_npz import write_take
from bodyfit.session.catalogue import saved_fits_in
from bodyfit.session.judging import Review
from bodyfit.session.store import Store, Summary
from bodyfit.simulation.recording import Faults, record

FRAMES = 40


def save_filmed_pair(out):
    """In cam1, bo stands partly in front of ann. Image n is a plain grey of 3 n. Both fits are marked as accepted."""
    videos = [out.parent / "private_footage" / name for name in ("cam1", "cam2")]
    for folder in videos:
        folder.mkdir(parents=True)
        for frame in range(FRAMES):
            Image.new("L", (30, 30), 3 * frame).save(folder / f"ann_{frame}.png")
    for seed, (name, shift) in enumerate({"ann": (0, 0, 0), "bo": (0.75, 0.35, 0)}.items()):
        subject = true_subject(seed).changed(name=name)
        poses = simulated("squat", seed)[1].pose(slice(FRAMES))
        poses = poses._replace(pelvis=poses.pelvis + shift)
        take, truth = record(default_body(), subject, "squat", poses, 50, Faults(), np.random.default_rng(seed))
        take = replace(take, views=take.views.of_cameras([0, 1]))
        settings = {
            "subject": subject.model_dump(mode="json"),
            "paths": {"markers": str(out.parent / "a.c3d")},
            "videos": [{"path": str(folder)} for folder in videos],
            "inputs": {"markers": "one file"},
            "company": ["key", "key"],
        }
        place = Store(out).place("squat", name)
        replace(truth, settings=json.dumps(settings)).save(place.path())
        write_take(place.path(".take.npz"), take)
        summary = Summary(key="key", frames=(0, FRAMES), recordings={}, quality=quality_of(truth, subject, take))
        place.path(".json").write_text(summary.model_dump_json())
    bodyfit.review(out, "squat", "accepted")
    for saved in saved_fits_in(out):
        Review.of(saved).passed()  # The findings are kept on disk, so no copy of the folder works them out again.
