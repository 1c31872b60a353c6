"""pandas' DataFrames and Series."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shmfast.recordings.contents import Contents, is_wide
from shmfast.recordings.tables.columns import recording_of
from shmfast.recordings.tables.hints import Hints
from shmfast.recordings.tables.stamps import is_stamp
from shmfast.recordings.tables.table import role_by_name, table_of


def from_pandas(given: Any, hints: Hints) -> Contents:
    frame = given.to_frame() if isinstance(given, pd.Series) else given
    if not len(frame):
        raise ValueError("the DataFrame has no rows")
    levels = [] if isinstance(frame.index, pd.RangeIndex) else range(frame.index.nlevels)
    index = [frame.index.get_level_values(level) for level in levels]
    named = [(_index_name(level), level) for level in index]
    named += [(_name(label), column) for label, column in frame.items()]
    stated = given.attrs.get("units")
    units = [stated.get(name, "") if isinstance(stated, dict) else "" for name, _ in named]
    dated = [column.dtype for _, column in named if column.dtype.kind == "M"]
    table = table_of(
        [(name, _values(name, column)) for name, column in named],
        units,
        utc=bool(dated and getattr(dated[0], "tz", None)),
    )
    found = recording_of(table, hints)
    if found.rate is None and is_wide(found.data):
        raise ValueError("the DataFrame has more columns than rows; if rows are channels, give .T")
    # Columns that pandas numbered by itself have no names.
    is_numbered = list(found.names()) == [str(n) for n in range(found.data.shape[1])]
    is_numbered &= frame.columns.dtype.kind == "i"
    return replace(
        found,
        channels=None if is_numbered else found.channels,
        units=stated if isinstance(stated, str) else found.units,
    )


def to_pandas(recording: Contents) -> Any:
    times, index = recording.times(), None
    if times is not None:
        index = pd.Index(times, name="time")
        index = index.tz_localize("UTC") if recording.utc and times.dtype.kind == "M" else index
    frame = pd.DataFrame(recording.data, index, recording.channels, copy=True)
    if recording.units:
        frame.attrs["units"] = dict(zip(map(str, frame.columns), recording.units, strict=True))
    return frame


def _name(label: object) -> str:
    return ".".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _index_name(index: Any) -> str:
    """A name that tells what an index is: fractions and dates are times, and integers count."""
    name = "" if index.name is None else _name(index.name)
    if role_by_name(name, 0):
        return name
    if index.dtype.kind in "fmM" or is_stamp(str(index[0])):
        return f"time ({name})" if name and index.dtype.kind == "f" else "time"
    return "index" if index.dtype.kind in "iu" and (index.is_unique or not name) else name


def _values(name: str, column: Any) -> np.ndarray:
    column = pd.Series(column)
    kind = column.dtype.kind
    if kind == "M":
        return np.asarray(column.dt.tz_convert(None) if column.dt.tz else column)
    if kind in "iu" and column.hasnans:
        return np.ma.array(column.fillna(0).to_numpy(f"{kind}8"), mask=column.isna().to_numpy())
    if kind in "iufmc":
        return np.asarray(column, getattr(column.dtype, "numpy_dtype", None))
    text = column.astype(object).where(column.notna(), "").astype(str)
    numbers, is_blank = pd.to_numeric(text, errors="coerce"), text.str.strip() == ""
    is_word = numbers.isna() & ~is_blank & (text.str.lower() != "nan")
    if is_word.sum() * 2 > (~is_blank).sum() or (is_blank.all() and column.notna().any()):
        return np.asarray(text, str)
    if is_word.any():
        word = text[is_word].iloc[0]
        raise ValueError(f"column {name!r} has {word[:40]!r} among its numbers; make it NaN")
    return np.asarray(text.where(~is_blank, "nan"), str).astype(np.float64)
