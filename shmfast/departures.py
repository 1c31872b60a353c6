"""Keeps a dead channel where it was last seen, when that is not where the model learned it.

A window says nothing of a channel that it did not measure, so its scaling falls back on the stored
statistics. Those are wrong for a sensor that has since drifted, been remounted or changed unit.
"""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from shmfast.metadata import Scaling

Doubles = npt.NDArray[np.float64]


class Departures:
    """Scales windows in order, remembering how each channel last departed from what is stored."""

    def __init__(self, scaling: Scaling, channels: int) -> None:
        self.scaler = scaling.scaler(channels)
        self._offsets = np.array(scaling.offsets or np.zeros(channels))
        self._scales = np.array(scaling.scales or np.ones(channels))
        self._shifts, self._gains = np.zeros(channels), np.ones(channels)

    def measure(self, windows: npt.NDArray[np.floating]) -> tuple[Doubles, Doubles]:
        """The offsets and scales of consecutive (windows, channels, samples)."""
        offsets, scales, levels = self.scaler.measure(windows)
        counts, expected = np.isfinite(windows).sum(axis=2), self._scales * levels[:, None]
        # An offset within the vibration's own size is no evidence of a change.
        shifts = np.where(np.abs(offsets - self._offsets) > scales, offsets - self._offsets, 0)
        gains = np.divide(scales, expected, out=np.ones_like(scales), where=expected > 0)

        # Row 0 is what earlier calls left, and each window takes the last row that saw a channel.
        seen = counts >= max(16, windows.shape[2] // 4)
        last_seen = np.maximum.accumulate(seen * np.arange(1, len(windows) + 1)[:, None])
        shifts = np.take_along_axis(np.vstack([self._shifts, shifts]), last_seen, axis=0)
        gains = np.take_along_axis(np.vstack([self._gains, gains]), last_seen, axis=0)
        self._shifts, self._gains = shifts[-1], gains[-1]
        return offsets + shifts * (counts == 0), scales * np.where(counts < 2, gains, 1)
