"""LabVIEW's measurement text, whose headers state each channel's unit, rate and start."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from shmfast.recordings.contents import Contents, same_rate
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.formats.text.layout import Layout
from shmfast.recordings.formats.text.rows import read_table
from shmfast.recordings.formats.text.words import LOST
from shmfast.recordings.tables.clock import Ticks, rate_of
from shmfast.recordings.tables.columns import at_stated_rate
from shmfast.recordings.tables.merging import assemble
from shmfast.recordings.tables.table import Table
from shmfast.recordings.tables.time_column import SECONDS

_END = "***End_of_Header***"
_X = "X_Value"
Header = dict[str, list[str]]  # each tag's row, so that a channel's cell is in its own column


class _Timing(NamedTuple):
    """What a segment's header says of one channel's times."""

    x_column: int
    seconds_per_x: float
    rate: float
    time: np.datetime64
    first_x: np.timedelta64
    samples: str  # in each write


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    text = _with_tabs(decoded(file).read())
    decimal = "," if re.search(r"(?m)^Decimal_Separator\t,", text.partition(_END)[0]) else "."
    # A file has one segment, or one for each time that LabVIEW wrote to it.
    opening, *segments = re.split(r"\n(?=(?:Notes\t.*\n)?Channels\t)", text)
    if not segments:
        raise ValueError("this LabVIEW file has no segment header; save it with one")

    traces: list[Contents] = []
    line, origin = opening.count("\n") + 2, None
    for segment in segments:
        labels = re.search(rf"(?m)^{_X}.*\n", segment)
        if labels and segment[labels.end() :].strip():
            above = segment[: labels.end()].splitlines()
            header = {row[0]: row for row in ([c.strip() for c in r.split("\t")] for r in above)}
            layout = _layout(header, decimal, line + len(above), reading)
            rows = segment[labels.end() :].rstrip("\n") + "\n"
            table, is_empty = read_table([], io.StringIO(rows), layout)
            table = table.keeping(np.flatnonzero(~is_empty))
            groups = _groups(table, header)
            first = next(iter(groups))
            # X0 counts on exactly, where it is kept; the time of day jitters.
            if origin is None or not first.first_x:
                origin = first.time - first.first_x
            for timing, columns in groups.items():
                lag = (timing.time - first.time) or (timing.first_x - first.first_x)
                trace = _trace(table.having(columns), timing, groups, reading)
                traces.append(replace(trace, start=origin + first.first_x + lag))
        line += segment.count("\n") + 1
    yield assemble(traces, reading)


def _with_tabs(text: str) -> str:
    """A spreadsheet saves the file with quotes and a separator that its header does not state."""
    found = re.search(r'(?m)^"?Separator"?(?:([,;])|\WComma)', text.partition(_END)[0])
    separator = (found[1] or ",") if found else "\t"
    if '"' in text and (found or text.startswith('"')):
        return re.sub(rf'"([^"\n]*)"|{separator}', lambda m: "\t" if m[1] is None else m[1], text)
    return text.replace(separator, "\t")


def _cell(header: Header, tag: str, column: int) -> str:
    return "".join(header.get(tag, [])[column : column + 1])


def _layout(header: Header, decimal: str, line: int, reading: ReadOptions) -> Layout:
    names = list(header[_X])
    while names[-1].lower() in ("", "comment"):
        names.pop()
    units = ["", *(_cell(header, "Y_Unit_Label", column) for column in range(1, len(names)))]
    lost = LOST | reading.lost_words
    return Layout("\t", decimal, line, [True] * len(names), names, units, lost, True)


def _groups(table: Table, header: Header) -> dict[_Timing, list[int]]:
    """The channels that share their times."""
    groups: dict[_Timing, list[int]] = {}
    for column in table.numeric:
        is_unused = (
            _cell(header, "Samples", column) == "0" and np.isnan(table.numbers(column)).all()
        )
        if not is_unused:
            groups.setdefault(_timing(table, header, column), []).append(column)
    if not groups:
        raise ValueError("a segment has no channel of samples")
    return groups


def _timing(table: Table, header: Header, column: int) -> _Timing:
    def cell(tag: str) -> str:
        return _cell(header, tag, column)

    name, unit = table.label(column)[0], cell("X_Unit_Label").lower()
    if cell("X_Dimension").lower() not in ("", "time"):
        raise ValueError(f"{name!r} runs along {cell('X_Dimension')} (its X_Dimension), not time")
    if not (scale := SECONDS.get(unit or "s")):
        raise ValueError(f"the X_Unit_Label of {name!r} is {unit!r}, which is no unit of time")
    try:
        when = f"{cell('Date').replace('/', '-')}T{cell('Time').replace(',', '.')[:15]}"
        return _Timing(
            max(c for c in table.ticks if c < column and table.label(c)[0] == _X),
            scale,
            rate_of(cell("Delta_X"), scale),
            np.datetime64(when, "us"),
            np.timedelta64(round(float(cell("X0").replace(",", ".")) * scale * 1e6), "us"),
            cell("Samples"),
        )
    except (ValueError, OverflowError):
        raise ValueError(f"{name!r} has no readable Date, Time, X0 and Delta_X") from None


def _trace(
    table: Table, timing: _Timing, groups: dict[_Timing, list[int]], reading: ReadOptions
) -> Contents:
    # An X column is that of the channel after it, and of the others only if they keep its pace.
    owner = next(other for other in groups if other.x_column == timing.x_column)
    x = table.ticks[timing.x_column] * timing.seconds_per_x
    if same_rate(owner.rate, timing.rate) and not np.isnan(x[0]) and not _restarts(x, timing):
        rows = np.flatnonzero(~np.isnan(x) | ~np.isnan(table.values).all(axis=1))
        return at_stated_rate(table.keeping(rows), x[rows], timing.rate, reading)
    # A slower channel's column ends sooner, within each write.
    counts = [int(other.samples) for other in groups if other.samples.isdigit()]
    if len(counts) == len(groups) and len(set(counts)) > 1 and int(timing.samples):
        places = np.arange(len(table.values)) % max(counts)
        table = table.keeping(np.flatnonzero(places < int(timing.samples)))
    else:
        table = table.shortened(timing.rate / max(other.rate for other in groups))
    return at_stated_rate(table, None, timing.rate, reading)


def _restarts(x: Ticks, timing: _Timing) -> bool:
    """Whether X starts again at each write, and so says nothing of the time between them."""
    count = int(timing.samples) if timing.samples.isdigit() else 0
    return 0 < count < len(x) and bool((x[count:] == x[:-count]).all())
