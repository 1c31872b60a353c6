"""From a table's columns to a recording: each row in its place, and the skipped ones lost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from shmfast.recordings.contents import Column, Contents
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.cells import Cells
from shmfast.recordings.tables.clock import Clock, Positions, Ticks
from shmfast.recordings.tables.hints import Hints
from shmfast.recordings.tables.long_tables import Rows, sensors_in
from shmfast.recordings.tables.merging import assemble, lost_rows
from shmfast.recordings.tables.split_times import with_times_joined
from shmfast.recordings.tables.stamps import stamp_cells
from shmfast.recordings.tables.table import Table
from shmfast.recordings.tables.time_column import clock_of
from shmfast.recordings.tables.zones import in_utc


def recording_of(table: Table, hints: Hints) -> Contents:
    table = with_times_joined(table)
    if not table.numeric or not len(table.values):
        raise ValueError("it has no column of samples")
    clock, clock_columns = clock_of(table, hints)
    if sensors := sensors_in(table, clock, clock_columns):
        return _widened(sensors, clock, hints)
    return _placed(table, clock, clock_columns, hints)


def at_stated_rate(
    table: Table, seconds: Ticks | None, rate: float | None, hints: Hints
) -> Contents:
    """The channels of a file whose header has the rate. Its times count only where they differ."""
    clock = None if seconds is None else Clock(seconds, 1.0)
    if seconds is not None and rate:
        steps = np.diff(seconds)
        rounding = steps[steps > 0].min() if (steps == 0).any() and (steps > 0).any() else 0
        strays = np.abs(seconds - seconds[0] - np.arange(len(seconds)) / rate).max()
        clock = None if strays < max(0.5 / rate, 1.01 * rounding) else clock
    recording = _placed(table._replace(ticks={}, texts={}), clock, [], hints)
    recording.rate = recording.rate or rate
    return recording


def _placed(
    table: Table, clock: Clock | None, clock_columns: Sequence[int], hints: Hints
) -> Contents:
    data, texts, rate = np.ascontiguousarray(table.values), dict(table.texts), None
    if clock:
        was_utc, clock = clock.utc, in_utc(clock, hints.timezone, table.places)
        if clock.utc and not was_utc:  # the writers make times in UTC from the start and the rate
            texts, clock_columns = {c: t for c, t in texts.items() if c not in clock_columns}, []
        positions, rate = clock.sampling(table.places, hints.rate)
        if (size := int(positions[-1]) + 1) > len(data):
            data = lost_rows(size, data.shape[1], data.dtype)
            data[positions] = table.values
            texts = {
                c: cells.spread(t, positions, size)
                for c, t in texts.items()
                if c not in clock_columns
            }
            for column in clock_columns[:1]:
                texts[column] = _every_time(table.texts[column], clock, positions)

    def role(column: int) -> Literal["time", "counter", "note"]:
        if clock and clock.seconds_per_tick and column in clock_columns:
            return "time"
        return "counter" if column in table.ticks else "note"

    units = table.units and [table.units[c] for c in table.numeric]
    return Contents(
        data,
        rate=rate,
        channels=table.names and [table.names[c] or f"column {c + 1}" for c in table.numeric],
        units=units if units and any(units) else None,
        start=clock and clock.start(),
        other_columns=[Column(*table.label(c), texts[c], role(c)) for c in sorted(texts)],
        utc=bool(clock and clock.utc),
    )


def _widened(sensors: dict[str, tuple[Table, Rows]], clock: Clock | None, hints: Hints) -> Contents:
    """A long table's sensors, side by side."""
    traces: list[Any] = []
    for name, (table, rows) in sensors.items():
        own = clock._replace(ticks=clock.ticks[rows]) if clock and clock.seconds_per_tick else None
        trace = _placed(table, own, [], hints)
        names = [f"{name}.{part}" for part in trace.names()] if table.numeric[1:] else [name]
        start = float(own.ticks[0]) if own and trace.start is None else trace.start
        traces.append(replace(trace, channels=names, start=start))
    if traces[0].start is None:
        if len({len(trace.data) for trace in traces}) > 1:
            raise ValueError(
                "its sensors have different numbers of rows, and no times to align them"
            )
        return assemble(traces, hints)
    # Sensors that are polled in turn lag the first by part of a period, and still share its row.
    earliest, margin = min(trace.start for trace in traces), 0.5 / len(traces)
    second = np.timedelta64(10**6, "us") if isinstance(earliest, np.datetime64) else 1.0
    for trace in traces:
        if trace.rate:
            rounds = np.floor((trace.start - earliest) / second * trace.rate + margin)
            trace.start = earliest + second * (rounds / trace.rate)
    return assemble(traces, hints)


def _every_time(old: Cells, clock: Clock, positions: Positions) -> Cells | npt.NDArray[Any]:
    """The clock's column made anew, with a time for each skipped row."""
    ticks = np.interp(np.arange(positions[-1] + 1), positions, clock.ticks)
    if isinstance(old, np.ndarray) and old.dtype.kind == "M":
        times = old[0] + np.rint((ticks - ticks[0]) * 1e6).astype("timedelta64[us]")
        times[positions] = old
        return times
    if clock.is_stamped:
        return stamp_cells(clock, ticks, like=cells.of_texts(old[:1])[0].as_py())
    decimals = 14 - int(np.log10(np.abs(ticks).max())) if (clock.ticks % 1).any() else 0
    return ticks.round(decimals)
