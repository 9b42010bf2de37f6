"""Holding BLAS to one thread while bodyfit works in the caller's process, as it is in a worker.

The matrices are small, so more threads are slower, and they would change the order of sums and so the last bits.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is the whole process's, so it ends when the last thread leaves the block."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(threadpool_limits(1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
