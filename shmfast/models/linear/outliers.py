"""Measured samples that must not steer a fill. They are set aside for the solve, never changed."""

from __future__ import annotations

import numpy as np

from shmfast.recordings.samples import Doubles, Mask, Samples, in_blocks, mean, median

_BLOCK = 32
# In standard deviations. Vibration, even an earthquake's onset, does not reach this and return
# within half a block.
_SPIKE = 13.0
_DEVIATIONS_PER_MEDIAN = 1.5
_EXCURSION = 6.0


def quick_variances(data: Samples) -> Doubles:
    """Each channel's typical variance in a short block, which drift and spikes do not reach."""
    blocks = in_blocks(data, _BLOCK)
    variances = mean((blocks - mean(blocks, axis=1)[:, None]) ** 2, axis=1)
    return median(np.where(variances > 0, variances, np.nan))


def without_spikes(data: Samples, scales: Doubles) -> Doubles:
    """A copy, with NaN for samples far beyond both their neighbours' spread and `scales`."""
    clean = data.astype(np.float64)
    for column in np.flatnonzero(np.fmax.reduce(clean) - np.fmin.reduce(clean) > _SPIKE * scales):
        # Blocks of measured samples, so that a glitch inside a gap has neighbours too.
        rows = np.flatnonzero(~np.isnan(clean[:, column]))
        length = min(_BLOCK, len(rows))
        starts = np.minimum(np.arange(0, len(rows), length), len(rows) - length)
        rows = rows[starts[:, None] + np.arange(length)]
        values = clean[rows, column]
        distances = np.abs(values - np.sort(values)[:, length // 2, None])
        if distances.max() > _SPIKE * scales[column]:
            spreads = np.pad(_DEVIATIONS_PER_MEDIAN * np.sort(distances)[:, length // 2], 1)
            nearby = np.max([spreads[:-2], spreads[1:-1], spreads[2:]], axis=0)[:, None]
            clean[rows[distances > _SPIKE * np.maximum(nearby, scales[column])], column] = np.nan
    return clean


def excursions(scaled: Doubles) -> Mask:
    """Blocks in which one channel alone is far too loud, as around a jump in its offset."""
    if scaled.shape[1] < 2 or not (np.abs(scaled) > _EXCURSION).any():
        return np.zeros(scaled.shape, bool)
    powers = np.nan_to_num(mean(in_blocks(scaled, _BLOCK) ** 2, axis=1))
    runner_up = np.sort(powers, axis=1)[:, -2:-1]
    outlying = (powers > _EXCURSION**2 * np.maximum(runner_up, 1)) & (runner_up > 0)
    return np.repeat(outlying, _BLOCK, axis=0)[: len(scaled)]
