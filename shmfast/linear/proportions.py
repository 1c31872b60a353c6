"""Keeps a channel that has stuck, or changed its gain or unit, from misleading the others."""

from __future__ import annotations

import numpy as np

from shmfast.samples import Doubles, mean

# Less than g over m/s², and more than modes and loads move a healthy channel by.
_STRAY = 6.0
_ENOUGH_SAMPLES = 32


class Proportions:
    """Scales windows in order, remembering how each channel last departed from what is stored."""

    def __init__(self, stored: Doubles) -> None:
        self._stored, self._gains = stored, np.ones(len(stored))

    def scales(self, window: Doubles, vibration: Doubles) -> Doubles:
        """The stored scales, corrected for channels far out of proportion; 0 for a stuck one."""
        self._gains = self._measure(window, vibration)
        return self._stored * self._gains

    def preview(self, vibration: Doubles, channel: int) -> float:
        """Take one channel's gain from a later window, and return its vibration's size there."""
        self._gains[channel] = self._measure(vibration, vibration)[channel]
        own = np.sqrt(mean(vibration[:, channel] ** 2, axis=None))
        return float(np.fmax(own, self._stored[channel] * self._gains[channel]))

    def _measure(self, window: Doubles, vibration: Doubles) -> Doubles:
        measured = ~np.isnan(window)
        seen = (measured.sum(axis=0) >= _ENOUGH_SAMPLES) & (self._stored > 0)
        stuck = seen & (np.fmax.reduce(window) == np.fmin.reduce(window))
        gains = np.where(stuck, 0.0, self._gains)
        live = seen & ~stuck
        if not live.any():
            return gains
        # Each pair is compared over the instants that both measured, so that a sensor that died
        # just before an earthquake is not taken for a quiet one.
        sizes = np.abs(np.where(measured, vibration, 0)[:, live]) / self._stored[live]
        sums = sizes.T @ measured[:, live] + 1e-300
        ratios = np.exp(np.median(np.log(sums) - np.log(sums.T), axis=1))
        gains[live] = np.where((ratios > _STRAY) | (ratios < 1 / _STRAY), ratios, 1)
        return gains
