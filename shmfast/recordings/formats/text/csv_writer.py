"""Writes a recording as plain CSV, with every digit of every sample."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson  # prints exact floats some twenty times as fast as repr

from shmfast.base import progress
from shmfast.recordings.contents import Column, Contents
from shmfast.recordings.formats.text.words import is_number
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.cells import Cells
from shmfast.recordings.tables.stamps import as_text, columns_with_time, printer

_CHUNK_VALUES = 1 << 15
_NEEDS_CARE = r"""^[=+\-@\t]|[,"\r\n]"""


def write(recording: Contents, path: Path) -> None:
    others, width = columns_with_time(recording), recording.data.shape[1]
    printers = [printer(column, recording.utc) for column in others]
    # A named time column needs a row of names, even where the channels have none.
    has_names = recording.channels or any(column.name for column in others)
    with path.open("wb") as file:
        if recording.axis:
            file.writelines(_by_rows(recording, others, bool(has_names)))
            return
        if has_names:
            file.write(_line([*(column.name for column in others), *recording.names()]))
        if has_names and recording.units and any(recording.units):
            file.write(_line([*(column.unit for column in others), *recording.units]))
        step = max(1, _CHUNK_VALUES // width)
        for top in progress.each(range(0, len(recording.data), step)):
            rows = slice(top, top + step)
            texts = [*(_safe(text(rows)) for text in printers), _rows(recording.data[rows])]
            file.write(cells.all_bytes(cells.joined(texts, ",")))


def _by_rows(recording: Contents, others: Sequence[Column], has_names: bool) -> Iterator[bytes]:
    """A line for each channel, which begins with its name and unit."""
    units = recording.units or [""] * recording.data.shape[1]

    def labels(name: str, unit: str) -> list[str]:
        return [name, unit][: 1 + any(units)] if has_names else []

    for column in others:
        yield _line(
            [*labels(column.name, column.unit), *as_text(column, recording.utc).to_pylist()]
        )
    for name, unit, values in zip(recording.names(), units, recording.data.T, strict=True):
        first = _line([*labels(name, unit), ""])[:-1]
        yield first + bytes(cells.all_bytes(_rows(values[None])))


def with_mask(recording: Contents, path: Path) -> Contents:
    text = path.read_bytes()
    digits = np.frombuffer(text if recording.axis else text.partition(b"\n")[2], np.uint8)
    filled, shape = digits[digits >= ord("0")] == ord("1"), recording.data.shape
    recording.filled = filled.reshape(shape[::-1]).T if recording.axis else filled.reshape(shape)
    return recording


def write_mask(recording: Contents, path: Path) -> None:
    """The channels' names above a 1 for each filled sample, and a 0 for each other."""
    assert recording.filled is not None
    filled = recording.filled.T if recording.axis else recording.filled
    step = max(1, 32 * _CHUNK_VALUES // filled.shape[1])
    with path.open("wb") as file:
        if not recording.axis:
            file.write(_line(recording.names()))
        for top in range(0, len(filled), step):
            text = np.ascontiguousarray(filled[top : top + step], "<u2")
            text += np.frombuffer(b"0,", "<u2")
            text.view(np.uint8)[:, -1] = ord("\n")
            file.write(text.data)


def _rows(samples: np.ndarray) -> Cells:
    """Each row's numbers between commas, with its line break."""
    flat = np.ascontiguousarray(samples, np.float64).ravel()
    text = orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)
    if np.isnan(flat).any():
        text = text.replace(b"null", b"nan")
    codes = np.frombuffer(text, np.uint8)[1:].copy()
    codes[-1] = ord(",")
    ends = np.flatnonzero(codes == ord(","))[samples.shape[1] - 1 :: samples.shape[1]]
    codes[ends] = ord("\n")
    return cells.of_bytes(codes, np.concatenate([[0], ends + 1]))


def _cell(text: str) -> str:
    if not re.search(_NEEDS_CARE, text):
        return text
    if text[0] in "=+-@\t\r" and not is_number(text):
        text = f"'{text}"  # so that a spreadsheet does not run it as a formula
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[,"\r\n]', text) else text


def _safe(texts: Cells) -> Cells:
    text = bytes(cells.all_bytes(texts))
    starts = cells.first_bytes(texts).tobytes()
    if not any(mark in text for mark in b',"\r\n') and not any(m in starts for m in b"=+-@\t"):
        return texts
    return cells.of_texts([_cell(text) for text in texts.to_pylist()])


def _line(texts: Sequence[str]) -> bytes:
    return (",".join(map(_cell, texts)) + "\n").encode(errors="replace")
