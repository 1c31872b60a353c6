"""CSV and other delimited text: one channel a column, beside any times, counters and notes."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import dropwhile, zip_longest
from typing import BinaryIO, TextIO

import numpy as np
import numpy.typing as npt

from shmfast.recordings.contents import Contents, is_wide
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.csv_writer import with_mask as with_mask
from shmfast.recordings.formats.text.csv_writer import write as write
from shmfast.recordings.formats.text.csv_writer import write_mask as write_mask
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.formats.text.layout import Layout, find_layout, separator_of
from shmfast.recordings.formats.text.rows import HEAD_LINES, LONGEST_LINE, head_of, read_table
from shmfast.recordings.formats.text.words import cells_of, is_number
from shmfast.recordings.formats.text.wrapped import looks_wrapped
from shmfast.recordings.tables.columns import recording_of
from shmfast.recordings.tables.table import Table, with_unnamed_clocks

_BY_ROWS = "give --axis 1 if each row is a channel"
_RATE_LINE = re.compile(
    r"""\W*(sampl(e|ing)[ _]?(rate|freq(uency)?)|fs|rate(?=.*hz))[ _]*(?P<before>\W?k?hz\W?)?"""
    r"""[\s:=,;"]+(?P<value>\d+([.,]\d+)?(e[-+]?\d+)?)[\s,;"]*(?P<after>k?hz|sps)?[\s,;"]*""",
    re.I,
)


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with decoded(file) as text:
        yield recording_in(text, reading)


def recording_in(text: TextIO, reading: ReadOptions) -> Contents:
    if reading.axis != 1:
        return _by_columns(text, reading)
    turned = _turned(text.read().split("\n"), reading)
    with counting("column"):
        recording = _by_columns(turned, reading)
    recording.axis = 1
    return recording


@contextmanager
def counting(word: str) -> Iterator[None]:
    """For text that was made here, whose lines the user knows by another word."""
    try:
        yield
    except ValueError as error:
        raise ValueError(re.sub(r"\bline (?=\d)", f"{word} ", str(error))) from None


def _by_columns(text: TextIO, reading: ReadOptions) -> Contents:
    head = head_of(text, HEAD_LINES + (reading.header_row or 0))
    if any(len(line) >= LONGEST_LINE // (1 if reading.axis == 0 else 8) for line in head):
        raise ValueError(f"its lines are too long for a row to be one sample; {_BY_ROWS}")
    layout = find_layout(head, reading.lost_words, reading.header_row)
    table, is_empty = read_table(head, text, layout)
    used = _without_unused_columns(table, layout)
    has_blank_column = not table.names and used.numeric != table.numeric
    table = with_unnamed_clocks(used)
    recording = recording_of(table.keeping(_kept_rows(table, is_empty)), reading)
    recording.has_blank_column = has_blank_column and not recording.channels
    preamble = head[: layout.first_line - 1]
    is_timed = recording.rate or any(c.role != "note" for c in recording.other_columns)
    if not is_timed and reading.axis is None:
        if not table.names and is_wide(recording.data):
            rows, columns = recording.data.shape
            raise ValueError(
                f"it has {rows} rows of {columns} numbers; {_BY_ROWS}, "
                "or --axis 0 if each is a sample"
            )
        if (layout.separator == " " or not table.names) and looks_wrapped(recording.data, preamble):
            raise ValueError(
                f"it looks like one channel wrapped over {recording.data.shape[1]} columns; "
                "save it with a sample to a row, or give --axis 0 if each column is a channel"
            )
    if not recording.rate and not reading.rate:
        recording.rate = _stated_rate(preamble)
        recording.start = 0.0 if recording.rate else recording.start
    return recording


def _turned(lines: Sequence[str], reading: ReadOptions) -> TextIO:
    """A table with a channel in each row, as text with one in each column."""
    lines = [line for line in lines if line.strip(" ") and line[0] != "#"]
    last = [line for line in lines if line.strip(" ,;|\t")][-5:]
    separator = separator_of([line[:2000].replace('"', "") for line in last], reading.lost_words)
    rows = [row for line in lines if (row := cells_of(line, separator))[1:]]
    longest = max((len(row) for row in rows if any(row)), default=0)
    # What stands above the table is a title.
    table = list(dropwhile(lambda row: sum(map(bool, row)) < min(3, longest / 2), rows))
    if table and (not table[0][0] or is_number(table[0][0])):
        # With no names, a whole row of empty cells may be a dead channel, as such a column is.
        has_title = any(map(any, rows[: len(rows) - len(table)]))
        table = [row for row in (table if has_title else rows) if any(row) or len(row) == longest]
        while len(table) > 1 and not any(table[-1] + table[-2]):
            table.pop()
    else:
        table = list(filter(any, table))
    columns = zip_longest(*table, fillvalue="")
    return io.StringIO("".join("\t".join(column) + "\n" for column in columns))


def _without_unused_columns(table: Table, layout: Layout) -> Table:
    """A trailing separator makes a column with nothing in it, not even a NaN."""
    last = len(layout.numeric) - 1
    unused = [
        column
        for column in layout.blank & set(table.numeric)
        if not table.label(column)[0]
        and (table.names or column == last)
        and np.isnan(table.numbers(column)).all()
    ]
    return table.having([column for column in table.numeric if column not in unused])


def _kept_rows(table: Table, is_empty: npt.NDArray[np.bool_]) -> npt.NDArray[np.intp]:
    """With no clock to say otherwise, a row of empty cells between samples is a lost sample."""
    filled = np.flatnonzero(~is_empty)
    if table.texts or not len(filled) or filled[-1] == len(filled) - 1:
        return filled
    if len(table.numeric) == 1:
        place = table.places.name(int(is_empty.argmax()))
        raise ValueError(f"{place} is blank; write NaN if a sample is lost there, or delete it")
    return np.arange(filled[-1] + 1)


def _stated_rate(preamble: Sequence[str]) -> float | None:
    for found in filter(None, map(_RATE_LINE.fullmatch, preamble)):
        if re.fullmatch(r"[1-9]\d?,\d{3}", found["value"]):
            return None  # 1,024 could be either
        in_kilohertz = "k" in f"{found['before']}{found['after']}".lower()
        return float(found["value"].replace(",", ".")) * (1000 if in_kilohertz else 1) or None
    return None
