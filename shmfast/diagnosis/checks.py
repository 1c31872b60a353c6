"""What HAT's preparation hides, looked for in one channel at the recording's own rate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shmfast.diagnosis.findings import UNKNOWN, Finding, duration
from shmfast.diagnosis.sensors import VIBRATION
from shmfast.diagnosis.simulation.randomness import standardised
from shmfast.diagnosis.spikes import spikes
from shmfast.networks.architecture import HAT_RATE
from shmfast.recordings.samples import Doubles, Mask, runs

_STUCK_SECONDS, _STUCK_SAMPLES = 30, 32
_FEW_LEVELS = 8
# A smaller share of dropouts is left to the check for spikes.
_DROPOUTS = 0.002
# The share of its usual height from which a spike supports HAT.
_WEAK = 0.7
_CLIPPED_SAMPLES, _CLIPPED_PEAKS = 10, 5
# Kurtosis less squared skewness is 1 for two levels, 1.5 for a sine and 3 for a Gaussian.
_TWO_RAILS, _MAYBE_RAILS = 1.3, 1.45
# The share of the power at one frequency: 0.81 for a square wave, and nearly 1 for a tone.
_TONE, _PURE_TONE = 0.9, 0.999


class Spectrum(NamedTuple):
    high_share: float  # of the energy, above 5 Hz
    high_modes: bool  # a peak above 5 Hz stands well over all that lies below


def plain_fault(x: Doubles, dropouts: Mask, rate: float, quantity: str) -> Finding | None:
    """A fault that takes no network to see: no signal, a few levels, rails, or dropouts."""
    measured = x[~np.isnan(x)]
    length = max(min(max(round(_STUCK_SECONDS * rate), _STUCK_SAMPLES), len(measured)), 1)
    # Only a sensor of vibration must move all the time.
    length = length if quantity == VIBRATION else max(len(measured), 1)
    blocks = measured[: len(measured) // length * length].reshape(-1, length)
    stuck = length * int(np.count_nonzero(blocks.min(axis=1) == blocks.max(axis=1)))
    if (silent := 1 - (len(measured) - stuck) / len(x)) > 0.5:
        if stuck <= len(x) - len(measured):
            return Finding("missing", f"lost for {silent:.0%} of the time", np.isnan(x))
        if stuck < _STUCK_SAMPLES or (quantity == "temperature" and not dropouts.any()):
            return Finding(UNKNOWN, "constant, which a sound sensor may also be")
        marks = np.isnan(x) | (x == np.roll(x, 1))
        return Finding("missing", f"constant for {silent:.0%} of the time", marks)

    low, high = measured.min(), measured.max()
    swings = np.abs(np.diff(measured))
    levels = 1 + (high - low) / swings.min(where=swings > 0, initial=np.inf)
    on_rail = np.mean((measured == low) | (measured == high))
    # Two levels alone may be minor or square, and HAT sees which.
    coarse = quantity == VIBRATION and levels < _FEW_LEVELS + 0.5 and on_rail < 0.5
    if coarse and len(measured) >= _STUCK_SAMPLES and _tone_share(x) < _TONE:
        return Finding("minor", f"only {len(np.unique(measured))} levels")
    # With coarse levels, the outer two would hold their share without any clipping.
    clipping = _clipping(x, dropouts, quantity) if levels > 32 else None
    return clipping or _dropouts(x, dropouts, rate)


def hidden_fault(x: Doubles, rate: float) -> Finding | None:
    """Spikes, or swings between rails, which the low-pass may smooth into ordinary vibration."""
    rows = np.flatnonzero(~np.isnan(x))
    measured = standardised(x[rows])
    balanced = len(rows) >= 4 * _STUCK_SAMPLES and 0.1 < (measured > 0).mean() < 0.9
    if balanced and _spread_of_levels(measured) < _TWO_RAILS and _tone_share(x) < _TONE:
        return Finding("square", "swings between two levels")
    if len(found := spikes(measured, rate)):
        count, marks = 1 + int(np.count_nonzero(np.diff(found) > 1)), np.zeros(len(x), bool)
        marks[rows[found]] = True
        return Finding("outlier", f"{count} spike{'s' * (count > 1)}", marks)
    return None


def rules_out(label: str, x: Doubles, rate: float) -> bool:
    """Whether a channel lacks even a weak sign of the square or outlier that HAT named."""
    measured = x[~np.isnan(x)]
    if label == "square":
        return _spread_of_levels(standardised(measured)) > _MAYBE_RAILS or _tone_share(x) > _TONE
    if label == "outlier":
        # What lasts a few samples at HAT's rate may last many at the recording's.
        step = max(1, int(rate / HAT_RATE))
        blocks = measured[: len(measured) // step * step].reshape(-1, step) - np.median(measured)
        wide = spikes(blocks.mean(axis=1), rate / step, _WEAK)
        # A mean also turns the first swing of a ringing impact into a spike.
        near = blocks.take(wide[:, None] + np.arange(-2, 3), axis=0, mode="clip")
        lean = np.abs((near * np.abs(near)).sum(axis=(1, 2))) / np.square(near).sum(axis=(1, 2))
        return not ((lean > 0.8).any() or len(spikes(measured, rate, _WEAK)))
    return False


def short_spectra(x: Doubles, rate: float) -> Doubles:
    """The power in each few seconds, (segments, frequencies), from 0 to half the rate."""
    size = 1 << int(np.ceil(np.log2(max(2 * rate, 32))))
    centred = np.nan_to_num(x - np.nanmean(x), copy=False)
    bins = np.fft.rfft(centred[: len(x) // size * size].reshape(-1, size) * np.hanning(size))
    power = np.square(bins.real) + np.square(bins.imag)
    power[:, [0, -1]] /= 2
    return np.asarray(power)


def spectrum(power: Doubles, rate: float) -> Spectrum:
    """From `short_spectra`."""
    total = power.sum(axis=0)
    low, high = np.split(total, [int(HAT_RATE / rate * (len(total) - 1)) + 1])
    if not high.any():
        return Spectrum(0.0, False)
    return Spectrum(float(high.sum() / total.sum()), bool(high.max() > 3 * low.mean()))


def _clipping(x: Doubles, dropouts: Mask, quantity: str) -> Finding | None:
    """Peaks that end at one value, which far more samples have than the value next to it."""
    kept = x[~(np.isnan(x) | dropouts)]
    marks = np.zeros(len(x), bool)
    for side in (kept, -kept) if len(kept) else ():
        rail = side.max()
        inside = side[side < rail]
        # An unloaded sensor rests at zero.
        if not len(inside) or (rail == 0 and quantity != VIBRATION):
            continue
        beside = int(np.count_nonzero(inside == inside.max()))
        if len(side) - len(inside) >= max(_CLIPPED_SAMPLES, 4 * beside):
            marks |= x == (rail if side is kept else -rail)
    if len(runs(marks)[0]) < _CLIPPED_PEAKS or _tone_share(x) > _PURE_TONE:
        return None
    # Where most peaks are gone, what lies between them is of no use either.
    reason = f"{_percent(marks.mean())} of the samples are clipped"
    return Finding("square", reason, marks if marks.mean() < 0.25 else None)


def _dropouts(x: Doubles, dropouts: Mask, rate: float) -> Finding | None:
    if dropouts.mean() < _DROPOUTS:
        return None
    starts, stops = runs(dropouts[~np.isnan(x)])
    if (longest := (stops - starts).max() / rate) >= _STUCK_SECONDS:
        return Finding("missing", f"constant for {duration(longest)} on end", dropouts)
    values = np.unique(x[dropouts])
    what = f"the number {values[0]:g}" if len(values) == 1 else "a number"
    share = _percent(dropouts.mean())
    return Finding("missing", f"{share} of the samples are dropouts, written as {what}", dropouts)


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def _spread_of_levels(standard: Doubles) -> float:
    squares = np.square(standard)
    return float(np.square(squares).mean() - (squares * standard).mean() ** 2)


def _tone_share(x: Doubles) -> float:
    """The share of the power that lies at one frequency, as in a forced-vibration test."""
    centred = np.nan_to_num(x - np.nanmean(x))
    power = np.abs(np.fft.rfft(centred / np.abs(centred).max() * np.hanning(len(x)))) ** 2
    peak = int(power[: len(power) * 9 // 10].argmax())
    width = 4 + peak // 200
    return float(power[max(peak - width, 0) : peak + width + 1].sum() / power.sum())
