"""Puts the channels' packets side by side by their sample counter, whatever order they come in.

A packet that the current timeline refuses is held for a while, since it may be the first sign of a
gap or of a restarted counter. One wrong counter moves nothing: the timeline follows only when most
of the live channels agree. Time is an argument, so nothing here sleeps or reads a clock.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from shmfast.service.cpsens import Packet
from shmfast.service.timeline import Limits, Refusal, Rows, Timeline

# What a held packet counts for beyond its samples, so that tiny ones are bounded too.
_PACKET_COST = 100


class _Held(NamedTuple):
    channel: int
    packet: Packet
    arrival: float
    refusal: Refusal


class Aligner:
    """Each sample either comes out in a row, or goes to `dropped(channel, reason, samples)`."""

    def __init__(self, limits: Limits, dropped: Callable[[int, str, int], None]) -> None:
        self._limits, self._dropped = limits, dropped
        # The newest first. After a restart the last one stays open for its stragglers.
        self._timelines: list[Timeline] = []
        self._held: deque[_Held] = deque()
        self._held_cost = 0
        self._nearest_ahead: float = math.inf  # among the counters of the held packets
        self._ready: list[Rows] = []
        # For each channel: its last packet's length, when it last fitted, and when each of its
        # first two unaligned packets since then arrived.
        self._lengths = [0] * limits.channels
        self._fitted = [-math.inf] * limits.channels
        self._misses: dict[int, list[float]] = {}

    @property
    def longest_packet(self) -> int:
        return self._limits.capacity // 2

    def add(self, channel: int, packet: Packet, now: float) -> list[Rows]:
        """Take a packet that arrived at `now`, and return the rows that are final."""
        self._settle(now)
        self._lengths[channel] = len(packet.samples)
        if refusal := self._place(channel, packet, now):
            self._held.append(_Held(channel, packet, now, refusal))
            self._held_cost += len(packet.samples) + _PACKET_COST
            if refusal is Refusal.UNALIGNED:
                self._misses[channel] = [*self._misses.get(channel, ()), now][:2]
                self._note_ahead(self._held[-1])
        elif self._nearest_ahead <= self._timelines[0].reach(now):
            self._retry(now)
        return self.poll(now)

    def poll(self, now: float) -> list[Rows]:
        """The rows that have become final by `now`."""
        self._settle(now)
        ready, self._ready = self._ready, []
        return ready

    def finish(self, now: float) -> list[Rows]:
        """All the remaining rows."""
        self._follow_majority(now, patience=0)
        for timeline in reversed(self._timelines):
            self._ready += timeline.rest()
        self._timelines.clear()
        return self.poll(math.inf)

    def _settle(self, now: float) -> None:
        # By then, a channel that is alive has sent its next packet.
        patience = self._limits.wait + max(self._lengths) / self._limits.rate
        if now < math.inf:
            self._follow_majority(now, patience)
        room = self._limits.channels * self._limits.capacity
        while self._held and (self._held[0].arrival + 2 * patience < now or self._held_cost > room):
            channel, packet, _, refusal = self._held.popleft()
            self._held_cost -= len(packet.samples) + _PACKET_COST
            self._dropped(channel, refusal.value, len(packet.samples))
        if self._timelines:
            self._send(self._timelines[0], self._timelines[0].due(now), now)

    def _send(self, timeline: Timeline, rows: list[Rows], now: float) -> None:
        """The last timeline closes when the newest opens, or must send rows early for room."""
        if (
            self._timelines[1:]
            and timeline is self._timelines[0]
            and (rows or now >= timeline.opens)
        ):
            self._ready += self._timelines.pop().rest()
        self._ready += rows

    def _place(self, channel: int, packet: Packet, now: float) -> Refusal | None:
        # A channel with longer packets sends the same instant that much later.
        extra = max(0, max(self._lengths) - len(packet.samples)) / self._limits.rate
        refusal = Refusal.UNALIGNED
        for timeline in self._timelines:
            self._send(timeline, timeline.overflow(packet, now), now)
            outcome = timeline.offer(channel, packet, now, self._limits.wait + extra)
            if not isinstance(outcome, Refusal):
                self._fitted[channel] = now
                self._misses.pop(channel, None)
                for reason, count in zip((Refusal.LATE, Refusal.REPEATED), outcome, strict=True):
                    if count:
                        self._dropped(channel, reason.value, count)
                return None
            if (refusal := outcome) is not Refusal.UNALIGNED:
                break
        return refusal

    def _note_ahead(self, held: _Held) -> None:
        frontier = self._timelines[0].frontier if self._timelines else math.inf
        if held.refusal is Refusal.UNALIGNED and held.packet.counter > frontier:
            self._nearest_ahead = min(self._nearest_ahead, held.packet.counter)

    def _retry(self, now: float, since: float = math.inf) -> None:
        """Offer again the unaligned packets, and any other that has arrived `since` then."""
        kept = []
        for held in sorted(self._held, key=lambda held: (held.packet.counter, -held.arrival)):
            if held.refusal is not Refusal.UNALIGNED and held.arrival < since:
                kept.append(held)
            elif not (refusal := self._place(held.channel, held.packet, now)):
                self._held_cost -= len(held.packet.samples) + _PACKET_COST
            else:
                known = refusal is not Refusal.UNALIGNED
                kept.append(held._replace(refusal=refusal) if known else held)
        self._held = deque(sorted(kept, key=lambda held: held.arrival))
        self._nearest_ahead = math.inf
        for held in self._held:
            self._note_ahead(held)

    def _follow_majority(self, now: float, patience: float) -> None:
        # Two packets show that a channel has moved, or one that no other has contradicted.
        moved = {c for c, at in self._misses.items() if at[1:] or at[0] + patience <= now}
        if not moved:
            return
        stayed = sum(
            channel not in moved and now - fitted <= patience
            for channel, fitted in enumerate(self._fitted)
        )
        if len(moved) <= stayed:
            return
        run = max(self._runs(moved), key=_weight, default=[])
        if len(run) < 2 or _weight(run)[0] <= stayed:
            return

        counter = run[0].packet.counter
        newest = self._timelines[0] if self._timelines else None
        if newest and 0 < counter - newest.frontier <= self._limits.capacity:
            self._send(newest, newest.bridge(counter, now), now)
        else:
            if self._timelines[1:]:
                self._ready += self._timelines.pop().rest()
            self._timelines.insert(0, Timeline(self._limits, counter, now))
        self._misses.clear()
        # On the old timeline, a new run's packets can pass for late or repeated ones.
        self._retry(now, since=min(held.arrival for held in run) - self._limits.wait)

    def _runs(self, channels: set[int]) -> list[list[_Held]]:
        """These channels' unaligned packets, grouped where their counters follow on."""
        runs: list[list[_Held]] = []
        reach = -1
        for held in sorted(self._held, key=lambda held: held.packet.counter):
            if held.refusal is Refusal.UNALIGNED and held.channel in channels:
                if held.packet.counter > reach:
                    runs.append([])
                runs[-1].append(held)
                reach = max(reach, held.packet.end + self._limits.slack)
        return runs


def _weight(run: list[_Held]) -> tuple[int, int]:
    return len({held.channel for held in run}), len(run)
