"""Sorts packets into series, whatever order they come in, and decides when a row is final.

A series that lies far from the timeline is a stray. After the wait, either most live channels have
strayed together, and a new timeline starts with them, or its samples go out as corrections. Time
is an argument, so nothing here sleeps or reads a clock.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from statistics import median_low

import numpy as np

from shmfast.service.cpsens import Packet
from shmfast.service.series import Series, Timing
from shmfast.service.timeline import Rows, Span, Timeline, margin_of, shift_beside

# Gets a channel, why these samples of it are in no row ("late" or "unaligned"), and the samples.
Correct = Callable[[int, str, Packet], None]
# The last span of each channel, where a timeline ends.
End = list[list[Span]]

_MOST_STRAYS = 16  # for each channel


class Aligner:
    def __init__(
        self, limits: Timing, neighbours: Sequence[Sequence[int]], correct: Correct
    ) -> None:
        """For each channel, `neighbours` starts with those likeliest to share its logger."""
        self._limits, self._neighbours, self._correct = limits, neighbours, correct
        self.timeline: Timeline | None = None
        self.strays: list[list[Series]] = [[] for _ in neighbours]
        self.head = 0  # rows count on from one timeline to the next
        self._deadlines: deque[tuple[float, float]] = deque()  # when, and up to which row

    def series_of(self, channel: int) -> list[Series]:
        return [*self._placed(channel), *self.strays[channel]]

    @property
    def frontier(self) -> int:
        """The row after the latest sample. Those recalled at a restart will be the next rows."""
        if self.timeline:
            return self.timeline.frontier
        return self.head + max((s.end - s.start for own in self.strays for s in own), default=0)

    @property
    def is_waiting(self) -> bool:
        """Whether time alone would release something."""
        if self.timeline and self.timeline.head < self.timeline.frontier:
            return True
        return any(series.packets for strays in self.strays for series in strays)

    def add(self, channel: int, packet: Packet, message_id: int, now: float) -> int:
        """Take a packet that arrived at `now`, and return how many of its samples are repeats."""
        series = self._series_for(channel, packet)
        late, repeats = series.add(packet, message_id, now)
        if late:
            self._correct(channel, "late", packet._replace(samples=packet.samples[:late]))
        if self.timeline and series not in self.strays[channel]:
            self.timeline.extend(series)
        return repeats

    def release(self, now: float, everything: bool = False) -> Iterator[Rows | End]:
        """The rows that are final by `now`, and the end of each timeline that is over."""
        while True:
            self._place_strays()
            if not (group := self._majority(math.inf if everything else now)):
                break
            yield from self._end_timeline()
            self._start_timeline(group)
        for channel, strays in enumerate(self.strays):
            for series in strays[:]:
                if self._has_waited(series, math.inf if everything else now):
                    self._give_up(channel, series)
        if everything:
            yield from self._end_timeline()
        elif self.timeline:
            yield from self._take(self.timeline, self._final_row(self.timeline, now))

    def _placed(self, channel: int) -> list[Series]:
        return self.timeline.series[channel] if self.timeline else []

    def _series_for(self, channel: int, packet: Packet) -> Series:
        strays, placed = self.strays[channel], self._placed(channel)
        candidates = [*reversed(strays), *reversed(placed)]
        if candidates[1:]:
            candidates.sort(key=lambda series: abs(series.origin + series.end - packet.counter))
        for series in candidates:
            reach = series.end + self._limits.capacity // 2
            if self.timeline and series in placed:
                reach = self.timeline.frontier - round(series.shift) + self._limits.capacity // 2
                if series is not placed[-1] and packet.counter - series.origin > series.end:
                    continue
            if series.fits(packet, reach):
                return series
        if len(strays) >= _MOST_STRAYS:
            self._give_up(channel, min(strays, key=lambda series: series.packets))
        strays.append(Series(self._limits, packet.counter, packet.time, packet.samples.dtype))
        return strays[-1]

    def _final_row(self, timeline: Timeline, now: float) -> float:
        """A missing packet is waited for from when every live channel has passed its rows.

        So a channel that is behind but sending, as in a backlog, is never late.
        """
        limits, live = self._limits, []
        for channel in filter(None, timeline.series):
            series = channel[-1]
            end = series.end + round(series.shift) - margin_of(series.shift)
            if not self._is_silent(series, now) and end >= timeline.earliest_for(series):
                live.append(end)
        passed = min(live, default=timeline.frontier)
        if not self._deadlines or passed > self._deadlines[-1][1]:
            self._deadlines.append((now + limits.wait, passed))
        longest = max(channel[-1].longest_packet for channel in timeline.series if channel)
        awaited = [channel for channel in timeline.series if self._is_awaited(channel, now)]
        final = max(timeline.complete(awaited), timeline.frontier - limits.capacity - longest)
        while self._deadlines and (self._deadlines[0][0] <= now or self._deadlines[0][1] <= final):
            final = max(final, self._deadlines.popleft()[1])
        return final

    def _is_awaited(self, channel: list[Series], now: float) -> bool:
        limits = self._limits
        if limits.waits_for_silent:
            return True
        # One that has not been heard since the service's start is silent from then.
        heard = max([0, *(series.last_heard for series in channel)])
        longest = max([0, *(series.longest_packet for series in channel)])
        return now - heard <= limits.wait + longest / limits.rate

    def _is_silent(self, series: Series, now: float) -> bool:
        return (
            now - series.last_heard > self._limits.wait + series.longest_packet / self._limits.rate
        )

    def _take(self, timeline: Timeline, stop: float) -> Iterator[Rows]:
        while timeline.head < (stop := min(stop, timeline.frontier)):
            rows = timeline.take(int(stop))
            self.head = timeline.head
            yield rows

    def _end_timeline(self) -> Iterator[Rows | End]:
        if not (timeline := self.timeline):
            return
        yield from self._take(timeline, math.inf)
        spans: End = []
        for channel in timeline.series:
            spans.append([])
            for series in channel:
                # A logger's next packet may be on its way, and is not to be filled ahead of it.
                due = series.longest_packet + self._limits.rate / 4
                on_time = series.longest_packet and series.taken - series.end <= due
                stop = series.end if on_time else max(series.taken, series.end)
                spans[-1].append(Span(series, stop, series.shift, last=True))
        self.timeline = None
        self._deadlines.clear()
        yield spans

    def _start_timeline(self, group: dict[int, Series]) -> None:
        reference = max(group.values(), key=lambda series: series.clock is not None)
        reference.shift = 0
        earliest = min(series.start + shift_beside(series, reference) for series in group.values())
        reference.shift = float(self.head - round(earliest))
        self.timeline = timeline = Timeline(self._limits, self._neighbours, reference, self.head)
        timeline.extend(reference)
        for channel, series in group.items():
            if timeline.place(channel, series):
                self.strays[channel].remove(series)

    def _place_strays(self) -> None:
        if not (timeline := self.timeline):
            return
        for channel, strays in enumerate(self.strays):
            for series in strays[:]:
                _start_clock(series, timeline.reference.bias, self._limits.rate)
                if self._follows_restart(series, timeline.reference):
                    continue
                if timeline.place(channel, series) or not series.packets:
                    strays.remove(series)

    def _follows_restart(self, series: Series, leader: Series) -> bool:
        """Without timestamps: whether the series began after the leader's counter started again."""
        if series.clock or series.first_id <= leader.last_id:
            return False
        for channel, strays in enumerate(self.strays):
            if leader in self.series_of(channel):
                return any(other.first_id > leader.last_id for other in strays)
        return False

    def _has_waited(self, series: Series, now: float) -> bool:
        limits = self._limits
        too_long = series.end - series.start - series.longest_packet > limits.capacity // 2
        # A first packet also waits for the second, however long they are.
        wait = limits.wait + (series.packets == 1) * series.longest_packet / limits.rate
        return series.packets > 0 and (too_long or now - series.first_heard >= wait)

    def _majority(self, now: float) -> dict[int, Series] | None:
        """The earliest strays that have waited, agree, and outnumber the channels that stayed."""
        strays = [series for channel in self.strays for series in channel if series.packets]
        if not any(self._has_waited(series, now) for series in strays):
            return None
        groups: list[dict[int, Series]] = []
        grouped: set[Series] = set()
        resumed = [series.bias for series in strays if series.has_output]
        for series in strays:
            _start_clock(series, median_low(resumed or [0]), self._limits.rate)
        for leader in sorted(strays, key=lambda series: series.first_id):
            if leader not in grouped:
                groups.append(self._group_with(leader, grouped))
                grouped.update(groups[-1].values())
        for group in groups:
            if not any(self._has_waited(series, now) for series in group.values()):
                continue
            first, last = _messages_of(group)
            rivals = [g for g in groups if _messages_of(g)[0] < last and _messages_of(g)[1] > first]
            stayed = sum(
                channel not in group and any(s.last_id > first for s in self._placed(channel))
                for channel in range(len(self.strays))
            )
            # One packet alone may just have a wrong counter.
            if first < last and len(group) > stayed and len(group) >= max(map(len, rivals)):
                return group
        return None

    def _group_with(self, leader: Series, grouped: set[Series]) -> dict[int, Series]:
        """Of each channel, the first stray that lies near the leader."""
        group, reach = {}, self._limits.capacity // 2
        leader.shift = 0
        for channel, strays in enumerate(self.strays):
            for series in [leader] if leader in strays else strays:
                shift = shift_beside(series, leader)
                near = leader.start - reach <= series.end + shift
                near &= series.start + shift <= leader.end + reach
                if near and series not in grouped and not self._follows_restart(series, leader):
                    group[channel] = series
                    break
        return group

    def _give_up(self, channel: int, series: Series) -> None:
        self.strays[channel].remove(series)
        for _, start, stop in series.unsent:
            packet = Packet(series.origin + start, series.time_of(start), series.read(start, stop))
            if not np.isnan(packet.samples).all():
                self._correct(channel, "unaligned", packet)
        series.mark_sent(max(series.sent, series.end))


def _start_clock(series: Series, bias: float, rate: float) -> None:
    """A new series takes the others' bias. A resumed one keeps its place through a large step."""
    step = series.advance_clock(series.start)
    if not series.has_output:
        series.bias = bias
    elif abs(step) > rate:
        series.bias -= step


def _messages_of(group: dict[int, Series]) -> tuple[int, int]:
    heard = [series for series in group.values() if series.packets]
    return min(series.first_id for series in heard), max(series.last_id for series in heard)
