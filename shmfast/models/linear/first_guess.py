"""The fill that the first fit is made on. Later rounds refine it, but slowly where much is lost."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.models.linear.parallel import in_parallel
from shmfast.models.linear.survey import Moments
from shmfast.recordings.samples import Doubles, Mask

# The ends of runs up to this long are joined, and the baseline serves for the rest.
_JOINED = 4
# A channel that has lost more than this share is first regressed on those that have not.
_MUCH = 0.25
_REGRESSORS, _FITTED_ROWS = 128, 4096


def first_guess(damaged: Doubles) -> Doubles:
    guess, counts = _joined(damaged), Moments.of(damaged, len(damaged)).counts[0]
    if counts.min() >= (1 - _MUCH) * len(damaged):
        return guess
    lost = np.isnan(damaged.T, order="C")
    anything, marks = ~lost.all(axis=0), lost.astype(np.float32)
    alike: dict[bytes, list[int]] = {}  # channels that lost the same samples share the work
    for column in np.flatnonzero((counts > 0) & (counts < (1 - _MUCH) * anything.sum())).tolist():
        alike.setdefault(lost[column].tobytes(), []).append(column)

    def guessed(columns: list[int]) -> Doubles | None:
        known = ~lost[columns[0]]
        sides = np.array([known, anything & ~known], np.float32)
        helpers = (marks @ sides.T <= _MUCH * sides.sum(axis=1)).all(axis=1)
        if not helpers.any():
            return None
        targets = damaged[:, columns]
        explained = _regressed(targets, known, guess.compress(helpers, axis=1))
        return explained + _joined(targets - explained)

    for columns, better in zip(alike.values(), in_parallel(guessed, alike.values()), strict=True):
        if better is not None:
            guess[:, columns] = better
    return guess


def _joined(damaged: Doubles) -> Doubles:
    return _native.join_short_gaps(damaged, _JOINED, runtime())


def _regressed(targets: Doubles, known: Mask, helpers: Doubles) -> Doubles:
    """What the helpers' samples around each row say of the targets."""
    reach = min(_REGRESSORS // helpers.shape[1] // 2, 8)
    padded = np.pad(helpers, ((reach, reach), (0, 0)))
    rows = np.flatnonzero(known)
    rows = rows[:: len(rows) // _FITTED_ROWS + 1]
    around = sliding_window_view(padded.ravel(), (2 * reach + 1) * helpers.shape[1])
    around = around[rows * helpers.shape[1]]
    products = around.T @ around
    # The ridge does not grow with the rows, so that few of them give small weights.
    ridge = 1e-9 + products.trace() / len(rows) / 4
    weights = np.linalg.solve(products + ridge * np.eye(len(products)), around.T @ targets[rows])
    by_lag = weights.reshape(-1, helpers.shape[1], targets.shape[1])
    return np.sum([padded[n : n + len(targets)] @ w for n, w in enumerate(by_lag)], axis=0)
