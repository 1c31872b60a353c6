"""Tells a spike in the electronics from a knock on the structure."""

from __future__ import annotations

import numpy as np

from shmfast.recordings.samples import Doubles, Indices

# In spreads of the vibration. What has passed the anti-alias filter may be a real knock.
_REPEATED, _SHARP, _SMOOTH = 11, 15, 50
_WIDEST = 8  # samples
_AROUND = 32  # samples on each side of a spike
_MOST_PEAKS = 1024


def spikes(x: Doubles, rate: float, leniency: float = 1.0) -> Indices:
    """The samples of every spike; none, unless one is beyond doubt or two are likely."""
    if len(x) <= 2 * _AROUND:
        return np.empty(0, np.intp)
    length = 2 * max(_AROUND, round(rate))
    blocks = np.pad(x, (0, -len(x) % length), "reflect").reshape(-1, length)
    sizes = np.abs(blocks - blocks.mean(axis=1, keepdims=True))
    variances = np.square(sizes).mean(axis=1)
    # The median is the level between bursts, and the mean keeps a spike large beside them.
    spread = leniency * np.sqrt(max(np.median(variances), variances.mean() / 9))
    heights = sizes.ravel()[: len(x)]
    peaks = np.flatnonzero(heights > 0.6 * _REPEATED * spread)
    peaks = peaks[np.argsort(-heights[peaks])[:_MOST_PEAKS]]

    # Each row is a peak and its surroundings, mirrored at the ends of x.
    last = len(x) - 1
    near = last - np.abs(last - np.abs(peaks[:, None] + np.arange(-_AROUND, _AROUND + 1)))
    around = x[near] - np.sort(x[near])[:, [_AROUND]]
    size = np.abs(around)
    height, usual = size[:, [_AROUND]], np.sort(size)[:, [_AROUND]]
    large = size > np.maximum(height / 4, np.minimum(height / 2, 5 * usual))
    runs = np.cumsum(~large, axis=1)
    inside = large & (runs == runs[:, [_AROUND]])
    spike = (inside.sum(axis=1, keepdims=True) <= _WIDEST) & (height > 9 * usual)
    # A structure rings after a knock.
    alone = height > 3 * np.where(inside, 0, size).max(axis=1, keepdims=True)
    swings = np.where(size > np.maximum(height / 16, 8 * usual), np.sign(around), 0)[:, _AROUND:]
    held = np.maximum.accumulate(np.abs(swings) * np.arange(_AROUND + 1), axis=1).astype(np.intp)
    turns = np.count_nonzero(np.diff(np.take_along_axis(swings, held, axis=1)), axis=1)
    alone &= turns[:, None] < 2
    # An anti-alias filter leaves nothing near half the sample rate.
    top = np.abs(np.fft.rfft(around * np.hanning(2 * _AROUND + 1))[:, -3:])
    sharp = top.max(axis=1, keepdims=True) > 0.1 * height
    certain = spike & alone & (height > spread * np.where(sharp, _SHARP, _SMOOTH))
    likely = spike & alone & sharp & (height > spread * _REPEATED)
    repeated = likely.any() and np.ptp(peaks[likely[:, 0]]) > _AROUND
    return np.unique(near[inside & spike]) if certain.any() or repeated else peaks[:0]
