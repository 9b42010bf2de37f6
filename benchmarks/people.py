"""Three people in HUM4D's four kinds of take: with markers, without, and without depth. A folder keeps the session."""

import shutil
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import psutil
from common import print_table

import bodyfit
from bodyfit.capture.take import Markers
from bodyfit.evaluation import measures, surface
from bodyfit.geometry.meshes import Mesh
from bodyfit.io.c3d import read_c3d, write_c3d
from bodyfit.simulation.groups import KINDS

SEED = 2029


def cpu_seconds():
    return sum(sum(one.cpu_times()[:2]) for one in (psutil.Process(), *psutil.Process().children(recursive=True)))


def fitted(source, out, **options):
    began = cpu_seconds()
    outcomes = bodyfit.fit_session(source, out, **options)
    spent = cpu_seconds() - began
    return [outcome.load() for outcome in outcomes], spent


def swaps(fit, truths):
    """How often the true person whom it is nearest to changes."""
    nearest = np.argmin([measures.joint_errors(fit, truth).mean(1) for truth in truths], axis=0)
    return int(np.count_nonzero(np.diff(nearest)))


def overlap(fits):
    frames = measures.spread_frames(fits[0], 45)
    meshes = ([Mesh(fit.vertices(frame)[0], fit.faces) for fit in fits] for frame in frames)
    return 1e6 * np.mean([sum(surface.overlap_between(*pair) for pair in combinations(own, 2)) for own in meshes])


def row(kind, name, fits, apart, truths):
    truths = [truth.at(np.arange(len(fits[0])) * truth.fps / fits[0].fps, fits[0].fps) for truth in truths]
    own = [min(truths, key=lambda truth: measures.joint_errors(fit, truth).mean()) for fit in fits]
    return {
        "take": kind,
        "data": name,
        "people": len({id(truth) for truth in own}),
        "swaps": sum(swaps(fit, truths) for fit in fits),
        "overlap cm³: on, off": f"{overlap(fits):.2f}, {overlap(apart):.2f}" if apart else "",
    }


def one_person(take, folder, truth):
    """The same take with only the first subject's markers, so that the others are bystanders."""
    file = read_c3d(take / "markers.c3d")
    own = file.markers.select(tuple(label for label in file.markers.labels if label.startswith("s01:")))
    # Without the labels that jumped, which nobody would be there to give back.
    astray = np.linalg.norm(own.positions / 1000 - truth.markers, axis=-1, keepdims=True) > 0.04
    write_c3d(folder / "markers.c3d", Markers(own.labels, np.where(astray, np.nan, own.positions / 1000)), file.fps)
    shutil.copy(take / "keypoints.npz", folder)
    return folder


with tempfile.TemporaryDirectory() as scratch:
    session = Path(sys.argv[1] if sys.argv[1:] else Path(scratch, "session"))
    rows = []
    costs = []
    if not session.exists():
        bodyfit.simulate(session, list(KINDS), seed=SEED)
    for kind in sys.argv[2:] or KINDS:
        take = session / kind
        out = Path(scratch, kind)
        cameras = {"cameras": session / "cameras.toml"}
        truths = [bodyfit.load(path) for path in sorted((session / "truth" / kind).iterdir())]
        depth = sorted(take.glob("*/depth"))
        touching = kind == "occlusion"
        # Those with markers are calibrated on the whole session. The others are known in one take only.
        ways = {
            "markers and views": (session, {"only": kind}),
            "markers": (sorted(session.glob("*/markers.c3d")), {"only": kind}),
            "views and depth": (take / "keypoints.npz", {"depth": depth}),
            "views": (take / "keypoints.npz", {}),
        }
        for name, (source, options) in ways.items():
            kept = Path(scratch, name) if "only" in options else out / name
            fits = fitted(source, kept, **cameras, **options)[0]
            apart = touching and fitted(source, kept, lambdas={"collision": 0}, **cameras, **options)[0]
            rows.append(row(kind, name, fits, apart, truths))
            print(rows[-1], file=sys.stderr, flush=True)
        one, three = (
            fitted(source, out / f"timed {source.name}", jobs=1, **cameras)[1]
            for source in (one_person(take, out / "one", truths[0]), take)
        )
        costs.append({"take": kind, "one": f"{one:.1f}", "three": f"{three:.1f}", "ratio": f"{three / one:.1f}"})
        shutil.rmtree(out)
    print_table("Three people", rows)
    print_table("CPU-seconds with markers and views, calibration included, once compiled", costs)
