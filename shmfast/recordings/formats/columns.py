"""From a table's columns to a recording: which are channels, and which tell the time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from shmfast.recordings.formats import cells
from shmfast.recordings.formats.cells import Cells
from shmfast.recordings.formats.clock import DAY, Clock, Places, Positions, Ticks
from shmfast.recordings.formats.joining import lost_rows
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.split_times import with_times_joined
from shmfast.recordings.formats.stamps import is_stamp, respelt, stamp_cells, stamped_clock
from shmfast.recordings.formats.table import Table
from shmfast.recordings.recording import Column, Recording

_TIME_NAME = re.compile(
    r"((elapsed|unix|epoch|rel|relative|utc|gps|sample|serial)[ _]?)?"
    r"(t|time([ _]?(stamp|fine))?|date([ _/]?time|num)?|sec(ond)?s?|elapsed|epoch|millis|micros"
    r"|zeit|temps|tiempo|tempo|x_value)"
    r"([ _]*(?P<unit>[\[(/].*|s|sec|seconds|[mun\u00b5]s|min|utc|elapsed))?",
    re.I,
)
_COUNTER_NAME = re.compile(
    r"index|idx|record|row|#|(sample|packet|frame|scan|seq(uence)?)?[ _]?(counter|number|no\.?)"
    r"|sample|seq|unnamed: 0|__index_level_0__",
    re.I,
)
_SECONDS = {"ms": 1e-3, "millis": 1e-3, "us": 1e-6, "\u00b5s": 1e-6, "micros": 1e-6, "ns": 1e-9}
_SECONDS |= {"min": 60.0, "h": 3600.0, "hours": 3600.0}
# Times counted in days: the counts that fall between 1970 and about 2120, and the date of 0.
_DAY_COUNTS = [
    (25569, 80000, np.datetime64("1899-12-30", "us")),  # a spreadsheet's
    (719529, 775000, np.datetime64("1970-01-01", "us") - np.timedelta64(719529, "D")),  # MATLAB's
]


def role_by_name(name: str, column: int) -> Literal["time", "counter"] | None:
    # Only the first column may be a bare T: further along, that is a temperature.
    if _TIME_NAME.fullmatch(name) and (column == 0 or name[1:2].isalpha()):
        return "time"
    return "counter" if _COUNTER_NAME.fullmatch(name) else None


def table_of(columns: dict[str, Any], units: Sequence[str] | None = None) -> Table:
    """From named arrays of one length: NumPy's numbers or times, or cells of text."""
    numeric, ticks, texts = {}, {}, {}
    for c, (name, values) in enumerate(columns.items()):
        if not isinstance(values, np.ndarray):
            texts[c] = values
        elif values.dtype.kind not in "fiuM":
            texts[c] = cells.of_texts(values.astype(str).tolist())
        elif values.dtype.kind == "M":
            texts[c] = cells.of_values(values)
        elif role_by_name(name, c):
            ticks[c], texts[c] = values.astype(np.float64), cells.of_values(values)
        else:
            numeric[c] = values if values.dtype.kind == "f" else values.astype(np.float64)
    if not numeric:
        raise ValueError("it has no column of samples")
    matrix = side_by_side(list(numeric.values()))
    places = Places(np.arange(1, len(matrix) + 1), "row")
    return Table(list(columns), units, matrix, list(numeric), ticks, texts, places)


def with_unnamed_clocks(table: Table) -> Table:
    """Take out of the channels a leading column, or a T, that rises as no vibration does."""
    is_timed = any(role_by_name(table.label(c)[0], c) == "time" for c in table.texts)
    for column in list(table.numeric):
        n, is_t = table.numeric.index(column), table.label(column)[0] in ("t", "T")
        values, exact = table.values[:, n], is_timed or (column > 0 and not is_t)
        if (n == 0 or is_t) and _is_ramp(values[:1000], exact) and _is_ramp(values, exact):
            table = table._replace(
                values=np.delete(table.values, n, axis=1),
                numeric=[c for c in table.numeric if c != column],
                ticks=table.ticks | {column: values.astype(np.float64)},
                texts=table.texts | {column: cells.of_values(values)},
            )
    return table


def recording_of(table: Table, reading: ReadOptions) -> Recording:
    table = with_times_joined(table)
    if not table.numeric or not len(table.values):
        raise ValueError("it has no column of samples")
    data, texts, rate = np.ascontiguousarray(table.values), dict(table.texts), None
    clock, clock_columns = _clock(table, reading)
    if clock:
        positions, rate = clock.sampling(table.places, reading.rate)
        if (size := int(positions[-1]) + 1) > len(data):
            data = lost_rows(size, data.shape[1], data.dtype)
            data[positions] = table.values
            texts = {c: cells.spread(text, positions, size) for c, text in texts.items()}
            for column in clock_columns[1:]:
                del texts[column]
            first = table.texts[clock_columns[0]][0].as_py()
            texts[clock_columns[0]] = _every_time(first, clock, positions)

    def role(column: int) -> Literal["time", "counter", "note"]:
        if clock and clock.seconds_per_tick and column in clock_columns:
            return "time"
        return "counter" if column in table.ticks else "note"

    return Recording(
        data,
        rate=rate,
        channels=table.names and [table.names[c] or f"column {c + 1}" for c in table.numeric],
        units=table.units and [table.units[c] for c in table.numeric],
        start=clock and clock.start(),
        other_columns=[Column(*table.label(c), texts[c], role(c)) for c in sorted(texts)],
        utc=bool(clock and clock.utc),
    )


