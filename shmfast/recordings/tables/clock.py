"""A table's time column: its rate, its start, and the rows that the logger skipped."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.recordings.contents import same_rate

# A few wrong digits in one time must not turn into terabytes of lost samples.
MOST_SKIPPED_ROWS = 10_000_000
DAY = 86400
# Rows over which a clock's jitter is averaged.
_JITTER_ROWS = 33
_UNEVEN = (
    "the samples are not evenly spaced; resample them first, or drop the times and give --rate"
)

Ticks = npt.NDArray[np.float64]
Positions = npt.NDArray[np.int64]


class Places(NamedTuple):
    """Where each row is in its file, for messages."""

    numbers: npt.NDArray[np.int64]
    word: str = "line"

    def name(self, row: int) -> str:
        return f"{self.word} {self.numbers[row]}"

    def refuse_first(self, wrong: npt.NDArray[np.bool_], problem: str) -> None:
        """`wrong` has an entry for each row, or for each step from one row to the next."""
        if wrong.any():
            row = int(wrong.argmax()) + len(self.numbers) - len(wrong)
            raise ValueError(f"{self.name(row)}: {problem}")


class Clock(NamedTuple):
    ticks: Ticks  # each row's time, in the column's own unit
    seconds_per_tick: float | None  # None for a counter
    origin: np.datetime64 | None = None  # tick 0, if it is a known date
    is_stamped: bool = False
    utc: bool = False

    def sampling(self, places: Places, given: float | None) -> tuple[Positions, float | None]:
        """Each row's sample number, and the rate. A step of several periods skips rows.

        The `given` rate settles what times that are too coarse leave open.
        """
        steps, every_row = np.diff(self.ticks), np.arange(len(self.ticks))
        places.refuse_first(~np.isfinite(self.ticks), "has no time")
        places.refuse_first(steps < 0, "the time runs backwards")
        if not len(steps):
            return every_row, None
        if given and self.seconds_per_tick and self._is_coarse(steps, given):
            return every_row, given
        if (steps == 0).any() and (rate := self._rate_of_short_times()):
            return every_row, rate
        places.refuse_first(
            steps == 0, "the time repeats; save it with more decimals, or give the true --rate"
        )
        periods, is_off = _periods(self.ticks, steps)
        places.refuse_first(is_off, _UNEVEN)
        most = most_skipped(len(self.ticks))
        places.refuse_first(
            np.cumsum(periods - 1) > most,
            f"the time has skipped over {most:,} rows; correct it, or split the file there",
        )
        positions = np.concatenate([[0], np.cumsum(periods)]).astype(np.int64)
        rate = self._rate(positions)
        if rate and self._may_be_rounded(steps, periods) and not (given and same_rate(given, rate)):
            slower = self._rate(every_row)
            if not (given and slower and same_rate(given, slower)):
                raise ValueError(
                    f"its times fit {slower:g} Hz, rounded, or {rate:g} Hz with rows skipped; "
                    "say which with --rate"
                )
            return every_row, given
        return positions, rate

    def start(self) -> np.datetime64 | float | None:
        if self.seconds_per_tick is None or (self.is_stamped and self.origin is None):
            return None
        seconds = float(self.ticks[0] * self.seconds_per_tick)
        if self.origin is None:
            return round(seconds, 9)
        # A count of days holds no finer time than this.
        micro = round(seconds * 1e6, -3 if self.seconds_per_tick == DAY else 0)
        return self.origin + np.timedelta64(int(micro), "us")

    def _strays(self, positions: Positions, period: float | None = None) -> float:
        """How widely the times scatter around those of a perfect clock."""
        elapsed = self.ticks - self.ticks[0]
        return float(np.ptp(elapsed - positions * (period or elapsed[-1] / positions[-1])))

    def _rate(self, positions: Positions) -> float | None:
        if self.seconds_per_tick is None:
            return None
        span = self.ticks[-1] - self.ticks[0]
        rate = positions[-1] / span / self.seconds_per_tick
        return simplest(rate, min(self._strays(positions) / span, 1e-3))

    def _is_coarse(self, steps: Ticks, rate: float) -> bool:
        """Whether rows share their times, and yet keep to `rate` with none skipped."""
        assert self.seconds_per_tick
        period, moves = 1 / rate / self.seconds_per_tick, steps[steps > 0]
        if len(moves) == len(steps):
            return False
        if not len(moves):
            return len(steps) / rate < 60
        resolution = float(np.median(moves))
        strays = self._strays(np.arange(len(self.ticks)), period)
        return resolution > period and strays <= resolution

    def _rate_of_short_times(self) -> float | None:
        """Times such as 9.9995e+02 grow coarse as they grow, but the early ones show the period."""
        if not self.seconds_per_tick or self.ticks[-1] == self.ticks[0]:
            return None
        size = 10 ** np.floor(np.log10(np.maximum(np.abs(self.ticks), 1e-30)))
        last_digits = (size / 10**decimals for decimals in range(2, 9))
        fits = (d for d in last_digits if (np.abs((self.ticks / d + 0.5) % 1 - 0.5) < 1e-4).all())
        if (last_digit := next(fits, None)) is None:
            return None
        elapsed, rows = self.ticks - self.ticks[0], np.arange(len(self.ticks))
        leeway = 0.501 * (last_digit + last_digit[0])
        # Each row bounds the period, and all must leave room for one.
        low, high = (
            ((elapsed - leeway)[1:] / rows[1:]).max(),
            ((elapsed + leeway)[1:] / rows[1:]).min(),
        )
        if not 0 < low <= high or (last_digit < low / 2).sum() < 8:
            return None
        return simplest(2 / (low + high) / self.seconds_per_tick, (high - low) / (high + low))

    def _may_be_rounded(self, steps: Ticks, periods: Ticks) -> bool:
        """800 Hz, timed in milliseconds, looks like 1000 Hz with every fifth row skipped."""
        if periods.max() != 2 or (periods == 2).sum() < 8:
            return False
        digits = np.log10(steps.min())
        is_last_digit = abs(digits - round(digits)) < 0.01
        return bool(is_last_digit and self._strays(np.arange(len(self.ticks))) < 1.1 * steps.min())


def most_skipped(rows: int) -> int:
    """How many rows a file of so many may skip, so that a small one cannot claim gigabytes."""
    return min(max(500_000, 100 * rows), MOST_SKIPPED_ROWS)


def rate_of(period: str, seconds_per_unit: float = 1.0) -> float:
    """The plainest rate whose period would be written so."""
    try:
        exact = Decimal(period.strip().replace(",", "."))
        last_digit = 10.0 ** int(exact.as_tuple().exponent)
        tolerance = min(last_digit / 2 / float(exact), 0.005)
        return simplest(float(1 / exact) / seconds_per_unit, tolerance)
    except (ValueError, ArithmeticError, StopIteration):
        raise ValueError(f"{period[:40]!r} is not a time between samples") from None


def simplest(value: float, tolerance: float) -> float:
    """The number with the fewest digits that is within a relative `tolerance` of `value`."""
    tolerance = max(tolerance, 1e-11)
    roundings = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(rounded for rounded in roundings if abs(rounded - value) <= tolerance * value)


def _periods(ticks: Ticks, steps: Ticks) -> tuple[Ticks, npt.NDArray[np.bool_]]:
    """How many sampling periods each step lasts, and which steps show that there is no period."""
    # Rounding and jitter make single steps differ, so their mean is the period.
    period = steps[steps < 1.75 * np.quantile(steps, 0.25, method="lower")].mean()
    period = steps[steps < 1.6 * period].mean()
    periods = np.rint(steps / period)
    miss = np.abs(steps / period - periods)
    is_off = (miss >= 0.3) & (periods < 3)
    if len(steps) >= _JITTER_ROWS and is_off.any():
        # A late row, made up for by the next, skips nothing: count from the clock's mean phase.
        for _ in range(3):
            turns = (ticks - ticks[0]) / period
            local = np.convolve(np.exp(2j * np.pi * turns), np.hanning(_JITTER_ROWS), "same")
            periods = np.diff(np.rint(turns - np.unwrap(np.angle(local)) / (2 * np.pi)))
            period = (ticks[-1] - ticks[0]) / max(periods.sum(), 1)
        miss, is_off = np.abs(steps / period - periods), np.zeros_like(is_off)
    skips = periods > 1
    # Any times fit a grid if enough rows may be missing, so many gaps must each fit it well.
    if skips.mean() > 0.25 and skips.sum() > 1 and miss[skips].mean() > 0.1:
        is_off = skips & (miss > 0.1)
    return periods, (periods <= 0) | (is_off & skips.any())
