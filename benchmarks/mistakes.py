"""Whether "fitted" means right: mistakes are planted in real takes, and each must be put right or named.

python benchmarks/mistakes.py [report | tuning] [--keep FOLDER] [--only REGEX]
"""

import argparse
import json
import os
import re
import tempfile
import time
import zlib
from collections import Counter
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from bodyfit.session.workers import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
from common import DATA, cell, print_table
from mistake_kinds import KINDS, Clip, Lab

import bodyfit
from bodyfit.body.anthropometry import stature
from bodyfit.body.keypoint_sets import MEDIAPIPE, mirror_order
from bodyfit.body.sites import site_joints, t_posed_sites
from bodyfit.body.skeleton import BODY_JOINT_COUNT, JOINT_NAMES
from bodyfit.io.cameras import read_rig

MEAN_LIMIT = 0.015
JOINT_LIMIT = 0.05
"""Metres from the sound fit: the 22 body joints on average, and each in every frame."""
HIGHEST_RATE = 65
SECONDS = 1.6
OUTCOMES = ("right", "cause named", "flagged, no cause", "wrong")


class Excerpt(NamedTuple):
    path: str
    first: int = 0
    last: int | None = None
    """By default it lasts `SECONDS`."""

    def read(self, name):
        take = bodyfit.read_take(DATA / self.path)
        step = int(np.ceil(take.fps / HIGHEST_RATE))
        frames = slice(self.first, self.last or self.first + int(SECONDS * take.fps), step)
        return Clip(name, take.labels, take.positions[frames], take.fps / step)


def _two_of(path, first, second):
    return Excerpt(f"markers/{path}", *first), Excerpt(f"markers/{path}", *second)


SPLITS = {
    "report": {
        "basketball": _two_of("cmu/cmu_dribble_shoot_basketball.c3d", [0], [280]),
        "punches": _two_of("cmu/cmu_02_05.c3d", [0], [400]),
        "hdm05": _two_of("hdm05/HDM_bd_05-01_01_120.c3d", [100], [2000]),
        "plug-in gait": (
            Excerpt("markers/pig_pycgm/Static_trial.c3d"),
            Excerpt("markers/pig_pycgm/Movement_trial.c3d"),
        ),
        "isb walk": (Excerpt("markers/rehazenter/2014001_ST.c3d"), Excerpt("markers/rehazenter/2014001_C1_01.c3d")),
        "drop jump": _two_of("opencap/markerflip_DJ1.trc", [0, 120], [120]),
        "sprint": _two_of("nimble/JA1Gait35.c3d", [0, 120], [120]),
        "clusters": _two_of("uottawa/KneeltoProne01.c3d", [0], [500]),
    },
    "tuning": {
        "squat": _two_of("vicon53/squat.c3d", [0], [600]),
        "breakdance": _two_of("cmu/85_02.c3d", [0], [300]),
        "serve": _two_of("optitrack_ktk/kinematics_tennis_serve_nan.c3d", [0], [400]),
        "walk": (Excerpt("markers/opencap/subject4_DJ1.trc"), Excerpt("truth/opencap_subject4/walking1.trc")),
    },
}
"""Two takes of each person. The splits share nobody."""
CALIBRATED_SHARE = (3, 8)
"""A mistake that needs a new calibration is slow, so it is planted for so many of every so many people."""


class Person:
    """Two sound takes, and their fits as they are first needed."""

    def __init__(self, name, excerpts, folder):
        self.name = name
        self.first = excerpts[0].read("first")
        self.second = excerpts[1].read("second")
        self.folder = folder

    def _sound(self, title, clips):
        path = self.folder / f"{self.name}, {title}.fit.npz"
        subject_path = path.with_suffix(".toml")
        if not path.exists():
            subject = bodyfit.fit_subject([clip.take() for clip in clips])
            bodyfit.write_subject(subject_path, subject)
            bodyfit.track(self.second.take(), subject).save(path)
        return bodyfit.read_subject(subject_path), bodyfit.load(path)

    @cached_property
    def from_first(self):
        """The subject that the first take gives, and the second take's fit."""
        return self._sound("first", [self.first])

    @cached_property
    def from_both(self):
        return self._sound("both", [self.first, self.second])

    def lab(self, seed):
        subject, fit = self.from_both
        markers = {label: subject.markers[label] for label in self.second.labels if label in subject.markers}
        sites = [marker.site for marker in markers.values()]
        places = t_posed_sites(fit.body, fit.betas, sites) + [np.divide(at.offset_mm, 1000) for at in markers.values()]
        joints = [JOINT_NAMES[joint] for joint in site_joints(fit.body, sites)]
        return Lab(dict(zip(markers, places, strict=True)), dict(zip(markers, joints, strict=True)), _rng(seed))

    def fit_with(self, kind, seed):
        second = kind.plant(self.second, self.lab(seed)).take()
        if kind.where == "a later take":
            return bodyfit.track(second, self.from_first[0])
        first = kind.plant(self.first, self.lab(seed)) if kind.where == "all takes" else self.first
        sound = self.from_both[1]
        height = stature(sound.body, sound.betas) + _rng(seed).choice((-1, 1)) * kind.height_error
        subject = bodyfit.fit_subject([first.take(), second], height=height if kind.height_error else None)
        return bodyfit.track(second, subject)


