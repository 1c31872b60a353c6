"""Fills a channel that is dead in one file of an archive, from what the files near it teach."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from shmfast.models.linear import fit_linear
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.dropouts import without_dropouts
from shmfast.recordings.recording import Recording
from shmfast.repairing.repaired import Repaired, never_measured


def repair_from_neighbours(
    recording: Recording,
    neighbours: Sequence[Recording],
    repair: Callable[[RepairModel], Repaired],
) -> Repaired:
    """`repair` repairs `recording`, and is given a linear model of the neighbours."""
    names = recording.names()
    own, *others = (
        replace(
            one,
            data=without_dropouts(one.data)[:, one.columns_of(names)],
            units=recording.units,
            channels=recording.channels,
            filled=None,
        )
        for one in (recording, *neighbours)
    )
    untaught = np.all([np.isnan(one.data).all(axis=0) for one in others], axis=0)
    never = np.flatnonzero(untaught & np.isnan(own.data).all(axis=0))
    # A model needs every channel. A constant one says nothing of the others.
    others[0].data[:, never] = 0
    # The recording itself may hold a faulty sensor, which only a model of the others can show.
    sources = [*others, own] if untaught.sum() > len(never) else others
    fixed = repair(fit_linear(sources, keep_flat=True))
    assert fixed.filled is not None
    fixed.data[:, never], fixed.filled[:, never] = recording.data[:, never], False
    lost = [names[column] for column in never.tolist()]
    fixed.unfilled = [*(never_measured(fixed, name) for name in lost), *fixed.unfilled]
    fixed.expected_error = {c: e for c, e in fixed.expected_error.items() if c not in lost}
    fixed.method += ", fitted on neighbouring files"
    return fixed
