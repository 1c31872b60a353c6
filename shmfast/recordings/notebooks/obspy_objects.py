"""ObsPy's Streams and Traces."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import obspy

from shmfast.recordings.contents import Contents
from shmfast.recordings.tables.clock import simplest
from shmfast.recordings.tables.hints import Hints
from shmfast.recordings.tables.merging import assemble
from shmfast.recordings.tables.seed import seed_ids, start_nanoseconds

_CODES = ("network", "station", "location", "channel")


def from_obspy(given: Any, hints: Hints) -> Contents:
    stream = [given] if isinstance(given, obspy.Trace) else list(given)
    stream = [t for t in stream if len(t) and t.data.dtype.kind in "fiu" and t.stats.sampling_rate]
    traces = [_trace(trace) for trace in stream]
    # Formats such as SEG-2 name no trace. Those that start together are different channels.
    if len({(t.names()[0], t.start) for t in traces}) < len(traces) and not any(
        trace.stats.station for trace in stream
    ):
        traces = [replace(t, channels=[str(n + 1)]) for n, t in enumerate(traces)]
    found = assemble(traces, hints, may_overlap=True)
    return replace(found, channels=None) if found.channels == ("...",) else found


def to_obspy(recording: Contents) -> Any:
    start = obspy.UTCDateTime(ns=start_nanoseconds(recording))
    units = recording.units or [""] * recording.data.shape[1]
    stream = obspy.Stream()
    for values, seed_id, name, unit in zip(
        recording.data.T.copy(), seed_ids(recording), recording.names(), units, strict=True
    ):
        header: dict[str, Any] = dict(zip(_CODES, seed_id.split("."), strict=True))
        header |= {"starttime": start, "sampling_rate": recording.rate}
        header |= {"name": name} if name != seed_id else {}
        header |= {"units": unit} if unit else {}
        stream += obspy.Trace(
            np.ma.masked_invalid(values) if np.isnan(values).any() else values, header
        )
    return stream


def _trace(trace: Any) -> Contents:
    stats = trace.stats
    name, unit = (v if isinstance(v := stats.get(key), str) else "" for key in ("name", "units"))
    return Contents(
        trace.data,
        simplest(stats.sampling_rate, 1e-7),
        [name or trace.id],
        [unit] if unit else None,
        np.datetime64((stats.starttime.ns + 500) // 1000, "us"),
        utc=True,
    )
