"""A user's labels: a row for each hour of the recordings, and a column for each channel."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.base.files import PathLike
from shmfast.diagnosis.hours import stretches
from shmfast.networks.architecture import FAULTS
from shmfast.recordings.formats.inputs import read_joined
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.recording import Recording

Classes = npt.NDArray[np.int64]

UNLABELLED = -1
_CLASSES = dict.fromkeys(("", "0", "nan", "unknown"), UNLABELLED) | {
    spelling: n for n, fault in enumerate(FAULTS) for spelling in (fault, str(n + 1))
}


class Labels(NamedTuple):
    classes: Classes  # (hours, channels): indices into FAULTS, or UNLABELLED
    channels: list[str] | None


def read_labels(path: PathLike) -> Labels:
    """Cells hold a fault's name or its number from 1 to 7; empty or 0 is unlabelled.

    Text may have a header of channel names. Any other format is read as a matrix of numbers.
    """
    header = None
    if Path(path).suffix.lower() in (".csv", ".tsv", ".txt"):
        header, rows = _without_heading(_text_rows(path))
    else:
        rows = read_joined([path], ReadOptions(axis=0)).recording.data.astype(str).tolist()
    if not rows:
        raise ValueError(f"{path} has no labels")
    width = len(header or rows[0])
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise ValueError(f"{path}: hour {number} has {len(row)} labels, not {width}")
        for cell in row:
            if _class_of(cell) is None:
                raise ValueError(
                    f"{path}: {cell!r}, in hour {number}, is not 1 to 7 or {', '.join(FAULTS)}"
                )
    return Labels(np.array([[_class_of(cell) for cell in row] for row in rows]), header)


def labelled_hours(
    recordings: Iterable[Recording], path: PathLike
) -> Iterator[tuple[Recording, Classes]]:
    """Each hour of the recordings, in order, with its channels' classes."""
    labels, hours = read_labels(path), 0
    count, width = labels.classes.shape
    for recording in recordings:
        if not labels.channels and width != recording.data.shape[1]:
            raise ValueError(
                f"{path} has labels for {count} hours of {width} channels, "
                f"but the recording has {recording.data.shape[1]} channels"
            )
        columns = recording.columns_of(labels.channels) if labels.channels else slice(None)
        for rows in stretches(recording):
            if hours == count:
                raise ValueError(f"{path} has labels for {count} hours, and the inputs have more")
            classes = np.full(recording.data.shape[1], UNLABELLED)
            classes[columns] = labels.classes[hours]
            yield recording.rows(rows), classes
            hours += 1
    if (labels.classes[hours:] != UNLABELLED).any():
        raise ValueError(f"{path} has labels for {count} hours, but the inputs have {hours}")


def _text_rows(path: PathLike) -> list[list[str]]:
    text = Path(path).read_text("utf-8-sig", errors="replace")
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    separator = max(",;\t", key=text.count)
    rows = csv.reader(lines, delimiter=separator) if separator in text else map(str.split, lines)
    return [[cell.strip() for cell in row] for row in rows]


def _without_heading(rows: list[list[str]]) -> tuple[list[str] | None, list[list[str]]]:
    """The channels' names, if they stand above the labels and below any titles; and the labels."""
    header = None
    while rows and {_class_of(cell) for cell in rows[0] if cell} == {None}:
        header, rows = rows[0], rows[1:]
    if not header or not rows:
        return None, rows
    width = len(header) - (header[-1] == "")  # a separator may end each line
    if not all(header[:width]) or (width == 1 and any(cell for row in rows for cell in row[1:])):
        return None, rows  # only a title
    return header[:width], [row if any(row[width:]) else row[:width] for row in rows]


def _class_of(cell: str) -> int | None:
    try:
        return _CLASSES.get(f"{float(cell):g}")
    except ValueError:
        return _CLASSES.get(cell.casefold())
