"""Releases and training sets of a small and a large session, and the evaluation server under twenty uploads at once."""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
import requests
from common import print_table
from helpers import COMMAND, save_truth, simulated
from stand_in import stand_in
from timing import command_cost

import bodyfit
from bodyfit.body.joint_sets import H36M, joints_of
from bodyfit.exports.datasets import as_json
from bodyfit.io.files import write_text

TAKE_COUNTS = (3, 30)
UPLOADS = 20


def command_rows(root):
    """Each take is a simulated squat of 2.6 s in four cameras, without footage."""
    np.savez(root / "smpl.npz", **stand_in("smpl"))
    shards = ["--format", "4dhumans", "--model", root / "smpl.npz", "--no-images"]
    commands = {
        "`release`": ("release", []),
        "`release`, again": ("release", []),
        "`dataset --format 4dhumans`": ("shards", shards),
        "`dataset --rate 0.3 --labels all`": ("labels", ["--rate", 0.3, "--labels", "all", "--no-images"]),
    }
    rows = {title: {"": title} for title in commands}
    for count in TAKE_COUNTS:
        out = root / f"out{count}"
        for number in range(count):
            save_truth(out, f"s{number}", "squat", 0)
        if count == TAKE_COUNTS[0]:  # This only compiles, and registers the model.
            command_cost(["dataset", out, "--only", "s0/*", "-o", root / "first", *shards], root / "compiled")
        for title, (folder, options) in commands.items():
            words = ["release" if folder == "release" else "dataset", out, "-o", root / f"{folder}{count}", *options]
            cost = command_cost(words, root / "compiled")
            rows[title][f"{count} takes, CPU-seconds"] = f"{cost.cpu_seconds:.1f}"
            rows[title][f"{count} takes, GB"] = f"{cost.gigabytes:.2f}"
    return list(rows.values())


def joints_document(noise, sequences=141, frames=20):
    """Of the size of Fit3D's test set."""
    joints = joints_of(simulated("burpee")[1], H36M)
    rng = np.random.default_rng(0)
    document = {}
    for take in range(sequences):
        person = {"joints3d": {"joints3d": joints[take : take + frames] + rng.normal(0, noise, (frames, 17, 3))}}
        entry = {"other": {"video_fr_ids": list(range(0, 10 * frames, 10))}, "persons": [person]}
        document.setdefault(f"s{take // 47}", {})[f"exercise{take % 47}"] = entry
    return as_json(document)


def server_row(bench):
    write_text(bench / "private/truth.json", joints_document(0))
    write_text(bench / "public/template.json", "{}")
    uploads = [(bodyfit.add_team(bench, f"team {n}"), joints_document(0.03 + 0.001 * n)) for n in range(UPLOADS)]
    with subprocess.Popen([*COMMAND, "serve", bench, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            return load_figures(address, uploads)
        finally:
            server.terminate()


def load_figures(address, uploads):
    def ask(method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, address + path, **options)

    def upload(token, content):
        headers = {"Authorization": f"Bearer {token}"}
        return ask("POST", "api/submissions?wait=600", headers=headers, files={"file": ("a.json", content)})

    ask("GET", "")
    waits = []
    began = time.perf_counter()
    with ThreadPoolExecutor(len(uploads)) as threads:
        answers = [threads.submit(upload, *each) for each in uploads]
        while not all(answer.done() for answer in answers):
            page = ask("GET", "")
            page.raise_for_status()
            waits.append(page.elapsed.total_seconds())
            time.sleep(0.2)
    return {
        "scored": sum(answer.result().json()["state"] == "scored" for answer in answers),
        "all scored after, s": f"{time.perf_counter() - began:.0f}",
        "the board's median answer, s": f"{np.median(waits):.2f}",
        "its slowest, s": f"{max(waits):.2f}",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(f"{UPLOADS} uploads at once", [server_row(Path(scratch, "bench"))])
        print_table("Commands", command_rows(Path(scratch)))
