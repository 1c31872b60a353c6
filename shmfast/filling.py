"""What `repair` and `Stream` share: any model as a filler, and the limit on blackouts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from shmfast.api import load
from shmfast.engine import Engine
from shmfast.files import PathLike
from shmfast.linear import LinearModel
from shmfast.metadata import Metadata
from shmfast.overlap import OverlapFiller
from shmfast.samples import Doubles, Mask, Samples, chunks, dark_rows, mean, run_lengths, runs

AnyModel = Engine | LinearModel


class Block(NamedTuple):
    """Consecutive repaired rows; both arrays are (samples, channels)."""

    data: Samples
    filled: Mask
    start: int  # the first row's index since the stream began


class _Method(Protocol):
    channels: int
    delay: int

    def preview(self, signal: Samples, columns: Sequence[int]) -> None: ...
    def push(self, block: Samples) -> Doubles: ...
    def finish(self) -> Doubles: ...
    def restart(self) -> None: ...


def opened(model: AnyModel | PathLike) -> AnyModel:
    return model if isinstance(model, AnyModel) else load(model)


def metadata_of(model: AnyModel) -> Metadata:
    return model.metadata if isinstance(model, LinearModel) else model._model.metadata


def sensors_of(model: AnyModel) -> int:
    return model.sensors if isinstance(model, LinearModel) else OverlapFiller(model).channels


def gap_in_rows(max_gap: float | None, rate: float | None) -> float | None:
    if max_gap is None or max_gap in (0, math.inf):
        return max_gap
    if not max_gap > 0:
        raise ValueError(f"the longest gap to fill must be 0 or more seconds, not {max_gap!r}")
    if rate is None:
        raise ValueError("the longest gap to fill is in seconds, so the recording needs a rate")
    # A rate from a time column is a little off, and must not cost a gap its last row.
    return float(np.floor(max_gap * rate + 0.5))


class Filler:
    """Fills blocks in the model's channel order, and leaves over-long blackouts lost, whole."""

    def __init__(self, method: _Method, longest_gap: float) -> None:
        self._method, self.longest_gap = method, longest_gap
        self.channels, self.preview = method.channels, method.preview
        self.delay = max(method.delay, int(longest_gap) if longest_gap < math.inf else 0)
        self._restart()

    @classmethod
    def of(cls, model: AnyModel, longest_gap: float | None) -> Filler:
        """`longest_gap` is in rows; None leaves it to the model."""
        if isinstance(model, Engine):
            network = _Network(model)
            # Both ends of a longer blackout are not always in one window.
            return cls(network, network.delay // 2 if longest_gap is None else longest_gap)
        from shmfast.linear.filler import LinearFiller  # SciPy is slow to import

        longest_gap = model.longest_gap if longest_gap is None else longest_gap
        return cls(LinearFiller(model, longest_gap), longest_gap)

    def _restart(self) -> None:
        self._method.restart()
        self._lost = np.empty((0, self.channels), bool)  # of the rows not yet returned
        self._ready = np.empty((0, self.channels))  # the first of those, from the method
        self._returned = self._dark_rows = 0

    def push(self, block: Samples) -> Block:
        self._lost = np.concatenate([self._lost, np.isnan(block)])
        try:
            return self._release(self._method.push(block), ended=False)
        except BaseException:
            self._restart()
            raise

    def finish(self) -> Block:
        try:
            return self._release(self._method.finish(), ended=True)
        finally:
            self._restart()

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
        count = len(ready)
        if not count:
            return Block(ready, self._lost[:0], self._returned)
        dark = dark_rows(self._lost)
        blackouts = run_lengths(dark)
        blackouts[: blackouts[0]] += self._dark_rows
        if not ended and 0 < blackouts[-1] <= self.longest_gap < math.inf:
            count = min(count, len(dark) - blackouts[-1])  # it may yet grow too long
        nothing_measured = ended and blackouts[0] == self._returned + len(dark)
        data, self._ready = ready[:count], ready[count:]
        data[(blackouts[:count] > self.longest_gap) | nothing_measured] = np.nan
        block = Block(data, self._lost[:count] & ~np.isnan(data), self._returned)
        alive = np.flatnonzero(~dark[:count])
        self._dark_rows = count - 1 - alive[-1] if len(alive) else self._dark_rows + count
        self._lost, self._returned = self._lost[count:], self._returned + int(count)
        return block


class _Network:
    """Holds the last level through the middle of a blackout, where a window measures nothing."""

    def __init__(self, engine: Engine) -> None:
        self._overlap = OverlapFiller(engine)
        self.channels, self.delay = self._overlap.channels, self._overlap.window
        self.restart()

    def restart(self) -> None:
        """The overlap starts afresh by itself, after its end or an error."""
        self._recent = np.empty((0, self.channels))

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        self._overlap.preview(signal, columns)

    def push(self, block: Samples) -> Doubles:
        return self._held(self._overlap.push(block))

    def finish(self) -> Doubles:
        return self._held(self._overlap.finish())

    def _held(self, final: Doubles) -> Doubles:
        done = 0
        for start, stop in zip(*runs(np.isnan(final[:, 0])), strict=True):
            self._remember(final[done:start])
            final[start:stop], done = mean(self._recent, axis=0), stop
        self._remember(final[done:])
        return final

    def _remember(self, rows: Doubles) -> None:
        if len(rows):
            self._recent = np.concatenate([self._recent, rows[-self.delay :]])[-self.delay :]
