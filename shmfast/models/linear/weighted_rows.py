"""The rows that a fit learns from, and how much each counts."""

from __future__ import annotations

import numpy as np

from shmfast.models.linear import regression
from shmfast.models.linear.excerpts import rarity
from shmfast.models.linear.survey import Gaps, Moments
from shmfast.models.linear.vibration import BLOCK, BRIDGED
from shmfast.recordings.samples import Doubles, Mask

_MOSTLY = 0.75
_STEADY = 0.35


class WeightedRows:
    """A place t stands for the rows t to t + lags. Its weight is constant over a block."""

    def __init__(self, damaged: Doubles) -> None:
        self.damaged, channels = damaged, damaged.shape[1]
        gaps = Gaps.of(damaged, BRIDGED)
        blackouts = gaps.blackouts
        # The lags must fit, several times, between the blackouts.
        stretches = np.sort(
            np.append(blackouts.starts, len(damaged)) - np.append(0, blackouts.stops)
        )
        typical = int(stretches[stretches.cumsum().searchsorted(stretches.sum() / 2)])
        # With as many coefficients as rows, a model would learn little but its own fill.
        supported = max(int(stretches.sum()) // (3 * channels), 6)
        self.lags = max(1, min(regression.highest_order(channels), typical // 3, supported))
        self._usable, whole = self._clear_of(blackouts), self._clear_of(gaps)
        counts, *_ = moments = Moments.of(damaged, BLOCK)
        self.counts = counts.sum(axis=0)
        lost = len(damaged) - self.counts
        # A model would learn its own fill of a gap, so it does without those rows if they are few.
        self.has_gaps = np.count_nonzero(whole) < _MOSTLY * np.count_nonzero(self._usable)
        if self.has_gaps:
            lost -= blackouts.lengths.sum()
        else:
            self._usable = whole
            lost -= np.bincount(gaps.channels + 1, gaps.lengths, channels + 1)[1:]
        # For each channel, the share of the rows in the fit that a fill has to make up.
        self.lost_shares = lost / max(stretches.sum(), 1)

        starts = np.arange(0, len(self._usable), BLOCK)
        self._sizes = np.add.reduceat(self._usable, starts, dtype=np.intp)
        # A block's last places reach into the next one.
        counts = _with_next(counts)[: len(starts)]
        energy = _with_next(np.nansum(moments.counts * moments.powers, axis=1))[: len(starts)]
        self._power = energy / np.maximum(counts.sum(axis=1), 1)
        self._rarity = rarity(counts > 0.2 * BLOCK, BLOCK)
        heard = np.sort(self._power[self._power > 0])
        self.peak_power = float(heard.max(initial=0))
        # Whether a few stretches hold most of the energy, as in an earthquake.
        self.has_bursts = bool(heard.sum() ** 2 < _STEADY * len(heard) * (heard @ heard))
        # Loud stretches count for no more than quiet ones, so a spike or a jolt does not rule.
        loudness = (self._power / (float(heard[len(heard) // 2]) if len(heard) else 1) + 1) / 2
        # Each change of weight costs time, and in steady vibration only large ones matter.
        self._evenness = 1 / (loudness if self.has_bursts else 2 ** np.round(np.log2(loudness)))

    def weights(self, boost: float) -> tuple[Doubles, float]:
        """Each place's, for a covariance of about unit size, and the count that they are worth.

        `boost` is for the rows in which a mostly dead channel is alive.
        """
        emphasis = 1 + boost * self._rarity
        total, squares = float(self._sizes @ emphasis), float(self._sizes @ emphasis**2)
        count = max(total**2 / max(squares, 1), 1)
        weights = emphasis * self._evenness
        weights /= float(self._sizes @ (weights * self._power)) or 1
        return weights.repeat(BLOCK)[: len(self._usable)] * self._usable, count

    def _clear_of(self, gaps: Gaps) -> Mask:
        """For each place, whether none of its rows is in one of the gaps."""
        rising = gaps.starts.argsort()
        # Each clear run starts where all the gaps so far have ended, and ends before the next.
        firsts = np.append(0, np.maximum.accumulate(gaps.stops[rising]))
        stops = np.append(gaps.starts[rising], len(self.damaged)) - self.lags
        edges = np.column_stack([firsts, stops])[firsts < stops].ravel()
        lengths = np.diff(np.concatenate([[0], edges, [len(self.damaged) - self.lags]]))
        return (np.arange(len(lengths)) % 2 == 1).repeat(lengths)


def _with_next(values: Doubles) -> Doubles:
    both = values.copy()
    both[:-1] += values[1:]
    return both
