"""How hard a structure was shaken at each moment, which is what the error of a fill follows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from shmfast.recordings.jumps import Jump
from shmfast.recordings.samples import Doubles, Indices, Mask, Samples, chunks, mean, median

_BLOCK, _LAGS = 16, 4
# The power around a block is mostly that of its neighbours, and for the rest that of many blocks.
_NEAR, _WIDE, _WIDE_SHARE = 3, 17, 0.2
_FITTED_BLOCKS = 512
_LOUD, _USUAL_BLOCKS = 4.0, 128
# A spike in one channel makes the model miss in all, though their fills hardly suffer.
_MOST_BEYOND = 16.0

# From a signal and some of its rows, to what a model would miss of each of their samples.
Misses = Callable[[Doubles, Indices], Doubles]


class Loudness:
    """The power of what each measured sample adds to those before it, over its usual power.

    That is the load's doing, and it shows an impact at once, where the amplitude lags behind.
    In loud blocks a structure may also leave its model, as when it yields or pounds. There the
    power of the model's `misses` counts instead.
    """

    def __init__(
        self, repaired: Samples, filled: Mask, jumps: Sequence[Jump], misses: Misses | None
    ) -> None:
        filled = filled.copy() if jumps else filled
        for column, before, after, _ in jumps:  # a jump is no shaking
            filled[before : after + _LAGS + 1, column] = True
        rows = len(repaired)
        starts = np.arange(_LAGS + 1, rows - _BLOCK + 1, _BLOCK)
        self._powers = np.ones(-(-rows // _BLOCK))
        if not len(starts):
            return
        some = starts[:: len(starts) // _FITTED_BLOCKS + 1, None] + np.arange(-_LAGS - 1, _BLOCK)
        weights = _predictor(np.diff(repaired[some].astype(np.float64), axis=1))
        usual = median(_powers(repaired[some], filled[some[:, -_BLOCK:]], weights))
        found = []
        for part in chunks(repaired, _BLOCK):
            near = np.arange(part.start, part.stop, _BLOCK)[:, None] + np.arange(-_LAGS - 1, _BLOCK)
            unused = filled.take(near[:, -_BLOCK:], axis=0, mode="clip")
            unused[(near[:, -_BLOCK:] <= _LAGS) | (near[:, -_BLOCK:] >= rows)] = True
            powers = _powers(repaired.take(near, axis=0, mode="clip"), unused, weights)
            # The geometric mean, so that one channel's spike is not taken for shaking.
            found.append(np.exp(mean(np.log(powers / usual), axis=1)))
        common = np.concatenate(found)
        if misses and (loud := common > _LOUD).any():
            missed, own = _missed_powers(repaired, filled, loud, misses), common[loud]
            common[loud] = np.where(np.isnan(missed), own, np.minimum(missed, _MOST_BEYOND * own))
        if (known := np.isfinite(common)).any():
            close, wide = (_smoothed(common, known, width) for width in (_NEAR, _WIDE))
            # A loud peak is no chance, so the blocks around it do not level it.
            share = _WIDE_SHARE * (close < np.maximum(wide, _LOUD))
            self._powers = close + share * (wide - close)

    def at(self, rows: slice) -> Doubles:
        """One value for each row, as a column."""
        return self._powers[np.arange(rows.start, rows.stop) // _BLOCK, None]


def _predictor(steps: Doubles) -> Doubles:
    """Each channel's weights on its last steps, from (blocks, rows, channels) that count alike."""
    sizes = np.sqrt(mean(steps**2, axis=1))[:, None]
    steps = np.nan_to_num(steps / np.where(sizes > 0, sizes, np.nan))
    lagged = np.stack([steps[:, n : n + _BLOCK] for n in range(_LAGS + 1)])
    lagged = lagged.reshape(_LAGS + 1, -1, steps.shape[2]).transpose(2, 0, 1).copy()
    products = lagged @ lagged.transpose(0, 2, 1)
    products += np.eye(_LAGS + 1) * (1e-3 * lagged.shape[2])
    return np.asarray(np.linalg.solve(products[:, :-1, :-1], products[:, :-1, -1:])[..., 0].T)


def _powers(blocks: Samples, unused: Mask, weights: Doubles) -> Doubles:
    """Of what the predictor misses, by block and channel; NaN where there is nothing to go by."""
    steps = np.diff(blocks.astype(np.float64), axis=1)
    missed = steps[:, _LAGS:].copy()
    for lag, weight in enumerate(weights):
        missed -= weight * steps[:, lag : lag + _BLOCK]
    missed[unused] = np.nan
    return _block_powers(missed)


def _block_powers(missed: Doubles) -> Doubles:
    """Raised by what a geometric mean would lose of few samples' power, as at a gap's edges."""
    powers, counts = mean(missed**2, axis=1), np.maximum(np.isfinite(missed).sum(axis=1), 1)
    return np.where(powers > 0, powers * np.exp((1 + 1 / (3 * counts)) / counts), np.nan)


def _missed_powers(repaired: Samples, filled: Mask, loud: Mask, misses: Misses) -> Doubles:
    """In the loud blocks, over the usual power."""
    usual = np.arange(len(loud)) % (len(loud) // _USUAL_BLOCKS + 1) == 0
    powers = []
    for part in chunks(repaired, _BLOCK):
        blocks = np.flatnonzero((loud | usual)[part.start // _BLOCK : -(-part.stop // _BLOCK)])
        rows = np.minimum(blocks[:, None] * _BLOCK + np.arange(_BLOCK), part.stop - part.start - 1)
        # Steps, so that no baseline is needed.
        steps = np.diff(repaired[part].astype(np.float64), axis=0, prepend=np.nan)
        missed = misses(np.nan_to_num(steps), rows.ravel()).reshape(*rows.shape, steps.shape[1])
        missed[filled[part][rows] | np.isnan(steps[rows])] = np.nan
        powers.append(_block_powers(missed))
    found = np.concatenate(powers)
    ratios = found[loud[loud | usual]] / median(found[usual[loud | usual]])
    return np.exp(mean(np.log(ratios), axis=1))


def _smoothed(values: Doubles, known: Mask, width: int) -> Doubles:
    """A running mean of the known values, in straight lines across the others."""
    kernel, middle = np.hanning(width + 2)[1:-1], slice(width // 2, width // 2 + len(values))
    sums, counts = (np.convolve(x, kernel)[middle] for x in (np.where(known, values, 0), known))
    return np.interp(np.arange(len(values)), np.flatnonzero(known), sums[known] / counts[known])
