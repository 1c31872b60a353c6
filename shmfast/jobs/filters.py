"""High-pass filtering and resampling of recordings that have gaps."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

import numpy as np

from shmfast.recordings.contents import Filters
from shmfast.recordings.dropouts import without_dropouts
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Mask, Samples, interpolated
from shmfast.repairing.whole_recording import repair

_ORDER = 4
_MOST_RATIO = 1000
# Below this share of the rate, the filter's poles are too close to 1 for float64.
_LOWEST_CUTOFF = 1e-6


def filtered(
    recording: Recording,
    highpass: float | None = None,
    resample: float | None = None,
    keep_flat: bool = False,
) -> Recording:
    """Without what is slower than `highpass` Hz, and then at the rate `resample`.

    The high-pass is a fourth-order Butterworth, run forwards and backwards, and the resampler a
    polyphase filter that removes what would alias. Lost samples stay lost: a new sample is lost if
    over half of the time that it stands for was. Dropouts that were written as numbers are lost
    too, unless `keep_flat`: a filter would smear them into the measured samples.
    """
    if not (highpass or resample):
        return recording
    if (rate := recording.rate) is None:
        raise ValueError("--highpass and --resample need the recording's rate; give --rate")
    filters, ratio = Filters(highpass, resample), _ratio(rate, resample or rate)
    nyquist = min(rate, resample or rate) / 2
    if highpass and not _LOWEST_CUTOFF * rate <= highpass < nyquist:
        raise ValueError(
            f"a high-pass must lie between {_LOWEST_CUTOFF * rate:g} Hz and half the rate, "
            f"{nyquist:g} Hz, not at {highpass:g} Hz"
        )
    if not highpass and ratio == 1:
        return replace(recording, filters=filters)

    if not keep_flat:
        recording = replace(recording, data=without_dropouts(recording.data))
    size = int((len(recording.data) - 1) * ratio) + 1
    data = np.full((size, recording.data.shape[1]), np.nan, recording.data.dtype)
    for column, values in enumerate(_bridged(recording).T):
        if (lost := np.isnan(recording.data[:, column])).all():
            continue
        whole = interpolated(values[:, None])[:, 0]
        whole = _highpassed(whole, highpass / rate) if highpass else whole
        whole = _resampled(whole, ratio)[:size] if ratio != 1 else whole
        data[:, column] = np.where(_mostly(lost, size, ratio), np.nan, whole)
    if ratio == 1:
        return replace(recording, data=data, filters=filters)

    filled = recording.filled
    if filled is not None:
        filled = np.stack([_mostly(marks, size, ratio) for marks in filled.T], axis=1)
    is_timed = any(column.role == "time" for column in recording.other_columns)
    return replace(
        recording,
        data=data,
        rate=float(f"{rate * ratio:.12g}"),
        start=0.0 if recording.start is None and is_timed else recording.start,
        filled=filled,
        other_columns=(),
        filters=filters,
    )


def _ratio(old: float, new: float) -> Fraction:
    if not 1 / _MOST_RATIO <= new / old <= _MOST_RATIO:
        raise ValueError(f"resampling changes a rate by {_MOST_RATIO} times at most")
    return Fraction(new / old).limit_denominator(_MOST_RATIO)


def _bridged(recording: Recording) -> Samples:
    """The samples with their gaps filled, for the filters to run across.

    What a filter meets in a gap leaks into the samples around it, and the linear method leaks
    several times less error than a straight line does.
    """
    try:
        return repair(recording, estimate_error=False, keep_flat=True).data
    except ValueError:  # too little is measured to fit it on
        return recording.data


def _highpassed(values: Doubles, cycles_a_sample: float) -> Doubles:
    from scipy import signal

    sections = signal.butter(_ORDER, cycles_a_sample, "highpass", fs=1, output="sos")
    padding = min(len(values) - 1, round(3 / cycles_a_sample))
    return np.asarray(signal.sosfiltfilt(sections, values, padtype="even", padlen=padding))


def _resampled(values: Doubles, ratio: Fraction) -> Doubles:
    from scipy import signal

    # The filter's ripple would turn an offset, such as gravity, into a tone.
    offset = values.mean()
    moved = signal.resample_poly(values - offset, *ratio.as_integer_ratio(), padtype="edge")
    return np.asarray(moved + offset)


def _mostly(marked: Mask, size: int, ratio: Fraction) -> Mask:
    """For each new sample, whether over half of the old samples' time around it is marked."""
    if ratio == 1:
        return marked
    reach = max(float(1 / ratio), 1.0) / 2
    centres = np.arange(size) * ratio.denominator / ratio.numerator + 0.5
    edges = np.clip([centres - reach, centres + reach], 0, len(marked))
    before, after = np.interp(edges, np.arange(len(marked) + 1), np.r_[0, np.cumsum(marked)])
    return np.asarray(after - before > 0.501 * (edges[1] - edges[0]))
