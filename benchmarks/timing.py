"""Timing work in this process, and whole commands."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak of all the command's processes together."""
    cpu_seconds: float
    """Of the command, and of the workers that it waited for."""


def cpu_timed(work, *arguments):
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def command_cost(words, compiled, cores=2):
    """Of `bodyfit WORDS`, with its compiled programs kept in that folder."""
    pinned = sorted(os.sched_getaffinity(0))[:cores]
    began = time.perf_counter()
    cpu_before = _children_seconds()
    peak = 0
    with subprocess.Popen(
        [sys.executable, "-m", "bodyfit", *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(compiled)},
    ) as command:
        os.sched_setaffinity(command.pid, pinned)
        while command.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                command.wait(0.5)
            with suppress(psutil.Error):
                parent = psutil.Process(command.pid)
                peak = max(peak, sum(process.memory_info().rss for process in (parent, *parent.children(True))))
    assert command.returncode == 0, words
    return Cost(time.perf_counter() - began, peak / 1e9, _children_seconds() - cpu_before)


def _children_seconds():
    times = os.times()
    return times.children_user + times.children_system
