"""The common rows, and where each channel's samples fall among them.

The rows are the sampling instants of one live series, the reference. Any other series is placed by
its clock, and resampled if it falls between the rows. One without timestamps is taken to share the
reference's counter.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from shmfast.recordings.samples import Samples
from shmfast.service.resampling import MARGIN, resampled
from shmfast.service.series import Series, Timing

# In samples: a misalignment that is not worth resampling for.
_NEGLIGIBLE = 0.02
_MOST_ROWS = 1024


class Span(NamedTuple):
    """A series has been put into rows up to the index `stop`, with this shift."""

    series: Series
    stop: int
    shift: float
    last: bool = False

    def counter_at(self, row: int) -> int:
        return self.series.origin + row - round(self.shift)


class Rows(NamedTuple):
    start: int
    data: Samples  # (samples, channels), NaN where lost
    spans: list[list[Span]]  # for each channel
    time: int  # of the first row, as in Packet


def margin_of(shift: float) -> int:
    """How many more samples it takes to read a series, or its fills, at this shift."""
    return 0 if shift == round(shift) else MARGIN + 1


def shift_beside(series: Series, reference: Series) -> float:
    """The shift that puts the series' next sample at its moment among the reference's."""
    shared = float(series.origin - reference.origin) + reference.shift
    if series is reference or not (series.clock and reference.clock):
        return shared
    index, bias = series.taken, series.bias - reference.bias
    shift = series.clock.index_on(reference.clock, index, bias) + reference.shift - index
    # One logger's channels stay sample for sample together, however their timestamps jitter.
    doubt = 3 * math.hypot(series.clock.error, reference.clock.error)
    if abs(shift - shared) <= max(_NEGLIGIBLE, doubt if doubt < math.inf else 0):
        return shared
    return float(round(shift)) if abs(shift - round(shift)) <= _NEGLIGIBLE else shift


class Timeline:
    """Rows before `head` have been handed on. No series reaches beyond `frontier`."""

    def __init__(
        self, limits: Timing, neighbours: Sequence[Sequence[int]], reference: Series, head: int
    ) -> None:
        self._limits, self._neighbours, self.reference = limits, neighbours, reference
        self.head = self.frontier = head
        # For each channel, the series at the head and those that follow it.
        self.series: list[list[Series]] = [[] for _ in neighbours]

    def place(self, channel: int, series: Series) -> bool:
        """Add a series, if it lies near the others and after the channel's last one."""
        limits, earlier = self._limits, self.series[channel]
        shift = shift_beside(series, self.reference)
        start, end = series.start + shift, series.end + shift
        if (
            end < self.earliest_for(series) - limits.slack
            or start > self.frontier + limits.capacity // 2
        ):
            return False
        if earlier and earlier[-1].longest_packet:
            overlap = limits.rate if series.clock else 0
            if start < earlier[-1].end + earlier[-1].shift - overlap:
                return False
        if not (earlier or series.has_output):
            # A channel that starts late is filled from the first row, or from its counter's zero.
            series.sent = max(min(series.sent, round(self.head - shift)), -series.origin)
        series.shift, series.has_output = shift, True
        earlier.append(series)
        self.extend(series)
        return True

    def earliest_for(self, series: Series) -> int:
        """A series that ends before this row is not waited for.

        One logger may deliver later than another, but the channels of one counter come together.
        """
        return self.head - (self._limits.capacity // 2 if series.clock else 0)

    def extend(self, series: Series) -> None:
        self.frontier = max(self.frontier, round(series.end + series.shift))

    def complete(self, channels: Iterable[list[Series]]) -> float:
        """The row up to which none of these channels lacks a sample."""
        rows = [math.inf]
        for channel in channels:
            if not channel:
                return self.head
            series = channel[0]
            index = series.first_missing(max(series.sent, round(self.head - series.shift)))
            rows.append(index + round(series.shift) - margin_of(series.shift))
        return min(rows)

    def take(self, stop: int) -> Rows:
        """Hand on the next rows: those before `stop`, or as many as one shift a series serves."""
        start = self.head
        clocks = [channel[0].clock for channel in self.series if channel]
        drifts = [clock.drift for clock in clocks if clock] or [0]
        steady = 2 * _NEGLIGIBLE / max(max(drifts) - min(drifts), 1e-9)
        stop = min(stop, start + int(min(max(steady, 32), _MOST_ROWS)))
        self._follow_clocks(start, stop)
        dtype = np.result_type(*{series.dtype for channel in self.series for series in channel})
        data = np.empty((len(self.series), stop - start), dtype)
        with np.errstate(over="ignore"):
            spans = [self._read(*pair, start) for pair in zip(self.series, data, strict=True)]
        self.head = stop
        return Rows(
            start, data.T, spans, self.reference.time_of(round(start - self.reference.shift))
        )

    def _read(self, channel: list[Series], column: Samples, start: int) -> list[Span]:
        """Write a channel's samples into its column, and drop the series that end there."""
        spans: list[Span] = []
        row, stop = start, start + len(column)
        while True:
            series, whole = channel[0], round(channel[0].shift)
            successor = round(channel[1].start + channel[1].shift) if channel[1:] else math.inf
            end = int(max(min(stop, successor), row))
            first, last = row - whole, end - whole
            if series.shift == whole or first == last:
                samples = series.read(first, last)
            else:
                samples = resampled(
                    series.read(first - MARGIN, last + MARGIN), whole - series.shift
                )
            column[row - start : end - start], series.taken = samples, last
            if successor > stop:
                return [*spans, Span(series, last, series.shift)]
            # Its fills must not run into a successor that carries its counter on.
            next_counter = channel[1].origin + channel[1].start - series.origin
            last = min(last, next_counter) if next_counter >= series.end else last
            spans.append(Span(channel.pop(0), max(last, series.end), series.shift, last=True))
            row = end

    def _follow_clocks(self, start: int, stop: int) -> None:
        """Bring every series' shift up to date for these rows."""
        current = {n: channel[0] for n, channel in enumerate(self.series) if channel}
        live = {n: s for n, s in current.items() if s.longest_packet and s.end + s.shift > start}
        steps = {n: step for n, s in live.items() if (step := s.advance_clock(stop - s.shift))}
        steady = [series for n, series in live.items() if n not in steps]
        candidates = steady or list(live.values())
        candidates = [series for series in candidates if series.clock] or candidates
        if candidates and self.reference not in candidates:
            self.reference = min(candidates, key=lambda s: abs(s.shift - round(s.shift)))
            self.reference.shift = float(round(self.reference.shift))
        settled = list(steady)
        for n, step in steps.items():
            live[n].bias = self._bias_after(live[n], step, steady, settled)
            settled.append(live[n])

        twins = {n: self._twin(n, current.get(n), live) for n in range(len(self.series))}
        for n, channel in enumerate(self.series):
            for series in channel[1 if twins[n] else 0 :]:
                self._move(series)
        for n, twin in twins.items():
            if twin:
                self._follow_twin(n, twin, start)
        self.frontier = stop
        for channel in self.series:
            self.extend(channel[-1])

    def _move(self, series: Series) -> None:
        if not (series.clock and self.reference.clock):
            return
        shift = shift_beside(series, self.reference)
        if abs(shift - series.shift) <= self._limits.capacity // 2:
            series.shift = shift
        else:  # no clock can take a series out of the buffer
            series.bias -= shift - series.shift

    def _bias_after(
        self, series: Series, step: float, steady: list[Series], settled: list[Series]
    ) -> float:
        """Whether to believe a clock that has stepped, or to carry on by the counter."""
        unmoved = series.bias - step
        nearest = min((s.bias for s in settled), key=lambda b: abs(b - unmoved), default=unmoved)
        # When the packets arrive cannot tell which side of a small step is right. The newer is.
        if abs(nearest - unmoved) <= series.longest_packet + self._limits.rate / 4:
            return nearest
        for bias in sorted({other.bias for other in steady}, key=lambda b: abs(b - unmoved)):
            others = median(other.end + other.shift for other in steady if other.bias == bias)
            lead = series.end + series.shift - others
            if abs(lead + bias - unmoved) < abs(lead):
                return bias
        return unmoved

    def _twin(self, channel: int, series: Series | None, live: dict[int, Series]) -> Series | None:
        """For a silent channel, a live one that has shared its counter, and so its logger."""
        if channel in live:
            return None
        others = (live[n] for n in self._neighbours[channel] if n in live)
        if series is None:
            return next(others, self.reference)
        for other in others:
            if abs(series.shift - other.shift - (series.origin - other.origin)) <= 0.5:
                return other
        return None

    def _follow_twin(self, channel: int, twin: Series, row: int) -> None:
        """A silent channel keeps its twin's counter and clock."""
        index = max(round(row - twin.shift), -twin.origin)
        counter, time = twin.origin + index, twin.time_of(index)
        if not self.series[channel]:
            borrowed = Series(self._limits, counter, time, twin.dtype)
            borrowed.has_output = borrowed.is_borrowed = True
            self.series[channel].append(borrowed)
        series = self.series[channel][0]
        series.shift = twin.shift + (series.origin - twin.origin)
        series.borrow_time(twin, counter - series.origin)
