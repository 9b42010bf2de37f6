"""A release's datasheet, and the files that are the same in every release."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from bodyfit import __version__
from bodyfit.io.benchmark_files import Split
from bodyfit.release.folder import DATASHEET, ReleaseFolder
from bodyfit.report.pages import template_environment

TEMPLATES = Path(__file__).with_name("templates")
FIGURES = {
    "residual_mm": "residual, mm",
    "body_reprojection_px": "body, px",
    "hand_reprojection_px": "hands, px",
    "joint_error_mm": "error bar, mm",
}

type Rows = Sequence[Mapping[str, Any]]
"""Of `takes.json`."""


def put_documents(
    folder: ReleaseFolder, rows: Rows, split: Split, about: str, options: Mapping[str, bool], has_footage: bool
) -> None:
    """Write `load.py`, its licence and the datasheet.

    Args:
        folder: The release.
        rows: Its takes.
        split: Its subjects, by their public names.
        about: The lab's own Markdown, to begin the datasheet with.
        options: Whether "pseudonyms" and a benchmark's "split" were given.
        has_footage: Whether any video is in it.
    """
    folder.copy("load.py", Path(__file__).with_name("load.py"))
    folder.copy("bodies/Apache-2.0.txt", TEMPLATES / "Apache-2.0.txt")
    by_subject: dict[str, list] = {}
    for row in rows:
        by_subject.setdefault(row["subject"], []).append(row)
    environment = template_environment().overlay(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=False, keep_trailing_newline=True, finalize=_as_text
    )
    whole = _summary(rows)
    text = environment.get_template(DATASHEET).render(
        rows=rows,
        split=split,
        whole=whole,
        subjects={name: _summary(by_subject[name]) for name in sorted(by_subject)},
        figures={key: title for key, title in FIGURES.items() if key in whole},
        version=__version__,
        options=options,
        has_footage=has_footage,
    )
    folder.put(DATASHEET, f"{about.strip() or '# Datasheet'}\n\n{text}".encode())


def _summary(rows: Rows) -> dict[str, float]:
    """The sums of some takes' counts, and the means of their figures, weighted by their frames."""
    summary = {key: sum(row[key] for row in rows) for key in ("frames", "passed_frames", "reviewed")}
    summary |= {"takes": len(rows), "seconds": sum(row["frames"] / row["fps"] for row in rows)}
    for key in (*FIGURES, "conversion_mm"):
        measured = [row for row in rows if row[key] is not None]
        if measured:
            summary[key] = float(
                np.average([row[key] for row in measured], weights=[row["frames"] for row in measured])
            )
    return summary


def _as_text(value: Any) -> Any:
    """So that a name can't be taken for Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", value) if isinstance(value, str) else value
