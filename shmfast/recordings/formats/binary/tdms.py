"""National Instruments' TDMS, through npTDMS."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.libraries import refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.tables.clock import DAY, MOST_SKIPPED_ROWS, simplest
from shmfast.recordings.tables.merging import assemble

Starts = list[tuple[int, Any]]  # a sample's number, and its time


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with needs_extra("formats", "reading TDMS"):
        import nptdms
    nptdms.log.log_manager.set_level(logging.ERROR)
    with refusing_damage("TDMS file"):
        content = nptdms.TdmsFile.read(file)
        statuses = content.file_status.channel_statuses or {}
        unwritten = {path: s.expected_length - s.read_length for path, s in statuses.items()}
        groups = [
            {c: (c[:], unwritten.get(c.path, 0)) for c in group.channels()}
            for group in content.groups()
        ]
        file.seek(0)
        starts = _starts(file)
    counts = Counter(channel.name for group in groups for channel in group)

    traces = []
    for group in groups:
        plain: dict[int, dict[str, tuple[Any, str]]] = {}
        for channel, (values, lost) in group.items():
            name = (
                channel.name
                if counts[channel.name] == 1
                else f"{channel.group_name}/{channel.name}"
            )
            unit = str(channel.properties.get("unit_string", ""))
            if 0 < lost <= MOST_SKIPPED_ROWS and values.dtype.kind in "fiu":
                tail = np.full(lost, np.nan, values.dtype if values.dtype.kind == "f" else float)
                values = np.concatenate([values, tail])
            if not len(values):
                continue
            owners = channel.properties, content[channel.group_name].properties, content.properties
            if scale := _unapplied_scale(owners):
                if not reading.wants([name]):
                    continue
                raise ValueError(
                    f"channel {name!r} holds raw counts, and npTDMS cannot apply its scale "
                    f"({scale}); save it scaled, or leave it out with --channels"
                )
            if values.dtype.kind in "fiu" and channel.properties.get("wf_increment"):
                traces += _waveform(
                    values, name, unit, channel.properties, starts.get(channel.path, [])
                )
            else:
                plain.setdefault(len(values), {})[name] = values, unit
        for columns in plain.values():
            traces += _tabled(columns, reading)
    yield assemble(traces, reading)


def _unapplied_scale(owners: Sequence[dict[str, Any]]) -> str:
    """The scales that a channel, its group or its file states, if npTDMS passes over them."""
    from nptdms.scaling import get_scaling

    kinds = [
        str(kind)
        for properties in owners
        if properties.get("NI_Scaling_Status") != "scaled"
        and properties.get("NI_Number_Of_Scales") != 0
        for key, kind in properties.items()
        if re.fullmatch(r"NI_Scale\[\d+\]_Scale_Type", key)
    ]
    return ", ".join(kinds) if kinds and get_scaling(*owners) is None else ""


def _starts(file: BinaryIO) -> dict[str, Starts]:
    """Each start that a channel's segments state. npTDMS itself keeps only the last."""
    from nptdms.reader import TdmsReader

    starts: dict[str, Starts] = {}
    lengths: dict[str, int] = {}  # before the segment that is being read

    class Reader(TdmsReader):
        def _update_object_properties(self, stated: Any, *others: Any) -> None:
            super()._update_object_properties(stated, *others)
            for path, properties in (stated or {}).items():
                if {"wf_start_time", "wf_start_offset"} & dict(properties).keys():
                    start = _start(self.object_metadata[path].properties)
                    own = starts.setdefault(path, [])
                    if own and own[-1][0] == lengths.get(path, 0):
                        own.pop()  # no sample came after it
                    if not own or own[-1][1] != start:
                        own.append((lengths.get(path, 0), start))
            lengths.update((path, o.num_values) for path, o in self.object_metadata.items())

    Reader(file).read_metadata()
    return starts


def _start(properties: dict[str, Any]) -> np.datetime64 | float:
    time, offset = properties.get("wf_start_time"), properties.get("wf_start_offset", 0.0)
    if not (isinstance(offset, int | float) and abs(offset) < 1e12):
        raise ValueError("a channel has no usable wf_start_offset")
    # LabVIEW's time 0, in 1904, stands for no time at all.
    if time is None or getattr(time, "seconds", 0) < DAY:
        return float(offset)
    return np.datetime64(time.as_datetime64(), "us") + np.timedelta64(round(offset * 1e6), "us")


def _waveform(
    values: Any, name: str, unit: str, properties: dict[str, Any], starts: Starts
) -> list[Contents]:
    """A trace for each stretch that was recorded without a pause."""
    period = properties["wf_increment"]
    if not (isinstance(period, int | float) and 1e-12 <= period < 1e12):
        raise ValueError(f"channel {name!r} has no usable wf_increment")
    starts = [(row, start) for row, start in starts if row < len(values)] or [(0, 0.0)]
    is_dated = isinstance(starts[-1][1], np.datetime64)
    starts = [(row, start) for row, start in starts if isinstance(start, np.datetime64) == is_dated]
    second = np.timedelta64(10**6, "us") if is_dated else 1.0
    starts[0] = 0, starts[0][1] - second * (starts[0][0] * period)
    rows, times = map(np.array, zip(*starts, strict=True))
    elapsed = np.diff(times) / second
    if (elapsed < 0).any():
        raise ValueError(
            f"the time of channel {name!r} runs backwards from one segment to the next"
        )
    # Software stamps some segments early and others late. Only a longer delay is a pause.
    delays = elapsed - np.diff(rows) * period
    jitter = -delays.min(initial=0)
    firsts = [0, *np.flatnonzero(delays > 2 * jitter + period / 2) + 1]
    stretches = np.split(values, rows[firsts[1:]])
    rate = simplest(1 / period, 1e-7)
    return [
        Contents(stretch, rate, [name], [unit], starts[n][1], utc=is_dated)
        for n, stretch in zip(firsts, stretches, strict=True)
    ]


def _tabled(columns: dict[str, tuple[Any, str]], reading: ReadOptions) -> list[Contents]:
    """Channels that are not waveforms may have their times in a channel beside them."""
    from shmfast.recordings.tables.columns import recording_of
    from shmfast.recordings.tables.table import role_by_name, table_of

    arrays = [(name, values) for name, (values, _) in columns.items()]
    if not any(v.dtype.kind in "fiu" and not role_by_name(n, 1) for n, v in arrays):
        return []
    is_utc = any(values.dtype.kind == "M" for _, values in arrays)  # as all of TDMS's times are
    return [recording_of(table_of(arrays, [unit for _, unit in columns.values()], is_utc), reading)]
