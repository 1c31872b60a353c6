"""What a recording holds. Readers and converters make this, and `Recording` builds on it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from shmfast.base.arguments import checked_labels, checked_rate
from shmfast.recordings.row_blocks import for_each_block

# Rates closer than this are the same rate on two clocks.
RATE_TOLERANCE = 0.005
_FEW_CHANNELS = 32  # no recording is this short

Self = TypeVar("Self", bound="Contents")


class Column(NamedTuple):
    """A file's column that is not a channel: a time, a counter or a note."""

    name: str
    unit: str
    cells: Any  # one a sample: strings in an Arrow array or a list, or NumPy's numbers or times
    role: Literal["time", "counter", "note"] = "note"


@dataclass(frozen=True)
class Filters:
    """In Hz, as `read` takes them."""

    highpass: float | None = None
    resample: float | None = None


@dataclass(eq=False, repr=False)
class Contents:
    """Evenly sampled channels. `data` is (samples, channels), with NaN where lost."""

    data: npt.NDArray[Any]
    rate: float | None = None
    channels: Sequence[str] | None = None
    units: Sequence[str] | None = None
    # The first sample's time: a numpy.datetime64, or seconds.
    start: np.datetime64 | float | None = None
    # After a repair, True where a sample was filled.
    filled: npt.NDArray[np.bool_] | None = None
    # Kept to be written back beside the data.
    other_columns: Sequence[Column] = ()
    # Whether `start` is known to be in UTC, and not in the logger's own zone.
    utc: bool = False
    # What `read` was asked to do to the samples.
    filters: Filters = field(default_factory=Filters)
    # 1 if the file had a channel in each row, which is then how it is written back.
    axis: int = field(default=0, kw_only=True)
    # Whether its file had no names and a last column with nothing in it. That was taken for a
    # trailing separator, but could be a dead channel: see `with_channels`.
    has_blank_column: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        data = np.asanyarray(self.data)
        if data.dtype.kind not in "fiu":
            raise ValueError(f"a recording holds real numbers, not {data.dtype}")
        if data.ndim == 1:
            data = data[:, None]
        if data.ndim != 2 or 0 in data.shape:
            raise ValueError(f"a recording has the shape (samples, channels), not {data.shape}")
        is_whole, data = data.dtype.kind != "f", as_floats(data)
        has_infinity = not is_whole and _has_infinity(data)
        self.data = np.where(np.isinf(data), np.nan, data) if has_infinity else data
        if any(len(column.cells) != len(data) for column in self.other_columns):
            raise ValueError("other_columns must have one cell for each sample")
        self.rate = checked_rate(self.rate)
        self.channels = checked_labels("channels", self.channels, data.shape[1])
        self.units = checked_labels("units", self.units, data.shape[1])

    def names(self) -> Sequence[str]:
        """The channels' names, or their numbers from 1 where they have none."""
        return self.channels or [str(n + 1) for n in range(self.data.shape[1])]

    def time_of(self, row: float) -> np.datetime64 | float | None:
        """When a sample was taken, in the form of `start`, if that and the rate are known."""
        if self.start is None or row == 0:
            return self.start
        if self.rate is None:
            return None
        if isinstance(self.start, np.datetime64):
            return self.start + np.timedelta64(round(row / self.rate * 1e6), "us")
        return self.start + row / self.rate

    def times(self) -> npt.NDArray[Any] | None:
        """Each sample's time, as a numpy.datetime64 or in seconds, if the rate is known."""
        if not self.rate:
            return None
        seconds = np.arange(len(self.data)) / self.rate
        if not isinstance(self.start, np.datetime64):
            return seconds + (self.start or 0)
        for _, _, cells, role in self.other_columns:  # those that it came with, to the last digit
            if role == "time" and isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
                return cells.copy()
        return np.asarray(self.start + np.rint(seconds * 1e9).astype("timedelta64[ns]"))

    def start_text(self) -> str:
        if not isinstance(self.start, np.datetime64):
            return "" if self.start is None else f"{self.start:.12g} s"
        text = str(self.start.astype("M8[us]")).replace("T", " ").rstrip("0").rstrip(".")
        return text + " UTC" * self.utc

    def rows(self: Self, span: slice) -> Self:
        """A stretch of the recording, which shares its memory."""
        first, _, step = span.indices(len(self.data))
        if step != 1:
            raise ValueError("rows takes a slice with no step; resample to change the rate")
        return replace(
            self,
            data=self.data[span],
            start=self.time_of(first),
            filled=None if self.filled is None else self.filled[span],
            other_columns=[c._replace(cells=c.cells[span]) for c in self.other_columns],
        )

    def matching(self, pattern: str) -> list[str]:
        """The channels that a name stands for, or a pattern with * and ?."""
        return matching(self.names(), pattern)

    def columns_of(self, wanted: Iterable[str]) -> list[int]:
        """Where the named channels are. Case and surrounding spaces matter only to break a tie."""
        names = list(self.names())
        loose = [_loosely(name) for name in names]
        columns = []
        for name in wanted:
            if name in names:
                columns.append(names.index(name))
            elif loose.count(_loosely(name)) == 1:
                columns.append(loose.index(_loosely(name)))
            else:
                raise ValueError(f"the recording has no channel {name!r}, only {listed(names)}")
        if len(set(columns)) < len(columns):
            raise ValueError("a channel is named more than once")
        return columns

    def select(self: Self, channels: Iterable[str]) -> Self:
        """The named channels, in that order."""
        columns = self.columns_of(channels)
        return replace(
            self,
            data=self.data.take(columns, axis=1),
            channels=self.channels and [self.channels[c] for c in columns],
            units=self.units and [self.units[c] for c in columns],
            filled=None if self.filled is None else self.filled[:, columns],
            has_blank_column=False,
        )

    def with_channels(self: Self, count: int | None) -> Self:
        """Told that there are `count` channels, it knows whether a blank column is a dead one."""
        rows, width = self.data.shape
        if not self.has_blank_column or count not in (width, width + 1):
            return self
        known = copy(self)
        known.has_blank_column = False
        if count > width:
            known.data = np.hstack([self.data, np.full((rows, 1), np.nan, self.data.dtype)])
            known.filled = None if self.filled is None else np.pad(self.filled, ((0, 0), (0, 1)))
            known.units = self.units and (*self.units, "")
        return known

    def doubts(self) -> list[str]:
        """What its file left open, and how to settle it."""
        if not self.has_blank_column:
            return []
        width = self.data.shape[1]
        return [
            f"the last {'row' if self.axis else 'column'} is empty and has no name, so it was not "
            f"taken for a channel; if it is a dead sensor, give --channels '*,{width + 1}'"
        ]

    def aligned_columns(
        self,
        count: int,
        channels: Sequence[str] | None,
        units: Sequence[str] | None,
        rate: float | None,
        owner: str,
    ) -> list[int]:
        """The columns of `owner`'s channels, in its order. What both sides know must agree."""
        if rate and self.rate and not same_rate(rate, self.rate):
            raise ValueError(
                f"the recording is at {self.rate:g} Hz, but {owner} is for {rate:g} Hz"
            )
        samples, width = self.data.shape
        if width != count:
            hint = "; the array must be (samples, channels)" if samples == count else ""
            hint += "".join(f"; {doubt}" for doubt in self.doubts() if width + 1 == count)
            theirs = f" ({', '.join(channels)})" if channels else ""
            raise ValueError(
                f"the recording has {width} channels, but {owner} has {count}{theirs}{hint}"
            )
        columns = self.columns_of(channels) if channels and self.channels else list(range(count))
        for column, unit in zip(columns, units or (), strict=False):
            own = self.units[column] if self.units else ""
            if not same_unit(own, unit):
                name = self.names()[column]
                raise ValueError(f"channel {name!r} is in {own!r}, but {owner} has it in {unit!r}")
        return columns

    def __repr__(self) -> str:
        samples, width = self.data.shape
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        lost = np.isnan(self.data).mean()
        return f"<shmfast.Recording: {samples} samples of {width} channels{rate}, {lost:.1%} lost>"


