"""Reads the rows of a text table, a block at a time.

Arrow reads a block of regular rows. A block that it cannot read has comments, blank lines or a
mistake, so it is read row by row, which can pass over the first two and name the line of the third.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, TextIO

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from shmfast.base import progress
from shmfast.recordings.formats.text.layout import Layout
from shmfast.recordings.formats.text.words import MARKER_HINT, Row, is_number, split_rows
from shmfast.recordings.row_blocks import in_turn
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.cells import Cells
from shmfast.recordings.tables.clock import Places, Ticks
from shmfast.recordings.tables.table import Table, role_by_name

_BLOCK_CHARACTERS = 1 << 20
LONGEST_LINE = 1 << 20
HEAD_LINES = 500  # searched for the start of the table
# Some loggers begin every row with a byte-order mark, as does each of several joined files.
_MARK = "\ufeff"
# Arrow parses without the GIL. One thread can decode and split text for about this many.
_MOST_THREADS = 6

Ends = npt.NDArray[np.intp]  # where a block's line breaks are


class _Block(NamedTuple):
    lines: npt.NDArray[np.int64]
    values: npt.NDArray[np.float64]
    texts: list[Cells]
    is_empty: npt.NDArray[np.bool_]  # the rows with nothing in any cell


def head_of(text: TextIO, lines: int = HEAD_LINES) -> list[str]:
    return [line.replace(_MARK, "") for _ in range(lines) if (line := text.readline(LONGEST_LINE))]


def read_table(
    head: Sequence[str], rest: TextIO, layout: Layout
) -> tuple[Table, npt.NDArray[np.bool_]]:
    """The table in a file's first lines and the rest, and which of its rows are empty."""
    names = layout.names or [""] * len(layout.numeric)
    clocks = [c for c, name in enumerate(names) if layout.numeric[c] and role_by_name(name, c)]
    numeric = [c for c, is_numeric in enumerate(layout.numeric) if is_numeric and c not in clocks]
    textual = [c for c in range(len(names)) if c not in numeric]
    if not numeric:
        raise ValueError("it has no column of samples")

    def parse(text: str, raw: bytes, ends: Ends, line: int, is_last: bool) -> _Block:
        regular = _regular_block(raw, ends, line, layout, numeric, textual)
        return regular or _irregular_block(text, line, is_last, layout, numeric, textual)

    def jobs() -> Iterator[Callable[[], _Block]]:
        line = layout.first_line
        for text, is_last in _blocks("".join(head[layout.first_line - 1 :]), rest):
            raw = text.encode()
            ends = np.flatnonzero(np.frombuffer(raw, np.uint8) == ord("\n"))
            yield partial(parse, text, raw, ends, line, is_last)
            line += len(ends)

    values, blocks = np.empty((0, len(numeric))), []
    for block in in_turn(jobs(), _MOST_THREADS):
        # It grows in place, so the samples are never held twice.
        top = len(values)
        values.resize((top + len(block.values), len(numeric)), refcheck=False)
        values[top:] = block.values
        trimmed = list(map(pc.ascii_trim_whitespace, block.texts))
        blocks.append((block.lines, block.is_empty, *trimmed))
    line_parts, empty_parts, *text_parts = zip(*blocks, strict=True)
    lines, is_empty = np.concatenate(line_parts), np.concatenate(empty_parts)
    texts = dict(zip(textual, map(pa.concat_arrays, text_parts), strict=True))
    if len(blocks) > 1:
        del blocks, text_parts
        cells.give_back_memory()
    ticks = {column: _ticks(texts[column], lines, layout) for column in clocks}
    if layout.decimal == ",":
        texts |= {column: pc.replace_substring(texts[column], ",", ".") for column in clocks}
    units = [_bare(unit) for unit in layout.units or ()]
    table = Table(
        layout.names, units if any(units) else None, values, numeric, ticks, texts, Places(lines)
    )
    return table, is_empty


def _bare(unit: str) -> str:
    unit = unit[1:-1] if unit[:1] + unit[-1:] in ("[]", "()") else unit
    return unit if unit.strip("-") else ""


def _blocks(head: str, rest: TextIO) -> Iterator[tuple[str, bool]]:
    """Runs of whole lines, and whether each is the last with anything in it."""
    text, size = head, _size_of(rest)
    while True:
        if size:
            progress.advance(rest.buffer.tell(), size)
        more = (rest.read(_BLOCK_CHARACTERS) + rest.readline(LONGEST_LINE)).replace(_MARK, "")
        if not more:
            break
        # A quoted cell may hold a line break.
        is_open = len(text) < 8 * _BLOCK_CHARACTERS and '"' in text and text.count('"') % 2
        is_short = len(text) + len(more) < _BLOCK_CHARACTERS // 4
        if is_open or is_short or not text or (more.isspace() and len(more) < _BLOCK_CHARACTERS):
            text += more
        else:
            yield text, False
            text = more
    yield text if text.endswith("\n") else text + "\n", True


