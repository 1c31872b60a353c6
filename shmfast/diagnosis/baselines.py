"""Whether a channel's baseline wanders more than is usual for it, or for its like."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shmfast.recordings.samples import Doubles, in_blocks, mean

_SECONDS = 10  # a baseline is slower than this, and vibration quicker
_NOTICEABLE = 0.4  # of the vibration's size
_UNUSUAL = 4.0  # times what is usual
_NO_VIBRATION = 1000.0


class Baseline(NamedTuple):
    times: Doubles  # rows
    levels: Doubles
    spread: float
    vibration: float  # the typical size of what is left

    @classmethod
    def of(cls, x: Doubles, rate: float) -> Baseline:
        length = max(round(_SECONDS * rate), 2)
        blocks = in_blocks(x[:, None], length)[..., 0]
        levels = mean(blocks, axis=1)
        times = np.minimum((np.arange(len(levels)) + 0.5) * length, len(x)) - 0.5
        known = ~np.isnan(levels)
        # Not the deviation, which the few blocks of an earthquake would set.
        spread = np.ptp(np.quantile(levels[known], (0.1, 0.9))) / 2.5
        line = cls(times[known], levels[known], float(spread), 0.0)
        powers = mean(in_blocks(line.removed(x)[:, None], length) ** 2, axis=(1, 2))
        return line._replace(vibration=float(np.sqrt(np.median(powers[known]))))

    @property
    def ratio(self) -> float:
        return self.spread / (self.vibration or 1e-300)

    @property
    def wanders(self) -> bool:
        return self.ratio > _NOTICEABLE

    def removed(self, x: Doubles) -> Doubles:
        return np.asarray(x - np.interp(np.arange(len(x)), self.times, self.levels))


def excuse(own: Baseline, others: Sequence[Baseline], since_reference: float) -> str | None:
    """Why this baseline's wander is no fault, or None if it would be one.

    `since_reference` is the wander over the reference's for this channel, or NaN.
    """
    if own.ratio > _NO_VIBRATION:
        return None
    if not np.isnan(since_reference):
        return "as it does in the reference" if since_reference < _UNUSUAL else None
    if not others:
        return "and there is no like channel to compare it with"
    # A weak channel wanders more for its size, and one with another gain more in its unit.
    middle = (len(others) - 1) // 2
    spread, ratio = np.sort([(other.spread, other.ratio) for other in others], axis=0)[middle]
    usual = own.spread < _UNUSUAL * spread or own.ratio < _UNUSUAL * ratio
    return "as the other channels' do" if usual and ratio > _NOTICEABLE / _UNUSUAL else None
