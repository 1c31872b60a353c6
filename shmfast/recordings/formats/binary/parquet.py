"""Parquet: a column for each channel, with its unit in the column's metadata."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shmfast.base import progress
from shmfast.recordings.contents import Column, Contents
from shmfast.recordings.formats.libraries import path_of, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.variables import parsed_start, stored_start
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.arrow import note, table_of_arrow, values_of
from shmfast.recordings.tables.columns import recording_of
from shmfast.recordings.tables.merging import check_fits
from shmfast.recordings.tables.stamps import as_text, columns_with_time, is_dated
from shmfast.recordings.tables.table import Table, side_by_side, with_unnamed_clocks

_FILLED = "filled:"
_GROUP_VALUES, _FEWEST_ROWS = 1 << 21, 1 << 13  # of a row group
_TURNED_VALUES = 1 << 15


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with refusing_damage("Parquet file"):
        opened = pq.ParquetFile(path_of(file) or file, buffer_size=1 << 16, pre_buffer=False)
        rows, schema = opened.metadata.num_rows, opened.schema_arrow
        check_fits(8 * rows * opened.metadata.num_columns)
        own = json.loads((schema.metadata or {}).get(b"shmfast", b"null"))
    if not rows:
        raise ValueError("it has no rows")

    def batches() -> Iterator[Any]:
        done = 0
        with refusing_damage("Parquet file"), opened:
            for batch in opened.iter_batches(_rows_at_a_time(len(schema))):
                yield pa.Table.from_batches([batch])
                progress.advance(done := done + len(batch), rows)
            if done != rows:
                raise ValueError(f"it has {done:,} of its {rows:,} rows")

    # A program that cuts rows or columns may pass our metadata on unchanged.
    if isinstance(own, dict) and own.get("shape") == [rows, len(schema)]:
        recording = _own_recording(batches(), schema, own)
    else:
        recording = _any_recording(batches(), rows, reading)
    cells.give_back_memory()
    yield recording


def write(recording: Contents, path: Path) -> None:
    fields: dict[str, Any] = {}

    def add(name: str, kind: Any, **notes: str) -> None:
        while name in fields:
            name += "_"
        fields[name] = pa.field(name, kind, metadata=notes)

    names, others = recording.names(), []
    for column in columns_with_time(recording):
        others.append(_typed(column, recording.utc))
        name = column.name + "_" * (column.name in names)
        add(name, others[-1].type, unit=column.unit, role=column.role)
    floats = np.promote_types(recording.data.dtype, "f4")
    for name, unit in zip(names, recording.units or [""] * len(names), strict=True):
        add(name, pa.from_numpy_dtype(floats), unit=unit, role="channel")
    for name in () if recording.filled is None else names:
        add(_FILLED + name, pa.bool_(), role="filled")
    own = {
        "shape": [len(recording.data), len(fields)],
        "rate": recording.rate,
        "start": stored_start(recording),
        "named": recording.channels is not None,
    }
    schema = pa.schema(fields.values(), {"shmfast": json.dumps(own)})

    def group(rows: slice) -> Any:
        columns = [*_turned(recording.data[rows], floats)]
        columns += [] if recording.filled is None else [*_turned(recording.filled[rows], bool)]
        arrays = [*(other[rows] for other in others), *map(cells.to_arrow, columns)]
        return pa.Table.from_arrays(arrays, schema=schema)

    # Vibration neither repeats its values nor compresses, so neither is tried on it.
    packed = [name for name, field in fields.items() if note(field, "role") != "channel"]
    packing = dict.fromkeys(fields, "none") | dict.fromkeys(packed, "snappy")
    step = _rows_at_a_time(len(names))
    with pq.ParquetWriter(
        path, schema, use_dictionary=False, compression=packing, write_statistics=packed
    ) as writer:
        for top in progress.each(range(0, len(recording.data), step)):
            writer.write_table(group(slice(top, top + step)))


def _turned(rows: np.ndarray, dtype: Any) -> np.ndarray:
    """As (channels, rows), copied in pieces that stay in the cache."""
    columns, step = np.empty(rows.shape[::-1], dtype), max(_TURNED_VALUES // rows.shape[1], 16)
    for top in range(0, len(rows), step):
        columns[:, top : top + step] = rows[top : top + step].T
    return columns


def _rows_at_a_time(width: int) -> int:
    return max(_GROUP_VALUES // width, _FEWEST_ROWS)


def _any_recording(batches: Iterator[Any], rows: int, reading: ReadOptions) -> Contents:
    def parts_of(batch: Any) -> tuple[Table, list[str], list[Any]]:
        names = batch.column_names
        kept = [n for n, name in enumerate(names) if not name.startswith(_FILLED)]
        table, marks = (
            table_of_arrow(batch.select(kept)),
            [n for n in names if n.startswith(_FILLED)],
        )
        own = [table.values, _filled(batch, marks), *table.ticks.values(), *table.texts.values()]
        return table, marks, own

    first, marks, parts = parts_of(next(batches))
    values, filled, *others = _stacked(chain([parts], (parts_of(b)[2] for b in batches)), rows)
    table = first._replace(
        values=values,
        ticks=dict(zip(first.ticks, others, strict=False)),
        texts=dict(zip(first.texts, others[len(first.ticks) :], strict=True)),
        places=first.places._replace(numbers=np.arange(1, rows + 1)),
    )
    recording = recording_of(with_unnamed_clocks(table), reading)
    wanted = [_FILLED + name for name in recording.names()]
    if len(recording.data) == rows and set(wanted) <= set(marks):
        recording.filled = filled.take([marks.index(name) for name in wanted], axis=1)
    return recording


def _own_recording(batches: Iterator[Any], schema: Any, own: dict[str, Any]) -> Contents:
    def having(*roles: str) -> list[Any]:
        return [field for field in schema if note(field, "role") in roles]

    channels, others = having("channel"), having("time", "counter", "note")
    marks = [field.name for field in having("filled")]

    def parts_of(batch: Any) -> list[Any]:
        with refusing_damage("Parquet file"):
            samples = side_by_side([values_of(batch[field.name]) for field in channels])
            return [samples, _filled(batch, marks), *(values_of(batch[f.name]) for f in others)]

    data, filled, *columns = _stacked(map(parts_of, batches), own["shape"][0])
    units = [note(field, "unit") for field in channels]
    with refusing_damage("Parquet file"):
        start, utc = parsed_start(None if own["start"] is None else np.array([own["start"]]))
        return Contents(
            data,
            own["rate"],
            [field.name for field in channels] if own["named"] else None,
            units if any(units) else None,
            start,
            filled if marks else None,
            [
                Column(field.name, note(field, "unit"), values, note(field, "role"))  # type: ignore[arg-type]
                for field, values in zip(others, columns, strict=True)
            ],
            utc,
        )


def _stacked(batches: Iterator[list[Any]], rows: int) -> list[Any]:
    """The batches' samples, marks and other columns, end to end. The first two are held once."""
    samples, marks, *others = first = next(batches)
    if len(samples) == rows:
        return [*first, *batches]  # asking for more closes the file
    matrices = [np.empty((rows, part.shape[1]), part.dtype) for part in (samples, marks)]
    top, pieces = 0, []
    for samples, marks, *others in chain([first], batches):
        span, top = slice(top, top + len(samples)), top + len(samples)
        matrices[0][span], matrices[1][span] = samples, marks
        pieces.append(others)
    columns = zip(*pieces, strict=True)
    return [*matrices, *(_end_to_end(column) for column in columns)]


def _end_to_end(parts: Sequence[Any]) -> Any:
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts)


def _filled(batch: Any, names: list[str]) -> np.ndarray:
    marks = [np.ma.filled(values_of(batch[name].cast(pa.uint8())), 0) == 1 for name in names]
    return side_by_side(marks) if marks else np.empty((len(batch), 0), bool)


def _typed(column: Column, utc: bool) -> Any:
    """Times and counters as such, for other programs."""
    if is_dated(column) and cells.holds("M8[us]", column.cells):
        times = cells.to_arrow(column.cells.astype("M8[us]", copy=False))
        return times.view(pa.timestamp("us", "UTC" if utc else None))
    text = as_text(column, utc)
    if column.role != "note":
        for kind in (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            try:
                text[:1].cast(kind)
                return text.cast(kind)
            except pa.ArrowInvalid:
                continue
    return text
