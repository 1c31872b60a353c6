"""Passes over a large array or file, a block at a time, shared among a few threads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from shmfast.base.threads import available_threads

if TYPE_CHECKING:
    from concurrent.futures import Executor

Result = TypeVar("Result")

_BLOCK_VALUES = 1 << 17  # what stays in a core's cache
_BLOCKS_A_THREAD = 8  # fewer would not repay its start
_MOST_THREADS = 4


def for_each_block(work: Callable[[slice], Result], shape: tuple[int, ...]) -> list[Result]:
    """Call `work` with each block of rows of an array of this shape, in any order."""
    step = max(1, _BLOCK_VALUES // shape[1])
    blocks = [slice(top, top + step) for top in range(0, shape[0], step)]
    count = min(available_threads(), _MOST_THREADS, len(blocks) // _BLOCKS_A_THREAD)
    if count < 2:
        return list(map(work, blocks))
    with _threads(count - 1) as threads:
        others = [threads.submit(list, map(work, blocks[n::count])) for n in range(1, count)]
        return [*map(work, blocks[::count]), *(one for other in others for one in other.result())]


def in_turn(jobs: Iterable[Callable[[], Result]], most_threads: int) -> Iterator[Result]:
    """Each job's result, in order. Only a few jobs are taken ahead, so memory stays flat."""
    jobs, count = iter(jobs), min(available_threads(), most_threads)
    first = deque(islice(jobs, 2))
    if count < 2 or len(first) < 2:
        yield from (job() for job in chain(first, jobs))
        return
    with _threads(count) as threads:
        pending = deque(threads.submit(first.popleft()) for _ in range(2))
        for job in jobs:
            pending.append(threads.submit(job))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _threads(count: int) -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and small files need none

    return ThreadPoolExecutor(count)
