"""Arrow's tables, as Parquet files and Polars hold them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shmfast.recordings.tables import cells
from shmfast.recordings.tables.table import Table, table_of


def table_of_arrow(table: Any) -> Table:
    """Its columns of single values, each with the `unit` in its metadata."""
    fields = [field for field in table.schema if not pa.types.is_nested(field.type)]
    if len({field.name for field in fields}) < len(fields):
        raise ValueError("two of its columns have the same name")
    columns = [(field.name, values_of(table[field.name])) for field in fields]
    return table_of(columns, [note(field, "unit") for field in fields], is_utc(fields))


def is_utc(fields: Sequence[Any]) -> bool:
    zones = [field.type.tz for field in fields if pa.types.is_timestamp(field.type)]
    return bool(zones and zones[0])


def note(field: Any, key: str) -> str:
    return bytes((field.metadata or {}).get(key.encode(), b"")).decode(errors="replace")


def values_of(column: Any) -> Any:
    """Numbers and times as a NumPy array, with NaN or NaT for null, and anything else as text."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return values_of(column.cast(pa.int64())) / per_second
    if pa.types.is_timestamp(kind):
        return _filled(array.view(pa.int64()), np.int64(-(2**63))).view(f"M8[{kind.unit}]")
    if pa.types.is_integer(kind):
        counts = _filled(array, np.int8(0))
        lost = array.null_count and cells.to_numpy(array.is_null())
        return np.ma.array(counts, mask=lost) if array.null_count else counts
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        is_plain = kind in (pa.float32(), pa.float64())
        return _filled(array if is_plain else array.cast(pa.float64()), np.float32("nan"))
    return pc.coalesce(array.cast(cells.TEXT), cells.scalar(""))


def _filled(array: Any, null: np.generic) -> np.ndarray:
    if array.null_count:
        array = pc.coalesce(array, cells.to_arrow(np.array([null])).cast(array.type)[0])
    return cells.to_numpy(array)
