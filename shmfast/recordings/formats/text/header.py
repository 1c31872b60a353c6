"""Finds the names and the units among the rows above a text table."""

from __future__ import annotations

import re
from collections.abc import Sequence

from shmfast.recordings.formats.text.words import (
    INTEGER,
    LOST,
    MARKER_HINT,
    Row,
    is_number,
)
from shmfast.recordings.tables.stamps import is_stamp
from shmfast.recordings.tables.table import role_by_name

_UNIT = re.compile(
    r"[\[(].*[\])]|[mun\u00b5\u03bc]?[gsv]|gal|sec|counts?|ts|rn|smp|avg|min|max|-*|\w+/s.*"
    r"|k?hz|kn|mm|[km]?pa|volts?|deg ?c?|(micro)?strain"
    r"|\u00b0c?|[u\u00b5\u03bc]m(/m)?|[u\u00b5\u03bc][e\u03b5]|%",
    re.I,
)


def given_labels(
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
    return is_number(cell) and not INTEGER.fullmatch(cell)


def _not_a_number(line: int, cells: Sequence[str]) -> ValueError:
    bad = next((c for c in cells if not is_number(c) and c.lower() not in LOST), cells[0])
    return ValueError(f"line {line}: {bad[:40]!r} is not a number{MARKER_HINT}")


def found_labels(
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
                names, units = given_labels(above[n : n + 1], above[n + 1 :], width)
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


def is_numbered_header(rows: Sequence[Row], numeric: Sequence[bool]) -> bool:
    """Whether the first row holds channel numbers, as pandas writes by default."""

    def integers(cells: Sequence[str]) -> list[int] | None:
        filled = [cell for cell, n in zip(cells, numeric, strict=False) if n and cell]
        return [int(c) for c in filled] if all(map(INTEGER.fullmatch, filled)) else None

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
