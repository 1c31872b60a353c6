"""A vector autoregression from complete samples, with the order and shrinkage that they support.

The prior expects less of older lags (a Minnesota prior, in its conjugate form). The evidence for
every order then comes from one Cholesky factorisation, even with fewer samples than coefficients.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shmfast.base.threads import available_threads, runtime
from shmfast.extensions import _native
from shmfast.models.linear.parallel import SMALL_SIDE, in_parallel
from shmfast.recordings.samples import Doubles

# The least is a noise floor, which keeps duplicated channels and pure tones well conditioned.
_RIDGES = np.logspace(-9, 0, 19)
_FIRST_RIDGE = 12
# More lags cost time, so they must take this share off the residuals' variance.
_WORTH = 0.005


class Choice(NamedTuple):
    order: int
    ridge: int  # an index into _RIDGES


def highest_order(channels: int) -> int:
    """A fill's cost grows with the square of order times channels, so that product is bounded."""
    return min(64, max(640 // channels, min(6, 1024 // channels)))


def choose(covariance: Doubles, count: float, channels: int, last: Choice | None) -> Choice:
    """Climb the evidence, from `last`. `covariance` is the mean of `count` lagged products."""
    lags, found = len(covariance) // channels - 1, {}

    def best(order: int, ridge: int) -> tuple[float, int]:
        """The most evidence of any order up to this one, and the least order that is near it."""
        if (order, ridge) not in found:
            evidence = _evidence(covariance, count, channels, Choice(order, ridge))
            enough = evidence >= evidence.max() - _WORTH * count * channels
            found[order, ridge] = float(evidence.max()), int(enough.argmax()) + 1
        return found[order, ridge]

    order, index = last or (best(lags, _FIRST_RIDGE)[1], _FIRST_RIDGE)
    # The lags that are not needed hardly move the best ridge, and cost the most. A smaller ridge
    # may make more of them worth having, and those a smaller ridge again.
    reach = 0
    while (wanted := min(lags, order + order // 4)) > reach:
        reach, before = wanted, index
        if reach * channels > SMALL_SIDE and available_threads() > 1:
            # Side by side, what is needed if the ridge stays. It does once the order has settled.
            steps = [(reach, n) for n in (index, index - 1, index + 1) if 0 <= n < len(_RIDGES)]
            whole = [(lags, index)] if 2 * reach > lags else []
            in_parallel(lambda pair: best(*pair), dict.fromkeys(whole + steps))
        while index + 1 < len(_RIDGES) and best(reach, index)[0] == -np.inf:
            index += 1
        for step in (-1, 1):
            while 0 <= index + step < len(_RIDGES) and best(reach, index + step) > best(
                reach, index
            ):
                index += step
        order = best(lags, index)[1]
        if index == before and order <= reach:
            break
    return Choice(order, index)


def whitening(covariance: Doubles, channels: int, choice: Choice) -> Doubles:
    penalties = _penalties(choice.order, channels)
    rows = np.arange(len(covariance) - len(penalties), len(covariance))
    for ridge in _RIDGES[choice.ridge :]:  # rounding may outweigh the chosen one
        if (factor := _native.Cholesky(covariance, rows, ridge * penalties)).is_positive:
            break
    return factor.inverse(runtime())


def _evidence(covariance: Doubles, count: float, channels: int, most: Choice) -> Doubles:
    """Twice the log of the evidence, but for a constant, for each order from 1 up to that one."""
    ridge, side = _RIDGES[most.ridge], len(covariance)
    # The newest lag first and the predicted row last, so that each order is a leading part.
    nested = np.arange(channels, (most.order + 2) * channels) % ((most.order + 1) * channels)
    added = ridge * np.maximum(nested // channels, 1) ** 2
    factor = _native.Cholesky(covariance, side - 1 - nested, added)
    if not factor.is_positive:
        return np.array([-np.inf])
    complexity = np.log(factor.diagonal() ** 2 / added).reshape(-1, channels)
    # What each lag explains, and then what none does.
    parts = factor.last_rows(channels).reshape(channels, -1, channels).swapaxes(0, 1)
    residuals = np.cumsum((parts @ parts.swapaxes(1, 2))[::-1], axis=0)[-2::-1]
    return np.asarray(
        channels * (channels + 2) * np.log(ridge)
        - channels * complexity.sum(axis=1).cumsum()[:-1]
        - (count + channels + 2) * np.linalg.slogdet(residuals)[1]
    )


def _penalties(lags: int, channels: int) -> Doubles:
    return np.repeat(np.maximum(np.arange(lags, -1, -1.0), 1) ** 2, channels)
