"""The commands that read or make takes, on a take of 6 s and on one ten times as long, to show how each one grows.

`fit` is also in sessions.py and race.py. `shape` is in scans.py, `detect` in video.py, `eval` and `convert`
in models.py, and `export` in exports.py.
"""

import tempfile
from pathlib import Path

from common import print_table
from timing import command_cost

SECONDS = (6, 60)


def commands(root, seconds):
    session = root / "session"
    out = root / "out"
    fit = out / "squat/s01.fit.npz"
    return {
        "simulate": ["simulate", "squat", "--seconds", seconds, "-o", session],
        "fit": ["fit", session, "-o", out],
        "init": ["init", session],
        "clean": ["clean", session / "s01/squat/markers.c3d", "-o", root / "clean.c3d"],
        "report": ["report", out],
        "compare": ["compare", out],
        "render": ["render", fit, "-o", root / "fit.png"],
    }


with tempfile.TemporaryDirectory() as scratch:
    rows = {}
    # The first round only compiles.
    for number, seconds in enumerate((SECONDS[0], *SECONDS)):
        for name, words in commands(Path(scratch, str(number)), seconds).items():
            if number or name in ("simulate", "fit", "clean", "compare"):
                cost = command_cost(words, Path(scratch, "compiled"))
                rows.setdefault(name, {"": f"`{name}`"})[f"{seconds} s take, seconds"] = f"{cost.seconds:.1f}"
                rows[name]["GB"] = f"{cost.gigabytes:.1f}"
    columns = ("", *(f"{seconds} s take, seconds" for seconds in SECONDS), "GB")
    print_table("Other commands, compiled already", [{key: row[key] for key in columns} for row in rows.values()])
