"""The most likely values of a window's lost samples, under a vector autoregression.

They minimise the window's whitened residuals, x'Qx. Q joins only rows within `order` of each other,
so its part for the lost samples is block tridiagonal, and one Cholesky factorisation solves it.
The blocks follow the loss: scattered samples make small ones, and only a blackout makes big ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import blas, lapack

from shmfast.models.linear.one_thread import one_thread
from shmfast.recordings.samples import BLOCK_VALUES, Doubles, Indices, Mask

# A weak pull towards the baseline, so that no fill runs away even if the model is unstable.
_PULL = 1e-3
# Below this, a block's arithmetic costs less than the calls that do it.
_SMALLEST_BLOCK = 48


class _Block(NamedTuple):
    unknowns: slice
    diagonal: Doubles  # lower triangular
    # The factor's part left of `diagonal`, without its rows and columns of zeros.
    coupling: Doubles | None


Factors = dict[bytes, list[_Block]]


class Solver:
    """Q, for windows of any length. Samples are scaled, and their baseline is taken out."""

    @one_thread()
    def __init__(self, whitening: Doubles, channels: int) -> None:
        self.channels, self.order = channels, len(whitening) // channels - 1
        order, state = self.order, len(whitening) - channels
        last = whitening[state:]
        # Row t's residual adds last'last to rows t - order to t. These sum it over all later t.
        one_row = last.T @ last
        later = summed_along_diagonals(one_row, channels)
        lags = later[state:].reshape(channels, order + 1, channels)[:, ::-1].transpose(1, 2, 0)
        both_ways = np.concatenate([lags[:0:-1].transpose(0, 2, 1), lags])
        self._stencil = both_ways.transpose(0, 2, 1).reshape(-1, channels)
        # An index that is clipped to either end finds a zero.
        self._entries = np.pad(both_ways.ravel(), 1)
        # At a window's end, the residuals after it drop out. At its start, those that reach before
        # it give way to the first rows' own distribution.
        self._tail = -later[:state, :state]
        first = whitening[:state, :state]
        earlier = summed_along_diagonals(one_row[::-1, ::-1], channels)[::-1, ::-1]
        self._head = first.T @ first - earlier[channels:, channels:]

    @one_thread()
    def fill(
        self, window: Doubles, recent: Factors | None = None, rng: np.random.Generator | None = None
    ) -> Doubles:
        """A copy of (samples, channels) with no NaN left: the likeliest, or with `rng` a draw.

        `recent` keeps the last factorisation: a dead sensor gives window after window the same.
        """
        lost = np.isnan(window)
        filled = np.where(lost, 0.0, window)
        if not lost.any() or (lost.all() and rng is None):
            return filled
        if (short := self.order - len(window)) > 0:
            padded = np.pad(window, ((0, short), (0, 0)), constant_values=np.nan)
            return self.fill(padded, rng=rng)[: len(window)]
        pull = -self._times(filled, np.flatnonzero(lost.any(axis=1)))[lost]
        noise = 0 if rng is None else rng.standard_normal(len(pull))
        filled[lost] = _solve(self._factors(lost, recent), pull, noise)
        return filled

    @one_thread()
    def variances(self, lost: Mask, recent: Factors | None = None) -> Doubles:
        """Of the errors of `fill`: the diagonal of the inverse, a block at a time from the last."""
        padded = np.pad(lost, ((0, max(self.order - len(lost), 0)), (0, 0)), constant_values=True)
        found, later = np.empty(np.count_nonzero(padded)), np.empty((0, 0))
        for unknowns, diagonal, coupling in reversed(self._factors(padded, recent)):
            inverse = np.tril(lapack.dtrtri(diagonal, lower=True)[0])
            joined = inverse[len(inverse) - len(later) :]
            covariance = inverse.T @ inverse + joined.T @ later @ joined
            found[unknowns], later = covariance.diagonal(), later[:0, :0]
            if coupling is not None:
                later = coupling.T @ covariance[: len(coupling), : len(coupling)] @ coupling
        variances = np.zeros(padded.shape)
        variances[padded] = found
        return variances[: len(lost)]

    @one_thread()
    def errors_if_hidden(self, filled: Doubles, rows: Indices) -> tuple[Doubles, Doubles]:
        """What a fill would miss of each sample in those rows, had it alone been lost.

        With it comes the variance that the model expects of that, for each channel.
        """
        variances = 1 / self._stencil[self.order * self.channels :].diagonal()
        return self._times(filled, rows)[rows] * variances, variances

    def _factors(self, lost: Mask, recent: Factors | None) -> list[_Block]:
        recent, pattern = {} if recent is None else recent, lost.tobytes()
        if pattern not in recent:
            recent.clear()
            recent[pattern] = self._factorise(np.flatnonzero(lost), len(lost))
        return recent[pattern]

    def _times(self, x: Doubles, rows: Indices) -> Doubles:
        """Qx, at `rows` only."""
        order, product = self.order, np.zeros(x.shape)
        padded = np.zeros((len(x) + 2 * order, self.channels))
        padded[order:-order] = x
        around = sliding_window_view(padded.ravel(), len(self._stencil))[:: self.channels]
        step = max(64, BLOCK_VALUES // len(self._stencil))
        for start in range(0, len(rows), step):
            chosen = rows[start : start + step]
            product[chosen] = around[chosen] @ self._stencil
        product[:order] += (self._head @ x[:order].ravel()).reshape(order, -1)
        product[-order:] += (self._tail @ x[-order:].ravel()).reshape(order, -1)
        return product

    def _factorise(self, places: Indices, samples: int) -> list[_Block]:
        """`places` are the lost samples' indices in the flattened window."""
        width, order = self.channels, self.order
        rows, columns = np.divmod(places, width)
        # Q[i, j] is _entries[down[i] + across[j]].
        down = 1 + (order - rows) * width * width + columns * width
        across = rows * width * width + columns
        reach = np.searchsorted(rows, rows + order, "right")
        in_tail = (samples - order) * width
        head_stop, tail_start = np.searchsorted(rows, [order, samples - order]).tolist()

        def part(i0: int, i1: int, j0: int, j1: int) -> Doubles:
            """Q[i0:i1, j0:j1], in Fortran order."""
            q = self._entries.take(across[j0:j1, None] + down[i0:i1], mode="clip").T
            if max(i0, j0) < head_stop:
                i, j = places[i0 : min(i1, head_stop)], places[j0 : min(j1, head_stop)]
                q[: len(i), : len(j)] += self._head[i[:, None], j]
            if min(i1, j1) > tail_start:
                i, j = places[max(i0, tail_start) : i1], places[max(j0, tail_start) : j1]
                q[-len(i) :, -len(j) :] += self._tail[i[:, None] - in_tail, j - in_tail]
            return q

        blocks: list[_Block] = []
        start, joined = 0, 0
        while start < len(places):
            # A block holds all that the last one reaches, so no other is joined to that one.
            stop = min(max(joined, start + _SMALLEST_BLOCK), len(places))
            diagonal, coupling = part(start, stop, start, stop), None
            diagonal.T.ravel()[:: stop - start + 1] += _PULL
            if joined > start:
                first = max(blocks[-1].unknowns.start, int(reach.searchsorted(start, "right")))
                corner = blocks[-1].diagonal[first - start :, first - start :]
                coupling = blas.dtrsm(
                    1.0, corner, part(start, joined, first, start), 1, 1, 1, overwrite_b=True
                )
                top = diagonal[: joined - start, : joined - start]
                top[:] = blas.dsyrk(-1.0, coupling, 1.0, top, lower=True, overwrite_c=True)
            diagonal, failed = lapack.dpotrf(diagonal, lower=True, clean=False, overwrite_a=True)
            if failed:
                raise ValueError("the linear model is too ill-conditioned to fill these samples")
            blocks.append(_Block(slice(start, stop), diagonal, coupling))
            start, joined = stop, int(reach[stop - 1])
        return blocks


def _solve(blocks: list[_Block], x: Doubles, noise: Doubles | int) -> Doubles:
    """Solve LL'y = x + L noise in place. With white noise, y varies as the lost samples do."""
    for unknowns, diagonal, coupling in blocks:
        if coupling is not None:
            start, (below, left) = unknowns.start, coupling.shape
            x[start : start + below] -= coupling @ x[start - left : start]
        x[unknowns] = blas.dtrsv(diagonal, x[unknowns], lower=True)
    x += noise
    for unknowns, diagonal, coupling in reversed(blocks):
        x[unknowns] = blas.dtrsv(diagonal, x[unknowns], lower=True, trans=True)
        if coupling is not None:
            start, (below, left) = unknowns.start, coupling.shape
            x[start - left : start] -= x[start : start + below] @ coupling
    return x


def summed_along_diagonals(matrix: Doubles, block: int) -> Doubles:
    """Each block of a square matrix, plus all the blocks up and to the left on its diagonal."""
    total = matrix.copy()
    for start in range(block, len(total), block):
        total[start : start + block, block:] += total[start - block : start, :-block]
    return total
