"""Shares a fit's work among the threads, in pieces that do not depend on how many there are."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from shmfast.base.threads import runtime
from shmfast.extensions import _native

SMALL_SIDE = 160  # of a matrix whose algebra is not worth another thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], worth_it: bool = True
) -> list[Result]:
    """`work` gains as far as it lets go of the GIL, as BLAS and the native code do."""
    items = list(items)
    if len(items) < 2 or not worth_it:
        return [work(item) for item in items]
    results: dict[int, Result] = {}
    _native.for_each(runtime(), len(items), lambda n: results.update({n: work(items[n])}))
    return [results[n] for n in range(len(items))]
