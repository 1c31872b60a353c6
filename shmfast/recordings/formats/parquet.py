"""Parquet: a column for each channel, with its unit in the column's metadata."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shmfast.recordings.formats import cells
from shmfast.recordings.formats.columns import (
    recording_of,
    side_by_side,
    table_of,
    with_unnamed_clocks,
)
from shmfast.recordings.formats.joining import check_fits
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.sources import refusing_damage
from shmfast.recordings.formats.stamps import columns_with_time
from shmfast.recordings.formats.variables import parsed_start, stored_start
from shmfast.recordings.recording import Column, Recording

_FILLED = "filled:"


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Recording]:
    with refusing_damage("Parquet file"):
        opened = pq.ParquetFile(file)
        check_fits(8 * opened.metadata.num_rows * opened.metadata.num_columns)
        table = opened.read(use_threads=False)
        own = json.loads((table.schema.metadata or {}).get(b"shmfast", b"null"))
    if not table.num_rows:
        raise ValueError("it has no rows")
    fields = [field for field in table.schema if not pa.types.is_nested(field.type)]
    if len({field.name for field in fields}) < len(fields):
        raise ValueError("two of its columns have the same name")
    # A program that cuts rows or columns may pass our metadata on unchanged.
    if isinstance(own, dict) and own.get("shape") == list(table.shape):
        with refusing_damage("Parquet file"):
            recording = _own_recording(table, own)
        yield recording
        return
    fields = [field for field in fields if not field.name.startswith(_FILLED)]
    columns = {field.name: _plain(table[field.name]) for field in fields}
    units = [_note(field, "unit") for field in fields]
    plain = with_unnamed_clocks(table_of(columns, units if any(units) else None))
    recording = recording_of(plain, reading)
    marks = [_FILLED + name for name in recording.names()]
    if len(recording.data) == table.num_rows and set(marks) <= set(table.column_names):
        recording.filled = _filled(table, marks)
    yield recording


def write(recording: Recording, path: Path) -> None:
    fields: list[Any] = []
    arrays = []

    def add(name: str, array: Any, **notes: str) -> None:
        while name in [field.name for field in fields]:
            name += "_"
        fields.append(pa.field(name, array.type, metadata=notes))
        arrays.append(array)

    names = recording.names()
    for column in columns_with_time(recording):
        name = column.name + "_" * (column.name in names)
        add(name, _typed(column), unit=column.unit, role=column.role)
    samples = np.ascontiguousarray(recording.data.T, np.promote_types(recording.data.dtype, "f4"))
    for name, unit, values in zip(
        names, recording.units or [""] * len(names), samples, strict=True
    ):
        add(name, cells.to_arrow(values), unit=unit, role="channel")
    if recording.filled is not None:
        for name, filled in zip(names, recording.filled.T, strict=True):
            add(_FILLED + name, cells.to_arrow(filled), role="filled")
    own = {
        "shape": [len(recording.data), len(fields)],
        "rate": recording.rate,
        "start": stored_start(recording),
        "named": recording.channels is not None,
    }
    table = pa.Table.from_arrays(arrays, schema=pa.schema(fields, {"shmfast": json.dumps(own)}))
    # Vibration neither repeats its values nor compresses, so neither is tried on it.
    others = [field.name for field in fields if _note(field, "role") != "channel"]
    packing = dict.fromkeys(table.column_names, "none") | dict.fromkeys(others, "snappy")
    pq.write_table(table, path, use_dictionary=False, compression=packing, write_statistics=others)


def _note(field: Any, key: str) -> str:
    return bytes((field.metadata or {}).get(key.encode(), b"")).decode(errors="replace")


def _own_recording(table: Any, own: dict[str, Any]) -> Recording:
    def having(*roles: str) -> list[Any]:
        return [field for field in table.schema if _note(field, "role") in roles]

    channels = having("channel")
    units = [_note(field, "unit") for field in channels]
    marks = [field.name for field in having("filled")]
    start, utc = parsed_start(None if own["start"] is None else np.array([own["start"]]))
    recording = Recording(
        side_by_side([_plain(table[field.name]) for field in channels]),
        own["rate"],
        [field.name for field in channels] if own["named"] else None,
        units if any(units) else None,
        start,
        _filled(table, marks) if marks else None,
        utc=utc,
    )
    others = [
        Column(f.name, _note(f, "unit"), _text(table[f.name].combine_chunks()), _note(f, "role"))  # type: ignore[arg-type]
        for f in having("time", "counter", "note")
    ]
    return replace(recording, other_columns=others)


def _filled(table: Any, names: list[str]) -> np.ndarray:
    return side_by_side([_plain(table[name].cast(pa.uint8())) == 1 for name in names])


def _plain(column: Any) -> Any:
    """Numbers as a NumPy array, with NaN for null, and anything else as text."""
    array, kind = (
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks(),
        column.type,
    )
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return _plain(column.cast(pa.int64())) / per_second
    if pa.types.is_integer(kind) and not array.null_count:
        return cells.to_numpy(array)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        array = array if kind == pa.float32() else array.cast(pa.float64(), safe=False)
        lost = cells.to_arrow(np.array([np.nan], np.float32)).cast(array.type)[0]
        return cells.to_numpy(pc.coalesce(array, lost) if array.null_count else array)
    return _text(array)


def _text(array: Any) -> Any:
    if pa.types.is_timestamp(array.type) and array.type.tz:
        return cells.joined(
            [_text(array.cast(pa.timestamp(array.type.unit))), cells.scalar("Z")], ""
        )
    return pc.coalesce(array.cast(cells.TEXT), cells.scalar(""))


def _typed(column: Column) -> Any:
    """Times and counters as such, for other programs."""
    text = cells.of_texts(column.cells)
    if column.role != "note":
        for kind in (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            try:
                text[:1].cast(kind)
                return text.cast(kind)
            except pa.ArrowInvalid:
                continue
    return text
