"""Times that a logger spreads over columns such as year, month, day, hour, minute and second."""

from __future__ import annotations

import re

import numpy as np
import pyarrow.compute as pc

from shmfast.recordings.tables import cells
from shmfast.recordings.tables.clock import DAY, Ticks
from shmfast.recordings.tables.table import Table

# Each part's name, and the seconds in its unit.
_TIME = {
    "h(ou)?rs?|hh?": 3600,
    "min(ute)?s?|mm?": 60,
    "sec(ond)?s?|ss?": 1,
    "(m|milli)s(ec(ond)?s?)?": 1e-3,
    "(u|\u00b5|micro)s(ec(ond)?s?)?": 1e-6,
}
_DATE = {"y(ea)?r|yy(yy)?": (0, 9999), "mo(n(th)?)?|mm": (1, 12), "day|dd|dy": (1, 31)}


def with_times_joined(table: Table) -> Table:
    """The table with such columns made into one, named `time`."""
    if not (seconds_in := _time_columns(table)):
        return table
    date = [
        (column, limits)
        for pattern, limits in _DATE.items()
        for column in _named(table, pattern)
        if column not in seconds_in
    ]
    date = date if len(date) == len(_DATE) else []
    is_empty = np.isnan([*table.values.T, *table.ticks.values()]).all(axis=0)
    table = table.keeping(np.flatnonzero(~is_empty))

    seconds = sum(_within(table, c, 0, DAY / unit) * unit for c, unit in seconds_in.items())
    since_midnight = np.rint(seconds * 1e6).astype("timedelta64[us]")
    if date:
        year, month, day = (_within(table, c, *limits).astype(np.int64) for c, limits in date)
        months = (12 * (year + 2000 * (year < 100) - 1970) + month - 1).astype("datetime64[M]")
        text = cells.of_values(months.astype("datetime64[D]") + (day - 1) + since_midnight)
    else:
        text = cells.of_values(np.datetime64(0, "us") + since_midnight)
        text = pc.utf8_slice_codeunits(text, len("1970-01-01T"))

    parts = {*seconds_in, *dict(date)}
    return table.having([c for c in table.numeric if c not in parts])._replace(
        names=["time" if c in parts else name for c, name in enumerate(table.names or ())],
        units=table.units and ["" if c in parts else unit for c, unit in enumerate(table.units)],
        ticks={c: ticks for c, ticks in table.ticks.items() if c not in parts},
        texts={c: old for c, old in table.texts.items() if c not in parts} | {min(parts): text},
    )


def _time_columns(table: Table) -> dict[int, float]:
    """The columns of the time of day, and the seconds in each one's unit."""
    found: dict[int, float] = {}
    for pattern, unit in _TIME.items():
        for column in _named(table, pattern):
            # MM is a minute where it follows an hour, and else a month.
            if unit == 3600 or column - 1 in found or len(table.label(column)[0]) > 2:
                found[column] = unit
                break
    if list(found.values())[:3] != [3600, 60, 1]:
        return {}
    # Channels may be named H, M and S too, but they are not whole numbers.
    return {} if any((table.numbers(c) % 1 > 0).any() for c in list(found)[:2]) else found


def _named(table: Table, pattern: str) -> list[int]:
    columns = sorted([*table.ticks, *table.numeric])
    return [column for column in columns if re.fullmatch(pattern, table.label(column)[0], re.I)]


def _within(table: Table, column: int, low: float, high: float) -> Ticks:
    values = table.numbers(column)
    wrong = ~((low <= values) & (values <= high))
    table.places.refuse_first(wrong, f"has no valid {table.label(column)[0]!r}")
    return values
