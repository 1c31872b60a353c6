"""National Instruments' TDMS, through npTDMS."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from shmfast.base.errors import needs_extra
from shmfast.recordings.formats.clock import MOST_SKIPPED_ROWS, simplest
from shmfast.recordings.formats.joining import assemble
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.sources import refusing_damage
from shmfast.recordings.recording import Recording

# LabVIEW's time 0, which stands for no time at all.
_EPOCH = np.datetime64("1904-01-02")


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Recording]:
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
            if values.dtype.kind in "fiu" and channel.properties.get("wf_increment"):
                traces.append(_waveform(values, name, unit, channel.properties))
            else:
                plain.setdefault(len(values), {})[name] = values, unit
        for columns in plain.values():
            traces += _tabled(columns, reading)
    yield assemble(traces, reading)


def _waveform(values: Any, name: str, unit: str, properties: dict[str, Any]) -> Recording:
    period, start = properties["wf_increment"], properties.get("wf_start_time", _EPOCH)
    offset = properties.get("wf_start_offset", 0.0)
    if (
        not all(isinstance(n, int | float) and abs(n) < 1e12 for n in (period, offset))
        or period < 1e-12
    ):
        raise ValueError(f"channel {name!r} has no usable wf_increment and wf_start_offset")
    is_dated = isinstance(start, np.datetime64) and bool(start > _EPOCH)
    start = start + np.timedelta64(round(offset * 1e6), "us") if is_dated else float(offset)
    return Recording(values, simplest(1 / period, 1e-7), [name], [unit], start, utc=is_dated)


def _tabled(columns: dict[str, tuple[Any, str]], reading: ReadOptions) -> list[Recording]:
    """Channels that are not waveforms may have their times in a channel beside them."""
    from shmfast.recordings.formats.columns import recording_of, role_by_name, table_of

    arrays = {name: values for name, (values, _) in columns.items()}
    if not any(v.dtype.kind in "fiu" and not role_by_name(n, 1) for n, v in arrays.items()):
        return []
    recording = recording_of(table_of(arrays, [unit for _, unit in columns.values()]), reading)
    return [recording]
