"""What became of each file of an archive, kept in the output folder so that a run can resume."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from shmfast.base.files import naming_path
from shmfast.jobs.repair_file import Outcome
from shmfast.recordings.contents import same_rate
from shmfast.recordings.samples import Mask, chunks, in_blocks, mean, median

_LEVEL_ROWS = 1024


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

    @property
    def dead(self) -> list[str]:
        return [name for name, level in self.levels.items() if level is None]

    def can_teach(self, other: Entry, channel: str) -> bool:
        alike = self.levels.keys() == other.levels.keys() and bool(self.rate) == bool(other.rate)
        return (
            alike
            and same_rate(self.rate or 1, other.rate or 1)
            and bool(self.levels[channel])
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

    def by_channel(marks: Mask) -> dict[str, int]:
        return dict(zip(after.names(), marks.sum(axis=0).tolist(), strict=True))

    faults: dict[str, list[str]] = {}
    for verdict in outcome.verdicts:
        if verdict.faulty and verdict.label not in faults.setdefault(verdict.channel, []):
            faults[verdict.channel].append(verdict.label)
    powers = []
    for rows in chunks(after.data, _LEVEL_ROWS):
        blocks = in_blocks(np.where(after.filled[rows], np.nan, after.data[rows]), _LEVEL_ROWS)
        powers.append(mean((blocks - mean(blocks, axis=1)[:, None]) ** 2, axis=1))
    levels = [x if np.isfinite(x) else None for x in np.sqrt(median(np.vstack(powers))).tolist()]
    for part in after.unfilled:
        if part.channel and part.stop - part.start == len(after.data):
            levels[after.names().index(part.channel)] = None  # it may hold a marker throughout
    return Entry(
        name,
        stamp=stamp,
        method=after.method,
        rows=len(after.data),
        filled=by_channel(after.filled),
        lost=by_channel(np.isnan(after.data)),
        expected_error={name: error.relative for name, error in after.expected_error.items()},
        faults=faults if diagnosing else None,
        notes=[*outcome.notes, *after.troubles()],
        start=str(after.start) if isinstance(after.start, np.datetime64) else None,
        utc=after.utc,
        rate=after.rate,
        levels=dict(zip(after.names(), levels, strict=True)),
    )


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
        journal.writelines("\n" + json.dumps(asdict(entry)) for entry in entries)
