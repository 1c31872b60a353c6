"""Keeps a channel that has stuck, or changed its gain or unit, from misleading the others."""

from __future__ import annotations

import numpy as np

from shmfast.models.linear.baseline import Baseline
from shmfast.recordings.samples import Doubles, Mask

# Less than g over m/s², and more than modes and loads move a healthy channel by.
_STRAY = 6.0
# An earthquake reaches some sensors first, so one that was just in proportion gets more room.
_SUDDEN_STRAY = 30.0
_ENOUGH_SAMPLES = 32


class Proportions:
    """Scales windows in order, remembering how each channel last departed from what is stored."""

    def __init__(self, stored: Doubles) -> None:
        self._stored, self._gains = stored, np.ones(len(stored))
        self._sound = np.zeros(len(stored), bool)  # in proportion in the last window

    def scales(self, window: Doubles, baseline: Baseline) -> Doubles:
        """The stored scales, corrected for channels far out of proportion; 0 for a stuck one."""
        self._gains, seen = self._measure(window, baseline)
        self._sound = seen & (self._gains == 1)
        return self._stored * self._gains

    def preview(self, window: Doubles, baseline: Baseline, channel: int) -> float:
        """Take one channel's gain from a later window, and return its scale there."""
        self._gains[channel] = self._measure(window, baseline)[0][channel]
        return float(self._stored[channel] * self._gains[channel])

    def _measure(self, window: Doubles, baseline: Baseline) -> tuple[Doubles, Mask]:
        """The gains, and the channels that this window says enough of."""
        measured = ~np.isnan(window)
        seen = (measured.sum(axis=0) >= _ENOUGH_SAMPLES) & (self._stored > 0)
        stuck = seen & (np.fmax.reduce(window) == np.fmin.reduce(window))
        gains = np.where(stuck, 0.0, self._gains)
        live = seen & ~stuck
        if not live.any():
            return gains, seen
        # Each pair is compared over the instants that both measured, so that a sensor that died
        # just before an earthquake is not taken for a quiet one.
        sizes = np.maximum(
            np.abs(window - baseline.between(0, len(window))), baseline.least_scales()
        )
        sizes = np.where(measured, sizes, 0)[:, live] / self._stored[live]
        sums = sizes.T @ measured[:, live] + 1e-300
        ratios = np.exp(np.median(np.log(sums) - np.log(sums.T), axis=1))
        stray = np.where(self._sound[live], _SUDDEN_STRAY, _STRAY)
        gains[live] = np.where((ratios > stray) | (ratios < 1 / stray), ratios, 1)
        return gains, seen
