"""What a repair has left lost, and why."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shmfast.extensions import _native
from shmfast.recordings.recording import Recording
from shmfast.repairing.repaired import Unfilled, never_measured

_STALE = (
    "it was never measured, and the other channels are far from the levels that the model "
    "stored, so its own level is unknown; remove the offsets with --highpass, in training too"
)


def still_lost(
    fixed: Recording, longest_gap: float, unknown: Sequence[int], misfits: Sequence[Unfilled]
) -> list[Unfilled]:
    """`unknown` are the columns that cannot be filled; `misfits`, the rows that no model fits."""
    data, names = fixed.data, fixed.names()
    parts = [never_measured(fixed, names[column]) for column in unknown]
    if len(parts) == len(names):
        return parts
    passed_over = [(part.start, part.stop) for part in misfits]
    blackouts = [
        part for dark in _native.blackouts_in(data) for part in _outside(*dark, passed_over)
    ]
    if ordinary := _outside(0, len(data), sorted([*blackouts, *passed_over])):
        lost = np.flatnonzero(np.isnan(data[ordinary[0][0]])).tolist()
        parts += [Unfilled(0, len(data), names[c], _STALE) for c in lost if c not in unknown]

    def span(rows: float) -> str:
        return f"{rows / fixed.rate:,.4g} s" if fixed.rate else f"{rows:,.0f} samples"

    for start, stop in blackouts:
        reason = f"every channel is lost for {span(stop - start)}"
        if stop - start > longest_gap:
            reason += f", and blackouts are filled up to {span(longest_gap)} (see --max-gap)"
        else:
            reason += ", with nothing measured before"
        parts.append(Unfilled(start, stop, None, reason))
    return [*parts, *misfits]


def _outside(start: int, stop: int, others: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The parts of those rows that lie in none of the others, which are in order."""
    parts = []
    for first, last in [*others, (stop, stop)]:
        if start < min(first, stop):
            parts.append((start, min(first, stop)))
        start = max(start, last)
    return parts
