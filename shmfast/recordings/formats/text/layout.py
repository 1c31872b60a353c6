"""Finds the table in a text file from its first lines: separator, decimal mark and header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress, dropwhile, filterfalse, islice, takewhile
from typing import NamedTuple

from shmfast.recordings.formats.text.header import (
    found_labels,
    given_labels,
    is_numbered_header,
)
from shmfast.recordings.formats.text.words import (
    INTEGER,
    LOST,
    Row,
    cells_of,
    is_number,
    is_plain,
    looks_like_number,
)
from shmfast.recordings.tables.stamps import is_stamp

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_NOTE_NAME = re.compile(r"(comment|note|remark|event|marker|label|flag|message)s?|status", re.I)
_SEPARATORS = ("\t", ";", "|", ",", " ")
_JUDGED_ROWS = 50


class Layout(NamedTuple):
    separator: str
    decimal: str
    first_line: int  # of data, counted from 1
    numeric: list[bool]  # for each column
    names: list[str] | None
    units: list[str] | None
    lost: frozenset[str] = LOST  # the cells that mark a lost sample, in lower case
    has_comments: bool = False  # whether a row may have more cells, which are passed over
    blank: frozenset[int] = frozenset()  # the columns with nothing at all in the first rows


def find_layout(
    lines: Sequence[str], lost_words: frozenset[str], header_row: int | None = None
) -> Layout:
    """`header_row` is the line of the names, if that is known, or 0 if there are none."""
    if header_row:
        if not "".join(lines[header_row - 1 : header_row]).strip():
            raise ValueError(f"line {header_row} is empty, so it cannot hold the names")
        lines = [*["\n"] * (header_row - 1), *lines[header_row - 1 :]]
    separator = separator_of(lines, lost_words)
    rows = _filled_rows(lines, 0, separator, lost_words)
    width = _width(rows)
    if separator == " ":
        rows = _with_whole_names(rows, width)
    header = [(line, cells + [""] * width) for line, cells in rows[: bool(header_row)]]
    rows = rows[len(header) :]
    is_whole = [len(cells) >= width for _, cells in rows]
    if not all(is_whole):
        rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]

    judged = _last_run(rows)
    kinds = [_kind([cells[column] for cells in judged]) for column in range(width)]
    first = next(
        (n for n, (_, cells) in enumerate(rows) if is_whole[n] and _is_data(cells, kinds)), None
    )
    if first is None or not any(
        is_number(cell) or cell.lower() == "nan" for _, cells in rows[first:] for cell in cells
    ):
        raise ValueError(f"there is no table of numbers in it, up to line {len(lines)}")
    numeric = [kind == "number" for kind in kinds]
    if header_row is not None:
        names, units = given_labels(header, rows[:first], width)
    else:
        names, units = found_labels(rows[:first], rows[first:], numeric, separator)
        if names is None and is_numbered_header(rows[first:], numeric):
            names, first = rows[first][1][:width], first + 1
    for column, name in enumerate(names or ()):
        if _NOTE_NAME.fullmatch(name) and not any(is_number(r[column]) for _, r in rows[first:]):
            numeric[column] = False
    columns = list(zip(*[cells for _, cells in rows[first:]], strict=False))[:width]
    blank = frozenset(c for c, cells in enumerate(columns) if not any(cells))
    decimal, lost = _decimal_mark([*chain(*compress(columns, numeric))]), LOST | lost_words
    return Layout(separator, decimal, rows[first][0], numeric, names, units, lost, blank=blank)


def separator_of(lines: Sequence[str], lost_words: frozenset[str]) -> str:
    # The last lines show the separator; only the one that is chosen splits them all.
    last = [n for n, line in enumerate(lines) if line.strip(" ,;|\t\n")][-_JUDGED_ROWS:]
    top = last[0] if last else 0
    # Those that are not there all read alike.
    text = "".join(lines[top:])
    absent = [mark for mark in _SEPARATORS if not _may_part(text, mark)]
    tried = [mark for mark in _SEPARATORS if mark not in absent[1:]]
    readings = {mark: _filled_rows(lines, top, mark, lost_words) for mark in tried}
    scores = {separator: _share_of_data(rows) for separator, rows in readings.items()}
    for mark in absent[1:]:
        readings[mark], scores[mark] = readings[absent[0]], scores[absent[0]]
    separator = max(_SEPARATORS, key=scores.__getitem__)
    if separator == " " and scores["\t"] > 0.95 * scores[" "]:
        return "\t"  # spaces only did better by finding numbers inside the names
    is_tie = separator != "," and scores[separator] == scores[","]
    if is_tie and _width(readings[separator]) < _width(readings[","]):
        return _settle_commas(_filled_rows(lines, 0, ",", lost_words), separator)
    return separator


def _may_part(text: str, separator: str) -> bool:
    """Any white space parts cells as a space does."""
    return separator in text or (separator == " " and not is_plain(text))


def _filled_rows(lines: Sequence[str], top: int, separator: str, lost: frozenset[str]) -> list[Row]:
    if is_plain("".join(lines[top:]).replace(separator, "")) and separator != " ":
        rows = [line.rstrip("\n").split(separator) for line in lines[top:]]
    else:  # line by line, so that a stray quote under a wrong separator cannot swallow the rest
        rows = [cells_of(line, separator, n) for n, line in enumerate(lines[top:], top + 1)]
    if lost:
        rows = [["nan" if cell.lower() in lost else cell for cell in cells] for cells in rows]
    return list(compress(enumerate(rows, top + 1), map(any, rows)))


def _with_whole_names(rows: list[Row], width: int) -> list[Row]:
    """Between spaces, the words of a header do not always fall one to a column."""
    run = _last_run(rows)
    is_dated = bool(run) and width > 2 and is_stamp(" ".join(run[0][:2]))
    result = []
    for line, cells in rows:
        if not any(looks_like_number(cell) or is_stamp(cell) for cell in cells[-2:]):
            cells = cells[1:] if cells[0] in ("#", "%") and cells[1:] else cells
            if len(cells) != width:  # a unit in brackets belongs to the name before it
                cells = re.sub(r"\0(?=[\[(])", " ", "\0".join(cells)).split("\0")
            if is_dated and len(cells) == width - 1:
                cells = [cells[0], "", *cells[1:]]
        result.append((line, cells))
    return result


def _share_of_data(rows: Sequence[Row]) -> float:
    cells = [c for _, row in rows[-_JUDGED_ROWS:] for c in row if c.lower() not in LOST]
    if not any(map(is_number, cells)):  # a blackout may fill all the lines that are judged
        return 0.5 * any(cell.lower() == "nan" for _, row in rows[-1:] for cell in row)
    # In a short file the header would outweigh the rows.
    cells = [cell for cell in cells if not cell[0].isalpha()]
    others = filterfalse(looks_like_number, cells)
    return (len(cells) - sum(not is_stamp(cell) for cell in others)) / len(cells)


def _width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, _last_run(rows)))
    # The last row may have been cut short, so it loses a tie.
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _settle_commas(by_comma: Sequence[Row], other: str) -> str:
    """Rows such as 1,5 are one number or two. Only a header of two names settles it."""
    line, cells = by_comma[-1]
    if len(cells) > 2 or any(len(row) == 2 and not any(map(is_number, row)) for _, row in by_comma):
        return ","
    if any(row[-1].startswith("0") and len(row[-1]) > 1 for _, row in by_comma):
        return other  # no whole number is written 05
    raise ValueError(
        f"line {line}: {','.join(cells)!r} could be two channels or a decimal comma; "
        "put two names above it, or use decimal points"
    )


def _last_run(rows: Sequence[Row]) -> list[list[str]]:
    """The last rows that could be data, from the end up. A header ends the run."""

    def could_be_data(row: Row) -> bool:
        cells = row[1]
        return (
            any(map(looks_like_number, reversed(cells)))
            or any(map(is_stamp, cells))
            or all(cell.lower() in LOST for cell in cells)
        )

    from_end = dropwhile(lambda row: not could_be_data(row), reversed(rows))
    return [cells for _, cells in islice(takewhile(could_be_data, from_end), _JUDGED_ROWS)]


def _kind(cells: Sequence[str]) -> str:
    cells = [cell for cell in cells if cell.lower() not in LOST]
    numbers = list(filter(looks_like_number, cells))
    # Words among measurements are markers or mistakes; they must not turn a channel into notes.
    if 2 * len(numbers) >= len(cells) or not all(map(INTEGER.fullmatch, numbers)):
        return "number"
    return "stamp" if 2 * sum(map(is_stamp, cells)) >= len(cells) else "text"


def _is_data(cells: Sequence[str], kinds: Sequence[str]) -> bool:
    fits = (
        is_stamp(cell) if kind == "stamp" else looks_like_number(cell) or cell.lower() in LOST
        for cell, kind in zip(cells, kinds, strict=False)
        if kind != "text"
    )
    # A row of dashes above the data is one of units.
    says_something = any(
        c.strip("-") for c, kind in zip(cells, kinds, strict=False) if kind != "text"
    )
    return says_something and all(fits)


def _decimal_mark(numbers: Sequence[str]) -> str:
    text = "".join(numbers)
    if text.count(",") <= text.count("."):
        return "."
    with_comma = [cell for cell in numbers if "," in cell]
    if all(map(_GROUPED.fullmatch, with_comma)) and any(
        re.fullmatch(r"-?\d{3}", c) for c in numbers
    ):
        raise ValueError(f"the comma in {with_comma[0]!r} could mark thousands; save without them")
    return ","
