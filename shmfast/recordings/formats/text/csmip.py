"""The California Strong Motion Instrumentation Program's V2 files: their accelerations."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.formats.text.wrapped import samples_in
from shmfast.recordings.tables.clock import rate_of
from shmfast.recordings.tables.merging import assemble

_BLOCK = re.compile(
    r"(?P<count>\d+) +points of accel data equally spaced at +(?P<period>\d*\.\d+) *sec"
    r"(?P<rest>.*)\n(?P<lines>(?:[-+\d. E]*(?:\n|\Z))*)",
    re.I,
)


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    channels = re.split(r"(?i)corrected accelerogram", decoded(file).read())[1:]
    traces = [_trace(text, n) for n, text in enumerate(channels, 1) if _BLOCK.search(text)]
    if not traces:
        raise ValueError("this CSMIP file has no block of corrected, evenly spaced accelerations")
    yield assemble(traces, reading) if traces[1:] else replace(traces[0], channels=None)


def _trace(text: str, place: int) -> Contents:
    block = _BLOCK.search(text)
    assert block
    unit = re.search(r"(?i)(?:\bin|units:) +([\w/]+)", block["rest"])
    number = re.search(r"(?i)\bchan +(\d+)", text[:100])
    # Large values fill their columns, and then nothing parts them.
    layout = re.search(r"(?i)\(\d+[fe](\d+)\.", block["rest"])
    cells = re.findall(rf".{{1,{layout[1] if layout else 10}}}", block["lines"])
    return Contents(
        samples_in(
            " ".join(cells) + block["lines"][-1:].strip("-+.0123456789E"), int(block["count"])
        ),
        rate_of(block["period"]),
        [f"chan {number[1] if number else place}"],
        [unit[1].lower()] if unit else None,
    )
