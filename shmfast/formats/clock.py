"""A table's time column: its rate, its start, and the rows that the logger skipped."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

_DATE = r"\d{1,4}(?P<mark>[-./ ])(?:\d\d?|[a-z]{3,9})(?P=mark)\d{1,4}|[a-z]{3,9}\.? \d\d?,? \d{4}"
_STAMP = re.compile(
    rf"(?P<date>{_DATE})?[t ]*"
    r"(?:(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[-+]\d\d:?\d\d)?)?",
    re.I,
)
_DAY = 86400
# A few wrong digits in one time must not turn into terabytes of lost samples.
_MOST_SKIPPED_ROWS = 10_000_000

Lines = npt.NDArray[np.int64]


def is_stamp(cell: str) -> bool:
    """Whether this is a date, a time of day, or both."""
    found = _STAMP.fullmatch(cell)
    return found is not None and bool(found["date"] or found["hour"])


class Clock(NamedTuple):
    ticks: npt.NDArray[np.float64]  # each row's time, in the column's own unit
    seconds_per_tick: float | None  # None for a counter
    midnight: np.datetime64 | None = None  # of tick 0, if the date is certain
    is_stamped: bool = False
    zone: str = ""

    def positions(self, lines: Lines) -> npt.NDArray[np.int64]:
        """Each row's sample number. A step of several periods means that rows were skipped."""
        steps = np.diff(self.ticks)
        _refuse_first(np.isnan(self.ticks), lines, "has no time")
        _refuse_first(steps < 0, lines[1:], "the time runs backwards")
        _refuse_first(steps == 0, lines[1:], "the time repeats; save it with more decimals")
        if not len(steps):
            return np.zeros(1, np.int64)
        # Rounded times make single steps differ, so their mean is the period.
        period = steps[steps < 1.5 * np.quantile(steps, 0.25, method="lower")].mean()
        periods = np.rint(steps / period)
        _refuse_first(periods == 0, lines[1:], "the samples are not evenly spaced")
        too_many = np.cumsum(periods - 1) > _MOST_SKIPPED_ROWS
        _refuse_first(too_many, lines[1:], f"the time has skipped over {_MOST_SKIPPED_ROWS:,} rows")
        return np.concatenate([[0], np.cumsum(periods)]).astype(np.int64)

    def rate(self, samples: int) -> float | None:
        if self.seconds_per_tick is None or samples < 2:
            return None
        return float(
            f"{(samples - 1) / (self.ticks[-1] - self.ticks[0]) / self.seconds_per_tick:.6g}"
        )

    def start(self) -> np.datetime64 | float | None:
        if self.midnight is not None:
            return self.midnight + np.timedelta64(round(self.ticks[0] * 1e6), "us")
        if self.is_stamped or self.seconds_per_tick is None:
            return None
        return float(self.ticks[0] * self.seconds_per_tick)

    def text(self, positions: npt.NDArray[np.int64]) -> list[str]:
        """The column written anew, with a time for each skipped row."""
        ticks = np.interp(np.arange(positions[-1] + 1), positions, self.ticks)
        if not self.is_stamped:
            return [
                f"{tick:.0f}" if tick.is_integer() else f"{tick:.15g}" for tick in ticks.tolist()
            ]
        if self.midnight is None:
            raise ValueError("rows are skipped, so the times need a date written as year-month-day")
        stamps = self.midnight + np.rint(ticks * 1e6).astype("timedelta64[us]")
        return [stamp + self.zone for stamp in np.datetime_as_string(stamps)]


def stamped_clock(cells: Sequence[str], lines: Lines) -> Clock:
    """From dates with times of day. Times with a zone become UTC."""
    seconds, dates, zone = np.empty(len(cells)), [], ""
    for n, cell in enumerate(cells):
        found = _STAMP.fullmatch(cell)
        if not found or not found["hour"]:
            raise ValueError(f"line {lines[n]}: {cell!r} is not a time")
        hour = int(found["hour"])
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"].lower() == "pm")
        minutes = 60 * hour + int(found["minute"])
        if offset := found["zone"]:
            zone = "Z"
            if offset[0] in "+-":
                minutes -= int(f"{offset[0]}1") * (60 * int(offset[1:3]) + int(offset[-2:]))
        seconds[n] = 60 * minutes + float((found["second"] or "0").replace(",", "."))
        dates.append(found["date"])
    if not any(dates):
        return Clock(np.unwrap(seconds, period=_DAY), 1.0, is_stamped=True)
    _refuse_first(np.array([date is None for date in dates]), lines, "has no date")

    # 01/02/2024 has two readings. Where the dates change, the true one spans less time.
    distinct = list(dict.fromkeys(dates))
    readings = sorted(_readings(distinct), key=lambda days: abs(days[-1] - days[0]))
    days = dict(zip(distinct, readings[0], strict=True))
    seconds += [(days[date] - readings[0][0]).days * _DAY for date in dates]
    certain = len(readings) == 1 or len(distinct) > 1
    return Clock(seconds, 1.0, np.datetime64(readings[0][0]) if certain else None, True, zone)


def _readings(dates: Sequence[str]) -> set[tuple[datetime, ...]]:
    from dateutil.parser import parse

    if re.match(r"\d{4}", dates[0]):
        orders = [False]
    else:
        orders = [True] if re.match(r"\d\d?\.", dates[0]) else [False, True]
    try:
        return {tuple(parse(date, dayfirst=day_first) for date in dates) for day_first in orders}
    except ValueError as error:
        raise ValueError(f"a date cannot be read ({error})") from None


def _refuse_first(wrong: npt.NDArray[np.bool_], lines: Lines, problem: str) -> None:
    if wrong.any():
        raise ValueError(f"line {lines[wrong.argmax()]}: {problem}")
