"""CSV and other delimited text: one channel a column, beside any times, counters and notes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import numpy.typing as npt

from shmfast.formats.clock import Clock, is_stamp, stamped_clock
from shmfast.formats.layout import Layout, find_layout, is_number
from shmfast.formats.table import Table, read_table
from shmfast.recording import Column, Recording

# Lines searched for the start of the table.
_HEAD = 500

_TIME_NAME = re.compile(
    r"((elapsed|unix|epoch|rel|relative|utc)[ _]?)?"
    r"(t|time([ _]?stamp)?|date[ _]?time|sec(ond)?s?|elapsed|epoch|zeit|temps|tiempo|tempo|x_value)"
    r"([ _]*(?P<unit>[\[(/].*|s|sec|seconds|[mun\u00b5]s|min|utc))?",
    re.I,
)
_COUNTER_NAME = re.compile(
    r"index|idx|record|row|#|(sample|packet)?[ _]?(counter|number|no\.?)|sample", re.I
)
_SECONDS = {"ms": 1e-3, "us": 1e-6, "\u00b5s": 1e-6, "ns": 1e-9, "min": 60.0}


def read(path: Path) -> Recording:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(file, _HEAD))
        layout = find_layout(head)
        names = layout.names or [""] * len(layout.numeric)
        # Only the first column may be a bare T: further along, that is a temperature.
        times = [
            c
            for c, n in enumerate(names)
            if _TIME_NAME.fullmatch(n) and (c == 0 or n[1:2].isalpha())
        ]
        counters = [c for c, name in enumerate(names) if _COUNTER_NAME.fullmatch(name)]
        table = read_table(chain(head, file), layout, {0, *times, *counters})

    if 0 not in times + counters and _is_ramp(table.numbers.get(0)):
        (counters if all(text.isdigit() for text in table.texts[0] if text) else times).append(0)
    # A trailing separator makes a column with neither a name nor a value.
    unused = [c for c, values in table.numbers.items() if not names[c] and np.isnan(values).all()]
    unused = [c for c in unused if layout.names or c == len(names) - 1]
    channels = [c for c in table.numbers if c not in times + counters + unused]
    if not channels:
        raise ValueError("it has no column of samples")
    others = sorted(table.texts.keys() - channels - set(unused))

    rows = _kept_rows(table, has_clock=bool(others))
    texts = {c: [table.texts[c][row] for row in rows] for c in others}
    data = np.stack([table.numbers[c][rows] for c in channels], axis=1)
    clock, columns = _clock(table, layout, texts, rows, times, counters)
    positions = clock.positions(table.lines[rows]) if clock else np.arange(len(rows))
    if clock and positions[-1] >= len(rows):
        data = _spread(data, positions, np.nan)
        texts = {
            c: _spread(np.array(text, object), positions, "").tolist() for c, text in texts.items()
        }
        texts = {c: text for c, text in texts.items() if c not in columns[1:]}
        texts[columns[0]] = clock.text(positions)
    if layout.decimal == ",":
        texts = {
            c: [t.replace(",", ".") if is_number(t) else t for t in ts] for c, ts in texts.items()
        }

    return Recording(
        data,
        rate=clock and clock.rate(len(data)),
        channels=layout.names and [names[c] or f"column {c + 1}" for c in channels],
        units=layout.units and [layout.units[c].strip("[]()") for c in channels],
        start=clock and clock.start(),
        other_columns=[
            Column(names[c], layout.units[c] if layout.units else "", ts) for c, ts in texts.items()
        ],
    )


def _is_ramp(values: npt.NDArray[np.float64] | None) -> bool:
    """Whether a column rises in nearly equal steps, as no vibration does."""
    steps = np.diff(values[np.isfinite(values)]) if values is not None else np.empty(0)
    return len(steps) >= 8 and bool(steps.min() > 0 and np.median(steps) < 1.5 * steps.min())


def _kept_rows(table: Table, has_clock: bool) -> npt.NDArray[np.intp]:
    """With no clock to say otherwise, a row of empty cells between samples is a lost sample."""
    filled = np.flatnonzero(~table.is_empty)
    if has_clock or filled[-1] == len(filled) - 1:
        return filled
    if len(table.numbers) == 1:
        line = table.lines[table.is_empty.argmax()]
        raise ValueError(f"line {line} is blank; write NaN if a sample is lost there, or delete it")
    return np.arange(filled[-1] + 1)


def _clock(
    table: Table,
    layout: Layout,
    texts: dict[int, list[str]],
    rows: npt.NDArray[np.intp],
    times: Sequence[int],
    counters: Sequence[int],
) -> tuple[Clock | None, list[int]]:
    """What orders the rows, and the columns that it comes from."""
    stamps = [c for c, text in texts.items() if is_stamp(text[0])]
    if with_hours := [c for c in stamps if ":" in texts[c][0]]:
        dates = [c for c in stamps if is_stamp(f"{texts[c][0]} {texts[with_hours[0]][0]}")]
        columns = dates[:1] + with_hours[:1]
        cells = [" ".join(parts) for parts in zip(*(texts[c] for c in columns), strict=True)]
        return stamped_clock(cells, table.lines[rows]), columns
    for column in [*times, *counters]:
        ticks = table.numbers.get(column, np.full(len(table.lines), np.nan))[rows]
        if column in times and not np.isnan(ticks).all():
            return Clock(ticks, _seconds_per_tick(layout, column, ticks)), [column]
        if (np.diff(ticks) > 0).all():  # a counter that wraps says nothing sure
            return Clock(ticks, None), [column]
    return None, []


def _seconds_per_tick(layout: Layout, column: int, ticks: npt.NDArray[np.float64]) -> float:
    label = " ".join(labels[column] for labels in (layout.names, layout.units) if labels)
    for word in re.findall(r"[^\W_]+", label.lower()):
        if word in _SECONDS:
            return _SECONDS[word]
    first = ticks[0]
    if 25569 < first < 80000 and ticks[-1] - first < 1e-4 * len(ticks):
        return 86400.0  # a spreadsheet's days since 1900; as seconds, this would be over 10 kHz
    # Unix time is about 2e9 s, so its size shows a finer unit.
    return 1e-9 if first > 1e17 else 1e-6 if first > 1e14 else 1e-3 if first > 1e11 else 1.0


def _spread(rows: np.ndarray, positions: npt.NDArray[np.int64], blank: object) -> np.ndarray:
    result = np.full((positions[-1] + 1, *rows.shape[1:]), blank, rows.dtype)
    result[positions] = rows
    return result
