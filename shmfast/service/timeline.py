"""One run of the sample counter: a ring of rows that fill up as packets arrive."""

from __future__ import annotations

import math
from collections import deque
from enum import Enum
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.service.cpsens import Packet, Singles, time_after


class Rows(NamedTuple):
    counter: int
    time: int  # as in Packet
    data: Singles  # (samples, channels), NaN where lost
    restarted: bool  # whether they begin a new run of the counter


class Refusal(Enum):
    LATE = "late"  # its rows have gone out without it
    REPEATED = "repeated"
    UNALIGNED = "unaligned"  # its counter seems to belong to another run


class Limits(NamedTuple):
    channels: int
    rate: float
    wait: float  # in seconds
    capacity: int  # in rows

    @property
    def slack(self) -> int:
        """How far a packet may skip ahead: true samples would catch up with it in time."""
        return math.ceil(self.wait * self.rate)


class Timeline:
    """Rows from `_head` to `frontier` are waiting. Earlier ones stay, to recognise repeats by."""

    def __init__(self, limits: Limits, counter: int, now: float) -> None:
        self._limits = limits
        self._values = np.empty((limits.channels, limits.capacity), np.float32)
        self._known = np.zeros((limits.channels, limits.capacity), bool)
        self._origin = self._head = self.frontier = counter
        # Nothing goes out before this, since the first packet to arrive may not be the first.
        self.opens = now + limits.wait
        self._advanced = now  # when the frontier last moved
        self._deadlines: deque[tuple[float, int]] = deque()  # when, and up to which row
        self._stamped = counter, 0  # the latest packet's counter and time
        self._latest = [0] * limits.channels  # each channel's newest timestamp

    def reach(self, now: float) -> int:
        """The furthest that a packet may start: a silence explains a gap as long as itself."""
        skipped = self._limits.slack + int((now - self._advanced) * self._limits.rate)
        return self.frontier + min(skipped, self._limits.capacity // 2)

    def overflow(self, packet: Packet, now: float) -> list[Rows]:
        """Before `packet` is offered, send off the rows whose room it would take."""
        fits = packet.counter <= self.reach(now)
        return self._take(packet.end - self._limits.capacity) if fits else []

    def offer(
        self, channel: int, packet: Packet, now: float, wait: float
    ) -> Refusal | tuple[int, int]:
        """Take what is new in a packet, and return how many samples were late and repeated.

        Rows that it is the first to reach `wait` that long for the other channels.
        """
        (start, time, samples), end, limits = packet, packet.end, self._limits
        # Until rows go out, the beginning can move back over a few packets that came out of order.
        leeway = limits.slack + 8 * len(samples) if self._head == self._origin else 0
        earliest = max(self._origin - leeway, self.frontier - limits.capacity)
        if end <= earliest or start > self.reach(now):
            return Refusal.UNALIGNED
        origin, head = self._origin, self._head
        if leeway and earliest <= start < head:
            origin = head = start

        # Only rows that the ring holds can be compared.
        first = max(start, origin, self.frontier - limits.capacity)
        slots, held = self._slots(first, end), max(0, min(end, self.frontier) - first)
        samples, known = samples[first - start :], self._known[channel, slots]
        known[held:] = False
        if repeated := int(np.count_nonzero(known)):
            before, again = self._values[channel, slots[known]], samples[known]
            # The same samples with a newer timestamp are a new run too.
            newer = repeated == len(packet.samples) and time > self._latest[channel] > 0
            if newer or before.tobytes() != again.tobytes():
                return Refusal.UNALIGNED
        new = ~known
        new[: max(0, head - first)] = False
        if not (taken := int(np.count_nonzero(new))):
            return Refusal.REPEATED if repeated == len(packet.samples) else Refusal.LATE

        self._origin, self._head = origin, head
        self._extend(end, now, wait)
        self._values[channel, slots[new]], self._known[channel, slots[new]] = samples[new], True
        if time:
            self._stamped, self._latest[channel] = (start, time), max(time, self._latest[channel])
        return len(packet.samples) - taken - repeated, repeated

    def bridge(self, counter: int, now: float) -> list[Rows]:
        """Skip ahead to `counter`, at most a capacity on, and return the rows that make room."""
        rows = self._take(counter - self._limits.capacity)
        self._extend(counter, now, self._limits.wait)
        return rows

    def due(self, now: float) -> list[Rows]:
        """The rows that every channel has filled, or that have waited long enough."""
        if now < self.opens:
            return []
        end = self._head
        while self._deadlines and self._deadlines[0][0] <= now:
            end = max(end, self._deadlines.popleft()[1])
        if end < self.frontier and self._known[:, end % self._limits.capacity].all():
            whole = self._known[:, self._slots(end, self.frontier)].all(axis=0)
            end = self.frontier if whole.all() else end + int(whole.argmin())
        return self._take(end)

    def rest(self) -> list[Rows]:
        return self._take(self.frontier)

    def _extend(self, end: int, now: float, wait: float) -> None:
        if end > self.frontier:
            self._known[:, self._slots(self.frontier, end)] = False
            self.frontier, self._advanced = end, now
            self._deadlines.append((now + wait, end))

    def _take(self, end: int) -> list[Rows]:
        start, end = self._head, min(end, self.frontier)
        if end <= start:
            return []
        self._head, slots = end, self._slots(start, end)
        while self._deadlines and self._deadlines[0][1] <= end:
            self._deadlines.popleft()
        data = np.where(self._known[:, slots], self._values[:, slots], np.float32("nan"))
        counter, time = self._stamped
        time = time_after(time, start - counter, self._limits.rate)
        return [Rows(start, time, data.T, start == self._origin)]

    def _slots(self, start: int, end: int) -> npt.NDArray[np.intp]:
        return (np.arange(end - start) + start % self._limits.capacity) % self._limits.capacity
