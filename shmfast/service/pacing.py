"""When to write a batch to the spool, and how much time a missing packet has had to arrive."""

from __future__ import annotations

import math

_SMALLEST_WINDOW = 10  # of any broker
_PROBE_SECONDS = 20
_OUTAGE_SECONDS = 3
_LONGEST_GRACE = 60


class Batching:
    """A batch gathers for a tick, for an SD card's sake, unless the broker is waiting for it.

    A broker stops at its window of unacknowledged messages, and does not say what that is. It is
    at least the largest batch so far, and now and then a batch waits to see if it is more.
    """

    def __init__(self, tick: float) -> None:
        self._tick, self._window = tick, _SMALLEST_WINDOW
        self._began: float | None = None
        self._next_probe = -math.inf

    def is_due(self, messages: int, is_full: bool, now: float) -> bool:
        if not messages:
            return False
        self._began = now if self._began is None else self._began
        self._window = max(self._window, messages)
        waited = now - self._began >= self._tick
        if waited:
            self._next_probe = now + _PROBE_SECONDS
        blocked = messages == self._window and now < self._next_probe
        due = waited or blocked or is_full
        self._began = None if due else self._began
        return due


class Stopwatch:
    """Counts only the time in which the broker is known to be answering.

    After an outage it stands for as long again, since loggers reconnect at their own pace.
    """

    def __init__(self, tick: float) -> None:
        self._tick, self._grace = tick, 0.0
        self.last: float | None = None

    def lap(self, now: float) -> float:
        """The broker has just answered. Return the seconds that count since it last did."""
        seconds, self.last = 0.0 if self.last is None else now - self.last, now
        if seconds > _OUTAGE_SECONDS + 2 * self._tick:
            self._grace = max(self._grace, min(seconds, _LONGEST_GRACE))
            return 0.0
        seconds = min(seconds, 2 * self._tick)
        excused = min(seconds, self._grace)
        self._grace -= excused
        return seconds - excused
