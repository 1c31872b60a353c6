"""Reading and writing recordings."""

from __future__ import annotations

import importlib
from contextlib import ExitStack
from pathlib import Path

from shmfast.base.files import PathLike, replacing
from shmfast.recordings.recording import Recording

WRITERS = {".csv": "csv_writer", ".npy": "npy", ".npz": "npz", ".parquet": "parquet", ".mat": "mat"}


def writer_for(path: PathLike) -> str:
    """The name of the module that writes such a file."""
    if (suffix := Path(path).suffix.lower()) not in WRITERS:
        raise ValueError(f"{path}: shmfast writes only {', '.join(WRITERS)} files")
    return f"{__name__}.{WRITERS[suffix]}"


def written_paths(path: PathLike) -> list[Path]:
    """The files that `write` may replace: this one, and the mask of a .csv or .npy file."""
    from shmfast.recordings.formats.sources import mask_path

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
