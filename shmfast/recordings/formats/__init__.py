"""Reading and writing recordings.

`catalog` lists the formats, whose modules are in text/ and binary/. `sources` finds and unpacks
files, and `inputs` reads them.
"""

from __future__ import annotations

from pathlib import Path

from shmfast.base import progress
from shmfast.base.files import PathLike, replacing_together
from shmfast.recordings.formats.catalog import WRITERS as WRITERS
from shmfast.recordings.formats.sources import mask_path
from shmfast.recordings.recording import Recording, as_recording


def written_paths(path: PathLike) -> list[Path]:
    """The files that `write` may replace: this one, and its mask if its format needs one."""
    if (file := Path(path)).suffix.lower() not in WRITERS:
        raise ValueError(f"{path}: shmfast writes only {', '.join(WRITERS)} files")
    return list(filter(None, [file, mask_path(file)]))


@progress.stage("writing")
def write(recording: Recording, path: PathLike) -> None:
    """Write .csv, .npy, .npz, .parquet, .mat, .nc or .mseed, whole or not at all.

    Reading it back gives the same numbers. `recording.filled` is stored too: for .csv, .npy and
    .mseed, in a second file such as fixed.filled-mask.csv.
    """
    recording = as_recording(recording, "write")
    target, *masks = written_paths(path)
    writer = WRITERS[target.suffix.lower()].module
    has_mask = bool(masks) and (recording.filled is not None or _drops_labels(writer, recording))
    with replacing_together([path, *masks * has_mask]) as files:
        writer.write(recording, files[0])
        if has_mask:
            writer.write_mask(recording, files[1])
        elif masks:
            masks[0].unlink(missing_ok=True)  # it told of the file that this one replaces


def _drops_labels(writer: object, recording: Recording) -> bool:
    return hasattr(writer, "drops_labels") and bool(writer.drops_labels(recording))
