"""Whether a repair moves the spectrum's main peaks, which a modal analysis would read."""

from __future__ import annotations

import math

import numpy as np

from shmfast.recordings.samples import Doubles, Mask

_COUNT = 3
# A main peak has at least this many times the power of the valleys around it, and this share of
# the strongest one's.
_PROMINENCE, _WEAKEST = 3.0, 1e-3
# How far, as a share of its frequency, a peak is looked for after the repair.
_SEARCH = 0.05


class Peaks:
    def __init__(self, truth: Doubles) -> None:
        from scipy import signal  # slow to import

        self._segment = int(np.clip(2 ** math.floor(math.log2(len(truth) / 4)), 16, 1024))
        self._truth = self._spectra(truth)
        power = self._truth.sum(axis=1)
        bins, _ = signal.find_peaks(_logarithm(power), prominence=math.log(_PROMINENCE))
        bins = bins[power[bins] >= _WEAKEST * power[bins].max(initial=0)]
        self._bins = np.sort(bins[np.argsort(-power[bins])[:_COUNT]])
        # In cycles a sample.
        self.frequencies = np.array([_summit(power, n) for n in self._bins]) / self._segment

    def shift(self, repaired: Doubles, damaged: Mask) -> float:
        """The largest, in percent, in the summed spectrum of the channels that were damaged."""
        before, after = (s[:, damaged].sum(axis=1) for s in (self._truth, self._spectra(repaired)))
        # A mode that these channels do not show has no peak to move.
        shown = [n for n in self._bins if abs(_summit(before, n) - n) <= 1]
        shifts = [abs(_summit(after, n) / _summit(before, n) - 1) for n in shown]
        return 100 * float(np.max(shifts)) if shifts else math.nan

    def _spectra(self, data: Doubles) -> Doubles:
        from scipy import signal

        return signal.welch(np.nan_to_num(data), nperseg=min(self._segment, len(data)), axis=0)[1]


def _summit(power: Doubles, near: int) -> float:
    """The highest point close to a bin, placed between bins by a parabola."""
    reach = max(2, round(_SEARCH * near))
    first = max(near - reach, 1)
    top = first + int(power[first : min(near + reach + 1, len(power) - 1)].argmax())
    if not power[top] > 0:
        return math.nan
    left, middle, right = _logarithm(power[top - 1 : top + 2])
    curvature = left - 2 * middle + right
    return top + (float(np.clip((left - right) / curvature / 2, -0.5, 0.5)) if curvature < 0 else 0)


def _logarithm(power: Doubles) -> Doubles:
    return np.log(power + np.finfo(float).tiny)
