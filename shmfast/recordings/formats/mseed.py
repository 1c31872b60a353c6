"""miniSEED, versions 2 and 3, through pymseed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from shmfast.base.errors import needs_extra
from shmfast.recordings.formats.clock import simplest
from shmfast.recordings.formats.joining import assemble
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.sources import refusing_damage
from shmfast.recordings.recording import Recording


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Recording]:
    with needs_extra("formats", "reading miniSEED"):
        import pymseed
    with refusing_damage("miniSEED file"):
        content = pymseed.MS3TraceList.from_buffer(file.read(), unpack_data=True)
        traces = [
            Recording(
                segment.np_datasamples.copy(),  # the library frees its own
                simplest(segment.samprate, 1e-7),
                [".".join(pymseed.sourceid2nslc(trace.sourceid))],
                start=np.datetime64((segment.starttime + 500) // 1000, "us"),
                utc=True,
            )
            for trace in content
            for segment in trace
            if segment.sampletype != "t" and segment.samprate > 0 and segment.numsamples
        ]
    yield assemble(traces, reading)
