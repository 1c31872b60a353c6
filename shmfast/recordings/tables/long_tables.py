"""Long tables, in which each row belongs to one sensor, and a column says which."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.recordings.tables import cells
from shmfast.recordings.tables.clock import Clock
from shmfast.recordings.tables.stamps import is_stamp
from shmfast.recordings.tables.table import Table

_KEY_NAME = re.compile(
    r"(sensor|channel|chan|ch|node|device|station|variable|signal|tag|axis|component|_?field)"
    r"[ _]?(id|name|no\.?|number)?|id|name",
    re.I,
)

Rows = npt.NDArray[np.intp]


class _Key(NamedTuple):
    column: int
    labels: list[str]
    codes: Rows  # each row's label


def sensors_in(
    table: Table, clock: Clock | None, clock_columns: Sequence[int]
) -> dict[str, tuple[Table, Rows]]:
    """Each sensor's own table, and its rows in this one. Empty if the table is not a long one."""
    steps = np.diff(clock.ticks) if clock and clock.seconds_per_tick else None
    others = [c for c in table.texts if c not in clock_columns and c not in table.ticks]
    units = [c for c in others if table.label(c)[0].lower() in ("unit", "units")]
    columns = sorted({*others, *table.numeric} - {*units})
    named = [c for c in columns if _KEY_NAME.fullmatch(table.label(c)[0])]
    # Numbers under another name are sensors only where the rows come in bursts.
    has_bursts = (
        steps is not None and len(steps) > 0 and np.mean(steps < 0.75 * steps.mean()) > 0.45
    )
    unnamed = [c for c in columns if c in others or (c == table.numeric[0] and has_bursts)]
    keys = [key for c in named if (key := _key(table, c, 2))]
    if not any(_is_in_turn(key) or _is_mixed(key, table, steps) for key in keys):
        keys = [key for c in unnamed if (key := _key(table, c, 4)) and _is_in_turn(key)][:1]
        if not keys or "" in keys[0].labels:
            return {}

    codes = np.zeros(len(table.values), np.intp)
    for key in keys:
        if "" in key.labels:
            table.places.refuse_first(key.codes == key.labels.index(""), "names no sensor")
        codes = codes * len(key.labels) + key.codes
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    # A sensor's number that never changes is no channel either.
    constant = [c for c in named if c in table.numeric and not np.ptp(table.numbers(c))]
    dropped = [*constant, *(key.column for key in keys)]
    samples = table.having([c for c in table.numeric if c not in dropped])._replace(texts={})
    sensors = {}
    for rows in sorted(groups, key=lambda rows: rows[0]):
        own = samples.keeping(rows)
        if units:
            own = own._replace(
                units=[table.texts[units[0]][rows[0]].as_py()] * len(own.names or ())
            )
        sensors[".".join(key.labels[key.codes[rows[0]]] for key in keys)] = own, rows
    return sensors


def _key(table: Table, column: int, fewest_rows: int) -> _Key | None:
    """A column as labels, if it has several that each come often enough."""
    if column in table.texts:
        text = cells.of_texts(table.texts[column])
    else:
        numbers = table.numbers(column)
        if (numbers != np.floor(numbers)).any():
            return None
        text = cells.of_values(numbers)
    coded = text.dictionary_encode()
    if not 2 <= len(coded.dictionary) <= len(text) / fewest_rows or is_stamp(text[0].as_py()):
        return None
    return _Key(column, coded.dictionary.to_pylist(), cells.to_numpy(coded.indices).astype(np.intp))


def _is_in_turn(key: _Key) -> bool:
    """Whether each label is mostly followed by one particular other."""
    before, after, count = key.codes[:-1], key.codes[1:], len(key.labels)
    _, pairs = np.unique((before * count + after)[before != after], return_counts=True)
    return bool(np.sort(pairs)[-count:].sum() > 0.7 * len(before))


def _is_mixed(key: _Key, table: Table, steps: npt.NDArray[np.float64] | None) -> bool:
    """Whether the labels share their times, as opposed to one run following another."""
    changes = np.diff(key.codes) != 0
    if key.column in table.texts and changes.mean() > 0.3:
        return True
    return steps is not None and bool(np.mean(steps[changes] <= 0) > 0.3)
