"""One channel's samples from one start of its counter to the next, with their timestamps."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from typing import NamedTuple

import numpy as np

from shmfast.recordings.samples import Samples
from shmfast.service.clock import Clock
from shmfast.service.cpsens import NANO, Packet, time_after
from shmfast.service.resampling import MARGIN, padded

# A new clock reads this many timestamps ahead, if it has them, to average out their jitter.
_FIRST_TIMESTAMPS = 32
# After so long a silence, a live channel of the same logger knows its clock better.
_STALE_SECONDS = 60


class Timing(NamedTuple):
    rate: float
    wait: float  # seconds
    capacity: int  # rows
    use_timestamps: bool = True
    waits_for_silent: bool = True  # whether each row waits for a channel that has fallen silent

    @property
    def slack(self) -> int:
        """The wait, in rows."""
        return math.ceil(self.wait * self.rate)


class Unsent(NamedTuple):
    """A packet that has not been published in full."""

    message_id: int
    start: int
    stop: int


class Series:
    """A sample's index is its counter less `origin`, and its row is its index plus `shift`.

    The samples from `start` to `end` have arrived, but for gaps. Those before `taken` have been
    put into rows, and those before `sent` have been published.
    """

    def __init__(self, limits: Timing, origin: int, time: int, dtype: np.dtype) -> None:
        self._limits, self.origin = limits, origin
        self.start = self.end = self.taken = self.sent = 0
        self.has_output = False  # once it has, `sent` cannot move back
        self.is_borrowed = False  # whether its counter is another channel's, for want of packets
        self.shift = 0.0
        self.bias = 0.0  # samples to add to its timestamps, after a step that is not believed
        self.clock = Clock(limits.rate, 0, time) if time and limits.use_timestamps else None
        self.unsent: deque[Unsent] = deque()
        self.packets = self.longest_packet = 0
        # Of its first and latest packet: the message, and the arrival by the aligner's clock.
        self.first_id = self.last_id = 0
        self.first_heard = self.last_heard = -math.inf
        self._values = np.empty(0, dtype)
        self._arrived = np.empty(0, bool)
        self._base = 0  # the index of their first entry
        self._stamped: list[int] = []  # the indices that have a timestamp, in order
        self._times: list[int] = []
        self._fitted = 0  # how many of those the clock has seen
        self._guess = 0, time  # an index and its time, for where there is no timestamp

    @property
    def dtype(self) -> np.dtype:
        return self._values.dtype

    def fits(self, packet: Packet, reach: float) -> bool:
        """Whether a packet continues this series, repeats it, or belongs in one of its gaps."""
        limits, index = self._limits, packet.counter - self.origin
        if packet.samples.dtype != self.dtype and len(self._values):
            return False
        if self.is_borrowed and self.clock and packet.time:
            return index <= reach and self._is_on_time(index, packet.time)
        if index == self.end:
            return True
        if index > reach or (index < self.start - limits.capacity // 2 and not self.has_output):
            return False
        size = len(packet.samples)
        repeats = self._arrived_between(index, index + size)
        before = self.read(index, index + size)[repeats]
        if not np.array_equal(before, packet.samples[repeats], equal_nan=True):
            return False
        if not (self.clock and packet.time):
            return index >= max(self.start - limits.slack - 8 * size, self.sent - limits.capacity)
        if self._is_on_time(index, packet.time):
            return True
        # The clock has stepped, with a packet lost or overtaken.
        return not repeats.any() and self.sent <= index <= self.end + limits.slack + 2 * size

    def add(self, packet: Packet, message_id: int, now: float) -> tuple[int, int]:
        """Return how many of its first samples come too late, and how many are repeats."""
        index, size = packet.counter - self.origin, len(packet.samples)
        if index < self.start and not self.has_output:
            self.taken = self.sent = min(index, self.sent)
        repeats = late = 0
        if index < max(self.end, self.sent):
            before = self._arrived_between(index, index + size)
            repeats, late = int(np.count_nonzero(before)), min(max(self.sent - index, 0), size)
            if repeats == size:
                return 0, size
            late = 0 if before[:late].all() else late
        self._store(packet)
        if index + size > self.sent:
            self.unsent.append(Unsent(message_id, index, index + size))
        if not self.packets:
            self.is_borrowed = False
            self.first_id, self.first_heard = message_id, now
        self.packets, self.last_id, self.last_heard = self.packets + 1, message_id, now
        return late, repeats

    def recall(self, packet: Packet) -> None:
        """After a restart of the service, take the samples that it had already published."""
        index, size = packet.counter - self.origin, len(packet.samples)
        recent = self.sent - self._limits.capacity - size < index < self.sent
        on_time = not (self.clock and packet.time) or self._is_on_time(index, packet.time)
        if recent and on_time and packet.samples.dtype == self.dtype:
            self._store(packet._replace(samples=packet.samples[: self.sent - index]))

    def _is_on_time(self, index: int, time: int) -> bool:
        """Loosely: it is to tell a restarted counter from a continued one."""
        unseen = abs(index - self.end) / self._limits.rate
        return abs(time - self.time_of(index)) / NANO <= 1 + 1e-3 * unseen

    def _store(self, packet: Packet) -> None:
        index, size = packet.counter - self.origin, len(packet.samples)
        stop = index + size
        if not len(self._values):
            self._values, self._base = packet.samples[:0], index
        if index < self._base or stop > self._base + len(self._values):
            self._make_room(index, stop)
        if (skipped := max(self._base - index, 0)) < size:
            slots = slice(index + skipped - self._base, stop - self._base)
            self._values[slots], self._arrived[slots] = packet.samples[skipped:], True
            self.start = min(self.start, index)
        self.end, self.longest_packet = max(self.end, stop), max(self.longest_packet, size)
        if packet.time:
            place = bisect_right(self._stamped, index)
            self._stamped.insert(place, index)
            self._times.insert(place, packet.time)
            self._fitted += place < self._fitted

    def read(self, start: int, stop: int) -> Samples:
        """A copy of these samples, with NaN for those that it lacks."""
        return padded(self._values, start - self._base, stop - self._base, np.nan)

    def first_missing(self, index: int) -> int:
        """The first sample from `index` on that has not arrived."""
        if not self._base <= index < self.end:
            return index
        arrived = self._arrived[index - self._base : self.end - self._base]
        first = int(arrived.argmin())
        return self.end if arrived[first] else index + first

    def mark_sent(self, index: int) -> None:
        self.sent = index
        while self.unsent and self.unsent[0].stop <= index:
            self.unsent.popleft()

    def time_of(self, index: int) -> int:
        """By the sensor's own timestamps. A packet's first sample has exactly the packet's."""
        known, time = self._guess
        if self._stamped and min(index, known) < self.end:
            place = max(bisect_right(self._stamped, index) - 1, 0)
            before, *after = self._stamped[place : place + 2]
            place += bool(after) and index - before - self.longest_packet > after[0] - index
            known, time = self._stamped[place], self._times[place]
        drift = self.clock.drift if self.clock else 0
        return time_after(time, (index - known) * (1 + drift), self._limits.rate)

    def bias_at(self, index: int) -> float:
        """For this sample's own timestamp, which a step may part from the clock's present line."""
        deviation = self.clock.deviation(index, self.time_of(index)) if self.clock else 0
        return self.bias - deviation if abs(deviation) > self._limits.rate else self.bias

    def borrow_time(self, twin: Series, index: int) -> None:
        """For a silent channel, from a live one of the same logger."""
        time = twin.time_of(index + self.origin - twin.origin)
        self._guess = index, time
        is_stale = self.is_borrowed or index - self.end > _STALE_SECONDS * self._limits.rate
        if self.clock and twin.clock and (is_stale or twin.bias != self.bias):
            self.clock, self.bias = (
                Clock(self._limits.rate, index, time),
                twin.bias_at(index + self.origin - twin.origin),
            )
            self.clock.drift = twin.clock.drift

    def advance_clock(self, index: float) -> float:
        """Show the clock the timestamps up to `index`, and return by how much it has stepped.

        It is not shown later ones, so that a backlog is aligned as it would have been live.
        """
        step, clock = 0.0, self.clock
        while clock and self._fitted < len(self._stamped):
            if self._stamped[self._fitted] > index and clock.count >= _FIRST_TIMESTAMPS:
                break
            step += clock.add(self._stamped[self._fitted], self._times[self._fitted])
            self._fitted += 1
        return step

    def _arrived_between(self, start: int, stop: int) -> np.ndarray:
        return padded(self._arrived, start - self._base, stop - self._base, False)

    def _make_room(self, start: int, stop: int) -> None:
        """Published samples stay for as long as the buffer lasts, to recognise repeats by."""
        stop = max(stop, self.end)
        oldest = min(self.sent, self.taken - 2 * MARGIN, stop - self._limits.capacity)
        base = max(min(start, self._base), oldest)
        if base == self._base and stop <= base + len(self._values):
            return
        top = stop + (stop - base) // 4 + 256
        self._values, self._arrived = self.read(base, top), self._arrived_between(base, top)
        self._base = base
        forgotten = max(bisect_right(self._stamped, base) - 1, 0)
        del self._stamped[:forgotten], self._times[:forgotten]
        self._fitted = max(self._fitted - forgotten, 0)
