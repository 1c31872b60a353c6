"""Finds the table in a text file from its first lines: separator, decimal mark, names and units."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, dropwhile, islice, takewhile
from typing import NamedTuple

from shmfast.recordings.tables.stamps import is_stamp
from shmfast.recordings.tables.table import role_by_name

LOST = frozenset(
    {"", "-", "na", "n/a", "#n/a", "null", "none", "nan", "-nan", "inf", "-inf", "+inf"}
    | {"infinity", "-infinity", "#div/0!", "#num!", "#value!"}
)

MARKER_HINT = "; if it marks a lost sample, declare it with --missing"

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+\u2212]?\d+)?")
# Numbers as accounts show them, such as (0.5), 0.5- and 1,234.5. They are refused, but never taken
# for names or notes.
_ACCOUNTING_NUMBER = re.compile(
    r"\(\d+[.,]\d+\)|\d+[.,]\d+[-%]|[-+]?\d{1,3}([.,' \u00a0\u202f]\d{3})+[.,]\d+"
)
_INTEGER = re.compile(r"[-+]?\d+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_UNIT = re.compile(
    r"[\[(].*[\])]|[mun\u00b5\u03bc]?[gsv]|gal|sec|counts?|ts|rn|smp|avg|min|max|-*|\w+/s.*"
    r"|k?hz|kn|mm|[km]?pa|volts?|deg ?c?|(micro)?strain"
    r"|\u00b0c?|[u\u00b5\u03bc]m(/m)?|[u\u00b5\u03bc][e\u03b5]|%",
    re.I,
)
_NOTE_NAME = re.compile(r"(comment|note|remark|event|marker|label|flag|message)s?|status", re.I)
_SEPARATORS = ("\t", ";", "|", ",", " ")
_JUDGED_ROWS = 50

Row = tuple[int, list[str]]  # the line's number, and its cells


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


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _looks_like_number(cell: str) -> bool:
    return is_number(cell) or _ACCOUNTING_NUMBER.fullmatch(cell) is not None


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
        names, units = _given_labels(header, rows[:first], width)
    else:
        names, units = _labels(rows[:first], rows[first:], numeric, separator)
        if names is None and _is_numbered_header(rows[first:], numeric):
            names, first = rows[first][1][:width], first + 1
    for column, name in enumerate(names or ()):
        if _NOTE_NAME.fullmatch(name) and not any(is_number(r[column]) for _, r in rows[first:]):
            numeric[column] = False
    numbers = [cell for _, cells in rows[first:] for cell in compress(cells, numeric)]
    blank = frozenset(c for c in range(width) if not any(row[c] for _, row in rows[first:]))
    decimal, lost = _decimal_mark(numbers), LOST | lost_words
    return Layout(separator, decimal, rows[first][0], numeric, names, units, lost, blank=blank)


def separator_of(lines: Sequence[str], lost_words: frozenset[str]) -> str:
    # The last lines show the separator; only the one that is chosen splits them all.
    last = [n for n, line in enumerate(lines) if line.strip(" ,;|\t\n")][-_JUDGED_ROWS:]
    top = last[0] if last else 0
    readings = {mark: _filled_rows(lines, top, mark, lost_words) for mark in _SEPARATORS}
    scores = {separator: _share_of_data(rows) for separator, rows in readings.items()}
    separator = max(scores, key=scores.__getitem__)
    if scores[separator] == scores[","] and _width(readings[separator]) < _width(readings[","]):
        return _settle_commas(_filled_rows(lines, 0, ",", lost_words), separator)
    return separator


def cells_of(line: str, separator: str, number: int = 1) -> list[str]:
    if '"' not in line:  # csv is slower, and limits the length of a cell
        return line.split() if separator == " " else list(map(str.strip, line.split(separator)))
    return list(map(str.strip, next(split_rows([line], separator, number))[1]))


def _filled_rows(lines: Sequence[str], top: int, separator: str, lost: frozenset[str]) -> list[Row]:
    rows = []
    # Line by line, so that a stray quote under a wrong separator cannot swallow the rest.
    for n, line in enumerate(lines[top:], top + 1):
        cells = cells_of(line, separator, n)
        if lost:
            cells = ["nan" if cell.lower() in lost else cell for cell in cells]
        if any(cells):
            rows.append((n, cells))
    return rows


def _with_whole_names(rows: list[Row], width: int) -> list[Row]:
    """Between spaces, the words of a header do not always fall one to a column."""
    run = _last_run(rows)
    is_dated = bool(run) and width > 2 and is_stamp(" ".join(run[0][:2]))
    result = []
    for line, cells in rows:
        if not any(_looks_like_number(cell) or is_stamp(cell) for cell in cells[-2:]):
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
    return sum(_looks_like_number(cell) or is_stamp(cell) for cell in cells) / len(cells)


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
        cells = [cell for cell in row[1] if cell.lower() not in LOST]
        return not cells or any(_looks_like_number(cell) or is_stamp(cell) for cell in cells)

    from_end = dropwhile(lambda row: not could_be_data(row), reversed(rows))
    return [cells for _, cells in islice(takewhile(could_be_data, from_end), _JUDGED_ROWS)]


def _kind(cells: Sequence[str]) -> str:
    cells = [cell for cell in cells if cell.lower() not in LOST]
    numbers = list(filter(_looks_like_number, cells))
    # Words among measurements are markers or mistakes; they must not turn a channel into notes.
    if 2 * len(numbers) >= len(cells) or not all(map(_INTEGER.fullmatch, numbers)):
        return "number"
    return "stamp" if 2 * sum(map(is_stamp, cells)) >= len(cells) else "text"


def _is_data(cells: Sequence[str], kinds: Sequence[str]) -> bool:
    fits = (
        is_stamp(cell) if kind == "stamp" else _looks_like_number(cell) or cell.lower() in LOST
        for cell, kind in zip(cells, kinds, strict=False)
        if kind != "text"
    )
    # A row of dashes above the data is one of units.
    says_something = any(
        c.strip("-") for c, kind in zip(cells, kinds, strict=False) if kind != "text"
    )
    return says_something and all(fits)


def _given_labels(
    header: Sequence[Row], below: Sequence[Row], width: int
) -> tuple[list[str] | None, list[str] | None]:
    """The names in a row that is known to hold them, and the row under it that has units."""
    if not header:
        return None, None
    for line, cells in below:
        is_sample = (is_stamp(cells[0]) or is_number(cells[0])) and any(
            map(_is_fraction, cells[1:])
        )
        if is_sample:
            raise _not_a_number(line, cells[1:])
    names = header[0][1][:width]
    rows = [row[:width] for _, row in below if any(cell and _UNIT.fullmatch(cell) for cell in row)]
    units = max(rows, key=lambda row: any(cell[:1] == "[" for cell in row), default=None)
    return [names[0].lstrip("#% "), *names[1:]], units


def _is_fraction(cell: str) -> bool:
    return is_number(cell) and not _INTEGER.fullmatch(cell)


def _not_a_number(line: int, cells: Sequence[str]) -> ValueError:
    bad = next((c for c in cells if not is_number(c) and c.lower() not in LOST), cells[0])
    return ValueError(f"line {line}: {bad[:40]!r} is not a number{MARKER_HINT}")


def _labels(
    above: Sequence[Row], data: Sequence[Row], numeric: Sequence[bool], separator: str
) -> tuple[list[str] | None, list[str] | None]:
    """The columns' names and units."""
    width = len(numeric)
    if (
        len(above) >= 3 and above[0][1][0] == "TOA5"
    ):  # Campbell's: station, names, units, statistics
        labels = [cells[:width] for _, cells in above[1:][-3:]]
        return labels[0], labels[1]
    used = [column for column in range(1, width) if any(cells[column] for _, cells in data)]
    names, units = _header(above, numeric, used)
    # Rows of settings may lie between the names and the samples, but never name the time.
    for n, (_, cells) in reversed(list(enumerate(above))):
        times = [c for c in range(width) if role_by_name(cells[c], c) == "time"]
        if times and all(cells[column] for column in used):
            is_found = names is not None and names[1:] == cells[1:width]
            if len(above) - n > 2 if is_found else names is None or not names[times[0]]:
                names, units = _given_labels(above[n : n + 1], above[n + 1 :], width)
            break
    is_cut = names and any(cells[width:] and cells[1:width] == names[1:] for _, cells in above)
    if is_cut and separator == " ":
        raise ValueError(
            f"its header has more words than its {width} columns; "
            "put quotes around names with spaces, or give --header-row 0"
        )
    return names, units


