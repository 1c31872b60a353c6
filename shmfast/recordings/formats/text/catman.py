"""HBM catman's ASCII export: names, units and then rows of settings stand above the samples."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.formats.text.layout import find_layout, separator_of
from shmfast.recordings.formats.text.rows import head_of, read_table
from shmfast.recordings.formats.text.words import cells_of, is_number
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.clock import Places, rate_of
from shmfast.recordings.tables.columns import at_stated_rate
from shmfast.recordings.tables.merging import assemble
from shmfast.recordings.tables.stamps import stamped_clock
from shmfast.recordings.tables.time_column import SECONDS

_OVERFLOW = -1e6  # stands for the samples of a sensor that is out of range or unplugged
_TIME_NAME = re.compile(r"(zeit|time|temps|tiempo|tempo)\b", re.I)


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    text = decoded(file)
    head = head_of(text)
    top, bottom = _header_lines(head, reading)
    only_names = [line if n == top or n >= bottom else "\n" for n, line in enumerate(head)]
    layout = find_layout(only_names, reading.lost_words, header_row=top + 1)
    above = [cells_of(line, layout.separator) for line in head[top + 1 : bottom]]
    settings = [
        [row[c] for row in above if any(row) and c < len(row)] for c in range(len(layout.numeric))
    ]
    layout = layout._replace(units=["".join(own[:1]) for own in settings])
    table, is_empty = read_table(head, text, layout)
    table = table.keeping(np.flatnonzero(~is_empty))
    table.values[table.values == _OVERFLOW] = np.nan

    # The channels of one rate share a column of times, which may be rounded.
    groups: dict[tuple[str, str], list[int]] = {}
    for column in sorted([*table.numeric, *table.ticks]):
        if table.label(column)[0] or column not in layout.blank:
            key = _setting(settings[column], "dt"), _setting(settings[column], "T0")
            groups.setdefault(key, []).append(column)
    rates = {period: _rate(period) for period, _ in groups}
    traces = []
    for (period, began), columns in groups.items():
        clocks = [c for c in columns if _is_time(*table.label(c)) or c in table.ticks]
        own = table.having([c for c in columns if c not in clocks])
        if not own.numeric:
            continue
        rate, seconds = rates[period], None
        if clocks and not np.isnan(times := table.numbers(clocks[0])).all():
            rows = np.flatnonzero(~np.isnan(times) | ~np.isnan(own.values).all(axis=1))
            own, seconds = (
                own.keeping(rows),
                times[rows] * SECONDS.get(table.label(clocks[0])[1], 1),
            )
        elif rate:
            own = own.shortened(rate / max(filter(None, rates.values())))
        trace = at_stated_rate(own, seconds, rate, reading)
        traces.append(replace(trace, start=_start(began, reading)))
    yield assemble(traces, reading)


def _header_lines(head: Sequence[str], reading: ReadOptions) -> tuple[int, int]:
    """Where the row of names is, and where the samples begin."""
    separator = separator_of(head, reading.lost_words)
    rows = [list(filter(None, cells_of(line, separator))) for line in head]
    counts = [n for n, line in enumerate(head) if re.match(r"\W*(MAXLINES|CHANNELS):", line, re.I)]
    below = range(counts[-1] + 1 if counts else 1, len(head))
    numbered = [n for n in below if sum(map(is_number, rows[n])) > len(rows[n]) / 2]
    # A row of settings may be numbers too, but the samples come after an empty one.
    bottom = next((n for n in numbered[:10] if not rows[n - 1]), min(numbered, default=0))
    names = [
        n for n in below if n < bottom and len(rows[n]) >= len(rows[bottom]) and n not in numbered
    ]
    if not names:
        raise ValueError("this catman file has no names above samples; export it with its header")
    return names[0], bottom


def _is_time(name: str, unit: str) -> bool:
    return bool(_TIME_NAME.match(name)) and (unit or "s") in SECONDS


def _setting(settings: Sequence[str], name: str) -> str:
    found = (re.fullmatch(rf"{name} *= *(.*)", cell, re.I) for cell in settings)
    return next((match[1] for match in found if match), "")


def _rate(period: str) -> float | None:
    found = re.fullmatch(r"(\d*[.,]?\d*[1-9]\d*(?:[.,]\d*)?) *(s|ms|us|\u00b5s)", period, re.I)
    return rate_of(found[1], SECONDS.get(found[2].lower(), 1.0)) if found else None


def _start(began: str, reading: ReadOptions) -> np.datetime64 | float:
    """0 s, if the date is missing or has two readings."""
    try:
        clock = stamped_clock(cells.of_texts([began]), Places(np.ones(1, np.int64)), reading.dates)
    except ValueError:
        return 0.0
    return clock.start() or 0.0
