"""The weighted covariance of consecutive rows, which is all that a fit needs of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import as_strided

from shmfast.models.linear.parallel import in_parallel
from shmfast.models.linear.solver import sum_along_diagonals
from shmfast.recordings.samples import Doubles, Samples

_PIECE_VALUES, _SHORTEST_PIECE = 1 << 16, 1024
# BLAS is slow on narrow matrices, so rows are laid side by side up to about this width.
_WIDTH = 56


def lagged_products(
    x: Doubles, weights: Doubles, steady: float = 0, dtype: npt.DTypeLike = np.float64
) -> Doubles:
    """The sum over t of weights[t] times the outer square of x[t : t + lags + 1], flattened.

    `x` has `lags` more rows than `weights`. Each block of the result is the one up and to its left
    moved on by a row, so the two differ only where the weights change. `steady` is added to each
    channel's products with itself, at every lag. `dtype` is that of the multiplications.
    """
    count, channels = len(weights), x.shape[1]
    lags, length = len(x) - count, max(_PIECE_VALUES // channels, _SHORTEST_PIECE)
    tasks: list[Callable[[], Samples]] = [
        partial(_with_first_row, x[top : top + length + lags], weights[top : top + length], dtype)
        for top in range(0, count, length)
    ]
    steps = np.empty(((lags + 1) * channels,) * 2)
    tasks.insert(0, partial(_at_changes, x, weights, steps[channels:, channels:]))
    _, *parts = in_parallel(lambda task: task(), tasks, len(tasks) > 2)
    first = np.zeros((channels, len(steps)))
    for part in parts:
        first += part
    first.reshape(channels, -1, channels)[np.arange(channels), :, np.arange(channels)] += steady
    steps[:channels], steps[:, :channels] = first, first.T
    return sum_along_diagonals(steps, channels)


def _at_changes(x: Doubles, weights: Doubles, out: Doubles) -> Doubles:
    """What each block has more than the one up and to its left."""
    padded = np.concatenate([[0], weights, [0]])
    changes = np.flatnonzero(padded[:-1] != padded[1:])
    drops = padded[changes] - padded[changes + 1]
    states = x[changes[:, None] + np.arange(len(x) - len(weights))].reshape(len(changes), len(out))
    return np.matmul(states.T * drops, states, out)


def _with_first_row(x: Doubles, weights: Doubles, dtype: npt.DTypeLike) -> Samples:
    """The products of each t's first row with all of its rows: (channels, columns)."""
    count, channels = len(weights), x.shape[1]
    lags = len(x) - count
    abreast = max(min(-(-_WIDTH // channels), lags // 4), 1)
    lines, shifts, width = -(-count // abreast), -(-lags // abreast) + 1, abreast * channels
    rows = np.zeros(((lines + shifts) * abreast, channels), dtype)
    rows[: len(x)] = x
    spread = np.zeros(lines * abreast, dtype)
    spread[:count] = weights
    weighted = spread.repeat(channels)
    weighted *= rows.ravel()[: len(weighted)]
    line = width * rows.itemsize
    shifted = as_strided(rows, (shifts, lines, width), (line, line, rows.itemsize))
    wide = (weighted.reshape(lines, width).T @ shifted).swapaxes(0, 1)
    wide = wide.reshape(abreast, channels, -1)
    first: Samples = wide[0, :, : (lags + 1) * channels]
    for n in range(1, abreast):
        first += wide[n, :, n * channels : (n + lags + 1) * channels]
    return first
