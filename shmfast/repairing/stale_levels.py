"""Keeps a channel that is dead from the first sample from being filled around a wrong level.

Its level can only come from the model. If most of the live channels are far from the levels that
the model stored, that one cannot be trusted either.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from shmfast.recordings.dropouts import ChannelStatistics
from shmfast.recordings.samples import Doubles, Samples, mean

# In the size of a channel's vibration.
_FAR = 5.0


class StaleLevels:
    """Decides once, on the first window of `length` rows in which anything is measured."""

    def __init__(self, usual: ChannelStatistics, length: int) -> None:
        self._usual, self._length = usual, length
        self._window: Samples = np.empty((0, len(usual.offsets)))
        self._start, self._seen, self._is_stale = 0, 0, False
        # The row from which each channel's level is known.
        self._known_from = np.full(len(usual.offsets), np.inf)

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        for channel, column in enumerate(columns):
            if any(np.isfinite(part[:, column]).any() for part in (signal[:64], signal)):
                self._known_from[channel] = 0

    def see(self, rows: Samples) -> None:
        for channel in np.flatnonzero(np.isinf(self._known_from)):
            if (measured := np.isfinite(rows[:, channel])).any():
                self._known_from[channel] = self._seen + measured.argmax()
        self._seen += len(rows)
        if self._is_open():
            window = np.concatenate([self._window, rows])
            while len(window) >= self._length and np.isnan(window[: self._length]).all():
                window, self._start = window[self._length :], self._start + self._length
            self._window = window[: self._length].copy()
            if not self._is_open():
                self._decide()

    def decided_until(self, ended: bool) -> float:
        """The rows before this one may go out."""
        if ended and self._is_open():
            self._decide()
        waits = self._is_open() and not ended and np.isinf(self._known_from).any()
        return self._start if waits else math.inf

    def blank(self, rows: Doubles, first: int) -> None:
        """Takes the doubtful fills out of these rows, which start at row `first`."""
        if self._is_stale:
            for channel in np.flatnonzero(self._known_from >= self._start + self._length):
                stop = min(self._known_from[channel] - first, len(rows))
                rows[max(self._start - first, 0) : max(int(stop), 0), channel] = np.nan

    def _is_open(self) -> bool:
        return len(self._window) < self._length

    def _decide(self) -> None:
        levels = mean(self._window, axis=0)
        sizes = np.fmax(np.sqrt(mean((self._window - levels) ** 2, axis=0)), self._usual.scales)
        shifts, live = np.abs(levels - self._usual.offsets), ~np.isnan(levels) & (sizes > 0)
        self._is_stale = bool(live.any() and np.mean((shifts > _FAR * sizes)[live]) >= 0.5)
