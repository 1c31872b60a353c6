"""A recording's rows as times that people read."""

from __future__ import annotations

import math

import numpy as np

from shmfast.jobs.report.plots import AxisLabels, number_ticks, round_numbers
from shmfast.recordings.recording import Recording

_DAY = 86400
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


def duration(seconds: float) -> str:
    for unit, size in (("days", _DAY), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.3g} {unit}"
    return f"{seconds:.3g} s"


def moment(recording: Recording, row: int) -> str:
    time = recording.time_of(row)
    if isinstance(time, np.datetime64):
        return str(time.astype("M8[s]")).replace("T", " ") + " UTC" * recording.utc
    return _clock(row / recording.rate, 1) if recording.rate else f"row {row + 1:,}"


def time_ticks(recording: Recording, rows: slice, most: int) -> AxisLabels:
    """Times of day where the recording is dated, else the time since its start, else rows."""
    if not recording.rate:
        return number_ticks(rows.start + 1, rows.stop + 1, most)
    low, high = rows.start / recording.rate, rows.stop / recording.rate
    midnight = None
    if isinstance(recording.start, np.datetime64):
        midnight = recording.start.astype("M8[D]")
        offset = float((recording.start - midnight) / np.timedelta64(1, "s"))
        low, high = low + offset, high + offset
    elif high < 120:
        return number_ticks(low, high, most, " s")

    least = (high - low) / most
    step = next((s for s in _CLOCK_STEPS if s >= least), _DAY * math.ceil(least / _DAY))
    times = [float(n * step) for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    if least < 0.5:
        times = round_numbers(low, high, most - 2)
    decimals = max(0, -math.floor(math.log10(least * 1.5))) if least < 0.5 else 0

    def label(time: float) -> str:
        if midnight is None:
            return _clock(time, 1, decimals)
        if time % _DAY == 0 and step >= 3600:
            return str(midnight + np.timedelta64(int(time // _DAY), "D"))
        return _clock(time % _DAY, 2, decimals)[: 5 if step >= 60 else None]

    return [((time - low) / (high - low), label(time)) for time in times]


def _clock(seconds: float, hour_digits: int, decimals: int = 0) -> str:
    minutes, rest = divmod(round(seconds, decimals), 60)
    width = 2 + bool(decimals) + decimals
    return f"{minutes // 60:0{hour_digits}.0f}:{minutes % 60:02.0f}:{rest:0{width}.{decimals}f}"
