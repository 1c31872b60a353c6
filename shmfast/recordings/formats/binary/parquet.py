"""Parquet: a column for each channel, with its unit in the column's metadata."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shmfast.recordings.contents import Column, Contents
from shmfast.recordings.formats.libraries import path_of, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.variables import parsed_start, stored_start
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.arrow import note, table_of_arrow, values_of
from shmfast.recordings.tables.columns import recording_of
from shmfast.recordings.tables.merging import check_fits
from shmfast.recordings.tables.stamps import columns_with_time
from shmfast.recordings.tables.table import side_by_side, with_unnamed_clocks

_FILLED = "filled:"


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with refusing_damage("Parquet file"):
        opened = pq.ParquetFile(path_of(file) or file, memory_map=True, pre_buffer=False)
        check_fits(8 * opened.metadata.num_rows * opened.metadata.num_columns)
        table = opened.read()
        own = json.loads((table.schema.metadata or {}).get(b"shmfast", b"null"))
    if not table.num_rows:
        raise ValueError("it has no rows")
    # A program that cuts rows or columns may pass our metadata on unchanged.
    if isinstance(own, dict) and own.get("shape") == list(table.shape):
        with refusing_damage("Parquet file"):
            recording = _own_recording(table, own)
        yield recording
        return
    plain = table.select(
        [n for n, name in enumerate(table.column_names) if not name.startswith(_FILLED)]
    )
    recording = recording_of(with_unnamed_clocks(table_of_arrow(plain)), reading)
    marks = [_FILLED + name for name in recording.names()]
    if len(recording.data) == table.num_rows and set(marks) <= set(table.column_names):
        recording.filled = _filled(table, marks)
    yield recording


def write(recording: Contents, path: Path) -> None:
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
    others = [field.name for field in fields if note(field, "role") != "channel"]
    packing = dict.fromkeys(table.column_names, "none") | dict.fromkeys(others, "snappy")
    pq.write_table(table, path, use_dictionary=False, compression=packing, write_statistics=others)


def _own_recording(table: Any, own: dict[str, Any]) -> Contents:
    fields = [(field, note(field, "role")) for field in table.schema]

    def having(*roles: str) -> list[Any]:
        return [field for field, role in fields if role in roles]

    channels = having("channel")
    units = [note(field, "unit") for field in channels]
    marks = [field.name for field in having("filled")]
    start, utc = parsed_start(None if own["start"] is None else np.array([own["start"]]))
    others = [
        Column(f.name, note(f, "unit"), values_of(table[f.name]), note(f, "role"))  # type: ignore[arg-type]
        for f in having("time", "counter", "note")
    ]
    return Contents(
        side_by_side([values_of(table[field.name]) for field in channels]),
        own["rate"],
        [field.name for field in channels] if own["named"] else None,
        units if any(units) else None,
        start,
        _filled(table, marks) if marks else None,
        others,
        utc,
    )


def _filled(table: Any, names: list[str]) -> np.ndarray:
    return side_by_side(
        [np.ma.filled(values_of(table[name].cast(pa.uint8())), 0) == 1 for name in names]
    )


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
