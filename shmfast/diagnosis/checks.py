"""What HAT's preparation hides, looked for in one channel at the recording's own rate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.diagnosis.simulation.randomness import Doubles, standardised
from shmfast.networks.architecture import HAT_RATE

Rows = npt.NDArray[np.intp]

STUCK_SECONDS = 30
FEW_LEVELS = 8
CLIPPED_SHARE = 0.05
# Kurtosis less squared skewness is 1 for two levels, 1.5 for a sine and 3 for a Gaussian.
TWO_RAILS, MAYBE_RAILS = 1.3, 1.45
# In spreads of the vibration. What has passed the anti-alias filter may be a real knock.
REPEATED_SPIKE, SHARP_SPIKE, SMOOTH_SPIKE = 11, 15, 50
WIDEST_SPIKE = 8  # samples
HIGH_SHARE = 0.95

_BAND = HAT_RATE / 2
_AROUND = 32  # samples on each side of a spike
_MOST_PEAKS = 1024
_NO_ROWS = np.empty(0, np.intp)


class Finding(NamedTuple):
    label: str
    reason: str
    spikes: Rows = _NO_ROWS


class Spectrum(NamedTuple):
    high_share: float  # of the energy, above 5 Hz
    high_modes: bool  # a peak above 5 Hz stands well over all that lies below


def plain_fault(x: Doubles, rate: float) -> Finding | None:
    """A fault that takes no network to see: no signal, a few levels, or two rails."""
    measured = x[~np.isnan(x)]
    length = round(STUCK_SECONDS * rate)
    blocks = measured[: len(measured) // length * length].reshape(-1, length)
    stuck = length * int(np.count_nonzero(blocks.min(axis=1) == blocks.max(axis=1)))
    if (silent := 1 - (len(measured) - stuck) / len(x)) > 0.5:
        what = "constant" if stuck > len(x) - len(measured) else "lost"
        return Finding("missing", f"{what} for {silent:.0%} of the time")

    low, high = measured.min(), measured.max()
    on_rail = (measured == low) | (measured == high)
    clipped = np.count_nonzero(on_rail) / len(measured)
    swings = np.abs(np.diff(measured))
    levels = 1 + (high - low) / swings.min(where=swings > 0, initial=np.inf)
    # Two levels alone may be minor or square, and HAT sees which.
    if levels < FEW_LEVELS + 0.5 and clipped < 0.5:
        return Finding("minor", f"only {len(np.unique(measured))} levels")
    # With coarse levels, the outer two would hold their share without any clipping.
    if levels > 32 and clipped > CLIPPED_SHARE and np.count_nonzero(np.diff(on_rail)) > 40:
        return Finding("square", f"{clipped:.0%} of the samples are clipped")
    return None


def hidden_fault(x: Doubles, rate: float) -> Finding | None:
    """Spikes, or swings between rails, which the low-pass may smooth into ordinary vibration."""
    rows = np.flatnonzero(~np.isnan(x))
    measured = standardised(x[rows])
    if _spread_of_levels(measured) < TWO_RAILS and 0.1 < (measured > 0).mean() < 0.9:
        return Finding("square", "swings between two levels")
    if len(spikes := _spikes(measured, rate)):
        count = 1 + int(np.count_nonzero(np.diff(spikes) > 1))
        return Finding("outlier", f"{count} spike{'s' * (count > 1)}", rows[spikes])
    return None


def rules_out(label: str, x: Doubles, rate: float) -> bool:
    """Whether a channel lacks even a weak sign of the square or outlier that HAT named."""
    if label == "square":
        return _spread_of_levels(standardised(x[~np.isnan(x)])) > MAYBE_RAILS
    if label == "outlier":
        measured = x[~np.isnan(x)]
        # What lasts a few samples at HAT's rate may last many at the recording's.
        step = max(1, int(rate / HAT_RATE))
        means = measured[: len(measured) // step * step].reshape(-1, step).mean(axis=1)
        return not (len(_spikes(measured, rate)) or len(_spikes(means, rate / step)))
    return False


def spectrum(x: Doubles, rate: float) -> Spectrum:
    size = 1 << int(np.ceil(np.log2(2 * rate)))
    centred = np.nan_to_num(x - np.nanmean(x), copy=False)
    blocks = centred[: len(x) // size * size].reshape(-1, size)
    bins = np.fft.rfft(blocks * np.hanning(size))
    power = np.square(bins.view(np.float64)).sum(axis=0).reshape(-1, 2).sum(axis=1)
    power[[0, -1]] /= 2
    low, high = np.split(power, [int(_BAND / rate * size) + 1])
    if not high.any():
        return Spectrum(0.0, False)
    return Spectrum(float(high.sum() / power.sum()), bool(high.max() > 3 * low.mean()))


def affected(finding: Finding, x: Doubles) -> npt.NDArray[np.bool_]:
    """The samples that show a finding."""
    if finding.label == "missing":
        return np.isnan(x) | (x == np.roll(x, 1))
    marks = np.full(len(x), finding.label != "outlier")
    marks[finding.spikes] = True
    return marks


def _spread_of_levels(standard: Doubles) -> float:
    squares = np.square(standard)
    return float(np.square(squares).mean() - (squares * standard).mean() ** 2)


def _spikes(x: Doubles, rate: float) -> Rows:
    """The samples of every spike; none, unless one is beyond doubt or two are likely."""
    length = 2 * max(_AROUND, round(rate))
    blocks = np.pad(x, (0, -len(x) % length), "reflect").reshape(-1, length)
    sizes = np.abs(blocks - blocks.mean(axis=1, keepdims=True))
    variances = np.square(sizes).mean(axis=1)
    # The median is the level between bursts, and the mean keeps a spike large beside them.
    spread = np.sqrt(max(np.median(variances), variances.mean() / 9))
    heights = sizes.ravel()[: len(x)]
    peaks = np.flatnonzero(heights > 0.6 * REPEATED_SPIKE * spread)
    peaks = peaks[np.argsort(-heights[peaks])[:_MOST_PEAKS]]

    # Each row is a peak and its surroundings, mirrored at the ends of x.
    last = len(x) - 1
    near = last - np.abs(last - np.abs(peaks[:, None] + np.arange(-_AROUND, _AROUND + 1)))
    around = x[near] - np.sort(x[near])[:, [_AROUND]]
    size = np.abs(around)
    height, usual = size[:, [_AROUND]], np.sort(size)[:, [_AROUND]]
    large = size > np.maximum(height / 4, np.minimum(height / 2, 5 * usual))
    runs = np.cumsum(~large, axis=1)
    inside = large & (runs == runs[:, [_AROUND]])
    spike = (inside.sum(axis=1, keepdims=True) <= WIDEST_SPIKE) & (height > 9 * usual)
    # A structure rings after a knock.
    alone = height > 3 * np.where(inside, 0, size).max(axis=1, keepdims=True)
    # An anti-alias filter leaves nothing near half the sample rate.
    top = np.abs(np.fft.rfft(around * np.hanning(2 * _AROUND + 1))[:, -3:])
    sharp = top.max(axis=1, keepdims=True) > 0.1 * height
    certain = spike & alone & (height > spread * np.where(sharp, SHARP_SPIKE, SMOOTH_SPIKE))
    likely = spike & alone & sharp & (height > spread * REPEATED_SPIKE)
    repeated = likely.any() and np.ptp(peaks[likely[:, 0]]) > _AROUND
    return np.unique(near[inside & spike]) if certain.any() or repeated else _NO_ROWS
