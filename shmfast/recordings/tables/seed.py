"""What seismic programs call a channel, and when they take it to start."""

from __future__ import annotations

import re

import numpy as np

from shmfast.recordings.contents import Contents


def seed_ids(recording: Contents, pattern: str = r"([^.]*\.){3}[^.]*") -> list[str]:
    """NET.STA.LOC.CHA for each channel. If any name does not fit, the stations are numbered."""
    names = list(recording.names())
    if all(re.fullmatch(pattern, name, re.A) for name in names):
        return names
    return [f"XX.{n + 1}..XXX" for n in range(len(names))]


def start_nanoseconds(recording: Contents) -> int:
    """Since 1970, which is also when a recording with no date starts."""
    if not recording.rate:
        raise ValueError("seismic traces need a rate, and this recording has none")
    if isinstance(recording.start, np.datetime64):
        return int(recording.start.astype("M8[ns]").astype(np.int64))
    return round((recording.start or 0) * 1e9)
