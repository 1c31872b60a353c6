"""Corrects the slow part of long gaps, for modes that lie far below the rate.

An autoregression over a few dozen rows cannot see a period of thousands, and a baseline takes it
for drift. In block means the same mode is quick. So the means inside each gap are filled again by
a model of their own, and the first fill is bent to follow them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shmfast.models.repair_model import ErrorModel, Filler
from shmfast.recordings.samples import Doubles, Mask, Samples, chunks, in_blocks, mean

# Means on each side of a block that shape the curve through it.
_BESIDE = 3


def block_means(data: Samples, factor: int) -> Doubles:
    """Of the measured samples, or NaN where those do not stand for the block's middle."""
    means, centred = [np.empty((0, data.shape[1]))], np.arange(factor) - (factor - 1) / 2
    for rows in chunks(data, factor):
        blocks = in_blocks(data[rows], factor)
        measured = ~np.isnan(blocks)
        balanced = np.abs(centred @ measured) <= measured.sum(axis=1) * factor / 10
        means.append(np.where(balanced, mean(blocks, axis=1), np.nan))
    return np.concatenate(means)


def in_gaps(lost: Mask, factor: int) -> Mask:
    """Which blocks lie in a gap: over half of each is lost in one piece, from one of its ends."""
    whole = np.pad(lost, ((0, -len(lost) % factor), (0, 0)), "edge" if len(lost) else "constant")
    blocks, most = whole.reshape(-1, factor, lost.shape[1]), factor // 2 + 1
    return np.asarray(blocks[:, :most].all(axis=1) | blocks[:, -most:].all(axis=1))


def smoothed(means: Doubles, factor: int) -> Doubles:
    """A smooth curve with about those block means, and 0 beyond them."""
    return _curve(np.pad(means, ((_BESIDE, _BESIDE), (0, 0))), factor)


def _curve(means: Doubles, factor: int) -> Doubles:
    """Catmull-Rom, for all blocks but the `_BESIDE` at each end."""
    # A block's mean is a little flatter than its middle.
    middles = means[1:-1] - np.diff(means, 2, axis=0) / 24
    count, places = max(len(means) - 2 * _BESIDE, 0), (np.arange(factor) + 0.5) / factor - 0.5
    curve = np.zeros((count, factor, means.shape[1]))
    for n in range(5 if middles.any() else 0):
        d = np.abs(places + 2 - n)
        weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, (1 - d) * (d - 2) ** 2 / 2 * (d < 2))
        curve += weights[:, None] * middles[n : n + count, None]
    return curve.reshape(-1, means.shape[1])


class WithSlowModes:
    """A `Filler`: `fine` fills the rows, and `coarse` then their means of `factor` rows."""

    def __init__(self, fine: Filler, coarse: Filler, factor: int, errors: ErrorModel) -> None:
        self._fine, self._coarse, self._factor = fine, coarse, factor
        self.name = f"{fine.name}, with slow modes in means of {factor} rows"
        self.channels, self.longest_gap, self.usual = fine.channels, fine.longest_gap, fine.usual
        self.delay = fine.delay + (coarse.delay + _BESIDE + 1) * factor
        self.trial_rows = coarse.trial_rows * factor // 4
        self.errors: ErrorModel | None = errors
        self.restart()

    def restart(self) -> None:
        self._fine.restart()
        self._coarse.restart()
        # Of the rows not yet returned: which are lost, and the fine fill as far as it has come.
        self._lost, self._rows = np.empty((0, self.channels), bool), np.empty((0, self.channels))
        self._averaged = 0  # of those rows
        self._means = np.empty((0, self.channels))  # that the coarse filler holds
        self._corrections = np.zeros((_BESIDE, self.channels))  # from before the first row

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        self._fine.preview(signal, columns)
        if np.isnan(signal[0]).any():
            self._coarse.preview(block_means(signal, self._factor), columns)

    def push(self, block: Samples) -> Doubles:
        self._lost = np.concatenate([self._lost, np.isnan(block)])
        self._rows = np.concatenate([self._rows, self._fine.push(block)])
        return self._corrected(self._refilled(len(self._rows) // self._factor * self._factor), 0)

    def finish(self) -> Doubles:
        self._rows = np.concatenate([self._rows, self._fine.finish()])
        means = [self._refilled(len(self._rows)), self._coarse.finish()]
        return self._corrected(np.concatenate(means), _BESIDE)

    def _refilled(self, stop: int) -> Doubles:
        """Hands over the means up to that row, and returns those that are now final."""
        rows, self._averaged = slice(self._averaged, stop), stop
        means = mean(in_blocks(self._rows[rows], self._factor), axis=1)
        self._means = np.concatenate([self._means, means])
        return self._coarse.push(np.where(in_gaps(self._lost[rows], self._factor), np.nan, means))

    def _corrected(self, final: Doubles, padding: int) -> Doubles:
        first, self._means = np.split(self._means, [len(final)])
        corrections = np.concatenate(
            [self._corrections, final - first, np.zeros((padding, self.channels))]
        )
        curve = _curve(corrections, self._factor)[: len(self._rows)]
        rows, self._rows = np.split(self._rows, [len(curve)])
        lost, self._lost = np.split(self._lost, [len(curve)])
        self._corrections, self._averaged = corrections[-2 * _BESIDE :], self._averaged - len(curve)
        return np.where(lost, rows + curve, rows)
