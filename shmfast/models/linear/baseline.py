"""A channel's slow baseline: its offset and drift, which the autoregression does not see.

It is a line through evenly spaced knots, fitted to the measured samples by least squares. A small
price on each change between knots makes it cross a gap in a straight line, and stay level past
the last measured sample.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shmfast.base.threads import one_blas_thread
from shmfast.models.linear.outliers import without_spikes
from shmfast.models.linear.parameters import SPACINGS
from shmfast.recordings.samples import (
    BLOCK_VALUES,
    Doubles,
    Samples,
    chunks,
    in_blocks,
    mean,
    median,
)

# The price of a change between knots, as a share of the samples between them.
_STIFFNESS = 1 / 16


class Anchor(NamedTuple):
    """What earlier samples say of each channel's first knot."""

    level: Doubles
    weight: Doubles  # as a count of samples

    @classmethod
    def guess(cls, level: Doubles) -> Anchor:
        """A level that gives way to any measured sample."""
        return cls(level, np.full(len(level), 1e-9))


class Baseline:
    """With `scales`, the size of each channel's vibration, it passes over spikes."""

    def __init__(
        self, data: Samples, spacing: int, anchor: Anchor, scales: Doubles | None = None
    ) -> None:
        self._spacing = spacing
        self.knots = np.empty((-(-len(data) // spacing) + 1, data.shape[1]))
        # A few channels at a time, so that the sums of a long recording stay small.
        step = max(1, BLOCK_VALUES // len(self.knots))
        for first in range(0, data.shape[1], step):
            some = slice(first, first + step)
            part = Anchor(anchor.level[some], anchor.weight[some])
            sizes = None if scales is None else scales[some]
            self.knots[:, some], _ = _fit(data[:, some], spacing, part, sizes)

    def least_scales(self) -> Doubles:
        """A pure ramp leaves only rounding, which the baseline's own error at a gap would dwarf."""
        return 0.1 * median(np.abs(np.diff(self.knots, axis=0)))

    def between(self, start: int, stop: int) -> Doubles:
        """Its values at those rows."""
        spacing = self._spacing
        knots = self.knots[start // spacing : (stop - 1) // spacing + 2]
        ramp = np.arange(spacing)[:, None] / spacing
        lines = knots[:-1, None] + ramp * np.diff(knots, axis=0)[:, None]
        return lines.reshape(-1, knots.shape[1])[start % spacing :][: stop - start]


def anchor_after(data: Samples, spacing: int, anchor: Anchor) -> Anchor:
    """The anchor for the samples that follow `data`, a whole number of spacings long."""
    knots, weights = _fit(data, spacing, anchor, None)
    return Anchor(knots[-1], np.maximum(weights, 1e-9))


@one_blas_thread()
def _fit(
    data: Samples, spacing: int, anchor: Anchor, scales: Doubles | None
) -> tuple[Doubles, Doubles]:
    """The knots, and the weight of evidence for the last ones."""
    count, channels = -(-len(data) // spacing), data.shape[1]
    after = np.arange(spacing) / spacing
    before = 1 - after
    price = _STIFFNESS * spacing
    diagonal, beside, sums = np.zeros((3, count + 1, channels))
    diagonal[0] = anchor.weight
    for rows in chunks(data, spacing):
        part = data[rows] if scales is None else without_spikes(data[rows], scales)
        first, values = rows.start // spacing, in_blocks(part, spacing)
        values -= anchor.level
        measured = ~np.isnan(values)
        moments = np.stack([before * before, after * after, before * after]) @ measured
        totals = np.stack([before, after]) @ np.where(measured, values, 0)
        beside[first : first + len(values)] = moments[:, 2] - price
        for side in (0, 1):
            knots = slice(first + side, first + side + len(values))
            diagonal[knots] += moments[:, side] + price
            sums[knots] += totals[:, side]
    # The channels' tridiagonal systems, end to end, are one.
    pivots, _, knots, _ = lapack.dptsv(diagonal.T.ravel(), beside.T.ravel()[:-1], sums.T.ravel())
    return anchor.level + knots.reshape(channels, -1).T, pivots.reshape(channels, -1)[:, -1]


def choose_spacing(excerpts: Sequence[Samples], quick: Doubles) -> int:
    """The shortest spacing whose means are nearly the steadiest that any gives.

    As blocks grow, the step from one block's mean to the next (the Allan variance) falls while
    they average vibration away, and rises once they take in drift. `quick` is each channel's
    variance without its drift.
    """
    curve: list[Doubles] = []
    for spacing in SPACINGS:
        steps = []
        for excerpt in excerpts:
            blocks = in_blocks(excerpt, spacing)
            enough = np.isfinite(blocks).sum(axis=1) >= spacing / 4
            steps.append(np.diff(np.where(enough, mean(blocks, axis=1), np.nan), axis=0))
        if sum(map(len, steps)) < 4:
            break
        # The median, so that a jump does not decide.
        curve.append(median(np.concatenate(steps) ** 2) / quick)
    known = np.isfinite(curve).all(axis=0)
    if not curve or not known.any():
        return SPACINGS[3]
    # Lost samples will make the means noisy, even if these excerpts have none.
    variances = np.array(curve)[:, known].mean(axis=1) + 0.3 / np.array(SPACINGS[: len(curve)])
    steadiest = np.minimum.accumulate(variances[::-1])[::-1]
    # A rise that a deep fall follows is a slow mode, and the blocks must outlast it.
    falls = variances / steadiest
    first = int(falls.argmax()) if falls.max() > 4 else 0
    good = variances <= 1.2 * steadiest[first] + 0.002 * (1 + variances[first])
    return SPACINGS[first + int(good[first:].argmax())]
