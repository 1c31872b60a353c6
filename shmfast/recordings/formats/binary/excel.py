"""Excel's and OpenDocument's workbooks, through calamine. A sheet is read as its CSV would be."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any, BinaryIO

import orjson

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents, listed
from shmfast.recordings.formats.libraries import quietly, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.delimited import counting, recording_in
from shmfast.recordings.formats.text.words import is_number

_HEAD_ROWS = 600


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with needs_extra("formats", "reading a workbook"):
        import python_calamine
    with refusing_damage("workbook"), quietly():
        book = python_calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        asked = [n for n in names if n == reading.array or fnmatchcase(n, reading.array or "*")]
        sheets = {name: book.get_sheet_by_name(name) for name in asked}
    if not asked:
        raise ValueError(f"it has no sheet {reading.array!r}, only {listed(names)}")
    if not reading.array:
        # Beside a recording, a sheet of words or a short one holds its notes.
        sheets = {n: s for n, s in sheets.items() if len(sheets) == 1 or _has_numbers(s)}
        longest = max((sheet.height for sheet in sheets.values()), default=0)
        sheets = {n: s for n, s in sheets.items() if s.height >= min(128, longest / 5)}
        if not sheets:
            raise ValueError("no sheet of it has a table of numbers")
        if len(sheets) > 1:
            raise ValueError(f"it has several sheets; pick with --array: {listed(list(sheets))}")
    for sheet in sheets.values():
        with refusing_damage("workbook"), quietly():
            rows = sheet.to_python()
        lines = ["\n" * (sheet.start or (0, 0))[0], *map(_line, rows[:_HEAD_ROWS])]
        lines.append(_lines(rows[_HEAD_ROWS:]))
        with counting("row"):
            yield recording_in(io.StringIO("".join(lines)), reading)


def _has_numbers(sheet: Any) -> bool:
    with quietly():
        rows = sheet.to_python(nrows=_HEAD_ROWS)
    return sum(any(is_number(_cell(value).strip('"')) for value in row) for row in rows) > 1


def _line(row: Sequence[Any]) -> str:
    return "\t".join(map(_cell, row)) + "\n"


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return '"{}"'.format(" ".join(value.split()).replace('"', '""')) if value else ""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # a sheet does not tell 1 from 1.0
    return orjson.dumps(value).decode().strip('"')


def _lines(rows: Sequence[Sequence[Any]]) -> str:
    """The same for many rows, ten times as fast, where no text needs care."""
    if not rows:
        return ""
    text = orjson.dumps(rows, default=timedelta.total_seconds)
    is_plain = text.count(b",") == len(rows) * len(rows[0]) - 1 and b"\\" not in text
    if not is_plain:
        return "".join(map(_line, rows))
    return text[2:-2].replace(b"],[", b"\n").replace(b",", b"\t").replace(b'"', b"").decode() + "\n"
