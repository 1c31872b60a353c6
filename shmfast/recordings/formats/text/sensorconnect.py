"""MicroStrain SensorConnect's CSV export: sections of settings, and a table after DATA_START."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.formats.text.layout import find_layout
from shmfast.recordings.formats.text.rows import head_of, read_table
from shmfast.recordings.formats.text.words import split_rows
from shmfast.recordings.tables.columns import recording_of
from shmfast.recordings.tables.merging import assemble

_FLAG = ":valid"


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    text = decoded(file)
    head = head_of(text, 2000)  # a line for each channel of each node
    marks = [n for n, line in enumerate(head) if re.match(r"\W*DATA_START", line, re.I)]
    if not marks:
        raise ValueError("this SensorConnect file has no DATA_START")
    layout = find_layout(["\n"] * (marks[0] + 1) + head[marks[0] + 1 :], reading.lost_words)
    if not layout.names:
        raise ValueError("this SensorConnect file has no row of names after DATA_START")
    above = [
        [cell.strip() for cell in row] for _, row in split_rows(head[: marks[0]], layout.separator)
    ]
    settings = {row[0].lower(): row for row in above if row[1:]}

    def setting(name: str, title: str | None = None) -> str:
        """The cell after a name, or the one under a title of the list of channels."""
        row, titles = settings.get(name.lower(), []), settings.get("channel", [])
        place = 1 if title is None else titles.index(title) if title in titles else len(row)
        return "".join(row[place : place + 1])

    table, is_empty = read_table(head, text, layout)
    names = list(table.names or ())
    table = table.keeping(np.flatnonzero(~is_empty))._replace(
        units=[setting(name, "UnitSymbol") for name in names],
        utc=setting("TimeZone").upper() == "UTC",
    )
    if order := {"m": "mdy", "d": "dmy"}.get(setting("DateTimeFormat")[:1].lower()):
        reading = replace(reading, dates=reading.dates or order)  # type: ignore[arg-type]

    # Each node and rate has its own rows, and leaves the others' cells empty.
    groups: dict[tuple[str, str], list[int]] = {}
    for column in table.numeric:
        if (name := names[column]) and not name.lower().endswith(_FLAG):
            key = name.rpartition(":")[0], setting(name, "SampleRate")
            groups.setdefault(key, []).append(column)
    flags = {
        names[c].lower().removesuffix(_FLAG): c for c in table.numeric if _FLAG in names[c].lower()
    }
    traces = []
    wanted = [g for g in groups.values() if reading.wants([names[c] for c in g])]
    for columns in wanted or groups.values():
        own = table.having(columns)
        is_own = ~np.isnan(own.values).all(axis=1)
        for n, column in enumerate(columns):
            if (flag := flags.get(names[column].lower())) is not None:
                own.values[table.numbers(flag) == 0, n] = np.nan
        if len(groups) > 1 and is_own.any():
            own = own.keeping(np.flatnonzero(is_own))
        traces.append(recording_of(own, reading))
    yield assemble(traces, reading)
