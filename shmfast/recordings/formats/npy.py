"""NumPy's .npy: one array of (samples, channels), with no names and no rate."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.sources import refusing_damage
from shmfast.recordings.formats.variables import oriented
from shmfast.recordings.recording import Recording


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Recording]:
    with refusing_damage(".npy file of numbers"):
        array = np.lib.format.read_array(file, allow_pickle=False)
    if (
        array.dtype.names
        and array.ndim == 1
        and not any(array[n].ndim > 1 for n in array.dtype.names)
    ):
        from shmfast.recordings.formats.columns import recording_of, table_of

        yield recording_of(table_of({name: array[name] for name in array.dtype.names}), reading)
    else:
        yield Recording(oriented(array, reading.axis))


def write(recording: Recording, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, recording.data)


def write_mask(recording: Recording, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, np.asarray(recording.filled))
