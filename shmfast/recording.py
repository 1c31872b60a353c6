"""A multichannel recording in memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.metadata import checked_labels, checked_rate

# Rates closer than this are the same rate on two clocks.
RATE_TOLERANCE = 0.005


class Column(NamedTuple):
    """A file's column that is not a channel: a time, a counter or a note."""

    name: str
    unit: str
    cells: Sequence[str]


@dataclass(eq=False, repr=False)
class Recording:
    """Evenly sampled channels. `data` is (samples, channels), with NaN where lost.

    Infinities and a masked array's masked entries are lost too. Integers become float64. The
    array that was passed in is never changed.
    """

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

    def __post_init__(self) -> None:
        data = np.asanyarray(self.data)
        if data.dtype.kind not in "fiu":
            raise ValueError(f"a recording holds real numbers, not {data.dtype}")
        if data.ndim == 1:
            data = data[:, None]
        if data.ndim != 2 or 0 in data.shape:
            raise ValueError(f"a recording has the shape (samples, channels), not {data.shape}")
        if data.dtype.kind != "f":
            data = data.astype(np.float64)
        data = np.asarray(np.ma.filled(data, np.nan))
        infinite = np.isinf(data)
        self.data = np.where(infinite, np.nan, data) if infinite.any() else data
        if any(len(column.cells) != len(data) for column in self.other_columns):
            raise ValueError("other_columns must have one cell for each sample")
        self.rate = checked_rate(self.rate)
        self.channels = checked_labels("channels", self.channels, data.shape[1])
        self.units = checked_labels("units", self.units, data.shape[1])

    def names(self) -> Sequence[str]:
        """The channels' names, or their numbers from 1 where they have none."""
        return self.channels or [str(n + 1) for n in range(self.data.shape[1])]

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
                raise ValueError(f"the recording has no channel {name!r}, only {', '.join(names)}")
        if len(set(columns)) < len(columns):
            raise ValueError("a channel is named more than once")
        return columns

    def select(self, channels: Iterable[str]) -> Recording:
        """The named channels, in that order."""
        columns = self.columns_of(channels)
        return replace(
            self,
            data=self.data[:, columns],
            channels=self.channels and [self.channels[c] for c in columns],
            units=self.units and [self.units[c] for c in columns],
            filled=None if self.filled is None else self.filled[:, columns],
        )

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
            theirs = f" ({', '.join(channels)})" if channels else ""
            raise ValueError(
                f"the recording has {width} channels, but {owner} has {count}{theirs}{hint}"
            )
        columns = self.columns_of(channels) if channels and self.channels else list(range(count))
        for column, unit in zip(columns, units or (), strict=False):
            own = self.units[column] if self.units else ""
            if own and unit and _loosely(own) != _loosely(unit):
                name = self.names()[column]
                raise ValueError(f"channel {name!r} is in {own!r}, but {owner} has it in {unit!r}")
        return columns

    def __repr__(self) -> str:
        samples, width = self.data.shape
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        lost = np.isnan(self.data).mean()
        return f"<shmfast.Recording: {samples} samples of {width} channels{rate}, {lost:.1%} lost>"


def same_rate(one: float, other: float) -> bool:
    return abs(one - other) <= RATE_TOLERANCE * one


def _loosely(text: str) -> str:
    return text.strip().casefold()
