"""A sensor's clock: the straight line that its timestamps follow, without their jitter."""

from __future__ import annotations

import math

from shmfast.service.cpsens import NANO

_USUAL_DRIFT = 2e-4
# With fewer timestamps than this the jitter is unknown, and only a jump of a second is a step.
_FEW = 8
# So many timestamps in a row must agree on a step.
_CONFIRMING = 3
_SMALLEST_STEP = 0.25  # samples
# The line remembers enough timestamps to average their jitter down to this many samples.
_WANTED_ERROR = 0.01
_SHORTEST_MEMORY = 16  # timestamps
_LONGEST_MEMORY = 600  # seconds


class Clock:
    """A weighted least-squares fit of time on the sample's index, which forgets old timestamps.

    It fits the excess: how many samples later a timestamp is than the nominal rate predicts. So
    its floats stay small, whatever the date.
    """

    def __init__(self, rate: float, index: int, time: int) -> None:
        """Until it has a timestamp, it runs at the nominal rate through `index` and `time`."""
        self._rate, self._first, self._epoch = rate, index, time
        self._forget(index)

    def _forget(self, index: int) -> None:
        self.count, self._last = 0, index
        self.drift = 0.0  # how much longer a sample takes than it should, as a share
        self._x, self._y = float(index), 0.0  # the means of index and excess
        self._weight = self._xx = self._xy = self._yy = 0.0
        self._variance = 0.0  # of one timestamp, in samples squared
        self._outliers: list[tuple[int, float]] = []

    def add(self, index: int, time: int) -> float:
        """Take a timestamp. If it confirms a step of the clock, return that, in samples."""
        excess = self._excess_of(index, time)
        if self.count < _FEW:
            tolerance = self._rate
        else:
            tolerance = max(_SMALLEST_STEP, 6 * math.sqrt(self._variance))
        unseen = _USUAL_DRIFT * abs(index - self._last)
        if abs(self.deviation(index, time)) <= tolerance + unseen:
            self._outliers.clear()
            self._fit(index, excess)
            return 0.0
        self._outliers.append((index, excess))
        points = self._outliers[-_CONFIRMING:]
        excesses = [excess for _, excess in points]
        if len(points) < _CONFIRMING or max(excesses) - min(excesses) > tolerance + unseen:
            if len(self._outliers) < _FEW:
                return 0.0
            points = self._outliers  # the jitter has grown
        before = self._excess(points[0][0])
        self._forget(points[0][0])
        for point in points:
            self._fit(*point)
        return self._excess(points[0][0]) - before

    def index_on(self, other: Clock, index: float, bias: float = 0) -> float:
        """The other clock's index at the moment of this one's, moved on by `bias` samples."""
        apart = (self._epoch - other._epoch) * self._rate / NANO
        nominal = other._first + apart + index - self._first + self._excess(index) + bias
        return nominal - other._excess(nominal) / (1 + other.drift)

    @property
    def error(self) -> float:
        """The standard error of the line at its newest end, in samples."""
        return 2 * math.sqrt(self._variance / self._weight) if self.count else math.inf

    def deviation(self, index: int, time: int) -> float:
        """How many samples later a timestamp is than the line."""
        return self._excess_of(index, time) - self._excess(index)

    def _excess_of(self, index: int, time: int) -> float:
        return (time - self._epoch) * self._rate / NANO - (index - self._first)

    def _excess(self, index: float) -> float:
        return self._y + self.drift * (index - self._x)

    def _fit(self, index: int, excess: float) -> None:
        memory = max(_SHORTEST_MEMORY, self._variance / _WANTED_ERROR**2)
        seconds = abs(index - self._last) / self._rate
        kept = math.exp(-max(1 / memory, seconds / _LONGEST_MEMORY))
        self._weight = weight = self._weight * kept + 1
        dx, dy, share = index - self._x, excess - self._y, 1 - 1 / weight
        self._x, self._y = self._x + dx / weight, self._y + dy / weight
        self._xx = self._xx * kept + dx * dx * share
        self._xy = self._xy * kept + dx * dy * share
        self._yy = self._yy * kept + dy * dy * share
        self.count, self._last = self.count + 1, index
        if self._xx > 0:
            explained = self._xy**2 / self._xx if self.count > 2 else 0
            self._variance = max(self._yy - explained, 0) / max(weight - 2, 1)
            # A slope that jitter could explain is shrunk toward none.
            drift = self._xy / (self._xx + self._variance / _USUAL_DRIFT**2)
            self.drift = min(max(drift, -0.01), 0.01)
