"""miniSEED, through pymseed. Versions 2 and 3 are read, and 2, which ObsPy reads, is written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.libraries import on_disk, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.variables import parsed_start, variables_of
from shmfast.recordings.samples import runs
from shmfast.recordings.tables.clock import simplest
from shmfast.recordings.tables.merging import assemble, lost_rows
from shmfast.recordings.tables.seed import seed_ids, start_nanoseconds

with needs_extra("formats", "miniSEED"):
    import pymseed

_STORABLE = r"[A-Za-z\d]{0,2}\.[A-Za-z\d-]{0,5}\.[A-Za-z\d]{0,2}\.[A-Za-z\d]{3}"
_LARGEST_COMPRESSED = 2**28  # Steim-2 holds differences of 30 bits


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with refusing_damage("miniSEED file"), on_disk(file) as path:
        traces = [
            Contents(
                segment.np_datasamples.copy(),  # the library frees its own
                simplest(segment.samprate, 1e-7),
                [".".join(pymseed.sourceid2nslc(trace.sourceid))],
                start=np.datetime64((segment.starttime + 500) // 1000, "us"),
                utc=True,
            )
            for content in _unpacked(path)
            for trace in content
            for segment in trace
            if segment.sampletype != "t" and segment.samprate > 0 and segment.numsamples
        ]
    yield assemble(traces, reading, may_overlap=True)


def write(recording: Contents, path: Path) -> None:
    """A lost stretch is a gap between records."""
    start = start_nanoseconds(recording)
    assert recording.rate
    if np.isnan(recording.data).all():
        raise ValueError("every sample is lost, and miniSEED holds only measured ones")
    with path.open("wb") as file:
        for seed_id, column in zip(seed_ids(recording, _STORABLE), recording.data.T, strict=True):
            is_known = ~np.isnan(column)
            values, encoding = _narrowest(np.where(is_known, column, 0))
            source, content = pymseed.nslc2sourceid(*seed_id.split(".")), pymseed.MS3TraceList()
            for first, stop in zip(*runs(is_known), strict=True):
                when = start + round(int(first) / recording.rate * 1e9)
                content.add_data(
                    source, values[first:stop], values.dtype.char, recording.rate, starttime=when
                )
            # A gap ends a record, so short stretches need short ones.
            is_broken = is_known.sum() < 1000 * len(runs(is_known)[0])
            size = 256 if is_broken else 4096
            file.writelines(
                content.generate(max_record_length=size, encoding=encoding, format_version=2)
            )


def drops_labels(recording: Contents) -> bool:
    """Whether the file alone would not read back as this recording."""
    lost = np.isnan(recording.data)
    return bool(
        seed_ids(recording, _STORABLE) != list(recording.names())
        or recording.units
        or not recording.utc
        or lost[[0, -1]].all(axis=1).any()
        or lost.all(axis=0).any()
    )


def write_mask(recording: Contents, path: Path) -> None:
    """Which samples were filled, and all else that miniSEED has no room for."""
    stored = variables_of(replace(recording, other_columns=(), axis=0))
    stored |= {
        "shape": np.array(stored.pop("data").shape),
        "ids": np.array(seed_ids(recording, _STORABLE)),
    }
    with path.open("wb") as file:
        np.savez_compressed(file, **stored)  # type: ignore[arg-type]


def with_mask(recording: Contents, path: Path) -> Contents:
    with np.load(path) as archive:
        stored = dict(archive)
    start, utc = parsed_start(stored["start"].ravel() if "start" in stored else None)
    whole = Contents(
        lost_rows(int(stored["shape"][0]), int(stored["shape"][1]), recording.data.dtype),
        float(stored["rate"]),
        stored.get("channels"),
        stored.get("units"),
        start,
        stored.get("filled"),
        utc=utc,
    )
    first = round((start_nanoseconds(recording) - start_nanoseconds(whole)) / 1e9 * stored["rate"])
    ids = stored["ids"].tolist()
    rows = np.arange(len(whole.data))[max(first, 0) :][: len(recording.data)]
    if first < 0 or len(rows) < len(recording.data) or not set(recording.names()) <= set(ids):
        raise ValueError("it is of another file")
    whole.data[first : first + len(rows), list(map(ids.index, recording.names()))] = recording.data
    return whole


def _unpacked(path: str) -> list[Any]:
    """Lists of traces. Blank records and the headers of a full SEED volume are passed over."""
    lists = pymseed.MS3TraceList
    try:
        return [lists.from_file(path, unpack_data=True, skip_not_data=True)]
    except pymseed.MiniSEEDError:  # a trace cannot hold both integers and floats
        content = Path(path).read_bytes()
        encodings: dict[int, list[bytes]] = {}
        for trace in lists.from_file(path, record_list=True, skip_not_data=True):
            for entry in (entry for segment in trace for entry in segment.recordlist or ()):
                record = content[entry.fileoffset : entry.fileoffset + entry.record.reclen]
                encodings.setdefault(entry.record.encoding, []).append(record)
        return [lists.from_buffer(b"".join(own), unpack_data=True) for own in encodings.values()]


def _narrowest(values: np.ndarray) -> tuple[np.ndarray, Any]:
    """The smallest encoding that changes no sample."""
    if np.abs(values).max() < _LARGEST_COMPRESSED and not (values % 1).any():
        return values.astype(np.int32), pymseed.DataEncoding.STEIM2
    with np.errstate(over="ignore"):
        if ((singles := values.astype(np.float32)) == values).all():
            return singles, pymseed.DataEncoding.FLOAT32
    return values.astype(np.float64), pymseed.DataEncoding.FLOAT64
