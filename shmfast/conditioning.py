"""High-pass filtering and resampling of recordings that have gaps."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

import numpy as np
import numpy.typing as npt

from shmfast.recording import Recording

Signal = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]

_ORDER = 4
_MOST_RATIO = 1000
# Below this share of the rate, the filter's poles are too close to 1 for float64.
_LOWEST_CUTOFF = 1e-7


def conditioned(recording: Recording, cutoff: float | None, rate: float | None) -> Recording:
    """High-passed and then resampled, each if asked for."""
    if cutoff and rate and cutoff >= rate / 2:
        raise ValueError(f"a high-pass at {cutoff:g} Hz leaves nothing to resample to {rate:g} Hz")
    recording = highpass(recording, cutoff) if cutoff else recording
    return resample(recording, rate) if rate else recording


def highpass(recording: Recording, cutoff: float) -> Recording:
    """Remove what is slower than `cutoff` Hz, with no shift in phase. Lost samples stay lost.

    The filter is a fourth-order Butterworth, run forwards and backwards.
    """
    from scipy import signal

    rate = _rate(recording, "a high-pass")
    if not _LOWEST_CUTOFF * rate <= cutoff < rate / 2:
        raise ValueError(
            f"a high-pass must lie between {_LOWEST_CUTOFF * rate:g} Hz and half the rate, "
            f"{rate / 2:g} Hz, not at {cutoff:g} Hz"
        )
    sections = signal.butter(_ORDER, cutoff, "highpass", fs=rate, output="sos")
    padding = min(len(recording.data) - 1, round(3 * rate / cutoff))
    data = np.full_like(recording.data, np.nan)
    for column, values in enumerate(recording.data.T):
        if not (lost := np.isnan(values)).all():
            whole = _bridged(values, lost, rate / cutoff)
            filtered = signal.sosfiltfilt(sections, whole, padtype="even", padlen=padding)
            data[:, column] = np.where(lost, np.nan, filtered)
    return replace(recording, data=data)


def resample(recording: Recording, rate: float) -> Recording:
    """Bring a recording to `rate` Hz with a polyphase filter, which removes what would alias.

    A new sample is lost if half or more of the time that it stands for was.
    """
    from scipy import signal

    old = _rate(recording, "resampling")
    if not 1 / _MOST_RATIO <= rate / old <= _MOST_RATIO:
        raise ValueError(f"resampling changes a rate by {_MOST_RATIO} times at most")
    ratio = Fraction(rate / old).limit_denominator(_MOST_RATIO)
    if ratio == 1:
        return recording
    up, down = ratio.numerator, ratio.denominator
    size = (len(recording.data) - 1) * up // down + 1
    data = np.full((size, recording.data.shape[1]), np.nan, recording.data.dtype)
    filled = None if recording.filled is None else np.zeros(data.shape, bool)
    for column, values in enumerate(recording.data.T):
        if (lost := np.isnan(values)).all():
            continue
        whole = _bridged(values, lost, np.inf)
        # The filter's ripple would turn an offset, such as gravity, into a tone.
        offset = whole.mean()
        moved = signal.resample_poly(whole - offset, up, down, padtype="edge")[:size] + offset
        data[:, column] = np.where(_mostly(lost, size, ratio), np.nan, moved)
        if filled is not None and recording.filled is not None:
            filled[:, column] = _mostly(recording.filled[:, column], size, ratio)
    reached = old * up / down
    return replace(
        recording,
        data=data,
        rate=rate if abs(reached - rate) < 1e-9 * rate else reached,
        start=0.0 if recording.start is None and _is_timed(recording) else recording.start,
        filled=filled,
        other_columns=(),
    )


def _is_timed(recording: Recording) -> bool:
    return any(column.role == "time" for column in recording.other_columns)


def _rate(recording: Recording, purpose: str) -> float:
    if recording.rate is None:
        raise ValueError(f"{purpose} needs the recording's rate; give --rate")
    return recording.rate


def _bridged(values: Signal, lost: Mask, slowest: float) -> Signal:
    """A channel with its gaps closed, so that a filter can run across them."""
    whole = values.astype(np.float64)
    if lost.any():
        known = np.flatnonzero(~lost)
        whole[lost] = np.interp(np.flatnonzero(lost), known, whole[known])
    return whole


def _mostly(marked: Mask, size: int, ratio: Fraction) -> Mask:
    """For each new sample, whether half or more of the old samples' time around it is marked."""
    if not marked.any():
        return np.zeros(size, bool)
    reach = max(float(1 / ratio), 1.0) / 2
    centres = np.arange(size) * ratio.denominator / ratio.numerator + 0.5
    edges = np.clip([centres - reach, centres + reach], 0, len(marked))
    before, after = np.interp(edges, np.arange(len(marked) + 1), np.r_[0, np.cumsum(marked)])
    return np.asarray(after - before >= 0.499 * (edges[1] - edges[0]))
