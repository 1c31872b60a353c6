"""The report on a folder of recordings."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

import numpy as np

from shmfast.base.files import PathLike
from shmfast.base.version import __version__
from shmfast.jobs.journal import Entry
from shmfast.jobs.report.markup import (
    Markup,
    figures,
    legend,
    section,
    share,
    table,
    tag,
    write_page,
)
from shmfast.jobs.report.plots import FaultMark, Frame, Values, channel_map
from shmfast.jobs.report.repair_page import ERROR_MEANING
from shmfast.jobs.report.times import time_ticks
from shmfast.recordings.recording import Recording

_MOST_MAPPED = 256
_NAMED_FILES, _TICKS, _CELLS = 5, 8, 480
_LISTED_SPELLS = 4
_LEVEL_SPAN = 100
_NO_FILE = 0.3  # the shade of the time between files


def write_archive_report(path: PathLike, entries: Sequence[Entry], folder: str) -> None:
    done = [entry for entry in entries if not entry.error]
    size = sum(entry.rows * len(entry.filled) for entry in done)
    headline = {
        "files repaired": f"{len(done):,} of {len(entries):,}",
        "filled": share(sum(sum(entry.filled.values()) for entry in done), size),
        "still lost": share(sum(sum(entry.lost.values()) for entry in done), size),
        "files with a fault": f"{sum(bool(entry.faults) for entry in done):,}",
    }
    failures = [[entry.name, entry.error] for entry in entries if entry.error]
    axis = _Axis(done) if done else None
    names = list(dict.fromkeys(name for entry in done for name in entry.filled))[:_MOST_MAPPED]
    heads = ["file", "filled", "still lost", "expected error, at worst", "faults and notes"]
    write_page(
        path,
        f"Repair of {folder}",
        figures(headline),
        section("Not repaired", table(["file", "why"], failures)) if failures else None,
        [_map(axis, names), _health(axis, names)] if axis else None,
        section(
            "Files",
            table(heads, map(_row, done), range(1, 4)),
            tag("p", ERROR_MEANING, class_="aside"),
        ),
        tag("footer", f"shmfast {__version__}"),
    )


def _row(entry: Entry) -> list[object]:
    size = entry.rows * len(entry.filled)
    faults = [f"{name}: {', '.join(labels)}" for name, labels in (entry.faults or {}).items()]
    return [
        entry.name,
        share(sum(entry.filled.values()), size),
        share(sum(entry.lost.values()), size),
        f"{max(entry.expected_error.values()):.3f}" if entry.expected_error else "\u2013",
        "; ".join([*faults, *entry.notes]),
    ]


class _Axis:
    """Where the files lie from 0 to 1: by their times if all are dated, or else in order."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.is_time = all(entry.start and entry.rate for entry in entries)
        self.entries = list(entries)
        if self.is_time:
            self.entries.sort(key=lambda entry: np.datetime64(entry.start))
            times = np.array([entry.start for entry in self.entries], "M8[ms]")
            starts = (times - times[0]) / np.timedelta64(1, "s")
            stops = starts + [entry.rows / (entry.rate or 1) for entry in self.entries]
            clock = Recording(np.zeros(1), 1000, start=times[0])
            self.ticks = time_ticks(clock, slice(0, math.ceil(1000 * stops.max())), _TICKS)
        else:
            starts = np.arange(len(entries), dtype=float)
            stops, some = starts + 1, np.linspace(0, len(entries) - 1, _NAMED_FILES).round()
            self.ticks = [
                ((n + 0.5) / len(entries), PurePath(entries[n].name).stem[-20:])
                for n in np.unique(some).astype(int).tolist()
            ]
        self.starts, self.stops = starts / stops.max(), stops / stops.max()

    def cells(self, values: Values) -> Values:
        """From (files, channels) to (cells, channels): the largest in each, or NaN with no file."""
        cells = np.full((_CELLS, values.shape[1]), np.nan)
        for start, stop, row in zip(self.starts * _CELLS, self.stops * _CELLS, values, strict=True):
            first = min(round(start), _CELLS - 1)
            some = cells[first : max(round(stop), first + 1)]
            np.fmax(some, row, out=some)
        return cells

    def place(self, entry: Entry) -> str:
        if not self.is_time:
            return entry.name
        return str(np.datetime64(entry.start, "m")).replace("T", " ") + " UTC" * entry.utc


