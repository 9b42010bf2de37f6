"""Running tasks on a Dask cluster."""

import pickle
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import distributed

from bodyfit.capture.errors import FitError, InputError
from bodyfit.capture.progress import Advance
from bodyfit.session.workers import Workers


class Cluster(Workers):
    """Workers on a Dask cluster. They must see the inputs and the output folder at the same paths as this machine.

    Args:
        address: Of the scheduler, or its scheduler file.

    Raises:
        InputError: No scheduler answers there.
    """

    def __init__(self, address: str) -> None:
        is_file = address.endswith(".json")
        if is_file and not Path(address).is_file():
            raise InputError(f"{address}: there is no such scheduler file. Start the Dask scheduler first.")
        try:
            where = {"scheduler_file" if is_file else "address": address}
            self._client = distributed.Client(**where, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from error
        warnings.filterwarnings("ignore", "Sending large graph")  # A task carries its take, which is parsed once.
        self._client.wait_for_workers(1)
        # Workers that are still in the batch queue join later, so keep more tasks waiting than can run now.
        super().__init__(max(4 * sum(self._client.nthreads().values()), 32))

    def _run[Result](self, task: Callable[..., Result], arguments: tuple[Any, ...], advance: Advance) -> Result:
        future = self._client.submit(_on_this_node, task, pickle.dumps(arguments), pure=False)
        while not self._stopped.is_set():
            try:
                return future.result(timeout=0.5)
            except TimeoutError:
                continue
            except distributed.KilledWorker as error:
                raise FitError("Every cluster worker that tried it died. Give them more memory.") from error
        future.cancel()
        raise KeyboardInterrupt

    def close(self) -> None:
        self._client.close()


def _on_this_node[Result](task: Callable[..., Result], arguments: bytes) -> Result:
    """In a process of our own, so that the result does not depend on how the Dask worker's threads were set up.

    The arguments come packed because Dask would otherwise search them for tasks, and rebuild their tuples.
    """
    return Workers(1).run(task, *pickle.loads(arguments))