def _header(
    rows: Sequence[Row], numeric: Sequence[bool], used: Sequence[int]
) -> tuple[list[str] | None, list[str] | None]:
    """The names are the nearest row above the data that is not one of units; titles lie higher."""
    units = None
    for n, (line, cells) in reversed(list(enumerate(rows))):
        cells = [cell.removeprefix("'") for cell in cells[: len(numeric)]]
        own = [cell for cell, is_numeric in zip(cells, numeric, strict=True) if is_numeric]
        if any(map(_is_fraction, own)):
            raise _not_a_number(line, [*own, cells[0]])
        named = [cell for cell in own if cell]
        unit_like = [bool(_UNIT.fullmatch(cell)) for cell in cells if cell]
        below_full_row = n > 0 and all(rows[n - 1][1][column] for column in used)
        if (
            all(unit_like)
            or (any(unit_like) and below_full_row)
            or len(set(named)) == 1 < len(named)
        ):
            units = cells
        elif (
            len(named) > 1
            or all(own)
            or (named and not cells[0])
            or (len(numeric) == 2 and all(cells))
        ):
            cells[0] = cells[0].lstrip("#% ")
            return cells, units
        else:
            break
    # Channels named like units, such as V and G, have no other row of names.
    return (units, None) if units and len(set(units)) == len(units) else (None, None)


def _is_numbered_header(rows: Sequence[Row], numeric: Sequence[bool]) -> bool:
    """Whether the first row holds channel numbers, as pandas writes by default."""

    def integers(cells: Sequence[str]) -> list[int] | None:
        filled = [cell for cell, n in zip(cells, numeric, strict=False) if n and cell]
        return [int(c) for c in filled] if all(map(_INTEGER.fullmatch, filled)) else None

    line, cells = rows[0]
    first = integers(cells)
    if not first or len(first) < 2 or len(rows) < 2 or len(set(first)) < len(first):
        return False
    if sum(integers(cells) is not None for _, cells in rows[1:]) > len(rows) / 10:
        return False
    if first != list(range(first[0], first[0] + len(first))):
        raise ValueError(
            f"line {line} could be a sample or the channels' numbers; "
            f"give --header-row {line} if they are names, or --header-row 0"
        )
    return True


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
