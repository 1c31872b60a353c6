"""Turns what diagnosis flagged into lost samples, for `repair` to rebuild."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shmfast.diagnosis.findings import SENSOR_FAULTS
from shmfast.diagnosis.verdicts import Verdict
from shmfast.recordings.recording import Recording, as_recording


class Marked(NamedTuple):
    recording: Recording
    removed: list[Verdict]
    spared: list[Verdict]  # chosen, but too few healthy channels remain to rebuild them from


def mark_faulty(recording: Recording, verdicts: Sequence[Verdict], labels: Iterable[str]) -> Marked:
    """A copy of `recording` in which the stretches with one of `labels` are lost.

    An hour is touched only if at least half of its channels have no fault. Where a fault's own
    samples are known, only those go. Spikes are short, so they need no other channel.
    """
    recording = as_recording(recording, "mark_faulty")
    chosen = {labels} if isinstance(labels, str) else set(labels)
    if wrong := chosen - {*SENSOR_FAULTS, *(v.label for v in verdicts if v.faulty)}:
        raise ValueError(f"{min(wrong)!r} is not a fault; choose from {', '.join(SENSOR_FAULTS)}")
    healthy = Counter(verdict.rows.start for verdict in verdicts if not verdict.faulty)
    data, removed, spared = recording.data.copy(), [], []
    for verdict in verdicts:
        if verdict.label not in chosen:
            continue
        is_brief = verdict.label == "outlier" and verdict.spans
        if is_brief or 2 * healthy[verdict.rows.start] >= data.shape[1]:
            (column,) = recording.columns_of([verdict.channel])
            for start, stop in verdict.spans or [(verdict.rows.start, verdict.rows.stop)]:
                data[start:stop, column] = np.nan
            removed.append(verdict)
        else:
            spared.append(verdict)
    return Marked(replace(recording, data=data), removed, spared)
