"""Reading and writing recordings. The file's extension chooses the format."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from shmfast.files import PathLike, replacing
from shmfast.formats import csv_writer, delimited, npy
from shmfast.metadata import checked_rate
from shmfast.recording import Recording, same_rate

_FORMATS = {".npy": npy, ".csv": delimited, ".tsv": delimited, ".txt": delimited}
_WRITTEN = {".npy": npy, ".csv": csv_writer}


def read(
    path: PathLike, rate: float | None = None, channels: Iterable[str] | None = None
) -> Recording:
    """Read a .npy array of (samples, channels), or a table of text with one channel a column.

    `rate`, in Hz, is for a file with no time column. `channels` picks some by name, or by their
    number from 1 where they have no names.
    """
    rate = checked_rate(rate)
    reader = _format(path, _FORMATS, "reads")
    try:
        recording: Recording = reader.read(Path(path))
        if rate and recording.rate and not same_rate(rate, recording.rate):
            raise ValueError(f"its time column runs at {recording.rate:g} Hz, not {rate:g} Hz")
        recording.rate = rate or recording.rate
        if channels is None:
            return recording
        return recording.select([channels] if isinstance(channels, str) else map(str, channels))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def writer_for(path: PathLike) -> ModuleType:
    return _format(path, _WRITTEN, "writes")


def write(recording: Recording, path: PathLike) -> None:
    """Write a .csv or .npy file, whole or not at all. Reading it back gives the same numbers."""
    writer = writer_for(path)
    with replacing(path) as temporary:
        writer.write(recording, temporary)


def _format(path: PathLike, formats: dict[str, ModuleType], verb: str) -> ModuleType:
    if (suffix := Path(path).suffix.lower()) not in formats:
        raise ValueError(f"{path}: shmfast {verb} only {', '.join(formats)} files")
    return formats[suffix]
