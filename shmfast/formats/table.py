"""Reads the cells of a text table into columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.formats.clock import Lines
from shmfast.formats.layout import LOST, Layout, Row, split_rows

# Rows held as Python strings at once: few enough to stay in cache and not wake the collector.
_CHUNK = 256


class Table(NamedTuple):
    lines: Lines  # where each row is in the file
    numbers: dict[int, npt.NDArray[np.float64]]  # by column, NaN where lost
    texts: dict[int, list[str]]
    is_empty: npt.NDArray[np.bool_]  # the rows with nothing in any cell


def read_table(lines: Iterable[str], layout: Layout, keep_text: Iterable[int]) -> Table:
    """Numeric columns become numbers. The others, and those in `keep_text`, are kept as text."""
    numeric = [column for column, is_numeric in enumerate(layout.numeric) if is_numeric]
    texts: dict[int, list[str]] = {c: [] for c, n in enumerate(layout.numeric) if not n}
    texts |= {column: [] for column in keep_text}
    numbers: dict[int, list[npt.NDArray[np.float64]]] = {column: [] for column in numeric}
    places: list[int] = []
    is_empty: list[bool] = []

    rows = _whole_rows(lines, layout)
    while chunk := list(islice(rows, _CHUNK)):
        at, cells = zip(*chunk, strict=True)
        columns = list(zip(*cells, strict=True))
        places += at
        is_empty += [not any(row) for row in cells]
        for column in numeric:
            numbers[column].append(_parse(columns[column], at, layout.decimal))
        for column, text in texts.items():
            text.extend(map(str.strip, columns[column]))
    joined = {column: np.concatenate(parts) for column, parts in numbers.items()}
    return Table(np.array(places), joined, texts, np.array(is_empty))


def _whole_rows(lines: Iterable[str], layout: Layout) -> Iterator[Row]:
    width, skipped = len(layout.numeric), layout.first_line - 1
    short: Row | None = None
    for line, cells in split_rows(islice(lines, skipped, None), layout.separator):
        line += skipped
        if len(cells) == width and not short and cells[0][:1] != "#":
            yield line, cells
        elif not "".join(cells).strip():
            if width == 1:  # a lost sample, or only a blank line: the caller decides
                yield line, [""]
        elif cells[0].startswith("#") and cells[0].lower() not in LOST:
            continue
        elif short:
            raise ValueError(f"line {short[0]} has {len(short[1])} cells, and the table {width}")
        elif "".join(cells[width:]).strip():
            raise ValueError(f"line {line} has {len(cells)} cells, and the table {width}")
        elif len(cells) < width:
            short = line, cells
        else:
            yield line, cells[:width]
    if short and len(short[1]) > 1:
        # A logger that stopped in the middle of a row may have cut its last number short too.
        yield short[0], (short[1][:-1] + [""] * width)[:width]


def _parse(cells: Sequence[str], lines: Sequence[int], decimal: str) -> npt.NDArray[np.float64]:
    # Swapping the marks makes a stray point as unreadable as a stray comma is in other files.
    swap = str.maketrans(",.", ".,")
    pointed = cells if decimal == "." else [cell.translate(swap) for cell in cells]
    try:
        return np.array([float(cell or "nan") for cell in pointed])
    except ValueError:
        pass
    values = np.full(len(cells), np.nan)
    for n, cell in enumerate(pointed):
        try:
            if cell.strip().lower() not in LOST:
                values[n] = float(cell)
        except ValueError:
            mark = f" with the decimal mark {decimal!r}" * ("," in cell)
            raise ValueError(f"line {lines[n]}: {cells[n][:40]!r} is not a number{mark}") from None
    return values
