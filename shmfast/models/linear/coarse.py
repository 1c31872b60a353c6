"""Corrects the slow part of long gaps, for modes that lie far below the rate.

An autoregression over a few dozen rows cannot see a period of thousands, and a baseline takes it
for drift. In block means the same mode is quick. So the means inside each gap are filled again by
a model of their own, and the first fill is bent to follow them.
"""

from __future__ import annotations

import numpy as np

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