def matching(names: Sequence[str], pattern: str) -> list[str]:
    if pattern in names:
        return [pattern]
    loose = _loosely(pattern).replace("[", "[[]")
    return [name for name in names if fnmatchcase(_loosely(name), loose)]


def as_floats(values: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """The same numbers as floats, with NaN where they are masked."""
    if values.dtype.kind == "f":
        return np.asarray(np.ma.filled(values, np.nan))
    if not fits_floats(values):
        raise ValueError(
            "its integers go beyond 2**53, where floats would change them; subtract their offset"
        )
    return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))


def fits_floats(integers: npt.NDArray[Any]) -> bool:
    known = np.ma.filled(integers, 0)
    return known.itemsize < 8 or not known.size or max(int(known.max()), -int(known.min())) <= 2**53


def is_wide(array: npt.NDArray[Any]) -> bool:
    """Whether a matrix has too many columns for its rows to be taken for the samples unasked."""
    rows, columns = array.shape
    return bool(rows and columns > max(rows, _FEW_CHANNELS))


def check_rate(recording: Contents, given: float | None) -> None:
    if given and recording.rate and not same_rate(given, recording.rate):
        raise ValueError(f"it runs at {recording.rate:g} Hz, not {given:g} Hz")


def same_rate(one: float, other: float) -> bool:
    return abs(one - other) <= RATE_TOLERANCE * one


def same_unit(one: str, other: str) -> bool:
    """m/s2, m/s^2 and m/s\u00b2 are one unit, as are ug and \u00b5g. An unknown unit fits any."""
    plain = [
        re.sub(r"[\s^]|\*\*", "", _loosely(unicodedata.normalize("NFKC", unit))).replace(
            "\u03bc", "u"
        )
        for unit in (one, other)
    ]
    return not all(plain) or plain[0] == plain[1]


def listed(names: Sequence[str], most: int = 24) -> str:
    """Names for a one-line message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _has_infinity(data: npt.NDArray[Any]) -> bool:
    return any(for_each_block(lambda rows: np.isinf(data[rows]).any(), data.shape))


def _loosely(text: str) -> str:
    return text.strip().casefold()
