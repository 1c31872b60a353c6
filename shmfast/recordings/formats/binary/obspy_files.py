"""SAC and the other seismic formats that ObsPy reads, where it is installed."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from typing import BinaryIO

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.libraries import on_disk, quietly, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with needs_extra("obspy", "this is no format that shmfast reads by itself; a seismic one"):
        import obspy

        from shmfast.recordings.notebooks.obspy_objects import from_obspy
    # ObsPy before 1.5 unpickles a file that begins so, which would run any code in it.
    if b"obspy.core.stream" in file.read(1024):
        raise ValueError("it is a pickle, which shmfast never loads; save it as miniSEED")
    file.seek(0)
    with (
        refusing_damage("recording in a format that shmfast or ObsPy reads"),
        quietly(),
        on_disk(file) as path,
    ):
        try:
            stream = obspy.read(glob.escape(path), check_compression=False)
        except TypeError:
            raise ValueError("see shmfast repair --help for the formats") from None
    yield from_obspy(stream, reading)
