"""Writes a recording as plain CSV, with every digit of every sample."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shmfast.formats.layout import is_number
from shmfast.recording import Recording

_CHUNK_VALUES = 1 << 18
_NEEDS_CARE = re.compile(r"""^[=+\-@\t]|[,"\r\n]""")


def _cell(text: str) -> str:
    if not _NEEDS_CARE.search(text):
        return text
    if text[0] in "=+-@\t\r" and not is_number(text):
        text = f"'{text}"  # so that a spreadsheet does not run it as a formula
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[,"\r\n]', text) else text


def _line(texts: Sequence[str]) -> str:
    return ",".join(map(_cell, texts)) + "\n"


def write(recording: Recording, path: Path) -> None:
    import orjson  # prints exact floats some twenty times as fast as repr

    others, step = recording.other_columns, max(1, _CHUNK_VALUES // recording.data.shape[1])
    with path.open("w", encoding="utf-8", newline="") as file:
        if recording.channels:
            file.write(_line([*(column.name for column in others), *recording.channels]))
        if recording.channels and recording.units:
            file.write(_line([*(column.unit for column in others), *recording.units]))
        for start in range(0, len(recording.data), step):
            samples = np.ascontiguousarray(recording.data[start : start + step], np.float64)
            nested = orjson.dumps(samples, option=orjson.OPT_SERIALIZE_NUMPY).decode()
            rows = nested[2:-2].replace("null", "nan").split("],[")
            texts = (map(_cell, column.cells[start : start + step]) for column in others)
            file.write("\n".join(map(",".join, zip(*texts, rows, strict=True))) + "\n")
