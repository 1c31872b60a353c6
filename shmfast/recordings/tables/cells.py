"""Columns of text, held as Arrow arrays.

Arrays cross between NumPy and Arrow as buffers: pyarrow's own conversions import pandas where it is
installed, which takes longer than reading most files.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

# An array of large_string, with no nulls. NumPy's numbers or times may stand in for it until
# `of_texts` is called, since most are never needed as text.
Cells = Any
TEXT = pa.large_string()
_CHECKED = 1 << 15  # values at a time


def of_texts(texts: Sequence[str] | Cells) -> Cells:
    if isinstance(texts, pa.Array):
        return texts
    if isinstance(texts, np.ndarray) and texts.dtype.kind in "fiuM":
        return of_values(texts)
    encoded = [text.encode(errors="replace") for text in texts]
    return of_bytes(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


def of_bytes(text: Any, offsets: npt.NDArray[np.integer]) -> Cells:
    buffers = [None, pa.py_buffer(offsets.astype(np.int64)), pa.py_buffer(text)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def of_values(values: npt.NDArray[Any]) -> Cells:
    """Numbers with every digit, or times in ISO 8601 with as many decimals as they need."""
    return printer(values)(slice(None))


def printer(column: Sequence[str] | Cells) -> Callable[[slice], Cells]:
    """Gives any rows of a column as `of_texts` would, so that it need never all be text."""
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "fiuM":
        return of_texts(column).__getitem__
    if column.dtype.kind == "M":
        if np.isnat(column).any():
            return printer(np.where(np.isnat(column), "", column.astype(str)).tolist())
        units = ("M8[s]", "M8[ms]", "M8[us]")
        unit = next((unit for unit in units if holds(unit, column)), "M8[ns]")
        return lambda rows: pc.binary_replace_slice(
            to_arrow(column[rows].astype(unit)).cast(TEXT), 10, 11, "T"
        )
    is_whole = column.dtype.kind == "f" and (np.abs(column) < 2**63).all() and holds("i8", column)
    return lambda rows: to_arrow(column[rows].astype("i8" if is_whole else column.dtype)).cast(TEXT)


def holds(dtype: str, values: npt.NDArray[Any]) -> bool:
    """Whether they stay the same in that type."""
    parts = (values[top : top + _CHECKED] for top in range(0, len(values), _CHECKED))
    return all((part.astype(dtype) == part).all() for part in parts)


def give_back_memory() -> None:
    """Arrow keeps what it has freed, and NumPy cannot use that."""
    pa.default_memory_pool().release_unused()


def to_arrow(values: npt.NDArray[Any]) -> Any:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    raw = np.packbits(values, bitorder="little") if values.dtype == bool else values.view(np.uint8)
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(raw)])


def to_numpy(array: Any) -> npt.NDArray[Any]:
    """An Arrow array of numbers or booleans, with no nulls."""
    if array.type == pa.bool_():
        return to_numpy(array.cast(pa.uint8())).view(bool)
    kind = np.dtype("float32" if array.type == pa.float32() else str(array.type))
    return np.frombuffer(array.buffers()[1], kind, len(array), array.offset * kind.itemsize)


def scalar(text: str) -> Any:
    return of_texts([text])[0]


def joined(columns: Sequence[Cells], separator: str) -> Cells:
    """Each row's cells as one."""
    return pc.binary_join_element_wise(*columns, scalar(separator)) if columns[1:] else columns[0]


def taken(cells: Cells, rows: npt.NDArray[np.integer]) -> Cells:
    return cells[rows] if isinstance(cells, np.ndarray) else cells.take(to_arrow(rows))


def spread(cells: Cells, positions: npt.NDArray[np.int64], size: int) -> Cells:
    """`size` cells, with these at `positions` and blanks between."""
    rows = np.full(size, len(cells))
    rows[positions] = np.arange(len(cells))
    return taken(pa.concat_arrays([of_texts(cells), of_texts([""])]), rows)


def lengths(cells: Cells) -> npt.NDArray[np.int64]:
    return to_numpy(pc.binary_length(cells))


def all_bytes(cells: Cells) -> memoryview:
    """The cells' text, end to end."""
    offsets = _offsets(cells)
    return memoryview(cells.buffers()[2] or b"")[offsets[0] : offsets[-1]]


def first_bytes(cells: Cells) -> npt.NDArray[np.uint8]:
    """The first byte of each cell that has one."""
    offsets = _offsets(cells)
    return np.frombuffer(all_bytes(cells), np.uint8)[offsets[:-1][lengths(cells) > 0] - offsets[0]]


def _offsets(cells: Cells) -> npt.NDArray[np.int64]:
    return np.frombuffer(cells.buffers()[1], np.int64, len(cells) + 1, 8 * cells.offset)
