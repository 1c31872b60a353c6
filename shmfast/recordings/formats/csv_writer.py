"""Writes a recording as plain CSV, with every digit of every sample."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson  # prints exact floats some twenty times as fast as repr

from shmfast.recordings.formats import cells
from shmfast.recordings.formats.cells import Cells
from shmfast.recordings.formats.layout import is_number
from shmfast.recordings.formats.stamps import columns_with_time
from shmfast.recordings.recording import Recording

_CHUNK_VALUES = 1 << 15
_NEEDS_CARE = r"""^[=+\-@\t]|[,"\r\n]"""


def write(recording: Recording, path: Path) -> None:
    others, width = columns_with_time(recording), recording.data.shape[1]
    texts = [_safe(cells.of_texts(column.cells)) for column in others]
    # A named time column needs a row of names, even where the channels have none.
    has_names = recording.channels or any(column.name for column in others)
    with path.open("wb") as file:
        if has_names:
            file.write(_line([*(column.name for column in others), *recording.names()]))
        if has_names and recording.units and any(recording.units):
            file.write(_line([*(column.unit for column in others), *recording.units]))
        step = max(1, _CHUNK_VALUES // width)
        for top in range(0, len(recording.data), step):
            rows = _rows(recording.data[top : top + step])
            if texts:
                rows = cells.joined([*(text[top : top + step] for text in texts), rows], ",")
            file.write(cells.all_bytes(rows))


def write_mask(recording: Recording, path: Path) -> None:
    """The channels' names above a 1 for each filled sample, and a 0 for each other."""
    assert recording.filled is not None
    step = max(1, 32 * _CHUNK_VALUES // recording.data.shape[1])
    with path.open("wb") as file:
        file.write(_line(recording.names()))
        for top in range(0, len(recording.data), step):
            text = np.ascontiguousarray(recording.filled[top : top + step], "<u2")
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
    starts = cells.first_bytes(texts)
    if not any(mark in text for mark in b',"\r\n') and not np.isin(starts, list(b"=+-@\t")).any():
        return texts
    return cells.of_texts([_cell(text) for text in texts.to_pylist()])


def _line(texts: Sequence[str]) -> bytes:
    return (",".join(map(_cell, texts)) + "\n").encode(errors="replace")
