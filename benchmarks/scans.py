"""Shape from scans. Give the folder that tools/simulate_scans.py wrote."""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bodyfit.session.workers import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
import trimesh
from common import DATA, print_table

import bodyfit


def is_fitted(path):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            bodyfit.shape(path, scratch)
        except bodyfit.BodyfitError as error:
            print(error)
            return False
    return True


def real_row(path, out):
    began = time.perf_counter()
    try:
        found = bodyfit.shape(path, out)
        result = "{scan_to_body_mm:.1f} and {body_to_scan_mm:.1f} mm; {height_m:.2f} m, {weight_kg:.0f} kg".format(
            **found
        )
    except bodyfit.FitError as error:
        result = str(error).split(": ", 1)[1].split(". ")[0]
    return {"scan": path.name, "result": result, "seconds": f"{time.perf_counter() - began:.1f}"}


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).glob("*.ply"))
    with ProcessPoolExecutor() as pool:
        print(f"{sum(pool.map(is_fitted, paths))} of {len(paths)} scans are fitted.")
    with tempfile.TemporaryDirectory() as scratch:
        points = trimesh.load(paths[0]).vertices
        million = Path(scratch, "a_million_points.ply")
        trimesh.PointCloud(
            np.resize(points, (10**6, 3)) + np.random.default_rng(0).normal(0, 3e-4 * points.std(0).max(), (10**6, 3))
        ).export(million)
        print_table("Scans", [real_row(path, scratch) for path in (*sorted(DATA.glob("scans/*.ply")), million)])
