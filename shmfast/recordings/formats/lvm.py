"""LabVIEW's measurement text, whose headers state its layout, units, rate and start."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import BinaryIO

import numpy as np

from shmfast.recordings.formats.clock import simplest
from shmfast.recordings.formats.columns import recording_of
from shmfast.recordings.formats.joining import assemble
from shmfast.recordings.formats.layout import LOST, Layout
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.rows import read_table
from shmfast.recordings.recording import Recording, same_rate

_END = "***End_of_Header***"
Header = dict[str, list[str]]


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Recording]:
    text = _with_tabs(io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace").read())
    decimal = "," if re.search(r"(?m)^Decimal_Separator\t,", text.partition(_END)[0]) else "."
    # A file has one segment, or one for each time that LabVIEW wrote to it.
    opening, *segments = re.split(r"\n(?=(?:Notes\t.*\n)?Channels\t)", text)
    if not segments:
        raise ValueError("this LabVIEW file has no segment header; save it with one")

    pieces: list[Recording] = []
    line, origin = opening.count("\n") + 2, None
    for segment in segments:
        labels = re.search(r"(?m)^X_Value.*\n", segment)
        if labels and segment[labels.end() :].strip():
            above = segment[: labels.end()].splitlines()
            header = {
                key: values for key, *values in (map(str.strip, row.split("\t")) for row in above)
            }
            layout = _layout(header, decimal, line + len(above), reading)
            start, offset = _start(header)
            # X0 counts on exactly, where it is kept; the time of day jitters.
            if origin is None or not offset:
                origin = start - offset
            for piece in _pieces(segment[labels.end() :], header, layout, reading):
                pieces.append(replace(piece, start=origin + offset))
        line += segment.count("\n") + 1
    yield assemble(pieces, reading)


def _with_tabs(text: str) -> str:
    """A spreadsheet saves the file with quotes and a separator that its header does not state."""
    found = re.search(r'(?m)^"?Separator"?(?:([,;])|\WComma)', text.partition(_END)[0])
    separator = (found[1] or ",") if found else "\t"
    if '"' in text and (found or text.startswith('"')):
        return re.sub(rf'"([^"\n]*)"|{separator}', lambda m: "\t" if m[1] is None else m[1], text)
    return text.replace(separator, "\t")


def _layout(header: Header, decimal: str, line: int, reading: ReadOptions) -> Layout:
    names = ["X_Value", *header["X_Value"]]
    while names[-1] in ("", "Comment"):
        names.pop()
    units = ["s", *header.get("Y_Unit_Label", []), *[""] * len(names)][: len(names)]
    lost = LOST | reading.lost_words
    return Layout("\t", decimal, line, [True] * len(names), names, units, lost, True)


def _start(header: Header) -> tuple[np.datetime64, np.timedelta64]:
    """The segment's time of day, and its first X value."""
    try:
        date, time = header["Date"][0].replace("/", "-"), header["Time"][0].replace(",", ".")
        first_x = float(header["X0"][0].replace(",", "."))
        return np.datetime64(f"{date}T{time[:15]}", "us"), np.timedelta64(
            round(first_x * 1e6), "us"
        )
    except (LookupError, ValueError, OverflowError):
        raise ValueError("a segment's header has no readable Date, Time and X0") from None


def _pieces(rows: str, header: Header, layout: Layout, reading: ReadOptions) -> Iterator[Recording]:
    table, is_empty = read_table(rows.rstrip("\n") + "\n", io.StringIO(), layout)
    table = table.keeping(np.flatnonzero(~is_empty))
    rates = [_rate(header, column) for column in table.numeric]
    if all(same_rate(rates[0], rate) for rate in rates) and np.isfinite(table.ticks[0]).all():
        whole = recording_of(table, reading)
        yield replace(whole, rate=whole.rate or rates[0], other_columns=())
        return
    for values, column, rate in zip(table.values.T, table.numeric, rates, strict=True):
        name, unit = table.label(column)
        # A slower channel's column ends sooner.
        values = values[: round(len(values) * rate / max(rates))] if rate < max(rates) else values
        if len(values):
            yield Recording(values, rate, [name], [unit])


def _rate(header: Header, column: int) -> float:
    try:
        period = Decimal(header["Delta_X"][column - 1].replace(",", "."))
        last_digit = 10.0 ** int(period.as_tuple().exponent)
        return simplest(float(1 / period), min(last_digit / 2 / float(period), 0.005))
    except (LookupError, ValueError, ArithmeticError, StopIteration):
        raise ValueError(f"its header has no readable Delta_X for column {column + 1}") from None
