"""How far ahead a model's forecasts help, which bounds the blackouts that are worth filling."""

from __future__ import annotations

from functools import partial

import numpy as np
import numpy.typing as npt

from shmfast.models.linear.parallel import in_parallel
from shmfast.recordings.samples import Doubles, Indices

# A blackout is worth filling while this share of its power, at most, is missed.
_MISSED = 0.85
_STARTS, _TOGETHER, _ROWS_AT_ONCE = 128, 64, 32
_FEW_COEFFICIENTS = 4096


def useful_gap(
    whitening: Doubles,
    damaged: Doubles,
    filled: Doubles,
    weights: Doubles,
    longest: int,
    dtype: npt.DTypeLike,
) -> int:
    """Twice the span over which forecasts still help, since a blackout has two ends.

    `weights` are the fit's, for the last rows. The search ends at a gap of `longest`. `dtype`
    is that of the forecasts.
    """
    channels, lags = damaged.shape[1], len(damaged) - len(weights)
    last, order = whitening[-channels:], len(whitening) // channels - 1
    predict = -np.linalg.solve(last[:, -channels:], last[:, :-channels]).astype(dtype)
    chosen = np.flatnonzero(weights)
    chosen = chosen[:: len(chosen) // _STARTS + 1]
    groups = [chosen[n : n + _TOGETHER] + lags for n in range(0, len(chosen), _TOGETHER)]
    # Each group's forecasts, after the rows that they start from: (rows, channels, starts).
    paths = [np.empty((order + _ROWS_AT_ONCE, channels, len(starts)), dtype) for starts in groups]
    for path, starts in zip(paths, groups, strict=True):
        path[-order:] = filled[starts - np.arange(order, 0, -1)[:, None]].swapaxes(1, 2)

    def scores(ahead: Indices, group: int) -> Doubles:
        """What the forecasts miss in each of those rows, and the power there."""
        path, rows = paths[group], groups[group] + ahead[:, None]
        path[:order] = path[-order:]
        with np.errstate(over="ignore", invalid="ignore"):  # of a model that is not stable
            for n in range(len(ahead)):
                np.matmul(
                    predict, path[n : n + order].reshape(order * channels, -1), path[n + order]
                )
            forecasts = path[order : order + len(ahead)].swapaxes(1, 2)
            truth = damaged.take(rows, axis=0, mode="clip")
            known = ~np.isnan(truth) & (rows < len(damaged))[..., None]
            parts = np.where(known, [forecasts - truth, truth], 0)
            return np.einsum("prsc,prsc->prs", parts, parts) @ weights[groups[group] - lags]

    sums, span = np.zeros((2, 1)), -(-longest // 2)
    for first in range(0, span, _ROWS_AT_ONCE):
        ahead = np.arange(first, min(first + _ROWS_AT_ONCE, span))
        worth_it = predict.size > _FEW_COEFFICIENTS
        found = in_parallel(partial(scores, ahead), range(len(groups)), worth_it)
        sums = sums[:, -1:] + sum(found, np.zeros((2, len(ahead)))).cumsum(axis=1)
        if not (helps := sums[0] < _MISSED * sums[1]).all():
            return 2 * int(ahead[helps.argmin()])
    return longest
