"""Keeps channels that disagree with a model out of the others' fills."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.repair_model import Filler
from shmfast.recordings.samples import Doubles, Samples, mean
from shmfast.repairing.agreement import Faults, shifted
from shmfast.repairing.watch import Watch


class _Hop(NamedTuple):
    rows: Doubles
    faults: Faults
    fits: bool


class CheckedFiller:
    """A `Filler` that gives another one the signal with its distrusted channels lost.

    Where the model does not fit at all, nothing is filled.
    """

    def __init__(self, filler: Filler, spectra: CrossSpectra, keep: int | None = None) -> None:
        self._filler, self._spectra, self._keep = filler, spectra, keep
        self.name, self.channels = filler.name, filler.channels
        self.longest_gap, self.trial_rows = filler.longest_gap, filler.trial_rows
        self.watch = Watch(spectra, keep)  # of the latest signal
        self.delay = (2 - (-filler.delay // self.watch.hop)) * self.watch.hop
        self.restart()

    def restart(self) -> None:
        self._filler.restart()
        self._waiting = self._ready = np.empty((0, self.channels))
        self._hops: deque[_Hop] = deque()  # those that are inside the filler
        self._levels = np.zeros(self.channels)
        self._begun = False

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        self._filler.preview(signal, columns)

    def push(self, block: Samples) -> Doubles:
        self._waiting = np.concatenate([self._waiting, block], dtype=np.float64)
        return self._released([self._filler.push(self._checked(2 * self.watch.hop))])

    def finish(self) -> Doubles:
        return self._released([self._filler.push(self._checked(1)), self._filler.finish()])

    def _checked(self, needed: int) -> Doubles:
        """The hops that have `needed` rows from their start, without their distrusted channels."""
        if not self._begun:
            self.watch, self._begun = Watch(self._spectra, self._keep), True
        size, trusted = self.watch.hop, [self._waiting[:0]]
        while len(self._waiting) >= needed:
            faults = self.watch.advance(self._waiting[: 2 * size])
            rows, self._waiting = self._waiting[:size].copy(), self._waiting[size:]
            self._hops.append(_Hop(rows, faults, not self.watch.mismatch))
            trusted.append(rows.copy() if faults else rows)
            trusted[-1][:, list(faults)] = np.nan
        return np.concatenate(trusted)

    def _released(self, final: list[Doubles]) -> Doubles:
        ready, done = np.concatenate([self._ready, *final]), 0
        while self._hops and len(ready) - done >= len(self._hops[0].rows):
            hop = self._hops.popleft()
            self._restore(ready[done : done + len(hop.rows)], hop)
            done += len(hop.rows)
        self._ready = ready[done:]
        return ready[:done]

    def _restore(self, filled: Doubles, hop: _Hop) -> None:
        """A distrusted channel keeps its samples, and its gaps get what it would have read."""
        if not hop.fits:
            filled[:] = hop.rows
        elif hop.faults:
            vibration = filled - mean(filled, axis=0)
            for channel, (_, source, gain, lag) in hop.faults.items():
                own = hop.rows[:, channel]
                estimate = gain * np.nan_to_num(shifted(vibration[:, source], round(lag)))
                if not np.isnan(level := mean(own - estimate, axis=None)):
                    self._levels[channel] = level
                filled[:, channel] = np.where(np.isnan(own), self._levels[channel] + estimate, own)
