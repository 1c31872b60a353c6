"""A line's cells, and which of them are numbers or mark a lost sample."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator

LOST = frozenset(
    {"", "-", "na", "n/a", "#n/a", "null", "none", "nan", "-nan", "inf", "-inf", "+inf"}
    | {"infinity", "-infinity", "#div/0!", "#num!", "#value!"}
)

MARKER_HINT = "; if it marks a lost sample, declare it with --missing"

_NUMBER = re.compile(r"[-+\u2212]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+\u2212]?\d+)?")
# Numbers as accounts show them, such as (0.5), 0.5- and 1,234.5. They are refused, but never taken
# for names or notes.
_ACCOUNTING = r"\(\d+[.,]\d+\)|\d+[.,]\d+[-%]|[-+]?\d{1,3}(?:[.,' \u00a0\u202f]\d{3})+[.,]\d+"
looks_like_number = re.compile(f"{_NUMBER.pattern}|{_ACCOUNTING}").fullmatch
INTEGER = re.compile(r"[-+]?\d+")

Row = tuple[int, list[str]]  # the line's number, and its cells


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_plain(text: str) -> bool:
    """Whether it has no quote, and no white space but its line breaks."""
    return text.isascii() and not any(mark in text for mark in '" \t\r\v\f\x1c\x1d\x1e\x1f')


def split_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield first_line - 1 + reader.line_num, cells
    except csv.Error as error:
        line = first_line - 1 + reader.line_num
        raise ValueError(f"line {line} is not a row of a table ({error})") from None


def cells_of(line: str, separator: str, number: int = 1) -> list[str]:
    if '"' not in line:  # csv is slower, and limits the length of a cell
        return line.split() if separator == " " else list(map(str.strip, line.split(separator)))
    return list(map(str.strip, next(split_rows([line], separator, number))[1]))
