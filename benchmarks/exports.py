"""Each export of a ten-minute take at 120 Hz, through the command line. The take is simulated poses, and is not solved.

Arguments choose formats. The meshes of `obj` and `ply` are written once a second, and dataset formats at 30 Hz.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import print_table
from timing import command_cost

from bodyfit.body.model import default_body
from bodyfit.commands.export_formats import FORMATS
from bodyfit.simulation.animation import perform
from bodyfit.simulation.recording import Faults, random_subject, record

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stand_in import stand_in

FPS = 120
SECONDS = 600
RATES = {"obj": 1, "ply": 1, "amass": 30, "hum4d": 30, "fit3d": 30}


def long_fit():
    """Five seconds of burpees, to and fro. No two frames are quite alike, since USD would store them once."""
    body = default_body()
    rng = np.random.default_rng(0)
    subject = random_subject(body, "ann", Faults(), rng)
    poses = perform(body, np.array(subject.betas), "burpee", 5, FPS, rng)
    _, fit = record(body, subject, "burpee", poses, FPS, Faults(), rng)
    rows = np.arange(FPS * SECONDS)
    fit = fit.at(np.abs(rows % (2 * len(fit) - 2) - len(fit) + 1.0), FPS)
    contact = np.zeros_like(fit.contact)
    contact[:, :4] = (rows % FPS < FPS / 2)[:, None]
    poses = fit.poses + np.float32(1e-4) * rng.standard_normal(fit.poses.shape, np.float32)
    return replace(fit, poses=poses, floor=np.array([0, 0, 1.0, 0]), contact=contact)


def measure(name, folder):
    out = folder / name
    words = ["export", folder / "burpee/ann.fit.npz", "-o", out, "--format", name]
    if name in RATES:
        words += ["--fps", RATES[name]]
    for model in FORMATS[name].models[:1]:
        np.savez(folder / f"{model}.npz", **stand_in(model))
        words += ["--model", folder / f"{model}.npz"]
    cost = command_cost(words, folder / "compiled")
    size = sum(path.stat().st_size for path in out.rglob("*.*"))
    shutil.rmtree(out)
    return {
        "format": f"`{name.replace('_', '-')}`",
        "frames": f"{RATES.get(name, FPS) * SECONDS:,}",
        "CPU seconds": f"{cost.cpu_seconds:.1f}",
        "memory, GB": f"{cost.gigabytes:.1f}",
        "output, MB": f"{size / 1e6:.1f}",
    }


with tempfile.TemporaryDirectory() as scratch:
    long_fit().save(Path(scratch, "burpee/ann.fit.npz"))
    print_table("Exports of a ten-minute take", [measure(name, Path(scratch)) for name in sys.argv[1:] or FORMATS])
