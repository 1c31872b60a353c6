"""Moves a signal by a fraction of a sample, between a sensor's own instants and the common rows."""

from __future__ import annotations

from functools import cache

import numpy as np

from shmfast.recordings.dropouts import is_marker
from shmfast.recordings.samples import Doubles, Samples, run_lengths

MARGIN = 16  # samples needed on each side
_STEPS = 256  # fractions of a sample that have a filter
_KAISER_BETA = 5.0  # with this margin, the error stays under 1% up to 0.9 of the Nyquist frequency
_FLAT = 4  # repeats of a value that may be a dropout


def resampled(signal: Samples, fraction: float) -> Samples:
    """The values at `fraction` past each sample but those in the margins.

    A lost sample stays lost. What may be a dropout keeps its exact value, so that the repair can
    recognise it. Neither spreads into its neighbours.
    """
    nearest, smooth = signal[MARGIN:-MARGIN], signal.astype(np.float64)
    doubtful = np.isnan(smooth) | is_marker(smooth)
    repeats = signal[1:] == signal[:-1]
    if np.count_nonzero(repeats) >= _FLAT:
        flat = run_lengths(repeats) >= _FLAT
        doubtful[1:] |= flat
        doubtful[:-1] |= flat
    if doubtful.all():
        return nearest
    if doubtful.any():
        good = np.flatnonzero(~doubtful)
        smooth[doubtful] = np.interp(np.flatnonzero(doubtful), good, smooth[good])
    moved = np.correlate(smooth, _taps(round(fraction * _STEPS)))
    return np.where(doubtful[MARGIN:-MARGIN], nearest, moved)


def padded(array: np.ndarray, start: int, stop: int, absent: float) -> np.ndarray:
    """A copy of `array[start:stop]`, with `absent` beyond either end."""
    if 0 <= start <= stop <= len(array):
        return array[start:stop].copy()
    copy = np.full(stop - start, absent, array.dtype)
    low, high = max(start, 0), min(stop, len(array))
    if low < high:
        copy[low - start : high - start] = array[low:high]
    return copy


@cache
def _taps(steps: int) -> Doubles:
    """A windowed sinc."""
    places = np.arange(-MARGIN, MARGIN + 1) - steps / _STEPS
    taps = np.sinc(places) * np.i0(_KAISER_BETA * np.sqrt(1 - (places / (MARGIN + 1)) ** 2))
    return np.asarray(taps / taps.sum())
