"""Turns excerpts into what the autoregression learns from: no spikes, no baseline, one size."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.models.linear.parallel import in_parallel
from shmfast.models.linear.parameters import SPACINGS
from shmfast.models.linear.spacing import choose_spacing
from shmfast.models.linear.survey import Moments
from shmfast.recordings.samples import Doubles, Samples, chunks, mean, median

# Longer blackouts are left out of the fit: they tell nothing, and are costly to fill.
BRIDGED = 16
# Each excerpt starts at a multiple of this many rows, so that no block takes in two.
BLOCK = 64


class Vibration:
    """The excerpts end to end, with a blackout that is too long to bridge after each."""

    def __init__(self, parts: Sequence[Samples]) -> None:
        self.spans, rows = _end_to_end(parts)
        moments = Moments.of(rows, SPACINGS[0])
        self.measured = moments.counts.any(axis=0)
        self.offsets = np.where(self.measured, median(moments.means), 0)
        # The typical variance in a short block, which drift and spikes do not reach.
        quick = _typical(moments.variances)
        if _native.remove_spikes(rows, self.spans, np.sqrt(quick), runtime()):
            moments = Moments.of(rows, SPACINGS[0])
        self.spacing = choose_spacing(moments, self.spans, quick)
        least = _native.remove_baselines(rows, self.spans, self.offsets, self.spacing, runtime())

        # Each channel's RMS, with its loudest blocks held down so that a jump does not set it.
        powers = Moments.of(rows, BLOCK).powers
        sizes = np.sqrt(np.fmax(mean(np.minimum(powers, 100 * _typical(powers)), axis=0), 0))
        self.scales = np.maximum(sizes, median(least))
        # The channels that vary, over their scales.
        varying = np.count_nonzero(self.scales)
        self.scaled = rows if varying == rows.shape[1] else np.full((len(rows), varying), np.nan)
        if varying:
            _native.scale_excerpts(rows, self.spans, self.scales, self.scaled, runtime())


def _end_to_end(parts: Sequence[Samples]) -> tuple[list[tuple[int, int]], Doubles]:
    spans = [(0, len(parts[0]))]
    for part in parts[1:]:
        start = (spans[-1][1] + BRIDGED) // BLOCK * BLOCK + BLOCK
        spans.append((start, start + len(part)))
    rows, copies, done = np.empty((spans[-1][1], parts[0].shape[1])), [], 0
    for part, (start, stop) in zip(parts, spans, strict=True):
        rows[done:start], done = np.nan, stop
        copies += [(rows[start:stop][some], part[some]) for some in chunks(part)]
    in_parallel(lambda pair: np.copyto(*pair), copies)
    return spans, rows


def _typical(powers: Doubles) -> Doubles:
    return median(np.where(powers > 0, powers, np.nan))
