"""Real processes, really killed."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import COMMAND, command, save_long_c3d, true_subject, wait_for

import bodyfit
from bodyfit.io.subject_toml import write_subject
from bodyfit.session.workers import Workers

TAKES = 4


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Some takes, with the fits that one undisturbed worker makes of them. The last is much the longest."""
    root = tmp_path_factory.mktemp("day")
    for number in range(TAKES - 1):
        save_long_c3d(root / "in" / f"short{number}.c3d", "squat", 3 + number, 50)
    save_long_c3d(root / "in/long.c3d", "curls", 10, 50)
    write_subject(root / "true.toml", true_subject())
    assert command(*arguments(root, root / "expected", "--jobs", 1)).returncode == 0
    return root


def arguments(day, out, *more):
    return ["fit", day / "in", "-o", out, "--subject", day / "true.toml", "--no-repair", *more]


def begin(*words):
    return subprocess.Popen(
        [*COMMAND, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def fits_in(out):
    return sorted(out.glob("*/*.fit.npz"))


def solvers_under(pid):
    return [
        child
        for child in psutil.Process(pid).children(recursive=True)
        if "popen_loky_posix" in " ".join(child.cmdline())
    ]


def assert_as_expected(day, out):
    assert len(fits_in(out)) == TAKES
    for found, expected in zip(fits_in(out), fits_in(day / "expected"), strict=True):
        for key in ("poses", "transl", "joints", "markers", "status"):
            np.testing.assert_array_equal(np.load(found)[key], np.load(expected)[key])
    assert not list(out.rglob("*.part"))


def test_a_long_take_shared_between_workers_gives_the_same_fit(day, tmp_path):
    save_long_c3d(tmp_path / "two_stretches.c3d", "curls", 38, 120)
    fit = bodyfit.fit(tmp_path / "two_stretches.c3d", subject=day / "true.toml", repair=False, jobs=2)
    alone = bodyfit.track(bodyfit.read_take(tmp_path / "two_stretches.c3d"), true_subject(), repair=False)
    np.testing.assert_array_equal(fit.poses, alone.poses)
    jerks = np.linalg.norm(np.diff(fit.joints, 2, axis=0), axis=-1).mean(1)
    assert jerks[2200:2360].max() < np.percentile(jerks, 99.9)  # Where the two stretches meet.


def test_a_killed_worker_costs_no_take(day, tmp_path):
    run = begin(*arguments(day, tmp_path, "--jobs", 2))
    wait_for(lambda: fits_in(tmp_path))
    for worker in solvers_under(run.pid):
        worker.kill()
    assert run.wait() == 0, run.stdout.read()
    assert_as_expected(day, tmp_path)


def test_a_task_that_always_kills_its_worker_fails_alone():
    workers = Workers(1)
    with pytest.raises(bodyfit.FitError, match="died"):
        workers.run(os._exit, 1)
    assert workers.run(abs, -2) == 2


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_an_interrupted_run_resumes(day, tmp_path, how):
    run = begin(*arguments(day, tmp_path, "--jobs", 1))
    wait_for(lambda: fits_in(tmp_path) and list(tmp_path.glob("*/*.json")))
    workers = solvers_under(run.pid)
    os.killpg(run.pid, signal.SIGINT) if how == "ctrl-c" else run.kill()
    assert run.wait(10) == (130 if how == "ctrl-c" else -signal.SIGKILL)
    wait_for(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))
    assert "Traceback" not in run.stdout.read()
    assert 0 < len(finished := fits_in(tmp_path)) < TAKES
    assert f"{len(finished)} up to date" in command(*arguments(day, tmp_path)).stdout
    assert_as_expected(day, tmp_path)


def test_two_runs_on_one_folder_take_turns(day, tmp_path):
    runs = [begin(*arguments(day, tmp_path, "--jobs", 1)) for _ in range(2)]
    outputs = sorted((run.communicate()[0] for run in runs), key=lambda text: "Waiting" in text)
    assert [run.returncode for run in runs] == [0, 0]
    assert f"{TAKES} fitted" in outputs[0]
    assert f"{TAKES} up to date" in outputs[1]
    assert_as_expected(day, tmp_path)


def test_a_disk_too_small_for_one_take_spares_the_others(day, tmp_path):
    room = (day / "expected/long/true.fit.npz").stat().st_size - 1000

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = command(*arguments(day, tmp_path), preexec_fn=little_room)
    assert (done.returncode, len(fits_in(tmp_path))) == (1, TAKES - 1)
    assert "run again to resume" in done.stdout
    assert "1 fitted" in command(*arguments(day, tmp_path)).stdout
    assert_as_expected(day, tmp_path)


def test_later_takes_of_a_kind_compile_nothing(day, tmp_path):
    def compilations(only):
        logging = os.environ | {"JAX_LOG_COMPILES": "1"}
        return command(*arguments(day, tmp_path / only[0], "--jobs", 1, "--only", only), env=logging).stderr.count(
            "Compiling "
        )

    assert compilations("*t[0-1]") == compilations("short0") > 0


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_fits(day, tmp_path):
    dask = str(Path(sys.executable).with_name("dask"))
    file = tmp_path / "scheduler.json"
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        str(file),
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    cluster = [subprocess.Popen([dask, "scheduler", "--port", "0", *local], **quiet)]
    try:
        cluster += [
            subprocess.Popen([dask, "worker", "--nthreads", "1", "--no-nanny", *local], **quiet) for _ in range(2)
        ]
        wait_for(file.exists)
        run = begin(*arguments(day, tmp_path / "out", "--scheduler", file))
        wait_for(lambda: fits_in(tmp_path / "out") and all(solvers_under(worker.pid) for worker in cluster[1:]))
        assert len(fits_in(tmp_path / "out")) < TAKES
        cluster[1].kill()
        assert run.wait(120) == 0, run.stdout.read()
    finally:
        for process in cluster:
            process.kill()
    assert_as_expected(day, tmp_path / "out")


def test_a_process_of_the_callers_own_pool_ends_without_waiting_for_our_workers():
    script = (
        "import loky, os\nfrom bodyfit.session.workers import Workers\n"
        "with loky.ProcessPoolExecutor(1) as pool:\n    pool.submit(lambda: Workers(1).run(os.getpid)).result()"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=60, check=False).returncode == 0
