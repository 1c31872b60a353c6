"""Keeps BLAS to one thread while the linear method runs.

Its matrices are small, and NumPy and SciPy each bring a pool of threads that spin between calls.
Left on, the two fight for the cores and a repair takes many times as long.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
from threadpoolctl import ThreadpoolController

_POOLS = ThreadpoolController().select(user_api="blas")
# The limit is the whole process's, so the first caller sets it and the last one lifts it.
_lock, _limit, _callers = threading.Lock(), ExitStack(), 0


@contextmanager
def one_thread() -> Iterator[None]:
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_POOLS.limit(limits=1))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
