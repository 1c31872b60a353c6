"""Splits recordings by time, so that no validation sample is in any training window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shmfast.recordings.dropouts import without_dropouts
from shmfast.recordings.recording import Recording

VALIDATION_SHARE = 0.1
# The end of each recording is left for `shmfast evaluate`.
UNUSED_SHARE = 0.1


class Split(NamedTuple):
    """Each has one part of each recording, with the channels in the first one's order."""

    training: list[Recording]
    validation: list[Recording]
    used: list[Recording]  # both together


def split_by_time(recordings: Sequence[Recording], shortest: int, keep_flat: bool = False) -> Split:
    """The training and validation parts each have at least `shortest` samples."""
    first, split = recordings[0], Split([], [], [])
    for recording in recordings:
        columns = recording.aligned_columns(
            first.data.shape[1], first.channels, first.units, first.rate, "the first recording"
        )
        if columns != sorted(columns):
            recording = recording.select(recording.names()[column] for column in columns)
        if not keep_flat:
            recording = replace(recording, data=without_dropouts(recording.data))
        length = len(recording.data)
        if length < 2 * shortest:
            raise ValueError(
                f"training on windows of {shortest} samples needs recordings of at least "
                f"{2 * shortest}, and one has {length}"
            )
        # The shares are of the rows that measured something, so a blackout cannot take up a part.
        alive = np.flatnonzero(~np.isnan(recording.data).all(axis=1))
        if not len(alive):
            raise ValueError("a recording has no measured samples to learn from")
        used = len(alive) - int(UNUSED_SHARE * len(alive))
        end = max(2 * shortest, int(alive[used - 1]) + 1)
        cut = int(alive[used - 1 - int(VALIDATION_SHARE * len(alive))]) + 1
        cut = min(max(cut, shortest), end - shortest)
        for parts, rows in zip(split, (slice(cut), slice(cut, end), slice(end)), strict=True):
            parts.append(recording.rows(rows))
    return split
