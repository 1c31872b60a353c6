"""The most likely values of a window's lost samples, under a vector autoregression.

They minimise the window's whitened residuals, x'Qx. This works out Q, and csrc/linear/ solves.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from shmfast.base.threads import one_blas_thread, runtime
from shmfast.extensions import _native
from shmfast.models.linear.parallel import SMALL_SIDE, in_parallel
from shmfast.recordings.samples import Doubles, Indices, Mask


class Factors(_native.Factors):
    """Keeps factorisations from one window for the next, whose loss may have the same pattern."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Factors, ()


class Solver:
    """Q, for windows of any length. Samples are scaled, and their baseline is taken out."""

    def __init__(self, whitening: Doubles, channels: int) -> None:
        self._arguments = whitening, channels
        self.channels, self.order = channels, len(whitening) // channels - 1
        stencil, head, tail = parts_of_q(whitening, channels)
        self._lone_variances = 1 / stencil.diagonal(len(head))
        self.native = _native.LinearSolver(stencil, head, tail)

    def __reduce__(self) -> tuple[Any, ...]:
        return Solver, self._arguments

    def fill(
        self, window: Doubles, recent: Factors | None = None, rng: np.random.Generator | None = None
    ) -> Doubles:
        """A copy of (samples, channels) with no NaN left: the likeliest, or with `rng` a draw."""
        noise = None
        if rng is not None:
            lacking = max(self.order - len(window), 0) * self.channels
            noise = rng.standard_normal(np.count_nonzero(np.isnan(window)) + lacking)
        return self.native.fill(window, recent or Factors(), noise)

    def refilled(self, damaged: Doubles, bridged: int) -> Doubles:
        """As `fill`, for any length and on all threads. Blackouts over `bridged` rows get 0."""
        return self.native.refilled(damaged, bridged, runtime())

    def variances(self, lost: Mask, recent: Factors | None = None) -> Doubles:
        """Of the errors of `fill`."""
        return self.native.variances(lost, recent or Factors())

    def errors_if_hidden(self, filled: Doubles, rows: Indices) -> tuple[Doubles, Doubles]:
        """What a fill would miss of each sample in those rows, had it alone been lost.

        With it comes the variance that the model expects of that, for each channel.
        """
        return self.native.times(filled, rows) * self._lone_variances, self._lone_variances


@one_blas_thread()
def parts_of_q(whitening: Doubles, channels: int) -> tuple[Doubles, Doubles, Doubles]:
    """Q's rows for one row of samples, and what a window's first and last rows add to them."""
    state = len(whitening) - channels
    # The first rows' whitening is triangular, so these two parts of it take equally long.
    split = 2 * state // 3
    upper, lower = whitening[:split, :split], whitening[split:state, :state]
    last = whitening[state:]
    head, corner, later = in_parallel(
        lambda work: work(),
        [
            lambda: lower.T @ lower,
            lambda: upper.T @ upper,
            # Row t's residual adds last'last to rows t - order to t. This sums it over all later t.
            lambda: sum_along_diagonals(last.T.copy() @ last, channels),
        ],
        state > SMALL_SIDE,
    )
    head[:split, :split] += corner
    before = later[state:].reshape(channels, -1, channels)
    stencil = np.hstack([before, before[:, -2::-1].T]).reshape(channels, -1)
    # At a window's end, the residuals after it drop out. At its start, those that reach before it
    # give way to the first rows' own distribution. Of Q's usual rows, they are all but `later`.
    tail = -later[:state, :state]
    for top in range(0, state, channels):
        head[top : top + channels] -= stencil[:, state - top : 2 * state - top]
    head -= tail
    return stencil, head, tail


def sum_along_diagonals(matrix: Doubles, block: int) -> Doubles:
    """Adds to each block of a square matrix all those up and to the left on its diagonal."""
    for start in range(block, len(matrix), block):
        matrix[start : start + block, block:] += matrix[start - block : start, :-block]
    return matrix
