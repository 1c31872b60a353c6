"""Japan's K-NET and KiK-net: 17 lines of header, and then one channel's counts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import BinaryIO

import numpy as np

from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.formats.text.wrapped import samples_in

# The record time is Japan's, and is that of the trigger, 15 s after the first sample.
_AHEAD = timedelta(hours=9, seconds=15)


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    header, _, rest = decoded(file).read().partition("\nMemo.")

    def field(label: str, pattern: str) -> re.Match[str]:
        if not (found := re.search(rf"(?mi)^{re.escape(label)}\s*{pattern}", header)):
            raise ValueError(f"its K-NET header has no readable {label!r}")
        return found

    if not rest:
        raise ValueError("its K-NET header does not end with a line 'Memo.'")
    scale = field("Scale Factor", r"(\d+(?:\.\d+)?) ?\((.+)\) ?/ ?([1-9]\d*)")
    when = field("Record Time", r"\d{4}/\d+/\d+ +\d+:\d+:\d+")[0].split(maxsplit=2)[2]
    yield Contents(
        samples_in(rest.partition("\n")[2]) * float(scale[1]) / float(scale[3]),
        float(field("Sampling Freq(Hz)", r"(\d+(?:\.\d+)?)")[1]),
        [field("Dir.", r"(\S+)")[1]],
        [scale[2]],
        np.datetime64(datetime.strptime(when, "%Y/%m/%d %H:%M:%S") - _AHEAD, "us"),
        utc=True,
    )
