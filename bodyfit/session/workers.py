"""Running tasks in processes on this machine, a core each.

A command does all its solving in workers. They run JAX and BLAS on one thread, which is fastest per core and makes
results the same for any number of them.
"""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from typing import Any

import loky

from bodyfit.capture.errors import FitError
from bodyfit.capture.progress import Advance

ONE_THREAD = dict.fromkeys(("PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""XLA sizes its thread pools by PJRT_NPROC."""
NEVER_RECYCLED = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
"""loky would take the compiled programs for a leak, and restart the process."""
SHARED_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
"""Each worker would otherwise take three quarters of a GPU's memory."""
IDLE_SECONDS = 120
"""For which a process is kept, warm, for this program's next call."""
ATTEMPTS = 2
DEATH_MESSAGE = "Its worker process died, twice. If memory ran out, use fewer --jobs."

_listener: ContextVar[Advance] = ContextVar("listener", default=lambda _: None)


def report(amount: float) -> None:
    """From inside a task: tell the `advance` that it was run with of an amount of work done."""
    _listener.get()(amount)


@contextmanager
def warming_up() -> Iterator[None]:
    """For a command: a worker imports the solver while this process plans. None is waited for at the end."""
    with _Process.borrow() as process:
        process.executor.submit(_import_solver)
        process.is_reusable = True
    try:
        yield
    finally:
        while _Process.idle:
            _Process.idle.pop().executor.shutdown(kill_workers=True)


def _import_solver() -> None:
    for name in ("session.tasks", "calibration.subject.calibrate", "cleanup.repair", "pipeline.frames"):
        import_module(f"bodyfit.{name}")
    gc.freeze()  # Or every full collection would walk through all of JAX and SciPy.


class Workers:
    """A pool of worker processes, which start as they are needed. Its methods may be called from several threads.

    Args:
        count: How many tasks may run at once.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._free = threading.Semaphore(count)
        self._stopped = threading.Event()

    def run[Result](self, task: Callable[..., Result], *arguments: Any, advance: Advance = lambda _: None) -> Result:
        """Call `task(*arguments)` in a worker, waiting first for a free one and then for the result.

        Args:
            task: It must pickle, as must its arguments and its result.
            arguments: For the task.
            advance: Hears what the task passes to `report`.

        Raises:
            FitError: The worker died, and so did a second one. The task's own errors are raised as they are.
        """
        with self._free:
            if self._stopped.is_set():
                raise KeyboardInterrupt
            return self._run(task, arguments, advance)

    def each[Item, Result](self, drive: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Call `drive`, which may call `run`, on as many items at a time as there are workers. Results are in order."""
        with ThreadPoolExecutor(self.count) as threads:
            try:
                yield from threads.map(drive, items)
            except KeyboardInterrupt:
                self._stopped.set()
                raise

    def close(self) -> None:
        """Release the pool. Processes on this machine stay for a while, for the program's next call."""

    def _run[Result](self, task: Callable[..., Result], arguments: tuple[Any, ...], advance: Advance) -> Result:
        for _ in range(ATTEMPTS):
            with _Process.borrow() as process, suppress(BrokenExecutor):
                future = process.executor.submit(task, *arguments)
                while not self._stopped.is_set():
                    finished = wait([future], timeout=0.1).done
                    while process.reports.poll():
                        advance(process.reports.recv())
                    if finished:
                        process.is_reusable = not isinstance(future.exception(), BrokenExecutor)
                        return future.result()
                raise KeyboardInterrupt
        raise FitError(DEATH_MESSAGE)


class ThisProcess(Workers):
    """Runs each task in the calling thread, one after another."""

    def __init__(self) -> None:
        super().__init__(1)

    def run[Result](self, task: Callable[..., Result], *arguments: Any, advance: Advance = lambda _: None) -> Result:
        token = _listener.set(advance)
        try:
            return task(*arguments)
        finally:
            _listener.reset(token)

    def each[Item, Result](self, drive: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return map(drive, items)


class _Process:
    """One to an executor, so that a worker's death costs no other worker its task."""

    idle: list["_Process"] = []

    def __init__(self) -> None:
        self.reports, sender = Pipe(duplex=False)
        environment = ONE_THREAD | NEVER_RECYCLED | SHARED_GPU | _with_the_cpu()
        self.executor = loky.ProcessPoolExecutor(
            1, timeout=IDLE_SECONDS, initializer=_initialise_worker, initargs=(sender,), env=environment
        )
        # A process of the caller's own pool would otherwise wait, as it ends, for this one to fall idle and go.
        Finalize(self, self.executor.shutdown, kwargs={"kill_workers": True}, exitpriority=30)
        self.is_reusable = False

    @classmethod
    @contextmanager
    def borrow(cls) -> Iterator["_Process"]:
        try:
            process = cls.idle.pop()
        except IndexError:
            process = cls()
        process.is_reusable = False
        try:
            yield process
        finally:
            if process.is_reusable:
                cls.idle.append(process)
            else:
                process.executor.shutdown(kill_workers=True)


def _with_the_cpu() -> dict[str, str]:
    """Whichever of JAX's platforms the user asks for, the solver needs the CPU too."""
    asked = os.environ.get("JAX_PLATFORMS")
    return {"JAX_PLATFORMS": f"{asked},cpu"} if asked and "cpu" not in asked.split(",") else {}


def _initialise_worker(reports: Connection) -> None:
    _listener.set(reports.send)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
