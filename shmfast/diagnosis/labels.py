"""A user's labels: a row for each hour of the recordings, and a column for each channel."""

from __future__ import annotations

import csv
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.base import progress
from shmfast.base.files import PathLike
from shmfast.diagnosis.findings import HEALTHY
from shmfast.diagnosis.hours import hours_for_hat
from shmfast.networks.architecture import FAULTS, class_names
from shmfast.recordings.contents import listed
from shmfast.recordings.formats.inputs import naming, read_joined
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.recording import Recording

Cells = list[list[str]]
Classes = npt.NDArray[np.int64]

UNLABELLED = -1
_BLANK = ("", "0", "nan", "unknown")


class Labels(NamedTuple):
    classes: Classes  # (hours, channels): indices into the classes, or UNLABELLED
    channels: list[str] | None


def classes_in(path: PathLike) -> tuple[str, ...]:
    """The classes that a labels file uses: FAULTS, if those are enough.

    Other names come in alphabetical order, after the one for a healthy channel.
    """
    rows = _rows(path)
    counts = Counter(_key(cell) for row in rows for cell in row)

    def is_class(key: str) -> bool:  # a channel's name, or a title, stands only once
        return counts[key] > 1 or key.isdecimal() or key in (*FAULTS, *HEALTHY, *_BLANK)

    used = {_key(cell): cell for row in _without_heading(rows, is_class)[1] for cell in row}
    numbers = [int(key) for key in used if key.isdecimal() and key not in _BLANK]
    names = sorted(key for key in used if not key.isdecimal() and key not in _BLANK)
    if set(names) <= set(FAULTS) and max(numbers, default=0) <= len(FAULTS):
        return FAULTS
    if names and numbers:
        odd = next((used[name] for name in names if name not in FAULTS), max(numbers))
        raise ValueError(f"{path}: {odd!r} is not one of the seven faults, so use names throughout")
    for name in names:
        common = [other for other in names if counts[other] >= 10 * counts[name]]
        if name not in FAULTS and (meant := get_close_matches(name, common, 1, 0.8)):
            raise ValueError(f"{path}: {used[name]!r} looks like a misspelt {used[meant[0]]!r}")
    names.sort(key=lambda name: name not in HEALTHY)
    with naming(path):
        return class_names([n if n in FAULTS else used[n] for n in names] or max(numbers))


def read_labels(path: PathLike, classes: Sequence[str] = FAULTS) -> Labels:
    """Cells hold a class's name, or its number from 1; empty or 0 is unlabelled.

    Text may have a header of channel names. Any other format is read as a matrix of numbers.
    """
    indices = dict.fromkeys(_BLANK, UNLABELLED) | {str(n + 1): n for n in range(len(classes))}
    indices |= {_key(name): n for n, name in enumerate(classes)}
    header, rows = _without_heading(_rows(path), indices.__contains__)
    if not rows:
        raise ValueError(f"{path} has no labels")
    width = len(header or rows[0])
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise ValueError(f"{path}: hour {number} has {len(row)} labels, not {width}")
        for cell in row:
            if _key(cell) not in indices:
                raise ValueError(
                    f"{path}: {cell!r}, in hour {number}, is not 1 to {len(classes)} "
                    f"or {listed(classes)}"
                )
    return Labels(np.array([[indices[_key(cell)] for cell in row] for row in rows]), header)


def labelled_hours(
    recordings: Iterable[Recording], path: PathLike, classes: Sequence[str] = FAULTS
) -> Iterator[tuple[Recording, Classes]]:
    """Each hour of the recordings, in order, with its channels' classes."""
    labels, hours = read_labels(path, classes), 0
    count, width = labels.classes.shape
    for recording in recordings:
        if not labels.channels and width != recording.data.shape[1]:
            raise ValueError(
                f"{path} has labels for {count} hours of {width} channels, "
                f"but the recording has {recording.data.shape[1]} channels"
            )
        columns = recording.columns_of(labels.channels) if labels.channels else slice(None)
        for hour in progress.each(hours_for_hat(recording)):
            if hours == count:
                raise ValueError(f"{path} has labels for {count} hours, and the inputs have more")
            row = np.full(recording.data.shape[1], UNLABELLED)
            row[columns] = labels.classes[hours]
            yield hour, row
            hours += 1
    if (labels.classes[hours:] != UNLABELLED).any():
        raise ValueError(f"{path} has labels for {count} hours, but the inputs have {hours}")


def _rows(path: PathLike) -> Cells:
    if Path(path).suffix.lower() not in (".csv", ".tsv", ".txt"):
        matrix = read_joined([path], ReadOptions(axis=0)).recording.data
        return [list(row) for row in matrix.astype(str).tolist()]
    with open(path, "rb") as file:
        text = decoded(file).read()
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    separator = max(",;\t", key=text.count)
    rows = csv.reader(lines, delimiter=separator) if separator in text else map(str.split, lines)
    return [[cell.strip() for cell in row] for row in rows]


def _without_heading(
    rows: Cells, is_class: Callable[[str], bool]
) -> tuple[list[str] | None, Cells]:
    """The channels' names, if they stand above the labels and below any titles; and the labels."""
    header = None
    # An empty row is an hour with no labels, unless a title or the names follow it.
    while (top := next((n for n, row in enumerate(rows) if any(row)), None)) is not None:
        if any(is_class(_key(cell)) for cell in rows[top] if cell):
            break
        header, rows = rows[top], rows[top + 1 :]
    if not header or not rows:
        return None, rows
    width = len(header) - (header[-1] == "")  # a separator may end each line
    if not all(header[:width]) or (width == 1 and any(cell for row in rows for cell in row[1:])):
        return None, rows  # only a title
    return header[:width], [row if any(row[width:]) else row[:width] for row in rows]


def _key(cell: str) -> str:
    try:
        return f"{float(cell):g}"
    except ValueError:
        return unicodedata.normalize("NFKC", cell).casefold()
