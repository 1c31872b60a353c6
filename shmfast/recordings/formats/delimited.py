"""CSV and other delimited text: one channel a column, beside any times, counters and notes."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import numpy.typing as npt

from shmfast.recordings.formats.columns import recording_of, with_unnamed_clocks
from shmfast.recordings.formats.layout import find_layout
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.rows import LONGEST_LINE, read_table
from shmfast.recordings.formats.table import Table
from shmfast.recordings.formats.variables import is_wide, oriented
from shmfast.recordings.recording import Recording

# Lines searched for the start of the table.
_HEAD = 500

_RATE_LINE = re.compile(
    r"""\W*(sampl(e|ing)[ _]?(rate|freq(uency)?)|fs|rate(?=.*hz))[ _]*(?P<before>\W?k?hz\W?)?"""
    r"""[\s:=,;"]+(?P<value>\d+([.,]\d+)?(e[-+]?\d+)?)[\s,;"]*(?P<after>k?hz|sps)?[\s,;"]*""",
    re.I,
)


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Recording]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
    head = [line for _ in range(_HEAD) if (line := text.readline(LONGEST_LINE))]
    layout = find_layout(head, reading.lost_words)
    table, is_empty = read_table("".join(head[layout.first_line - 1 :]), text, layout)
    table = _without_unused_columns(table)
    if not (table.names or table.texts) and (reading.axis or is_wide(table.values)):
        yield Recording(oriented(table.values[~is_empty], reading.axis))
        return
    table = with_unnamed_clocks(table)
    recording = recording_of(table.keeping(_kept_rows(table, is_empty)), reading)
    if not recording.rate and not reading.rate:
        recording.rate = _stated_rate(head[: layout.first_line - 1])
        recording.start = 0.0 if recording.rate else recording.start
    yield recording


def _without_unused_columns(table: Table) -> Table:
    """A trailing separator makes a column with neither a name nor a value."""
    last = max([*table.numeric, *table.texts])
    used = [
        n
        for n, column in enumerate(table.numeric)
        if table.label(column)[0]
        or not (table.names or column == last)
        or not np.isnan(table.values[:, n]).all()
    ]
    if len(used) == len(table.numeric):
        return table
    numeric = [table.numeric[n] for n in used]
    return table._replace(values=table.values.take(used, axis=1), numeric=numeric)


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
