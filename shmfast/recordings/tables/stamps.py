"""Dates and times of day, as loggers and spreadsheets spell them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from shmfast.recordings.contents import Column, Contents
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.cells import Cells
from shmfast.recordings.tables.clock import DAY, Clock, Places, Ticks

_DATE = "|".join(
    [
        *(rf"\d{{1,4}}{mark}(?:\d\d?|[a-z]{{3,9}}){mark}\d{{1,4}}" for mark in ("-", r"\.", "/")),
        r"\d\d?(?:st|nd|rd|th|\.)? [a-z]{3,9}\.?,? \d{2,4}",
        r"[a-z]{3,9}\.? \d\d?(?:st|nd|rd|th)?,? \d{4}",
        r"\d{4} \d\d \d\d",
    ]
)
# Both Python and Arrow read this pattern.
_STAMP = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})?[t_, ]*"
    r"(?:(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+|:\d\d\d)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?$"
)
_SPELLINGS = [
    (
        r"^(19[789]\d|20\d\d)-?([01]\d)-?([0-3]\d)"
        r"[T_ -]?([012]\d)[-:]?([0-5]\d)[-:]?([0-5]\d)(\D.*)?$",
        r"\1-\2-\3T\4:\5:\6\7",
    ),
    (r"^\d+ days? ", ""),  # pandas' durations
]
_match = re.compile(_STAMP).match


def is_stamp(cell: str) -> bool:
    """Whether this is a date, a time of day, or both."""
    found = _match(cell)
    return found is not None and bool(found["date"] or found["hour"])


def respelt(texts: Cells) -> Cells:
    """A column of times that lack the usual marks, in ISO 8601. Any other is left as it is."""
    first = texts[0].as_py()
    for pattern, replacement in _SPELLINGS:
        if not is_stamp(first) and re.match(pattern, first):
            return pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def stamped_clock(stamps: Cells, places: Places, order: str | None) -> Clock:
    """From dates with times of day. Times with a zone become UTC. `order` is "dmy" or "mdy"."""
    if clock := _iso_clock(stamps):
        return clock
    found = pc.extract_regex(stamps, _STAMP)
    wrong = cells.to_numpy(found.is_null()) | (cells.lengths(stamps) == 0)
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(f"{places.name(row)}: {stamps[row].as_py()[:40]!r} is not a time")

    def number(field: str) -> Ticks:
        text = pc.utf8_lpad(found.field(field), 1, "0")
        text = pc.replace_substring(pc.replace_substring(text, ",", "."), ":", ".")
        return cells.to_numpy(text.cast(pa.float64()))

    hours = number("hour")
    afternoon = _mapped(found.field("half"), lambda half: {"am": 0, "pm": 12}.get(half.lower(), -1))
    hours = np.where(afternoon < 0, hours, hours % 12 + afternoon)
    minutes = 60 * hours + number("minute") - _mapped(found.field("zone"), _zone_minutes)
    seconds = 60 * minutes + number("second")
    utc = bool(cells.lengths(found.field("zone")).any())

    undated = cells.lengths(found.field("date")) == 0
    if undated.all():
        return Clock(np.unwrap(seconds, period=DAY), 1.0, None, True, utc)
    places.refuse_first(undated, "has no date")
    # 01/02/2024 has two readings. Where the dates change, the true one spans less time.
    dates = found.field("date").dictionary_encode()
    readings = _readings(dates.dictionary.to_pylist(), order)
    days = min(readings, key=lambda days: abs(days[-1] - days[0]))
    seconds += np.array([(day - days[0]).days * DAY for day in days])[cells.to_numpy(dates.indices)]
    is_certain = len(readings) == 1 or len(days) > 1
    return Clock(seconds, 1.0, np.datetime64(days[0], "us") if is_certain else None, True, utc)


def stamp_cells(clock: Clock, ticks: Ticks, like: str) -> Cells:
    """Times on a stamped clock, as text. Where the date is not certain, it is that of `like`."""
    origin = np.datetime64(0, "us") if clock.origin is None else clock.origin
    text = cells.of_values(origin + np.rint(ticks * 1e6).astype("timedelta64[us]"))
    if clock.origin is None:
        date = (_match(like) or {"date": ""})["date"]
        text = pc.binary_replace_slice(text, 0, 11, f"{date} " if date else "")
    return cells.joined([text, cells.scalar("Z")], "") if clock.utc else text


def columns_with_time(recording: Contents) -> list[Column]:
    """What is written before the channels: the other columns, and times if those have none."""
    others, start, rate = list(recording.other_columns), recording.start, recording.rate
    if start is None or rate is None or any(column.role == "time" for column in others):
        return others
    seconds = np.arange(len(recording.data)) / rate
    if isinstance(start, np.datetime64):
        times = start + np.rint(seconds * 1e6).astype("timedelta64[us]")
        return [Column("time", "", times, "time"), *others]
    return [Column("time", "s", (start + seconds).round(9), "time"), *others]


def dated_clock(times: npt.NDArray[np.datetime64], utc: bool) -> Clock:
    day = times[0].astype("M8[D]")
    return Clock((times - day) / np.timedelta64(1, "s"), 1.0, day.astype("M8[us]"), True, utc)


def as_text(column: Column, utc: bool) -> Cells:
    return printer(column, utc)(slice(None))


def printer(column: Column, utc: bool) -> Callable[[slice], Cells]:
    """Gives any of its rows as text."""
    text = cells.printer(column.cells)
    if utc and is_dated(column):
        return lambda rows: cells.joined([text(rows), cells.scalar("Z")], "")
    return text


def is_dated(column: Column) -> bool:
    values = column.cells
    return column.role == "time" and isinstance(values, np.ndarray) and values.dtype.kind == "M"


def _iso_clock(stamps: Cells) -> Clock | None:
    """Arrow reads ISO 8601 some thirty times as fast as the general pattern."""
    for zone in (None, "UTC"):
        try:
            stamps[:1].cast(pa.timestamp("ns", zone))
            nanoseconds = cells.to_numpy(stamps.cast(pa.timestamp("ns", zone)).cast(pa.int64()))
        except pa.ArrowInvalid:
            continue
        return dated_clock(nanoseconds.view("M8[ns]"), bool(zone))
    return None


def _mapped(texts: Cells, value: Callable[[str], int]) -> npt.NDArray[Any]:
    coded = texts.dictionary_encode()
    return np.array(list(map(value, coded.dictionary.to_pylist())))[cells.to_numpy(coded.indices)]


def _zone_minutes(zone: str) -> int:
    if zone[:1] not in ("+", "-"):
        return 0
    return int(f"{zone[0]}1") * (60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0))


def _readings(dates: Sequence[str], order: str | None) -> set[tuple[datetime, ...]]:
    from dateutil.parser import parse

    if re.match(r"\d{4}", dates[0]):
        orders = [False]
    elif order:
        orders = [order == "dmy"]
    else:
        orders = [True] if re.match(r"\d\d?\.", dates[0]) else [False, True]
    try:
        return {tuple(parse(date, dayfirst=day_first) for date in dates) for day_first in orders}
    except (ValueError, OverflowError) as error:
        raise ValueError(f"a date cannot be read ({error})") from None