def _rng(seed):
    return np.random.default_rng(zlib.crc32(seed.encode()))


def judged(solve, sound, cause):
    """One of `OUTCOMES`, with the evidence. A fit that is right but flagged for another reason is no success."""
    began = time.process_time()
    try:
        fit = solve()
    except bodyfit.BodyfitError as error:
        return {"outcome": OUTCOMES[1 if re.search(cause, str(error)) else 2], "said": str(error)}
    errors = np.linalg.norm(fit.joints - sound.joints, axis=-1)[:, :BODY_JOINT_COUNT]
    said = " ".join(doubt for doubt in fit.doubts if doubt not in sound.doubts)
    unflagged = errors[(fit.status & ~sound.status) == 0]

    def is_right(errors):
        return not errors.size or (errors.mean() < MEAN_LIMIT and errors.max() < JOINT_LIMIT)

    checks = (is_right(errors) and not said, re.search(cause, said), is_right(unflagged), True)
    return {
        "outcome": next(outcome for outcome, holds in zip(OUTCOMES, checks, strict=True) if holds),
        "mean_mm": round(1000 * float(errors.mean()), 1),
        "worst_mm": round(1000 * float(errors.max()), 1),
        "worst_joint": JOINT_NAMES[errors.max(0).argmax()],
        "seconds": round(time.process_time() - began, 1),
        "said": said,
    }


def marker_trials(people):
    """Each as its person, its kind's title, whether the data can decide it, and the call that judges it."""
    share, period = CALIBRATED_SHARE
    for row, person in enumerate(people):
        for column, kind in enumerate(KINDS):
            is_later = kind.where == "a later take"
            if is_later or (row + column) * share % period < share:
                title = f"{kind.title}, in {kind.where}"

                def judge(person=person, kind=kind, seed=person.name + title, is_later=is_later):
                    sound = (person.from_first if is_later else person.from_both)[1]
                    return judged(partial(person.fit_with, kind, seed), sound, kind.cause)

                yield person.name, title, kind.is_decidable, judge


def view_trials(folder):
    """The same for the one real take that has four cameras."""
    source = DATA / "video/pose2sim_single"
    views = np.load(source / "keypoints_mediapipe.npz")["keypoints"][:, :40, 0]
    cameras = read_rig(source / "Calib_scene.toml").cameras
    other_side = views[:, :, mirror_order(MEDIAPIPE)]

    def fit(keypoints):
        take = bodyfit.Take(keypoints=keypoints, cameras=cameras, fps=60)
        return bodyfit.track(take, bodyfit.fit_subject(take))

    def judge(keypoints, cause):
        path = folder / "views.fit.npz"
        if not path.exists():
            fit(views).save(path)
        return judged(partial(fit, keypoints), bodyfit.load(path), cause)

    for name, title, keypoints, cause in (
        ("2 and 4", "cameras exchanged", views[[0, 3, 2, 1]], "cam2.*cam4|order"),
        ("1, 2 and 3", "cameras exchanged", views[[1, 2, 0, 3]], "cam1.*cam2|order"),
        ("all", "left for right in views", other_side, "left|mirror"),
        ("3", "left for right in views", np.stack([*views[:2], other_side[2], views[3]]), "left|mirror"),
    ):
        yield f"cameras {name}", title, True, partial(judge, keypoints, cause)


def counts(title, results):
    outcomes = Counter(result["outcome"] for result in results)
    return {"mistake": title, "planted": len(results)} | {outcome: outcomes[outcome] for outcome in OUTCOMES}


def main(split, folder, only):
    folder.mkdir(parents=True, exist_ok=True)
    people = [Person(name, excerpts, folder) for name, excerpts in SPLITS[split].items()]
    path = folder / "results.json"
    stored = json.loads(path.read_text()) if path.exists() else {}
    results = []
    for name, title, is_decidable, judge in (
        *marker_trials(people),
        *(view_trials(folder) if split == "report" else ()),
    ):
        key = f"{name}: {title}"
        if re.search(only, key) if only else key not in stored:
            stored[key] = judge() | {"title": title, "is_decidable": is_decidable}
            path.write_text(json.dumps(stored, indent=1))
            print(key, *list(stored[key].values())[:-2], sep=" | ", flush=True)
        results += [stored[key]] if key in stored else []
    if only:
        return
    titles = dict.fromkeys(result["title"] for result in results)
    rows = [counts(title, [result for result in results if result["title"] == title]) for title in titles]
    print_table("Planted mistakes", [*rows, counts("all", results)])
    decidable = [result["outcome"] == "right" for result in results if result["is_decidable"]]
    statuses = [fit.status for person in people for _, fit in (person.from_first, person.from_both)]
    summary = {
        "right, or cause named, %": np.mean([result["outcome"] in OUTCOMES[:2] for result in results]),
        "right, of those that the data decide, %": np.mean(decidable),
        "sound frames flagged, %": np.mean(np.concatenate(statuses) != 0),
    }
    print_table("In all", [{title: cell(100 * share) for title, share in summary.items()}])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", nargs="?", choices=SPLITS, default="report")
    parser.add_argument("--keep", type=Path, help="A folder for the results. A run that was stopped goes on from it.")
    parser.add_argument("--only", help="Run the mistakes that match this again, and no others.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.split, arguments.keep or Path(scratch), arguments.only)
