"""Reading and writing recordings."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from shmfast.files import PathLike, replacing
from shmfast.recording import Recording

WRITERS = {".csv": "csv_writer", ".npy": "npy", ".npz": "npz", ".parquet": "parquet", ".mat": "mat"}


def read(
    path: PathLike | Iterable[PathLike],
    rate: float | None = None,
    channels: Iterable[str] | None = None,
    *,
    missing: float | str | Iterable[float | str] = (),
    array: str | None = None,
    axis: int | None = None,
    dates: Literal["dmy", "mdy"] | None = None,
    join: Literal["time", "channels"] | None = None,
    highpass: float | None = None,
    resample: float | None = None,
) -> Recording:
    """Read delimited text, .npy, .npz, Parquet, MAT, TDMS or miniSEED.

    Several paths, or a folder, are joined into one recording by time and by channel.

    rate: in Hz, for a file that has none. In a file of mixed rates, it picks the channels.
    channels: picks by name or by a pattern with * and ?; unnamed ones are numbered from 1.
    missing: numbers or words that mark a lost sample, such as -9999.
    array: picks among the arrays of an .npz or MAT file.
    axis: the axis of an array along which time runs.
    dates: how to read a date such as 01/02/2024.
    join: whether files follow one another or lie side by side, where they do not show it.
    highpass: removes what is slower than this many Hz.
    resample: brings the recording to this rate.
    """
    from shmfast.formats.inputs import read_joined
    from shmfast.formats.reading import Reading, one_or_many

    reading = Reading.checked(
        rate=rate,
        channels=channels,
        missing=missing,
        array=array,
        axis=axis,
        dates=dates,
        join=join,
        highpass=highpass,
        resample=resample,
    )
    return read_joined(one_or_many(path), reading)


def writer_for(path: PathLike) -> str:
    """The name of the module that writes such a file."""
    if (suffix := Path(path).suffix.lower()) not in WRITERS:
        raise ValueError(f"{path}: shmfast writes only {', '.join(WRITERS)} files")
    return f"{__name__}.{WRITERS[suffix]}"


def written_paths(path: PathLike) -> list[Path]:
    """The files that `write` may replace: this one, and the mask of a .csv or .npy file."""
    from shmfast.formats.sources import mask_path

    writer_for(path)
    has_mask = Path(path).suffix.lower() in (".csv", ".npy")
    return [Path(path), *[mask_path(Path(path))] * has_mask]


def write(recording: Recording, path: PathLike) -> None:
    """Write .csv, .npy, .npz, .parquet or .mat, whole or not at all.

    Reading it back gives the same numbers. `recording.filled` is stored too: for .csv and .npy, in
    a second file such as fixed.filled-mask.csv.
    """
    writer = importlib.import_module(writer_for(path))
    _, *masks = written_paths(path)
    with ExitStack() as files:
        writer.write(recording, files.enter_context(replacing(path)))
        for mask in masks:
            if recording.filled is None:
                mask.unlink(missing_ok=True)  # it told of the file that this one replaces
            else:
                writer.write_mask(recording, files.enter_context(replacing(mask)))
