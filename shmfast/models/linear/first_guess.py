"""The fill that the first fit is made on. Later rounds refine it, but slowly where much is lost."""

from __future__ import annotations

import numpy as np

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.models.linear.parallel import in_parallel
from shmfast.recordings.samples import Doubles, Indices, Mask

# The ends of runs up to this long are joined, and the baseline serves for the rest.
_JOINED = 4
# A channel that has lost more than this share is first regressed on those that have not.
_MUCH = 0.25
_REGRESSORS, _FITTED_ROWS = 128, 4096


def first_guess(damaged: Doubles, counts: Doubles) -> Doubles:
    """`counts` are each channel's measured samples."""
    guess = _joined(damaged)
    if counts.min() >= (1 - _MUCH) * len(damaged):
        return guess
    lost = np.isnan(damaged)
    anything = ~lost.all(axis=1)
    has_lost_much = counts < (1 - _MUCH) * np.count_nonzero(anything)
    if has_lost_much.all():
        return guess
    alike: dict[bytes, list[int]] = {}  # channels that lost the same samples share the work
    for column in np.flatnonzero(has_lost_much & (counts > 0)).tolist():
        alike.setdefault(lost[:, column].tobytes(), []).append(column)

    def improve(columns: list[int]) -> Doubles | None:
        missing = lost[:, columns[0]]
        known, wanted = _some_of(~missing), _some_of(missing & anything)
        shares = np.maximum(lost[known].mean(axis=0), lost[wanted].mean(axis=0))
        if not len(helpers := np.flatnonzero((shares <= _MUCH) & ~has_lost_much)):
            return None
        targets = damaged.take(columns, axis=1)
        explained = _regressed(targets, known, guess, helpers)
        return explained + _joined(targets - explained)

    for columns, better in zip(alike.values(), in_parallel(improve, alike.values()), strict=True):
        if better is not None:
            guess[:, columns] = better
    return guess


def _some_of(flags: Mask) -> Indices:
    """Evenly spread, with an odd step so that loss in every second row is seen as it is."""
    rows = np.flatnonzero(flags)
    return rows[:: len(rows) // _FITTED_ROWS + 1 | 1]


def _joined(damaged: Doubles) -> Doubles:
    return _native.join_short_gaps(damaged, _JOINED, runtime())


def _regressed(targets: Doubles, rows: Indices, guess: Doubles, helpers: Indices) -> Doubles:
    """What the helpers' samples around each row say of the targets, as those rows show it."""
    reach, length = min(_REGRESSORS // len(helpers) // 2, 8, len(guess) - 1), len(guess)
    near = rows[:, None] + np.arange(-reach, reach + 1)
    around = guess.take(near, axis=0, mode="clip").take(helpers, axis=2)
    around[(near < 0) | (near >= length)] = 0
    around = around.reshape(len(rows), -1)
    products = around.T @ around
    # The ridge does not grow with the rows, so that few of them give small weights.
    ridge = 1e-9 + products.trace() / len(rows) / 4
    found = np.linalg.solve(products + ridge * np.eye(len(products)), around.T @ targets[rows])
    weights = np.zeros((near.shape[1], guess.shape[1], targets.shape[1]))
    weights[:, helpers] = found.reshape(near.shape[1], len(helpers), -1)
    explained = np.zeros((length + 2 * reach, targets.shape[1]))
    for n, of_lag in enumerate(weights[::-1]):
        explained[n : n + length] += guess @ of_lag
    return explained[reach : reach + length]
