"""What `repair` and `Stream` share: a filler run over blocks, and the limit on blackouts."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from shmfast.base.arrays import is_module
from shmfast.base.files import PathLike
from shmfast.engines.api import compile, load
from shmfast.engines.engine import Engine
from shmfast.models.metadata import Scaling
from shmfast.models.repair_model import Filler, RepairModel
from shmfast.recordings.jumps import JumpFinder
from shmfast.recordings.samples import (
    Doubles,
    Mask,
    Samples,
    chunks,
    dark_rows,
    run_lengths,
)
from shmfast.repairing.stale_levels import StaleLevels

if TYPE_CHECKING:
    from torch import nn


_LEVEL_ROWS = 1024  # enough to see where the channels lie


class Block(NamedTuple):
    """Consecutive repaired rows; both arrays are (samples, channels)."""

    data: Samples
    filled: Mask
    start: int  # the first row's index since the stream began


def opened(model: RepairModel | PathLike | nn.Module) -> RepairModel:
    if is_module(model):
        engine = compile(cast("nn.Module", model))
        if not isinstance(engine, Engine):
            raise TypeError(
                f"repair takes a TFGFormer, not a {type(model).__name__} that holds one"
            )
        # A module that does not say how its data was scaled takes the recording's own units.
        engine.scaling = engine.scaling or Scaling("none")
        return engine
    return load(model) if isinstance(model, str | os.PathLike) else cast(RepairModel, model)


def gap_in_rows(max_gap: float | None, rate: float | None) -> float | None:
    if max_gap is None or max_gap in (0, math.inf):
        return max_gap
    if not max_gap > 0:
        raise ValueError(f"the longest gap to fill must be 0 or more seconds, not {max_gap!r}")
    if rate is None:
        raise ValueError("the longest gap to fill is in seconds, so the recording needs a rate")
    # A rate from a time column is a little off, and must not cost a gap its last row.
    return float(np.floor(max_gap * rate + 0.5))


class BlockRepair:
    """Runs a filler over blocks, marks its fills, and leaves lost what it cannot know.

    That is an over-long blackout, whole, and a channel whose level is unknown. The filler never
    sees a jump of an offset. `jumps=False` promises that there is none, and saves the search.
    """

    def __init__(self, filler: Filler, jumps: bool = True) -> None:
        self._filler, self._has_jumps, self.longest_gap = filler, jumps, filler.longest_gap
        self.channels, self.usual = filler.channels, filler.usual
        self.delay = max(filler.delay, int(self.longest_gap) if self.longest_gap < math.inf else 0)
        self.delay += JumpFinder.delay * jumps
        self._restart()

    def _restart(self) -> None:
        self._filler.restart()
        self._jumps = JumpFinder(self.channels) if self._has_jumps else None
        self._stale = StaleLevels(self.usual, min(self._filler.delay, _LEVEL_ROWS))
        # Of the rows that the filler was given, and that are not yet returned:
        self._lost, self._offsets = np.empty((0, self.channels), bool), np.empty((0, self.channels))
        self._ready = np.empty((0, self.channels))  # the first of those, from the filler
        self._returned = self._dark_rows = 0

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        """Before any block, see where channels that are dead at the start will first be found."""
        self._filler.preview(signal, columns)
        self._stale.preview(signal, columns)

    def push(self, block: Samples) -> Block:
        try:
            final = self._pushed(*self._jumps.push(block) if self._jumps else (block,))
            return self._release(final, ended=False)
        except BaseException:
            self._restart()
            raise

    def finish(self) -> Block:
        try:
            last = [self._pushed(*self._jumps.finish())] if self._jumps else []
            return self._release(np.concatenate([*last, self._filler.finish()]), ended=True)
        finally:
            self._restart()

    def _pushed(self, rows: Samples, offsets: Doubles | None = None) -> Doubles:
        self._lost = np.concatenate([self._lost, np.isnan(rows)])
        self._stale.see(rows)
        if offsets is None:
            return self._filler.push(rows)
        self._offsets = np.concatenate([self._offsets, offsets])
        return self._filler.push(rows - offsets)

    def fill(self, data: Samples, columns: Sequence[int]) -> tuple[Samples, Mask]:
        """A whole signal, whose `columns` are the model's channels, and what was filled in it."""
        result, filled = np.empty(data.shape, data.dtype), np.empty(data.shape, bool)
        own_order = np.argsort(columns)
        self.preview(data, columns)
        for rows in [*chunks(data), None]:
            block = self.finish() if rows is None else self.push(data[rows, columns])
            done = slice(block.start, block.start + len(block.data))
            filled[done] = block.filled[:, own_order]
            result[done] = np.where(filled[done], block.data[:, own_order], data[done])
        return result, filled

    def _release(self, final: Doubles, ended: bool) -> Block:
        ready = np.concatenate([self._ready, final]) if len(self._ready) else final
        count = int(min(len(ready), self._stale.decided_until(ended) - self._returned))
        if not count:
            self._ready = ready
            return Block(ready[:0], self._lost[:0], self._returned)
        dark = dark_rows(self._lost)
        blackouts = run_lengths(dark)
        blackouts[: blackouts[0]] += self._dark_rows
        if not ended and 0 < blackouts[-1] <= self.longest_gap < math.inf:
            count = min(count, len(dark) - blackouts[-1])  # it may yet grow too long
        nothing_measured = ended and blackouts[0] == self._returned + len(dark)
        data, self._ready = ready[:count], ready[count:]
        if self._jumps:
            offsets, self._offsets = np.split(self._offsets, [count])
            data += offsets
        self._stale.blank(data, self._returned)
        data[(blackouts[:count] > self.longest_gap) | nothing_measured] = np.nan
        block = Block(data, self._lost[:count] & ~np.isnan(data), self._returned)
        alive = np.flatnonzero(~dark[:count])
        self._dark_rows = count - 1 - alive[-1] if len(alive) else self._dark_rows + count
        self._lost, self._returned = self._lost[count:], self._returned + int(count)
        return block
