"""What became of each file of an archive, kept in the output folder so that a run can resume."""

from __future__ import annotations

import json
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from shmfast.base.files import naming_path
from shmfast.jobs.repair_file import Outcome
from shmfast.recordings.contents import same_rate
from shmfast.recordings.samples import Doubles, Samples, chunks, mean, median

_LEVEL_ROWS = 1024
_TEACHERS = 2  # files, for each dead channel


@dataclass(frozen=True)
class Entry:
    """What became of one file. The journal holds one of these on each line."""

    name: str  # within the input folder
    error: str | None = None
    stamp: str = ""  # changes when the input or an option does
    method: str = ""
    rows: int = 0
    # By channel: the samples that were filled, those still lost, the expected error, and faults.
    filled: dict[str, int] = field(default_factory=dict)
    lost: dict[str, int] = field(default_factory=dict)
    expected_error: dict[str, float] = field(default_factory=dict)
    faults: dict[str, list[str]] | None = None  # None if it was not asked for
    notes: list[str] = field(default_factory=list)
    start: str | None = None  # in ISO 8601, if the file is dated
    utc: bool = False
    rate: float | None = None
    # By channel: the size of its motion, or None if nothing was measured.
    levels: dict[str, float | None] = field(default_factory=dict)
    # The stamps of the files that its dead channels were to be filled from.
    neighbours: list[str] = field(default_factory=list)
    has_blank_column: bool = False  # as in Contents

    @property
    def dead(self) -> list[str]:
        return [name for name, level in self.levels.items() if level is None]

    def is_sound(self, channel: str) -> bool:
        """Whether another file could learn this channel from it."""
        return (
            bool(self.levels.get(channel))
            and 2 * (self.filled[channel] + self.lost[channel]) < self.rows
            and channel not in (self.faults or {})
        )

    def line(self) -> str:
        if self.error:
            return f"{self.name}: {self.error}"
        parts = [
            f"filled {sum(self.filled.values()):,} of {self.rows * len(self.filled):,} samples"
        ]
        if self.expected_error:
            parts.append(f"expected error up to {max(self.expected_error.values()):.3f}")
        if lost := sum(self.lost.values()):
            parts.append(f"{lost:,} stay lost")
        return f"{self.name}: {', '.join(parts)}"


def entry_of(name: str, stamp: str, outcome: Outcome, diagnosing: bool) -> Entry:
    after = outcome.after
    assert after.filled is not None

    def by_channel(values: np.ndarray) -> dict[str, Any]:
        return dict(zip(after.names(), values.tolist(), strict=True))

    faults: dict[str, list[str]] = {}
    for verdict in outcome.verdicts:
        if verdict.faulty and verdict.label not in faults.setdefault(verdict.channel, []):
            faults[verdict.channel].append(verdict.label)
    powers, (filled, lost) = [], np.zeros((2, after.data.shape[1]), np.int64)
    for rows in chunks(after.data, _LEVEL_ROWS):
        # NumPy sums quickly only along memory.
        data, marks = (np.ascontiguousarray(x[rows].T) for x in (after.data, after.filled))
        filled += marks.sum(axis=1)
        lost += np.isnan(data).sum(axis=1)
        powers.append(_powers(np.where(marks, np.nan, data)))
    levels = [x if np.isfinite(x) else None for x in np.sqrt(median(np.vstack(powers))).tolist()]
    for part in after.unfilled:
        if part.channel and part.stop - part.start == len(after.data):
            levels[after.names().index(part.channel)] = None  # it may hold a marker throughout
    return Entry(
        name,
        stamp=stamp,
        method=after.method,
        rows=len(after.data),
        filled=by_channel(filled),
        lost=by_channel(lost),
        expected_error={name: error.relative for name, error in after.expected_error.items()},
        faults=faults if diagnosing else None,
        notes=[*outcome.notes, *after.troubles()],
        start=str(after.start) if isinstance(after.start, np.datetime64) else None,
        utc=after.utc,
        rate=after.rate,
        levels=dict(zip(after.names(), levels, strict=True)),
        has_blank_column=after.has_blank_column,
    )


def _powers(channels: Samples) -> Doubles:
    """Each block's variance, as (blocks, channels)."""
    blocks = np.full((len(channels), -(-channels.shape[1] // _LEVEL_ROWS) * _LEVEL_ROWS), np.nan)
    blocks[:, : channels.shape[1]] = channels
    blocks = blocks.reshape(len(channels), -1, _LEVEL_ROWS)
    return mean((blocks - mean(blocks, axis=2)[..., None]) ** 2, axis=2).T


def teachers(entries: Sequence[Entry]) -> Iterator[list[int]]:
    """For each file, the nearest others in which its dead channels are sound."""

    @cache
    def sound(names: frozenset[str], rate: float | None, channel: str) -> list[int]:
        return [
            n
            for n, other in enumerate(entries)
            if other.is_sound(channel)
            and other.levels.keys() == names
            and (same_rate(rate, other.rate) if rate and other.rate else rate == other.rate)
        ]

    def nearest(place: int, names: Iterable[str], channel: str) -> list[int]:
        # Rounded, since each file's clock may give it a rate of its own.
        rate = entries[place].rate
        able = sound(frozenset(names), rate and float(f"{rate:.4g}"), channel)
        middle = bisect(able, place)
        around = able[max(middle - _TEACHERS, 0) : middle + _TEACHERS]
        return sorted(around, key=lambda n: abs(n - place))[:_TEACHERS]

    for place, entry in enumerate(entries):
        names, dead = [*entry.levels], entry.dead
        last = str(len(names) + 1)
        if entry.has_blank_column and nearest(place, [*names, last], last):
            names, dead = [*names, last], [*dead, last]
        dead = dead if len(dead) < len(names) else []
        yield sorted({n for channel in dead for n in nearest(place, names, channel)})


def read_journal(path: Path) -> dict[str, Entry]:
    entries = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, TypeError):  # a line that is lost only repeats its file
            entry = Entry(**json.loads(line))
            entries[entry.name] = entry
    return entries


def append(path: Path, entries: Iterable[Entry]) -> None:
    with naming_path(path), path.open("a") as journal:
        # The line break comes first, to end a line that a kill cut short.
        journal.writelines("\n" + _line(entry) for entry in entries)


def _line(entry: Entry) -> str:
    """Earlier releases refuse a key that they do not know, so a new one is left out if false."""
    return json.dumps({k: v for k, v in vars(entry).items() if v or k != "has_blank_column"})
