"""How many threads the work outside an engine uses."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from shmfast.base.arguments import whole_number
from shmfast.extensions import _native

_most_threads: int | None = None

# BLAS's limit is the whole process's, so the first caller sets it and the last one lifts it.
_lock, _blas_limit, _callers = threading.Lock(), ExitStack(), 0
_limited: Any = None


def available_threads() -> int:
    """One for each CPU that the process may use, unless the command was given --threads."""
    return _most_threads or _native.available_cpus()


def runtime() -> _native.Runtime:
    """The threads that all repairs share. A caller that finds them busy works alone."""
    return _runtime(available_threads())


@cache
def _runtime(threads: int) -> _native.Runtime:
    return _native.Runtime(threads, 0)


@contextmanager
def at_most_threads(count: int | None) -> Iterator[None]:
    global _most_threads
    before = _most_threads
    _most_threads = before if count is None else whole_number("threads", count, 1, 1024)
    try:
        yield
    finally:
        _most_threads = before


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For repair, whose matrices are small.

    NumPy and SciPy each bring a pool of threads that spin between calls. Left on, they fight each
    other and our own threads for the cores, and a repair takes many times as long.
    """
    global _callers, _limited
    with _lock:
        if (pools := _blas_pools("scipy.linalg" in sys.modules)) is not _limited:
            _blas_limit.enter_context(pools.limit(limits=1))
        _callers, _limited = _callers + 1, pools
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _blas_limit.close()
                _limited = None


@cache
def _blas_pools(with_scipy: bool) -> Any:
    """Only a library that is loaded can be found, and SciPy is loaded late if at all."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
