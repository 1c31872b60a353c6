"""Finds the column that orders a table's rows, and reads it as a clock."""

from __future__ import annotations

import re

import numpy as np

from shmfast.recordings.tables import cells
from shmfast.recordings.tables.cells import Cells
from shmfast.recordings.tables.clock import DAY, Clock, Ticks
from shmfast.recordings.tables.hints import Hints
from shmfast.recordings.tables.stamps import dated_clock, is_stamp, respelt, stamped_clock
from shmfast.recordings.tables.table import Table, role_by_name

SECONDS = {"ms": 1e-3, "millis": 1e-3, "us": 1e-6, "\u00b5s": 1e-6, "micros": 1e-6, "ns": 1e-9}
SECONDS |= {"milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
SECONDS |= dict.fromkeys(("s", "sec", "second", "seconds"), 1.0)
SECONDS |= {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}
# Times counted in days: the counts that fall between 1970 and about 2120, and the date of 0.
_DAY_COUNTS = [
    (25569, 80000, np.datetime64("1899-12-30", "us")),  # a spreadsheet's
    (719529, 775000, np.datetime64("1970-01-01", "us") - np.timedelta64(719529, "D")),  # MATLAB's
]


def clock_of(table: Table, hints: Hints) -> tuple[Clock | None, list[int]]:
    """What orders the rows, and the columns that it comes from."""
    texts = dict(sorted(table.texts.items()))
    for column, times in texts.items():
        if isinstance(times, np.ndarray) and times.dtype.kind == "M":
            if len(texts) == 1 or (times[:99] != times[:99].astype("M8[D]")).any():
                return dated_clock(times, table.utc), [column]
            texts[column] = cells.of_texts(times.astype("M8[D]").astype(str).tolist())
    first, last = (
        {c: _text(t[end])[0].as_py() for c, t in texts.items()} for end in np.s_[:1, -1:]
    )
    stamps = [c for c, cell in first.items() if is_stamp(cell)]
    # A spreadsheet leaves the time of day out at midnight, so the last row is asked too.
    if with_hours := [c for c in stamps if ":" in first[c] + last[c]]:
        dates = [c for c in stamps if is_stamp(f"{first[c]} {first[with_hours[0]]}")]
        columns = dates[:1] + with_hours[:1]
        text = cells.joined([_text(texts[c]) for c in columns], " ")
        clock = stamped_clock(text, table.places, hints.dates)
        label = " ".join(" ".join(table.label(column)) for column in columns)
        is_utc = table.utc or re.search(r"(?i)(\b|_)(utc|gmt)\b(?! ?[-+])", label)
        return clock._replace(utc=True) if is_utc else clock, columns

    counters = []
    for column, ticks in sorted(table.ticks.items()):
        name, unit = table.label(column)
        is_whole = bool((ticks == np.floor(ticks)).all())
        role = role_by_name(name, column) or ("counter" if is_whole and ticks[0] < 1e17 else "time")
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
        if is_unread and role_by_name(table.label(column)[0], column) == "time" and not hints.rate:
            raise ValueError(
                f"{table.places.name(0)}: {cell[:40]!r} cannot be read as a time; write it like "
                "2024-03-05 10:00:00.05, or give --rate if no row is skipped"
            )
    return None, []


def _text(column: Cells) -> Cells:
    return respelt(cells.of_texts(column))


def _unwrapped(ticks: Ticks) -> Ticks:
    """Undo the overflows of a counter of 8, 16 or 32 bits."""
    steps = np.diff(ticks)
    size = next((2.0**bits for bits in (8, 16, 32) if ticks.max() < 2**bits), None)
    if size and (steps < 0).any() and (steps[steps < 0] < -0.99 * size + 2).all():
        return ticks + size * np.concatenate([[0], np.cumsum(steps < 0)])
    return ticks


def _numbered_clock(label: str, ticks: Ticks) -> Clock:
    words = re.findall(r"[^\W_]+", label)
    if unit := next((word for word in words if SECONDS.get(word, 1) != 1), None):
        return Clock(ticks, SECONDS[unit])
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
