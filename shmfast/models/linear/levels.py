"""Chooses and fits a model's levels: the rows themselves, and block means for slow modes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.models.linear.fitting import Fit
from shmfast.models.linear.model import LinearModel
from shmfast.models.linear.parameters import LARGEST_FACTOR, LONGEST_GAP, Level, Parameters
from shmfast.models.linear.source import Source
from shmfast.models.linear.survey import Gaps, Moments
from shmfast.models.metadata import Metadata
from shmfast.models.provenance import seen
from shmfast.recordings.dropouts import without_dropouts
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Samples, mean, native_samples

# Means are needed for a mode with a period of this many rows, and then serve those down to half.
_SLOW_PERIOD = 400
# A peak of the spectrum is a mode if it stands this far above the valleys on both sides.
_PROMINENCE = 4.0
# The fewest means to fit a level on.
_ENOUGH_MEANS = 256
# A stream waits for twice this many means.
_LONGEST_IN_MEANS = 128
_SEGMENT, _FEWEST_SEGMENTS, _MOST_SEGMENTS, _MOST_VALUES = 256, 4, 512, 1 << 22
_SHORT_GAP = 24


def fit_recordings(recordings: Sequence[Recording], keep_flat: bool) -> LinearModel:
    if not recordings:
        raise ValueError("there is no recording to fit on")
    first = recordings[0]
    known = first.data.shape[1], first.channels, first.units, first.rate
    sources = [Source(r.data, r.aligned_columns(*known, "the first recording")) for r in recordings]
    sources = sources if keep_flat else _without_dropouts(sources)
    sources = [Source.of(data, columns) for data, columns, _ in sources]
    fit = LevelFit(sources, first.rate)
    if not fit.measured.all():
        name = first.names()[int(fit.measured.argmin())]
        raise ValueError(f"channel {name!r} has no measured samples to learn from")
    (own, factor), *coarser = fit.levels()
    metadata = Metadata().updated(*known, None, map(seen, recordings))
    numbers = {field.name: getattr(own, field.name) for field in fields(Parameters)}
    return LinearModel(**numbers, factor=factor, coarser=tuple(coarser), metadata=metadata)


def _without_dropouts(sources: Sequence[Source]) -> list[Source]:
    """A channel that is flat in every source stays, and is learnt as a constant."""
    cleaned = [Source(without_dropouts(data), columns) for data, columns, _ in sources]
    left = np.sum(
        [Moments.of(d, 1024).counts.sum(axis=0)[columns] for d, columns, _ in cleaned], axis=0
    )
    for (data, columns, _), source in zip(cleaned, sources, strict=True):
        if data is not source.data:
            flat = np.asarray(columns)[left == 0]
            data[:, flat] = source.data[:, flat]
    return cleaned


class LevelFit:
    """A fit on the rows and, where they have slow modes, one on their means, and so on.

    `for_own_gaps` says that it will fill just its only source, whose gaps may all be short.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        rate: float | None,
        for_own_gaps: bool = False,
        longest_gap: int = LONGEST_GAP,
    ) -> None:
        gaps = _gaps_to_fill(sources[0].data) if for_own_gaps else None
        self._fit, self._coarser = Fit(sources, rate, longest_gap, gaps), None
        self.measured, self._factor = self._fit.measured, 1
        if gaps is None or gaps.lengths.max(initial=0) >= _SLOW_PERIOD // 8:
            self._factor = _choose_factor(sources)
        if (factor := self._factor) > 1:
            means = [_means(source, factor) for source in sources]
            self._coarser = LevelFit(means, rate and rate / factor, for_own_gaps, _LONGEST_IN_MEANS)

    def levels(self, without: slice = slice(0, 0)) -> list[Level]:
        """From fine to coarse, had those rows of the only source not been fitted on."""
        own = Level(self._fit.without(without), self._factor)
        means = slice(without.start // self._factor, -(-without.stop // self._factor))
        return [own, *self._coarser.levels(means)] if self._coarser else [own]


def _means(source: Source, factor: int) -> Source:
    """Of the measured samples, or NaN where those do not stand for the block's middle."""
    means = source.by_block(
        lambda rows: _native.balanced_means(native_samples(rows), factor, runtime()), factor
    )
    return Source(means, range(len(source.columns)))


def _gaps_to_fill(data: Samples) -> Gaps:
    """The long ones. A channel that is lost throughout stays so."""
    gaps = Gaps.of(data, _SHORT_GAP)
    return gaps.only(gaps.lengths < len(data))


def _choose_factor(sources: Sequence[Source]) -> int:
    """How many rows to average so that slow modes become quick, or 1 if there are none."""
    longest = max(sources, key=lambda source: len(source.data))
    rows, periods = sum(len(source.data) for source in sources), []
    # Each pass looks at eight times slower modes than the last, in means of eight rows.
    means, stride = longest.rows(0, _MOST_VALUES // len(longest.columns)), 1
    while len(means := _plain_means(means, 8)) >= _SEGMENT:
        stride *= 8
        periods += [stride * period for period in _peak_periods(means)]
    if max(periods, default=0) < _SLOW_PERIOD:
        return 1
    slow = [period for period in periods if period >= _SLOW_PERIOD / 2]
    # The quickest of them keeps at least twelve means to a period.
    factor = int(min(min(slow) / 12, LARGEST_FACTOR, rows / _ENOUGH_MEANS))
    return factor if factor >= 8 else 1


def _plain_means(data: Samples, length: int) -> Doubles:
    source = Source(data, range(data.shape[1]))
    return source.by_block(lambda rows: Moments.of(rows, length).means.copy(), length)


def _peak_periods(data: Doubles) -> list[float]:
    """In rows, of the peaks of the channels' joint spectrum."""
    length = min(_SEGMENT, len(data) // _FEWEST_SEGMENTS)
    starts = np.arange(0, len(data) - length + 1, length // 2)
    count = min(len(starts) * data.shape[1], _MOST_SEGMENTS)
    # Evenly spread in time, and from each channel in turn.
    firsts, columns = (
        starts[np.arange(count) * len(starts) // count],
        np.arange(count) % data.shape[1],
    )
    segments = sliding_window_view(data, length, axis=0)[firsts, columns]
    segments -= mean(segments, axis=1)[:, None]
    segments[np.isnan(segments)] = 0
    powers = np.abs(np.fft.rfft(segments * np.hanning(length))[:, 1:]) ** 2
    # Every segment and channel has one say, so that a jolt or a loud channel does not decide.
    spectrum = np.log(powers + 1e-300).mean(axis=0)
    left, right = np.minimum.accumulate(spectrum), np.minimum.accumulate(spectrum[::-1])[::-1]
    chance = 6 / np.sqrt(count)
    is_peak = spectrum - np.maximum(left, right) > max(np.log(_PROMINENCE), chance)
    is_peak[1:-1] &= (spectrum[1:-1] > spectrum[:-2]) & (spectrum[1:-1] > spectrum[2:])
    return [length / (n + 1) for n in np.flatnonzero(is_peak).tolist()]
