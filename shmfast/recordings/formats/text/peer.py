"""PEER's strong-motion records: four lines of header, and then one channel."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import BinaryIO

from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.formats.text.wrapped import samples_in
from shmfast.recordings.tables.clock import rate_of

_PERIOD = r"(\d*\.\d+(?:E[-+]?\d+)?)"
# Newer records name each number, and older ones name both afterwards.
_SIZE = re.compile(
    rf"NPTS *= *(\d+)\W*DT *= *{_PERIOD}.*\n|^ *(\d+) +{_PERIOD} +NPTS, *DT.*\n", re.I | re.M
)


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    text = decoded(file).read()
    if not (size := _SIZE.search(text[:4096])):
        raise ValueError("its PEER header has no readable NPTS and DT")
    count, period = filter(None, size.groups())
    unit = re.search(r"UNITS OF ([\w/^]+)", text[: size.start()], re.I)
    samples = samples_in(text[size.end() :], int(count))
    yield Contents(samples, rate_of(period), units=[unit[1].lower()] if unit else None)