def _map(axis: _Axis, names: Sequence[str]) -> Markup:
    entries = axis.entries
    filled = axis.cells(np.array([[e.filled.get(c, 0) / e.rows for c in names] for e in entries]))
    lost = axis.cells(np.array([[e.lost.get(c, e.rows) / e.rows for c in names] for e in entries]))
    layers = {"filled": filled, "lost": lost, "measured": np.isnan(lost) * _NO_FILE}
    faults = [
        FaultMark(row, axis.starts[first], axis.stops[last], [1], text)
        for row, name in enumerate(names)
        for first, last, text in _spells(axis, name)
    ]
    keys = legend(
        whole="measured",
        filled="filled (darker is more)",
        lost="lost or absent",
        fault="a fault",
        **{"measured": "no file"} if np.isnan(lost).any() else {},
    )
    picture = channel_map(
        names, {k: np.nan_to_num(v) for k, v in layers.items()}, faults, axis.ticks
    )
    span = f"From {axis.place(entries[0])} to {axis.place(entries[-1])}."
    title = "Loss and faults, " + ("over time" if axis.is_time else "file by file")
    return section(title, tag("p", span, class_="aside"), keys, picture)


def _spells(axis: _Axis, name: str) -> Iterator[tuple[int, int, str]]:
    """Each run of files in which a channel has the same faults: its first, its last, and words."""
    labels = [", ".join((entry.faults or {}).get(name, ())) for entry in axis.entries]
    for label, group in groupby(range(len(labels)), labels.__getitem__):
        if label and (files := list(group)):
            first, last = (axis.place(axis.entries[files[n]]) for n in (0, -1))
            when = (
                f"from {first} to {last}" if len(files) > 1 else f"in {axis.entries[files[0]].name}"
            )
            yield files[0], files[-1], f"{label} {when}"


def _health(axis: _Axis, names: Sequence[str]) -> Markup:
    def row(name: str) -> list[object]:
        present = [entry for entry in axis.entries if name in entry.filled]
        size = sum(entry.rows for entry in present)
        sound = [e for e in present if e.levels.get(name, 1) and name not in (e.faults or {})]
        spells = [text for *_, text in _spells(axis, name)]
        more = len(spells) - _LISTED_SPELLS
        return [
            name,
            f"{len(sound):,} of {len(axis.entries):,}",
            share(sum(entry.filled[name] for entry in present), size),
            share(sum(entry.lost[name] for entry in present), size),
            _levels(axis, name),
            "; ".join(spells[:_LISTED_SPELLS]) + f"; and {more:,} more" * (more > 0),
        ]

    heads = ["channel", "files without a fault", "filled", "still lost", "level", "faults"]
    aside = (
        "The level is the channel's RMS in each file, on the axis above. "
        f"Its height spans a factor of {_LEVEL_SPAN}."
    )
    rows = table(heads, map(row, names), range(1, 4))
    return section("Each channel's health", rows, tag("p", aside, class_="aside"))


def _levels(axis: _Axis, name: str) -> Markup | None:
    levels = np.array([[entry.levels.get(name) or np.nan] for entry in axis.entries])
    if np.isnan(levels).all():
        return None
    heights = np.log(
        np.fmax.reduce(axis.cells(levels).reshape(-1, 4), axis=1) / np.nanmedian(levels)
    ) / np.log(_LEVEL_SPAN)
    frame = Frame(288, 30, 2, 2, 2, 2)
    line = frame.line(np.linspace(0, 1, len(heights)), np.clip(heights + 0.5, 0, 1), "measured")
    return tag("svg", line, viewBox="0 0 288 30", class_="strip", role="img", aria_label=name)
