"""The report on a folder of recordings."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from shmfast.base.files import PathLike
from shmfast.base.version import __version__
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
from shmfast.jobs.report.plots import Fault, channel_map
from shmfast.jobs.report.repair_page import ERROR_MEANING

if TYPE_CHECKING:
    from shmfast.jobs.repair_folder import Entry

_MOST_MAPPED = 256
_LABELLED_FILES = 5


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
    heads = ["file", "filled", "still lost", "expected error, at worst", "faults and notes"]
    write_page(
        path,
        f"Repair of {folder}",
        figures(headline),
        section("Not repaired", table(["file", "why"], failures)) if failures else None,
        _map(done) if done else None,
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


def _map(entries: Sequence[Entry]) -> Markup:
    names = list(dict.fromkeys(name for entry in entries for name in entry.filled))[:_MOST_MAPPED]
    count = len(entries)
    layers = {
        "filled": np.array([[e.filled.get(name, 0) / e.rows for name in names] for e in entries]),
        "lost": np.array([[e.lost.get(name, e.rows) / e.rows for name in names] for e in entries]),
    }
    faults = [
        Fault(
            names.index(name), n / count, (n + 1) / count, [1], f"{', '.join(labels)} in {e.name}"
        )
        for n, e in enumerate(entries)
        for name, labels in (e.faults or {}).items()
        if name in names
    ]
    labelled = np.unique(np.linspace(0, count - 1, _LABELLED_FILES).round().astype(int)).tolist()
    ticks = [((n + 0.5) / count, PurePath(entries[n].name).stem[-20:]) for n in labelled]
    keys = legend(
        whole="measured", filled="filled (darker is more)", lost="lost or absent", fault="a fault"
    )
    return section("Loss and faults, file by file", keys, channel_map(names, layers, faults, ticks))
