"""Print the scoreboard: the errors of bodyfit, MoSh++ and Momentum on equal terms. See docs/benchmarks.md."""

import argparse
import sys
import time
from fnmatch import fnmatch

import loky
from common import DATA, print_table
from scoreboard.methods import METHODS
from scoreboard.rows import ROWS
from scoreboard.scoring import score_split
from scoreboard.splits import SPLITS
from scoreboard.table import case_rows, summary_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SPLITS, default="report", help="tune only on `tuning`")
    parser.add_argument("--rows", nargs="+", default=["*"], metavar="GLOB", help=f"of: {', '.join(ROWS)}")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--cases", action="store_true", help="also print each case's errors")
    parser.add_argument("--jobs", type=int, default=loky.cpu_count(), help="processes; by default one a core")
    options = parser.parse_args()
    rows = {key: row for key, row in ROWS.items() if any(fnmatch(key, pattern) for pattern in options.rows)}
    methods = {name: METHODS[name] for name in options.methods}
    if not rows:
        parser.error(f"No row matches. The rows are {', '.join(ROWS)}.")
    if not (DATA / "truth").is_dir():
        sys.exit(f"{DATA} has no truth folder. Name the data folder in BODYFIT_DATA.")

    start = time.perf_counter()
    scores = score_split(SPLITS[options.split], rows, methods, options.jobs)
    if not scores:
        sys.exit(
            "There is nothing to score: these rows have no case in this split, or data that the methods can't use."
        )
    if options.cases:
        print_table("Each case", case_rows(scores, rows, methods))
    print_table(f"The {options.split} split: mean error (worst case)", summary_rows(scores, rows, methods))
    print()
    for score in scores:
        if score.failure:
            print(f"{methods[score.method].title} failed `{score.row}` on {score.case}: {score.failure}")
    shares = [
        f"{method.title} {sum(score.seconds for score in scores if score.method == name):.0f} s"
        for name, method in methods.items()
    ]
    print(f"It took {time.perf_counter() - start:.0f} s with --jobs {options.jobs}. Of one core: {', '.join(shares)}.")


if __name__ == "__main__":
    main()
