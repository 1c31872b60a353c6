"""A file's columns, before it is known which of them are channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.recordings.formats import cells
from shmfast.recordings.formats.cells import Cells
from shmfast.recordings.formats.clock import Places, Ticks


class Table(NamedTuple):
    """Columns are known by their place, from 0."""

    names: Sequence[str] | None
    units: Sequence[str] | None
    values: npt.NDArray[Any]  # (rows, numeric columns), NaN where lost
    numeric: list[int]  # the columns of `values`
    ticks: dict[int, Ticks]  # the numbers in the columns that are named as times or counters
    texts: dict[int, Cells]  # the columns that are not in `values`
    places: Places

    def label(self, column: int) -> tuple[str, str]:
        return self.names[column] if self.names else "", self.units[column] if self.units else ""

    def keeping(self, rows: npt.NDArray[np.intp]) -> Table:
        if len(rows) == len(self.values):
            return self
        return self._replace(
            values=self.values[rows],
            ticks={c: ticks[rows] for c, ticks in self.ticks.items()},
            texts={c: cells.taken(text, rows) for c, text in self.texts.items()},
            places=self.places._replace(numbers=self.places.numbers[rows]),
        )
