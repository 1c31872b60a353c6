"""A vector autoregression from complete samples, with the order and shrinkage that they support.

The prior expects less of older lags (a Minnesota prior, in its conjugate form). The evidence for
every order then comes from one Cholesky factorisation, even with fewer samples than coefficients.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack

from shmfast.models.linear.solver import summed_along_diagonals
from shmfast.recordings.samples import Doubles

# The least is a noise floor, which keeps duplicated channels and pure tones well conditioned.
_RIDGES = np.logspace(-9, 0, 19)
# More lags cost time, so they must take this share off the residuals' variance.
_WORTH = 0.005


class Choice(NamedTuple):
    order: int
    ridge: int  # an index into _RIDGES


def highest_order(channels: int) -> int:
    """A fill's cost grows with the square of order times channels, so that product is bounded."""
    return min(64, max(640 // channels, min(6, 1024 // channels)))


def lagged_products(x: Doubles, weights: Doubles) -> Doubles:
    """The sum over t of weights[t] times the outer square of x[t : t + lags + 1], flattened.

    `x` has `lags` more rows than `weights`. Each block of the result is the one up and to its left
    moved on by a row, so the two differ only where the weights change.
    """
    count, channels = len(weights), x.shape[1]
    lags = len(x) - count
    weighted = (x[:count] * weights[:, None]).T
    first = np.hstack([weighted @ x[lag : lag + count] for lag in range(lags + 1)])
    drops = -np.diff(weights, prepend=0, append=0)
    changes = np.flatnonzero(drops)
    states = sliding_window_view(x.ravel(), lags * channels)[::channels][changes]
    steps = np.empty((first.shape[1],) * 2)
    steps[channels:, channels:] = (states.T * drops[changes]) @ states
    steps[:channels], steps[:, :channels] = first, first.T
    return summed_along_diagonals(steps, channels)


def choose(covariance: Doubles, count: float, channels: int, last: Choice | None) -> Choice:
    """Climb the evidence, from `last`. `covariance` is the mean of `count` lagged products."""
    lags = len(covariance) // channels - 1
    # The newest lag first and the predicted row last, so that each order is a leading part.
    nested = np.roll(covariance[::-1, ::-1], (-channels, -channels), axis=(0, 1))
    penalties = np.roll(_penalties(lags, channels)[::-1], -channels)

    @cache
    def best(index: int) -> tuple[float, int]:
        ridge = _RIDGES[index]
        factor, failed = lapack.dpotrf(nested + np.diag(ridge * penalties), lower=True)
        if failed:
            return -np.inf, 1
        complexity = np.log(factor.diagonal() ** 2 / (ridge * penalties)).reshape(-1, channels)
        # What each lag explains, and then what none does.
        parts = factor[-channels:].reshape(channels, -1, channels).transpose(1, 0, 2)
        residuals = np.cumsum((parts @ parts.transpose(0, 2, 1))[::-1], axis=0)[-2::-1]
        evidence = (
            channels * (channels + 2) * np.log(ridge)
            - channels * complexity.sum(axis=1).cumsum()[:-1]
            - (count + channels + 2) * np.linalg.slogdet(residuals)[1]
        )
        enough = evidence >= evidence.max() - _WORTH * count * channels
        return float(evidence.max()), int(enough.argmax()) + 1

    index = len(_RIDGES) * 2 // 3 if last is None else last.ridge
    for step in (-1, 1):
        while 0 <= index + step < len(_RIDGES) and best(index + step) > best(index):
            index += step
    return Choice(best(index)[1], index)


def whitening(covariance: Doubles, channels: int, choice: Choice) -> Doubles:
    penalties = _penalties(choice.order, channels)
    part = covariance[-len(penalties) :, -len(penalties) :]
    factor = np.linalg.cholesky(part + np.diag(_RIDGES[choice.ridge] * penalties))
    return np.ascontiguousarray(lapack.dtrtri(factor, lower=True)[0])


def _penalties(lags: int, channels: int) -> Doubles:
    return np.repeat(np.maximum(np.arange(lags, -1, -1.0), 1) ** 2, channels)
