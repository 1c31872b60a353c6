"""The fill that the first fit is made on. Later rounds refine it, but slowly where much is lost."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shmfast.recordings.samples import Doubles, Mask, interpolated, run_lengths

# The ends of runs up to this long are joined, and the baseline serves for the rest.
_JOINED = 4
# A channel that has lost more than this share is first regressed on those that have not.
_MUCH = 0.25
_REGRESSORS, _FITTED_ROWS = 128, 4096


def first_guess(damaged: Doubles) -> Doubles:
    lost, guess = np.isnan(damaged), _joined(damaged)
    anything = ~lost.all(axis=1)
    for column in np.flatnonzero(lost[anything].mean(axis=0) > _MUCH):
        missing, known = lost[:, column] & anything, ~lost[:, column]
        if known.any():
            helpers = np.maximum(lost[missing].mean(axis=0), lost[known].mean(axis=0)) <= _MUCH
            if helpers.any():
                explained = _regressed(damaged[:, column], known, guess[:, helpers])
                guess[:, column] = explained + _joined((damaged[:, column] - explained)[:, None]).T
    return guess


def _joined(damaged: Doubles) -> Doubles:
    return np.nan_to_num(interpolated(damaged)) * (run_lengths(np.isnan(damaged)) <= _JOINED)


def _regressed(target: Doubles, known: Mask, helpers: Doubles) -> Doubles:
    """What the helpers' samples around each row say of the target."""
    reach = min(_REGRESSORS // helpers.shape[1] // 2, 8)
    padded = np.pad(helpers, ((reach, reach), (0, 0)))
    rows = np.flatnonzero(known)
    rows = rows[:: len(rows) // _FITTED_ROWS + 1]
    around = sliding_window_view(padded, 2 * reach + 1, axis=0)[rows].reshape(len(rows), -1)
    products = around.T @ around
    # The ridge does not grow with the rows, so that few of them give small weights.
    ridge = 1e-9 + products.trace() / len(rows) / 4
    weights = np.linalg.solve(products + ridge * np.eye(len(products)), around.T @ target[rows])
    by_lag = weights.reshape(helpers.shape[1], -1).T
    return np.sum([padded[n : n + len(target)] @ w for n, w in enumerate(by_lag)], axis=0)
