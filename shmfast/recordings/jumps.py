"""Takes sudden changes of a channel's offset out of a signal, so that a fill does not meet them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.recordings.samples import (
    Doubles,
    Samples,
    measured_end_to_end,
    median,
    native_samples,
    runs,
)

# The level on each side comes from this many samples, which lie within `_SIDE_ROWS`.
_SIDE, _SIDE_ROWS = 12, 32
_WIDEST = 16  # rows from the last sample at one level to the first at the next
# A jump is this many times the steps beside it, and standard deviations of the signal there.
_STEPS, _DEVIATIONS = 3.0, 10.0


class Jump(NamedTuple):
    column: int
    before: int  # the last measured row at the old level
    after: int  # the first at the new one
    size: float


def without_jumps(data: Samples) -> tuple[Samples, list[Jump]]:
    """A copy that stays at each channel's first level, or `data` itself if it never jumps."""
    samples = native_samples(data)
    jumps = [Jump(*jump) for jump in _native.find_jumps(samples, runtime())]
    return (_native.take_out_jumps(samples, jumps) if jumps else data), jumps


def jumps_in_gaps(channel: Samples, column: int, least: float, longest: int) -> list[Jump]:
    """Changes of level by over `least` across gaps that are too wide for `JumpFinder`."""
    starts, stops = runs(np.isnan(channel))
    wide = (stops - starts >= _WIDEST) & (stops - starts < longest)
    wide &= (starts > 0) & (stops < len(channel))
    befores, afters, side = starts[wide] - 1, stops[wide], np.arange(_SIDE_ROWS)[:, None]
    old, new = (median(channel.take(rows, mode="clip")) for rows in (befores - side, afters + side))
    found = zip(befores.tolist(), afters.tolist(), (new - old).tolist(), strict=True)
    return [Jump(column, *jump) for jump in found if abs(jump[2]) > least]


class JumpFinder:
    """Works in one pass. The result does not depend on how the signal is cut into blocks."""

    delay = _WIDEST + _SIDE_ROWS

    def __init__(self, channels: int) -> None:
        self._rows = np.full((_SIDE_ROWS, channels), np.nan)  # some history, then those that wait
        # The last offset, and then its changes in the rows that wait.
        self._changes = np.zeros((1 + _WIDEST, channels))
        self._position = 0
        self.latest: list[Jump] = []

    def push(self, block: Samples) -> tuple[Doubles, Doubles]:
        """The rows that are now judged, and the sum of all jumps up to each."""
        self._rows = np.concatenate([self._rows, block])
        return self._judged(max(len(self._rows) - _SIDE_ROWS - self.delay, 0))

    def finish(self) -> tuple[Doubles, Doubles]:
        return self._judged(len(self._rows) - _SIDE_ROWS)

    def _judged(self, count: int) -> tuple[Doubles, Doubles]:
        rows, self.latest = self._rows[_SIDE_ROWS:][:count], self._found(count) if count else []
        changes = np.concatenate([self._changes, np.zeros(rows.shape)])
        for column, before, after, size in self.latest:
            # Nothing says where among the lost rows it jumped.
            between = slice(before - self._position + 2, after - self._position + 2)
            changes[between, column] += size / (after - before)
        if changes.any():
            np.cumsum(changes[: count + 1], axis=0, out=changes[: count + 1])
        self._rows, self._changes = self._rows[count:], changes[count:]
        self._position += count
        return rows, changes[1 : count + 1]

    def _found(self, count: int) -> list[Jump]:
        places, values, width = measured_end_to_end(self._rows, self.delay)
        if len(values) < 2 * _SIDE:
            return []
        steps = np.abs(np.diff(values))
        pairs = np.maximum(steps[:-1], steps[1:])
        last = 2 + np.flatnonzero(steps[2:-2] > _STEPS * np.maximum(pairs[:-3], pairs[3:]))
        last = last[(last >= _SIDE - 1) & (last + _SIDE < len(values))]
        columns, rows = np.divmod(places[last], width)
        rows, apart = rows - _SIDE_ROWS, places[last + 1] - places[last]
        sides = last[:, None, None] + np.arange(1 - _SIDE, _SIDE + 1).reshape(2, _SIDE)
        near = (places[sides[..., -1]] - places[sides[..., 0]]).max(axis=1) < _SIDE_ROWS
        around = values[sides] - values[last, None, None]
        step, shift = around[:, 1, 0], np.diff(around.mean(axis=2))[:, 0]
        spread, pace = around.std(axis=2), np.abs(np.diff(around)).mean(axis=(1, 2))
        is_jump = (rows >= 0) & (rows < count) & near & (apart <= _WIDEST)
        is_jump &= np.ptp(around, axis=2).all(axis=1)
        is_jump &= np.minimum(np.abs(shift), np.abs(step)) > _DEVIATIONS * spread.max(axis=1)
        # Of a smooth signal the step itself says more than the levels do.
        sizes = np.where(pace < 0.5 * spread.mean(axis=1), step, shift)
        parts = columns, rows + self._position, rows + apart + self._position, sizes
        return [Jump(*jump) for jump in zip(*(p[is_jump].tolist() for p in parts), strict=True)]
