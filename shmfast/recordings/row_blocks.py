"""Passes over a large array that wait on memory, shared among a few threads."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from shmfast.base.threads import available_threads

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
    with ThreadPoolExecutor(count - 1) as threads:
        others = [threads.submit(list, map(work, blocks[n::count])) for n in range(1, count)]
        return [*map(work, blocks[::count]), *(one for other in others for one in other.result())]
