"""A file's columns, before it is known which of them are channels."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.recordings.contents import as_floats, fits_floats
from shmfast.recordings.row_blocks import for_each_block
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.cells import Cells
from shmfast.recordings.tables.clock import Places, Ticks

_TIME_NAME = re.compile(
    r"((elapsed|unix|epoch|rel|relative|utc|gps|sample|serial)[ _]?)?"
    r"(t|time([ _]?(stamp|fine))?|date([ _/]?time|num)?|sec(ond)?s?|elapsed|epoch|millis|micros"
    r"|zeit|temps|tiempo|tempo|x_value)"
    r"([ _]*(?P<unit>[\[(/].*|s|sec|seconds|[mun\u00b5]s|min|utc|elapsed))?",
    re.I,
)
_COUNTER_NAME = re.compile(
    r"index|idx|record|row|#|(sample|packet|frame|scan|seq(uence)?)?[ _]?(counter|number|no\.?)"
    r"|sample|seq|unnamed: 0|__index_level_0__",
    re.I,
)


class Table(NamedTuple):
    """Columns are known by their place, from 0."""

    names: Sequence[str] | None
    units: Sequence[str] | None
    values: npt.NDArray[Any]  # (rows, numeric columns), NaN where lost
    numeric: list[int]  # the columns of `values`
    ticks: dict[int, Ticks]  # the numbers in the columns that are named as times or counters
    texts: dict[int, Cells]  # the columns that are not in `values`
    places: Places
    utc: bool = False  # whether its dates are, if they do not say

    def label(self, column: int) -> tuple[str, str]:
        return self.names[column] if self.names else "", self.units[column] if self.units else ""

    def numbers(self, column: int) -> Ticks:
        if column in self.ticks:
            return self.ticks[column]
        return self.values[:, self.numeric.index(column)].astype(np.float64)

    def having(self, numeric: Sequence[int]) -> Table:
        """With only these of the numeric columns."""
        if list(numeric) == self.numeric:
            return self
        kept = [self.numeric.index(column) for column in numeric]
        return self._replace(values=self.values.take(kept, axis=1), numeric=list(numeric))

    def shortened(self, share: float) -> Table:
        """Beside faster channels, a slower one's column ends after this share of the rows."""
        measured = np.flatnonzero(~np.isnan(self.values).all(axis=1))
        return self.keeping(np.arange(max(1, round(len(self.values) * share), *measured[-1:] + 1)))

    def keeping(self, rows: npt.NDArray[np.intp]) -> Table:
        if len(rows) == len(self.values):
            return self
        return self._replace(
            values=self.values[rows],
            ticks={c: ticks[rows] for c, ticks in self.ticks.items()},
            texts={c: cells.taken(text, rows) for c, text in self.texts.items()},
            places=self.places._replace(numbers=self.places.numbers[rows]),
        )


def role_by_name(name: str, column: int) -> Literal["time", "counter"] | None:
    # Only the first column may be a bare T: further along, that is a temperature.
    if _TIME_NAME.fullmatch(name) and (column == 0 or name[1:2].isalpha() or name == "X_Value"):
        return "time"
    return "counter" if _COUNTER_NAME.fullmatch(name) else None


def table_of(
    columns: Sequence[tuple[str, Any]],
    units: Sequence[str] | None = None,
    utc: bool = False,
    channels: Container[int] = (),
) -> Table:
    """From named arrays of one length: NumPy's numbers or times, or cells of text.

    `channels` are the columns that hold samples, even if they are named like times.
    """
    numeric, ticks, texts = {}, {}, {}
    units = list(units or [""] * len(columns))
    names = [name for name, _ in columns]
    for c, (name, values) in enumerate(columns):
        kind = values.dtype.kind if isinstance(values, np.ndarray) else None
        if kind == "c":
            raise ValueError(f"{name!r} holds complex numbers, and a recording real ones")
        if kind == "m":
            names[c], units[c], kind = "time", "s", "f"
            values = values / np.timedelta64(1, "s")
        if kind in (None, "M"):
            texts[c] = values
        elif kind not in ("f", "i", "u"):
            texts[c] = cells.of_texts(values.astype(str).tolist())
        elif c not in channels and (role_by_name(names[c], c) or _counts_nanoseconds(values)):
            ticks[c] = np.ma.filled(values.astype(np.float64), np.nan)
            texts[c] = ticks[c] if np.ma.is_masked(values) else np.asarray(values)
        else:
            numeric[c] = as_floats(values)
    if not numeric:
        raise ValueError("it has no column of samples")
    matrix = side_by_side(list(numeric.values()))
    places = Places(np.arange(1, len(matrix) + 1), "row")
    stated = units if any(units[c] for c in (*numeric, *ticks)) else None
    return Table(names, stated, matrix, list(numeric), ticks, texts, places, utc)


def with_unnamed_clocks(table: Table) -> Table:
    """Take out of the channels a leading column, or a T, that rises as no vibration does."""
    is_timed = any(role_by_name(table.label(c)[0], c) == "time" for c in table.texts)
    for column in list(table.numeric):
        n, is_t = table.numeric.index(column), table.label(column)[0] in ("t", "T")
        values, exact = table.values[:, n], is_timed or (column > 0 and not is_t)
        if (n == 0 or is_t) and _is_ramp(values[:1000], exact) and _is_ramp(values, exact):
            table = table.having([c for c in table.numeric if c != column])._replace(
                ticks=table.ticks | {column: values.astype(np.float64)},
                texts=table.texts | {column: values.copy()},
            )
    return table


def side_by_side(columns: Sequence[npt.NDArray[Any]]) -> npt.NDArray[Any]:
    matrix = np.empty((len(columns[0]), len(columns)), np.result_type(*columns))

    def fill(rows: slice) -> None:
        # Two copies within the cache are faster than one that strides through memory.
        block = np.concatenate([column[rows] for column in columns])
        matrix[rows] = block.reshape(len(columns), -1).T

    for_each_block(fill, matrix.shape)
    return matrix


def _counts_nanoseconds(values: npt.NDArray[Any]) -> bool:
    """Integers that are too large for samples, and only ever rise."""
    if values.dtype.kind == "f" or fits_floats(values):
        return False
    return bool(values[0] > 1e17 and (values[1:] > values[:-1]).all())


def _is_ramp(values: Ticks, exact: bool) -> bool:
    """Whether a column rises in nearly equal steps; if `exact`, as a counter's whole numbers do."""
    steps = np.diff(values[np.isfinite(values)])
    if len(steps) < 8 or steps.min() <= 0:
        return False
    if exact:
        return not (steps % 1).any() and bool(np.mean(steps == steps.min()) > 0.9)
    return bool(np.median(steps) < 1.6 * steps.min())
