"""Names by which people can tell the fits of one take apart."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bodyfit.io.files import read_arrays, reading

DIFFERENCES = {"subject": "another calibration", "inputs": "other input files"}
"""What to say of a fit whose `settings` differ from the first fit's under these keys."""


def describe_versions(paths: Sequence[Path]) -> list[str]:
    """A different name for each of these fits, such as "body_prior=0.3 [4be1a0]". Only their `settings` are read.

    A name gives the options that are not the defaults, whatever else differs from the first fit, and the start of its
    key, which is also the name of a version's folder.

    Raises:
        InputError: One is not a fit.
    """
    records = list(map(_settings_of, paths))
    return [_describe(record, records[0]) for record in records]


def _settings_of(path: Path) -> dict[str, Any]:
    with reading(path, "a fit", "Give a .fit.npz file that `bodyfit fit` wrote."):
        return dict(json.loads(str(read_arrays(path, ["settings"])["settings"])))


def _describe(record: dict[str, Any], reference: dict[str, Any]) -> str:
    if "method" in record:
        return record["method"]
    words = _options(record) or ["default settings"]
    if "frames" in record and record["frames"] != reference.get("frames"):
        words.append("frames {}:{}".format(*record["frames"]))
    if "bodyfit" in record and record["bodyfit"] != reference.get("bodyfit"):
        words.append(f"bodyfit {record['bodyfit']}")
    words += [phrase for key, phrase in DIFFERENCES.items() if record.get(key) != reference.get(key)]
    return ", ".join(words) + (f" [{record['key'][:6]}]" if "key" in record else "")


def _options(record: dict[str, Any]) -> list[str]:
    words = []
    steps = record.get("schedule", [])
    first, last = record.get("frames", (0, ""))
    for index, step in enumerate(steps):
        options = [f"{name}={value:g}" for name, value in step["lambdas"].items() if value != 1]
        options += [f"{name}={step[name]}" for name in ("preset", "solver") if step[name] not in ("default", "fast")]
        options += ["own priors"] * bool(step.get("priors"))
        end = first + steps[index + 1]["from_frame"] if index + 1 < len(steps) else last
        if options:
            words.append(" ".join(options) + (f" in {first + step['from_frame']}:{end}" if len(steps) > 1 else ""))
    cleaning = record.get("cleaning", {})
    words += cleaning.get("edits", ())
    words += ["no repair"] * (cleaning.get("repair") is False) + ["registration"] * bool(cleaning.get("registration"))
    return words + [f"up {record.get('up_axis')}"] * bool(record.get("up_axis"))