def side_by_side(columns: Sequence[npt.NDArray[Any]]) -> npt.NDArray[Any]:
    matrix = np.empty((len(columns[0]), len(columns)), np.result_type(*columns))
    step = max(256, (1 << 15) // len(columns))  # rows that stay in cache while they are filled
    for top in range(0, len(matrix), step):
        np.stack([c[top : top + step] for c in columns], axis=1, out=matrix[top : top + step])
    return matrix


def _is_ramp(values: Ticks, exact: bool) -> bool:
    """Whether a column rises in nearly equal steps; if `exact`, as a counter's whole numbers do."""
    steps = np.diff(values[np.isfinite(values)])
    if len(steps) < 8 or steps.min() <= 0:
        return False
    if exact:
        return not (steps % 1).any() and bool(np.mean(steps == steps.min()) > 0.9)
    return bool(np.median(steps) < 1.6 * steps.min())


def _clock(table: Table, reading: ReadOptions) -> tuple[Clock | None, list[int]]:
    """What orders the rows, and the columns that it comes from."""
    texts = {c: respelt(table.texts[c]) for c in sorted(table.texts)}
    first = {c: text[0].as_py() for c, text in texts.items()}
    stamps = [c for c, cell in first.items() if is_stamp(cell)]
    # A spreadsheet leaves the time of day out at midnight, so the last row is asked too.
    if with_hours := [c for c in stamps if ":" in first[c] + texts[c][-1].as_py()]:
        dates = [c for c in stamps if is_stamp(f"{first[c]} {first[with_hours[0]]}")]
        columns = dates[:1] + with_hours[:1]
        text = cells.joined([texts[c] for c in columns], " ")
        return stamped_clock(text, table.places, reading.dates), columns

    counters = []
    for column, ticks in sorted(table.ticks.items()):
        name, unit = table.label(column)
        is_whole = not (ticks % 1).any()
        role = role_by_name(name, column) or ("counter" if is_whole else "time")
        ticks = _unwrapped(ticks) if is_whole else ticks
        if role == "counter":
            counters.append((column, ticks))
        elif not np.isnan(ticks).all() and not (name.lower() == "date" and is_whole):
            return _numbered_clock(f"{name} {unit}".lower(), ticks), [column]
    for column, ticks in counters:
        if (np.diff(ticks) > 0).all():  # a counter that starts again says nothing sure
            return Clock(ticks, None), [column]
    for column, cell in first.items():
        is_unread = column not in table.ticks and column not in stamps and re.search(r"\d", cell)
        if (
            is_unread
            and role_by_name(table.label(column)[0], column) == "time"
            and not reading.rate
        ):
            raise ValueError(
                f"{table.places.name(0)}: {cell[:40]!r} cannot be read as a time; write it like "
                "2024-03-05 10:00:00.05, or give --rate if no row is skipped"
            )
    return None, []


def _unwrapped(ticks: Ticks) -> Ticks:
    """Undo the overflows of a counter of 8, 16 or 32 bits."""
    steps = np.diff(ticks)
    size = next((2.0**bits for bits in (8, 16, 32) if ticks.max() < 2**bits), None)
    if size and (steps < 0).any() and (steps[steps < 0] < -0.99 * size + 2).all():
        return ticks + size * np.concatenate([[0], np.cumsum(steps < 0)])
    return ticks


def _numbered_clock(label: str, ticks: Ticks) -> Clock:
    words = re.findall(r"[^\W_]+", label)
    if unit := next((word for word in words if word in _SECONDS), None):
        return Clock(ticks, _SECONDS[unit])
    first, step = ticks[0], np.median(np.diff(ticks[:1000])) if len(ticks) > 1 else 0
    if "sampletimefine" in "".join(words):
        # Xsens counts microseconds on its DOT, which runs at 120 Hz at most, and otherwise 0.1 ms.
        return Clock(ticks, 1e-6 if step > 4000 else 1e-4)
    for lowest, highest, origin in _DAY_COUNTS:
        # As seconds, such steps would be over 10 kHz.
        if lowest < first < highest and (step < 1e-4 or re.search(r"date|day|\bts\b", label)):
            return Clock(ticks, DAY, origin)
    # Unix time is about 2e9 s, so its size shows a finer unit.
    return Clock(
        ticks, 1e-9 if first > 1e17 else 1e-6 if first > 1e14 else 1e-3 if first > 1e11 else 1.0
    )


def _every_time(first: str, clock: Clock, positions: Positions) -> Cells:
    """The clock's column written anew, with a time for each skipped row."""
    ticks = np.interp(np.arange(positions[-1] + 1), positions, clock.ticks)
    if clock.is_stamped:
        return stamp_cells(clock, ticks, like=first)
    decimals = 14 - int(np.log10(np.abs(ticks).max())) if (clock.ticks % 1).any() else 0
    return cells.of_values(ticks.round(decimals))
