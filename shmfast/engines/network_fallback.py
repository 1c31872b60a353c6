"""Replaces a network's fills in windows that it cannot follow, such as its first earthquake."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shmfast.recordings.samples import Doubles, Mask, Samples, interpolated, mean, run_lengths

Network = Callable[[Samples, Mask], Samples]

# Steps into a fill with this many times the power of the measured steps are worth a second run.
_ABRUPT = 4.0
_SHORTEST = 32  # measured samples that show a channel's usual steps
_MARGIN, _ENOUGH_SAMPLES = 1.2, 4


def plain_fill(network: Network, x: Samples) -> Samples:
    """`x` is (batch, 1, channels, samples), with NaN where lost."""
    return network(x, ~np.isnan(x))


def checked_fill(network: Network, x: Samples) -> Samples:
    lost, y = np.isnan(x), plain_fill(network, x)
    for n in np.flatnonzero(_is_abrupt(x, y, lost)):
        # The same loss is laid on the other half of the window, where the truth is known.
        hidden = lost[n] | np.roll(lost[n], x.shape[-1] // 2 + 1, axis=-1)
        tried = np.where(hidden, np.nan, x[n])
        fills = np.stack([plain_fill(network, tried[None])[0, 0].T, _simple_fill(tried[0].T)])
        truth = x[n, 0].T
        is_tried = hidden[0].mean(axis=1) < 0.75
        misses = (fills - truth)[:, hidden[0].T & ~lost[n, 0].T & is_tried] ** 2
        if misses.shape[1] >= _ENOUGH_SAMPLES and misses[0].sum() > _MARGIN * misses[1].sum():
            y[n, 0, is_tried] = _simple_fill(truth).T[is_tried]
    return y


def _is_abrupt(x: Samples, y: Samples, lost: Mask) -> Mask:
    """For each window, whether its fills join the measured samples badly."""
    joins, usual = lost[..., 1:] != lost[..., :-1], mean(np.diff(x).astype(float) ** 2, axis=-1)
    squares = np.where(joins, np.diff(y).astype(float) ** 2, 0).sum(axis=-1)
    counts = joins.sum(axis=-1) * ((usual > 0) & ((~lost).sum(axis=-1) >= _SHORTEST))
    ratios = squares / np.where(counts, usual, np.inf)
    return np.asarray(ratios.sum(axis=(1, 2)) > _ABRUPT * counts.sum(axis=(1, 2)))


def _simple_fill(window: Samples) -> Doubles:
    """A line across gaps that are short beside the signal's period, and elsewhere its mean."""
    level = mean(window, axis=0)
    steps, power = mean(np.diff(window, axis=0) ** 2, axis=0), mean((window - level) ** 2, axis=0)
    is_long = (run_lengths(np.isnan(window)) + 1) ** 2 * steps > 6 * power
    return np.where(np.isnan(window) & is_long, level, interpolated(window))
