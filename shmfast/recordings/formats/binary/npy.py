"""NumPy's .npy: one array of (samples, channels), with no names and no rate."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.libraries import refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.variables import laid_out, oriented


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with refusing_damage(".npy file of numbers"):
        array = np.lib.format.read_array(file, allow_pickle=False)
    if (
        array.dtype.names
        and array.ndim == 1
        and not any(array[n].ndim > 1 for n in array.dtype.names)
    ):
        from shmfast.recordings.tables.columns import recording_of
        from shmfast.recordings.tables.table import table_of

        yield recording_of(table_of([(name, array[name]) for name in array.dtype.names]), reading)
    else:
        yield Contents(
            oriented(array, reading.axis), axis=int(array.ndim == 2 and reading.axis == 1)
        )


def write(recording: Contents, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, laid_out(recording, recording.data))


def write_mask(recording: Contents, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, laid_out(recording, recording.filled))


def with_mask(recording: Contents, path: Path) -> Contents:
    filled = np.load(path).astype(bool)
    recording.filled = (filled.T if recording.axis else filled).reshape(recording.data.shape)
    return recording
