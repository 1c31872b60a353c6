"""Picks a bounded share of long recordings to fit on, so that a fit's cost does not grow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shmfast.models.linear.source import Source
from shmfast.models.linear.survey import Moments
from shmfast.recordings.samples import Doubles, Indices, Mask, runs

# Several of the slowest periods that a baseline should leave alone.
_LENGTH = 2048
_VALUES, _ROWS = 1 << 20, 1 << 17
# Less than this teaches nothing of a channel, and must not crowd the others out.
_ENOUGH_ROWS = 192


class Excerpt(NamedTuple):
    source: int
    rows: slice


def choose_excerpts(sources: Sequence[Source]) -> list[Excerpt]:
    """Evenly spread stretches, among them each channel's best and more where rare ones live."""
    counts = [Moments.of(data, _LENGTH).counts[:, columns] for data, columns, _ in sources]
    every = np.concatenate(counts)
    chosen = every.any(axis=1)
    budget = min(_ROWS, _VALUES // every.shape[1]) // _LENGTH
    if chosen.sum() > max(budget, 4):
        weights = chosen * (1 + rarity(every > _LENGTH / 4, _LENGTH))
        marks = (np.arange(max(budget, 4)) + 0.5) / max(budget, 4) * weights.sum()
        chosen = np.zeros(len(every), bool)
        chosen[np.searchsorted(weights.cumsum(), marks)] = True
        for column in every.T:
            chosen[column.argmax()] |= column[chosen].sum() < column.max() / 2
    splits = np.cumsum([len(part) for part in counts])[:-1]
    return [
        Excerpt(source, slice(start * _LENGTH, min(stop * _LENGTH, len(sources[source].data))))
        for source, flags in enumerate(np.split(chosen, splits))
        for start, stop in zip(*(edges.tolist() for edges in runs(flags)), strict=True)
    ]


def rarity(alive: Mask, length: int) -> Doubles:
    """For blocks of `length` rows, the extra weight that evens out mostly dead channels' shares."""
    blocks: Indices = alive.sum(axis=0)
    total = alive.any(axis=1).sum()
    rare = (blocks < 0.7 * total) & (blocks * length >= _ENOUGH_ROWS)
    return alive[:, rare] @ (total / blocks[rare] - 1)
