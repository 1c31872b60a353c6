"""How far a long job has come. Any layer may say so, and it costs nothing unless someone watches.

A job is a series of named stages, each of which runs from 0 to 1. Only the thread that began
`watching` reports.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate, pairwise
from typing import TypeVar

T = TypeVar("T")


class Stage:
    def __init__(self, name: str) -> None:
        self.name, self.began = name, time.monotonic()
        self.share: float | None = None  # that is done; None until something says
        self.span = (0.0, 1.0)  # the part that the work in hand makes up
        self.is_divided = False


class Progress:
    """For another thread to look at."""

    def __init__(self) -> None:
        self.stage: Stage | None = None


_watched: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def watching() -> Iterator[Progress]:
    token = _watched.set(progress := Progress())
    try:
        yield progress
    finally:
        _watched.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Name the block's work, as in "filling". Within `each`, only the items count."""
    progress = _watched.get()
    outer = progress.stage if progress else None
    token = _watched.set(None if outer and outer.is_divided else progress)
    if progress := _watched.get():
        progress.stage = Stage(name)
    try:
        yield
    finally:
        _watched.reset(token)
        if progress:
            progress.stage = outer


def advance(done: float, total: float) -> None:
    """Say that `done` of the `total` of the work in hand is done. Progress never runs backwards."""
    if (now := _stage()) and total > 0:
        start, stop = now.span
        now.share = max(now.share or 0, start + (stop - start) * min(done / total, 1))


def each(items: Sequence[T], sizes: Sequence[float] | None = None) -> Iterator[T]:
    """The items, with the work on each as one part of the work in hand."""
    if not (now := _stage()) or len(items) < 2:
        yield from items
        advance(1, 1)
        return
    (start, stop), was_divided = now.span, now.is_divided
    sums = [0, *accumulate(sizes if sizes and any(sizes) else [1] * len(items))]
    edges = [start + (stop - start) * done / sums[-1] for done in sums]
    try:
        for item, span in zip(items, pairwise(edges), strict=True):
            now.span, now.is_divided = span, True
            advance(0, 1)
            yield item
        advance(1, 1)
    finally:
        now.span, now.is_divided = (start, stop), was_divided


def _stage() -> Stage | None:
    progress = _watched.get()
    return progress.stage if progress else None
