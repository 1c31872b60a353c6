"""Reads recordings as a user asks for them: from any format, and then filtered."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from shmfast.base import progress
from shmfast.base.files import PathLike
from shmfast.recordings.formats import inputs
from shmfast.recordings.formats.read_options import ReadOptions, one_or_many
from shmfast.recordings.recording import Recording


def read(
    path: PathLike | Iterable[PathLike],
    rate: float | None = None,
    channels: Iterable[str] | None = None,
    *,
    missing: float | str | Iterable[float | str] = (),
    array: str | None = None,
    axis: int | None = None,
    header_row: int | None = None,
    dates: Literal["dmy", "mdy"] | None = None,
    timezone: str | None = None,
    join: Literal["time", "channels"] | None = None,
    highpass: float | None = None,
    resample: float | None = None,
    keep_flat: bool = False,
) -> Recording:
    """Read a recording: text, a workbook, or a logger's or scientific format.

    Several paths, or a folder, are joined into one recording by time and by channel.

    rate: in Hz, for a file that has none. In a file of mixed rates, it picks the channels.
    channels: picks by name or by a pattern with * and ?; unnamed ones are numbered from 1.
    missing: numbers or words that mark a lost sample, such as -9999.
    array: picks among the arrays of an .npz, MAT, HDF5 or NetCDF file, or a workbook's sheets.
    axis: the axis of an array along which time runs.
    header_row: the line that holds the channels' names, from 1; 0 if none does.
    dates: how to read a date such as 01/02/2024.
    timezone: of times that state none, such as "Europe/Oslo" or "+01:00". They become UTC.
    join: whether files follow one another or lie side by side, where they do not show it.
    highpass: removes what is slower than this many Hz.
    resample: brings the recording to this rate.
    keep_flat: filters runs of zeros, a held value or -9999 as measurements, and not as lost.
    """
    reading = ReadOptions.checked(
        rate=rate,
        channels=channels,
        missing=missing,
        array=array,
        axis=axis,
        header_row=header_row,
        dates=dates,
        timezone=timezone,
        join=join,
        highpass=highpass,
        resample=resample,
        keep_flat=keep_flat,
    )
    recording = read_joined(one_or_many(path), reading)
    for doubt in recording.doubts():
        warnings.warn(doubt, stacklevel=2)
    return recording


@progress.stage("reading")
def read_joined(
    paths: Sequence[PathLike], reading: ReadOptions, reader: inputs.Reader = inputs.read_in_turn
) -> Recording:
    """All the files as one recording."""
    return _filtered(inputs.read_joined(paths, reading, reader), reading)


@progress.stage("reading")
def read_each(paths: Sequence[PathLike], reading: ReadOptions) -> list[Recording]:
    """Recordings that need not follow one another. Files of different sensors are joined."""
    return [_filtered(piece, reading) for piece in inputs.read_each(paths, reading)]


def iter_each(paths: Sequence[PathLike], reading: ReadOptions) -> Iterator[Recording]:
    """Each file's recording, with one in memory at a time."""
    return (_filtered(piece, reading) for piece in inputs.iter_each(paths, reading))


def _filtered(piece: inputs.Input, reading: ReadOptions) -> Recording:
    if not (reading.highpass or reading.resample):
        return piece.recording
    from shmfast.jobs.filters import filtered  # which brings all of repair

    with inputs.naming(piece.source), progress.stage("filtering"):
        return filtered(piece.recording, reading.highpass, reading.resample, reading.keep_flat)
