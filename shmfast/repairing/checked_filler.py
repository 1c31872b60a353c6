"""Keeps channels that disagree with a model out of the others' fills."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shmfast.base.errors import ModelMismatchError
from shmfast.extensions import _native
from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.repair_model import Filler
from shmfast.recordings.samples import Doubles, Samples, mean
from shmfast.repairing.repaired import Distrusted, Unfilled

_HOPS_TO_REFUSE = 4
_ENOUGH_SAMPLES = 16
_SPIKE = 20.0  # median deviations


class _Hop(NamedTuple):
    rows: Doubles
    faults: dict[int, _native.Fault]
    fits: bool


class CheckedFiller:
    """A `Filler` that gives another one the signal with its distrusted channels lost.

    Where the model does not fit at all, nothing is filled. If that is most of the signal so far,
    and `strict`, it raises. `names` are in the model's order. `keep` limits what is remembered.
    """

    def __init__(
        self,
        filler: Filler,
        spectra: CrossSpectra,
        names: Sequence[str],
        rate: float | None,
        strict: bool = True,
        keep: int | None = None,
    ) -> None:
        self._filler, self._spectra, self._names, self._rate = filler, spectra, names, rate
        self._strict, self._keep = strict, keep
        self.name, self.channels, self.usual = filler.name, filler.channels, filler.usual
        self.longest_gap, self.trial_rows = filler.longest_gap, filler.trial_rows
        self.errors = filler.errors
        self._forget()
        self.delay = (2 - (-filler.delay // self._watch.hop)) * self._watch.hop
        self.restart()

    @property
    def distrusted(self) -> list[Distrusted]:
        return [
            Distrusted(
                e.start,
                e.stop,
                self._names[e.channel],
                e.fault.label,
                e.fault.described(self._names, self._rate or 0),
            )
            for e in self._watch.episodes
        ]

    @property
    def mismatch(self) -> str | None:
        """Why the model does not fit the latest rows, if it does not."""
        return self._watch.mismatch.explained(self._names) if self._watch.mismatch else None

    def _forget(self) -> None:
        """What was found in a signal stands until the next one begins."""
        self._watch = _native.Watch(self._spectra.native, self._keep)
        self.unfilled: deque[Unfilled] = deque(maxlen=self._keep)
        # Over each channel's distrusted samples: their count, the squares of what its own fills
        # would have missed of them, and the squares of their vibration.
        self.own_sums = np.zeros((3, self.channels))

    def restart(self) -> None:
        self._filler.restart()
        self._waiting = self._ready = np.empty((0, self.channels))
        self._hops: deque[_Hop] = deque()  # those that are inside the filler
        self._fits: dict[int, tuple[float, float]] = {}
        self._position = 0

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        self._filler.preview(signal, columns)

    def push(self, block: Samples) -> Doubles:
        self._waiting = np.concatenate([self._waiting, block], dtype=np.float64)
        return self._released([self._filler.push(self._checked(2 * self._watch.hop))])

    def finish(self) -> Doubles:
        last = self._checked(1)
        self._refuse(1)
        return self._released([self._filler.push(last), self._filler.finish()])

    def _checked(self, needed: int) -> Doubles:
        """The hops that have `needed` rows from their start, without their distrusted channels."""
        if not self._position and len(self._waiting):
            self._forget()
        size, trusted = self._watch.hop, [self._waiting[:0]]
        while len(self._waiting) >= needed:
            for top in range(
                size if self._position else 0, min(2 * size, len(self._waiting)), size
            ):
                self._watch.add(self._waiting[top : top + size])
            faults = self._watch.advance()
            rows, self._waiting = self._waiting[:size].copy(), self._waiting[size:]
            self._hops.append(_Hop(rows, faults, not self._watch.mismatch))
            if reason := self.mismatch:
                self._refuse(_HOPS_TO_REFUSE)
                goes_on = self.unfilled and self.unfilled[-1].stop == self._position
                start = self.unfilled.pop().start if goes_on else self._position
                reason = f"what was lost in them is not filled, because {reason}"
                self.unfilled.append(Unfilled(start, self._position + len(rows), None, reason))
            self._position += len(rows)
            trusted.append(rows.copy() if faults else rows)
            trusted[-1][:, list(faults)] = np.nan
        return np.concatenate(trusted)

    def _refuse(self, hops: int) -> None:
        watch = self._watch
        if self._strict and self._position and watch.mostly_mismatched and watch.mismatched >= hops:
            assert watch.last_mismatch
            raise ModelMismatchError(watch.last_mismatch.explained(self._names))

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
            for channel, fault in hop.faults.items():
                estimate = np.nan_to_num(
                    np.roll(vibration[:, fault.source], lag := round(fault.lag))
                )
                estimate[slice(lag) if lag >= 0 else slice(lag, None)] = 0
                own = hop.rows[:, channel]
                level, gain = self._fitted(channel, own, estimate, fault.gain)
                filled[:, channel] = np.where(np.isnan(own), level + gain * estimate, own)

    def _fitted(
        self, channel: int, own: Doubles, estimate: Doubles, gain: float
    ) -> tuple[float, float]:
        """The level and gain that turn an estimate into a channel's own samples."""
        measured = ~np.isnan(own)
        if measured.sum() >= _ENOUGH_SAMPLES:
            level, guide = np.median(own[measured]), estimate[measured] - estimate[measured].mean()
            reach = _SPIKE * np.median(np.abs(own[measured] - level))
            motion = np.clip(own[measured] - level, -reach, reach)
            gain = gain and float(motion @ guide / (guide @ guide or 1))
            missed = motion - gain * estimate[measured]
            self._fits[channel] = float(level + missed.mean()), gain
            self.own_sums[:, channel] += len(motion) * np.array([1, missed.var(), motion.var()])
        return self._fits.get(channel, (self.usual.offsets[channel], gain))
