"""Recognises the rows that a model was trained on, whatever file they come back in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from shmfast.models.metadata import Seen
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Mask, Samples, chunks

_MARKS = 16
_MARK_ROWS = 32


def seen(recording: Recording) -> Seen:
    """Hashes of a few short stretches, the first and last among them, and the clock time."""
    data, marks = recording.data, {}
    for row in np.linspace(0, max(len(data) - _MARK_ROWS, 0), _MARKS).astype(int).tolist():
        stretch = data[row : row + _MARK_ROWS]
        # A stretch that is lost or constant could be from anywhere.
        if len(stretch) == _MARK_ROWS and len(np.unique(_row_hashes(stretch))) > _MARK_ROWS // 2:
            marks[row] = f"{_hashes(stretch)[0]:016x}"
    start = recording.start
    dated = isinstance(start, np.datetime64) and recording.rate
    return Seen(len(data), str(start) if dated else None, tuple(marks.items()), recording.filters)


def rows_seen(recording: Recording, trained_on: Sequence[Seen]) -> Mask:
    """True for rows that training used, found by their values or else by their clock time."""
    data = recording.data
    places = {
        int(digest, 16): (n, row) for n, s in enumerate(trained_on) for row, digest in s.marks
    }
    wanted, spans = np.array(list(places), np.uint64), set()
    for rows in chunks(data):
        hashes = _hashes(data[rows.start : rows.stop + _MARK_ROWS - 1])
        for index in np.flatnonzero(np.isin(hashes, wanted)).tolist():
            part, row = places[int(hashes[index])]
            spans.add((part, rows.start + index - row))
    if isinstance(recording.start, np.datetime64) and recording.rate:
        for n in set(range(len(trained_on))) - {part for part, _ in spans}:
            if start := trained_on[n].start:
                seconds = (np.datetime64(start) - recording.start) / np.timedelta64(1, "s")
                spans.add((n, round(float(seconds) * recording.rate)))
    used = np.zeros(len(data), bool)
    for part, first in spans:
        used[max(first, 0) : max(first + trained_on[part].samples, 0)] = True
    return used


def _row_hashes(data: Samples) -> npt.NDArray[np.uint64]:
    """The same for any order of the channels, and for float32 or float64."""
    with np.errstate(over="ignore"):
        singles = np.where(np.isnan(data), 0, data).astype(np.float32) + np.float32(0)
    return _mixed(singles.view(np.uint32).astype(np.uint64)).sum(axis=1, dtype=np.uint64)


def _hashes(data: Samples) -> npt.NDArray[np.uint64]:
    """One for each stretch of _MARK_ROWS rows."""
    hashes, span = _row_hashes(data), 1
    while span < _MARK_ROWS:
        hashes, span = _mixed(hashes[:-span]) + hashes[span:], 2 * span
    return hashes


def _mixed(values: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    product = values * np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
    return product ^ (product >> np.uint64(29))