def _size_of(text: TextIO) -> int:
    """The bytes of its file, or 0 if it was made in memory."""
    try:
        return os.fstat(text.fileno()).st_size
    except OSError:
        return 0


def _regular_block(
    raw: bytes,
    ends: Ends,
    line: int,
    layout: Layout,
    numeric: Sequence[int],
    textual: Sequence[int],
) -> _Block | None:
    width = len(layout.numeric)
    if layout.separator == " ":
        raw = _singly_spaced(raw)
    names = [str(c) for c in range(width)]
    types = {name: pa.float64() for name in names} | {names[c]: cells.TEXT for c in textual}
    try:
        table = csv.read_csv(
            pa.BufferReader(raw),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(raw) + 1),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                null_values=_spellings(layout.lost),
                decimal_point=layout.decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != len(ends):
        return None
    (batch,) = table.combine_chunks().to_batches()
    if 0 in textual and pc.any(pc.starts_with(batch[0], "#")).as_py():
        return None
    return _Block(
        line + np.arange(len(ends)),
        batch.select(numeric).to_tensor(null_to_nan=True).to_numpy(),
        [batch[c] for c in textual],
        np.diff(ends, prepend=-1) == width,
    )


@lru_cache(maxsize=4)
def _spellings(lost: frozenset[str]) -> list[str]:
    return [*{spelt for word in lost for spelt in (word, word.upper(), word.title())}, "NaN"]


def _singly_spaced(raw: bytes) -> bytes:
    codes = np.frombuffer(raw, np.uint8)
    surplus = codes == ord(" ")
    surplus[1:] &= codes[:-1] <= ord(" ")
    return codes[~surplus].tobytes().replace(b" \n", b"\n")


def _irregular_block(
    text: str,
    line: int,
    is_last: bool,
    layout: Layout,
    numeric: Sequence[int],
    textual: Sequence[int],
) -> _Block:
    rows = list(_whole_rows(text, line, is_last, layout))
    lines = np.array([line for line, _ in rows], np.int64)
    columns = list(zip(*(row for _, row in rows), strict=True)) or [()] * len(layout.numeric)
    return _Block(
        lines,
        np.stack([_numbers(columns[c], lines, layout) for c in numeric], axis=1),
        [cells.of_texts(columns[c]) for c in textual],
        np.array([not any(row) for _, row in rows], bool),
    )


def _whole_rows(text: str, first_line: int, is_last: bool, layout: Layout) -> Iterator[Row]:
    width = len(layout.numeric)
    # Files that were put end to end repeat their headers.
    headers = [labels for labels in (layout.names, layout.units) if labels and any(labels)]
    short: Row | None = None
    lines = (line + "\n" for line in text[:-1].split("\n"))
    for line, row in split_rows(lines, layout.separator, first_line):
        if not "".join(row).strip():
            if len(row) == width or width == 1:  # a lost sample, or a blank: the caller decides
                yield line, [""] * width
        elif (row[0][:1] == "#" and row[0].lower() not in layout.lost) or row[:width] in headers:
            continue
        elif short and len(row) == 1 < width and not is_number(row[0]):
            continue  # a footer of several lines
        elif short:
            break
        elif "".join(row[width:]).strip() and not layout.has_comments:
            raise ValueError(f"line {line} has {len(row)} cells, and the table {width}")
        elif len(row) >= width:
            yield line, row[:width]
        else:
            short = line, row
    else:
        if short and is_last:
            # A logger that stopped in the middle of a row may have cut its last number short too.
            if len(short[1]) > 1:
                yield short[0], (short[1][:-1] + [""] * width)[:width]
            return
    if short:
        raise ValueError(f"line {short[0]} has {len(short[1])} cells, and the table {width}")


def _ticks(text: Cells, lines: npt.NDArray[np.int64], layout: Layout) -> Ticks:
    if layout.decimal == "," and not pc.any(pc.match_substring(text, ".")).as_py():
        text, layout = pc.replace_substring(text, ",", "."), layout._replace(decimal=".")
    try:
        if layout.decimal == ".":
            return cells.to_numpy(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        pass
    return _numbers(text.to_pylist(), lines, layout)


def _numbers(texts: Sequence[str], lines: npt.NDArray[np.int64], layout: Layout) -> Ticks:
    # Swapping the marks makes a stray point as unreadable as a stray comma is in other files.
    swap = str.maketrans(",.", ".,")
    pointed = texts if layout.decimal == "." else [cell.translate(swap) for cell in texts]
    try:
        return np.array([float(cell or "nan") for cell in pointed])
    except ValueError:
        pass
    values = np.full(len(texts), np.nan)
    for n, cell in enumerate(pointed):
        try:
            if texts[n].strip().lower() not in layout.lost:
                values[n] = float(cell.replace("\u2212", "-"))
        except ValueError:
            hint = f" with the decimal mark {layout.decimal!r}" if "," in cell else MARKER_HINT
            raise ValueError(f"line {lines[n]}: {texts[n][:40]!r} is not a number{hint}") from None
    return values
