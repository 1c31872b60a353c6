"""Local times, and the hour that their clocks skip in spring and repeat in autumn."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import pairwise

import numpy as np

from shmfast.recordings.contents import Contents
from shmfast.recordings.samples import runs
from shmfast.recordings.tables.clock import DAY, Clock, Places, Ticks

_HOUR = 3600
_QUARTER = 900  # every clock changes on a quarter of an hour
_CHANGE = "as a clock does for daylight saving; give the logger's --timezone, such as Europe/Oslo"
_FIXED = "give its offset from UTC, such as --timezone +01:00"


def zone_of(name: str) -> tzinfo:
    """From a name such as Europe/Oslo, or an offset such as +01:00."""
    import zoneinfo

    try:
        if found := re.fullmatch(r"(?:UTC)?([-+])(\d\d?):?(\d\d)?|UTC", name, re.I):
            offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
            return timezone(-offset if found[1] == "-" else offset)
        return zoneinfo.ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as Europe/Oslo or +01:00") from None


def in_utc(clock: Clock, zone: str | None, places: Places) -> Clock:
    """A local clock in UTC. If that cannot be known, the clock must not have been changed."""
    if clock.utc or not clock.seconds_per_tick or (clock.origin is None and not clock.is_stamped):
        return clock
    places.refuse_first(~np.isfinite(clock.ticks), "has no time")
    seconds = clock.ticks * clock.seconds_per_tick
    if zone is None or clock.origin is None:
        _refuse_change(seconds, places, ", and dates that have one reading" * bool(zone))
        return clock
    since_1970 = seconds + (clock.origin - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    offsets = _offsets(since_1970.round(4), zone, places)
    return clock._replace(ticks=clock.ticks - offsets / clock.seconds_per_tick, utc=True)


def started_in_utc(recording: Contents, zone: str | None) -> Contents:
    """The same, for a recording that states only when it starts."""
    if zone is None or recording.utc or not isinstance(recording.start, np.datetime64):
        return recording
    clock = Clock(np.zeros(1), 1.0, recording.start)
    start = in_utc(clock, zone, Places(np.ones(1, np.int64), "sample")).start()
    others = [column for column in recording.other_columns if column.role != "time"]
    return replace(recording, start=start, utc=True, other_columns=others)


def refuse_change_between(files: Sequence[tuple[str, Contents]]) -> None:
    """Of files with the same channels. A missing hour is common, so the date must fit too."""
    second = np.timedelta64(1, "s")
    spans = sorted(
        (r.start, r.start + round(len(r.data) / r.rate) * second, source)
        for source, r in files
        if isinstance(r.start, np.datetime64) and r.rate and not r.utc
    )
    for (first, end, earlier), (start, _, later) in pairwise(spans):
        is_skipped = abs((start - end) / second - _HOUR) < 1
        is_repeated = start == first and (end - first) / second <= _HOUR
        when = (end if is_skipped else start).astype("M8[s]").item()
        is_night = when.weekday() == 6 and when.month in (3, 4, 9, 10, 11) and 1 <= when.hour <= 3
        if is_night and (is_skipped or is_repeated):
            raise ValueError(f"between {earlier} and {later} the time jumps by an hour, {_CHANGE}")


def _refuse_change(seconds: Ticks, places: Places, advice: str) -> None:
    steps = np.diff(seconds)
    if not (steps > 0).any() or np.abs(steps).max() < _HOUR / 4:
        return
    period = np.median(steps[steps > 0])
    is_hour = np.abs(np.abs(steps - period) - _HOUR) < period / 2
    is_night = (seconds[:-1] + period + _HOUR) % DAY < 5.5 * _HOUR
    if period < _HOUR:
        problem = f"the time jumps by exactly an hour at night, {_CHANGE} or UTC{advice}"
        places.refuse_first(is_hour & is_night, problem)


def _offsets(local: Ticks, name: str, places: Places) -> Ticks:
    """How many seconds each local time is ahead of UTC."""
    zone = zone_of(name)
    quarters, rows = np.unique(local // _QUARTER, return_inverse=True)
    times = [datetime(1970, 1, 1, tzinfo=zone) + timedelta(seconds=q * _QUARTER) for q in quarters]

    def offset(time: datetime) -> float:
        return (time.utcoffset() or timedelta()).total_seconds()

    before, after = (np.array([offset(t.replace(fold=n)) for t in times])[rows] for n in (0, 1))
    places.refuse_first(before < after, f"clocks in {name} skip this time; {_FIXED}")
    for first, stop in zip(*runs(before > after), strict=True):
        steps = np.diff(local[first:stop])
        if (steps < 0).any():
            first += steps.argmin() + 1  # where the clock went back
        elif (first > 0) == (stop < len(local)):
            raise ValueError(f"{places.name(first)}: this time comes twice in {name}; {_FIXED}")
        elif first > 0:
            continue  # the file ends before the clock goes back
        before[first:stop] = after[first:stop]
    return before
