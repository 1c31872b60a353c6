"""Fits the linear method to recordings that have lost samples: fill, refit, repeat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shmfast.base.threads import one_blas_thread
from shmfast.models.linear import regression
from shmfast.models.linear.excerpts import choose_excerpts
from shmfast.models.linear.first_guess import first_guess
from shmfast.models.linear.forecasts import useful_gap
from shmfast.models.linear.parameters import MOST_CHANNELS, Parameters
from shmfast.models.linear.products import lagged_products
from shmfast.models.linear.solver import Solver
from shmfast.models.linear.source import Source
from shmfast.models.linear.survey import Gaps
from shmfast.models.linear.vibration import BRIDGED, Vibration
from shmfast.models.linear.weighted_rows import WeightedRows
from shmfast.recordings.dropouts import repeat_shares
from shmfast.recordings.samples import Doubles

# Each round's boost for the rows in which a mostly dead channel is alive, since the others would
# only confirm the last fill; and its share of the lags, since a rough fill supports few. More
# rounds than a fit needs do harm: the model starts to learn its own fill.
_FEW_ROUNDS = (30, 1 / 4), (3, 3 / 4)
_MORE_ROUNDS = (30, 1 / 8), (10, 1 / 4), (2, 1)
_MOST_ROUNDS = (30, 1 / 8), (10, 1 / 4), (3, 1 / 2), (1, 1)
_SLIGHT_GAIN = 1.12  # the variance of a round's residuals, over that of the next
# Of `_sharpness`. In float32, rounding moves the covariance's eigenvalues by about a millionth.
_LITTLE_NOISE, _SHARPEST_IN_FLOAT32 = 150, 3000
_LOUDEST_IN_FLOAT32 = 1e12  # a power, far from any overflow
# Lost samples solved at once, which take some kilobytes each.
_FILLED_VALUES = 1 << 15


class Fit:
    """A model, with what it was fitted on, so that some of that can be left out again.

    With `own_gaps`, it will fill only the source that has them, so its `longest_gap` is no longer
    than those need.
    """

    @one_blas_thread()
    def __init__(
        self,
        sources: Sequence[Source],
        rate: float | None,
        longest_gap: int,
        own_gaps: Gaps | None = None,
    ) -> None:
        channels = len(sources[0].columns)
        if channels > MOST_CHANNELS:
            raise ValueError(
                f"the linear method takes up to {MOST_CHANNELS} channels, not {channels}; "
                "an array must be (samples, channels)"
            )
        self._excerpts = choose_excerpts(sources)
        parts = [sources[n].rows(rows.start, rows.stop) for n, rows in self._excerpts]
        vibration = Vibration(parts or [np.full((1, channels), np.nan)])
        offsets, scales, spacing = vibration.offsets, vibration.scales, vibration.spacing
        self.measured, self._channels = vibration.measured, int(np.count_nonzero(scales))
        self.model = Parameters(np.empty((0, 0)), offsets, 0 * scales, spacing, longest_gap)
        if not self._channels:
            return

        self._rows, self._spans = WeightedRows(vibration.scaled), vibration.spans
        self._choice: regression.Choice | None = None
        self._dtype = np.float32 if self._rows.peak_power < _LOUDEST_IN_FLOAT32 else np.float64
        whitening = self._alternate()
        repeats = None if own_gaps else np.nan_to_num(repeat_shares(np.concatenate(parts)))
        longest_gap = self._longest_gap(whitening, rate, longest_gap, own_gaps)
        self.model = Parameters(whitening, offsets, scales, spacing, longest_gap, repeats)

    @one_blas_thread()
    def without(self, rows: slice) -> Parameters:
        """The model had these rows of the only source not been fitted on."""
        if not self.model.order or not self._choice:
            return self.model
        inside = [
            start + row - own.start
            for (_, own), (start, _) in zip(self._excerpts, self._spans, strict=True)
            if max(own.start, rows.start) < min(own.stop, rows.stop)
            for row in (max(own.start, rows.start), min(own.stop, rows.stop))
        ]
        if not inside:
            return self.model
        lags, order = self._rows.lags, self._choice.order
        start, stop = max(inside[0] - lags, 0), min(inside[-1], len(self._weights))
        filled = self._filled[start + lags - order : stop + lags]
        own = lagged_products(filled, self._weights[start:stop], 0, self._dtype)
        np.subtract(self._covariance[-len(own) :, -len(own) :], own, own)
        whitening = regression.whitening(own, self._channels, self._choice)
        return replace(self.model, whitening=whitening)

    def _longest_gap(
        self, whitening: Doubles, rate: float | None, most: int, own_gaps: Gaps | None
    ) -> int:
        # A dropped packet is always filled, and its expected error says how well.
        packet, values = max(32, round(rate or 0)), _FILLED_VALUES // self.model.sensors
        most = blackout = min(values, most)
        if own_gaps:
            blackout = int(own_gaps.blackouts.lengths.max(initial=0)) + 4
            # The fill looks this far ahead too, which matters where a gap meets a window's end.
            ahead = min(int(own_gaps.lengths.max(initial=0)), values // 4)
            most = min(max(packet, blackout, ahead), most)
        if min(blackout, most) <= packet:
            return most
        rows = self._rows.damaged, self._filled
        return max(packet, useful_gap(whitening, *rows, self._weights, most, self._dtype))

    def _alternate(self) -> Doubles:
        """Returns the whitening."""
        self._filled = first_guess(self._rows.damaged, self._rows.counts)
        if not (rounds := _rounds_for(self._rows)):
            return self._regress(0, 1)
        for boost, share in rounds:
            self._refill(before := self._regress(boost, share))
        whitening = self._regress(0, 1)
        for _ in range(len(rounds), len(_MOST_ROUNDS)):
            if _is_settled(before, whitening, self._channels):
                break
            self._refill(before := whitening)
            whitening = self._regress(0, 1)
        return whitening

    def _refill(self, whitening: Doubles) -> None:
        del self._filled  # its memory can serve the next
        self._filled = Solver(whitening, self._channels).refilled(self._rows.damaged, BRIDGED)

    def _regress(self, boost: float, share: float) -> Doubles:
        """The whitening of the latest fill, with at most that share of the lags."""
        lags, channels = self._rows.lags, self._channels
        self._weights, count = self._rows.weights(boost)
        filled = self._filled[lags - max(round(share * lags), min(lags, 2)) :]
        # Lost samples put a baseline off, with a variance near one over its spacing. A model that
        # did not expect that, as after a high-pass filter, would bend its fills to cancel it.
        steady = 1 / self.model.spacing
        while True:
            self._covariance = lagged_products(filled, self._weights, steady, self._dtype)
            self._choice = regression.choose(self._covariance, count, channels, self._choice)
            whitening = regression.whitening(self._covariance, channels, self._choice)
            if self._dtype is np.float64 or _sharpness(whitening) < _SHARPEST_IN_FLOAT32:
                return whitening
            self._dtype = np.float64


def _rounds_for(rows: WeightedRows) -> tuple[tuple[float, float], ...]:
    """A fit settles slowly where much is lost, or few rows say how the channels move together."""
    lost = rows.lost_shares
    if not lost.any():
        return ()
    if lost.mean() > 0.6 or rows.has_bursts or len(rows.damaged) < 40 * len(lost):
        return _MOST_ROUNDS
    return _MORE_ROUNDS if lost.mean() > 0.2 or lost.max() > 0.5 or rows.has_gaps else _FEW_ROUNDS


def _is_settled(before: Doubles, after: Doubles, channels: int) -> bool:
    """Whether a round changed the whitening so little that another would gain nothing."""
    gain = np.exp(2 * np.log(after.diagonal()[-channels:] / before.diagonal()[-channels:]).mean())
    if _sharpness(after) > max(_LITTLE_NOISE, 2 * _sharpness(before)):
        return False
    return bool(gain < _SLIGHT_GAIN and len(after) < 1.5 * len(before))


def _sharpness(whitening: Doubles) -> float:
    """The mean of one over the covariance's eigenvalues: about the power over the noise's."""
    return float(np.vdot(whitening, whitening)) / len(whitening)
