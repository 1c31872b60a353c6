"""Fits the linear method to recordings that have lost samples: fill, refit, repeat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shmfast.base.threads import one_blas_thread
from shmfast.models.linear import regression
from shmfast.models.linear.baseline import Anchor, Baseline, choose_spacing
from shmfast.models.linear.excerpts import Signal, choose_excerpts, rarity
from shmfast.models.linear.filler import fill_between_blackouts
from shmfast.models.linear.first_guess import first_guess
from shmfast.models.linear.outliers import excursions, quick_variances, without_spikes
from shmfast.models.linear.parameters import LONGEST_GAP, MOST_CHANNELS, Parameters
from shmfast.models.linear.solver import Factors, Solver
from shmfast.recordings.dropouts import repeat_shares
from shmfast.recordings.samples import (
    Doubles,
    Mask,
    dark_rows,
    in_blocks,
    mean,
    median,
    run_lengths,
)

# A row's weight in the fit is constant over this many rows.
_STEP = 64
# Each round's boost for the rows in which a mostly dead channel is alive, since the others would
# only confirm the last fill; and its share of the lags, since a rough fill supports few. More
# rounds do harm: the model starts to learn its own fill.
_ROUNDS = ((30, 1 / 8), (10, 1 / 4), (3, 1 / 2), (1, 1), (0, 1))
# Longer blackouts are left out of the fit: they tell nothing, and are costly to fill.
_BRIDGED = 16
_MOSTLY = 0.75
# Lost samples solved at once, which take some kilobytes each.
_FILLED_VALUES = 1 << 15
# A blackout is worth filling while this share of its power, at most, is missed.
_MISSED = 0.85


class Fit:
    """A model, with what it was fitted on, so that some of that can be left out again."""

    @one_blas_thread()
    def __init__(self, sources: Sequence[Signal], rate: float | None, longest_gap: int) -> None:
        channels = len(sources[0].columns)
        if channels > MOST_CHANNELS:
            raise ValueError(
                f"the linear method takes up to {MOST_CHANNELS} channels, not {channels}; "
                "an array must be (samples, channels)"
            )
        excerpts = choose_excerpts(sources)
        parts = [sources[n].data[rows][:, sources[n].columns] for n, rows in excerpts]
        parts = parts or [np.full((1, channels), np.nan)]
        offsets = median(np.concatenate(parts))
        repeats = np.nan_to_num(repeat_shares(np.concatenate(parts)))
        self.measured = ~np.isnan(offsets)
        offsets, quick = np.nan_to_num(offsets), quick_variances(np.concatenate(parts))
        parts = [without_spikes(part, np.sqrt(quick)) for part in parts]
        spacing = choose_spacing(parts, quick)
        baselines = [Baseline(part, spacing, Anchor.guess(offsets)) for part in parts]
        vibrations = [p - b.between(0, len(p)) for p, b in zip(parts, baselines, strict=True)]
        scales = _scales(vibrations, baselines)
        # A dropped packet is always filled, and its expected error says how well.
        packet = max(32, round(rate or 0))
        affordable = min(_FILLED_VALUES // channels, longest_gap)
        self.model = Parameters(np.empty((0, 0)), offsets, 0 * scales, spacing, longest_gap)
        if not scales.any():
            return

        # The excerpts go end to end, each after lost rows that part it from the last.
        self._channels = int(np.count_nonzero(scales))
        apart = np.full((_BRIDGED + 1, self._channels), np.nan)
        pieces = [p for v in vibrations for p in (apart, v[:, scales > 0] / scales[scales > 0])]
        self._rows = np.concatenate(
            [np.r_[[-1] * len(apart), rows.start : rows.stop] for _, rows in excerpts]
        )[len(apart) :]
        damaged = np.concatenate(pieces[1:])
        damaged[excursions(damaged)] = np.nan
        dark = run_lengths(dark_rows(np.isnan(damaged))) > _BRIDGED
        # The lags must fit, several times, between the blackouts.
        stretch = int(np.median(run_lengths(~dark)[~dark])) if not dark.all() else 0
        self._lags = max(1, min(regression.highest_order(self._channels), stretch // 3))
        self._alternate(damaged, dark)
        whitening = regression.whitening(
            self._covariance(self._products), self._channels, self._choice
        )
        longest_gap = min(max(packet, self._useful_gap(whitening, damaged)), affordable)
        self.model = Parameters(whitening, offsets, scales, spacing, longest_gap, repeats)

    @one_blas_thread()
    def without(self, rows: slice) -> Parameters:
        """The model had these rows of the only source not been fitted on."""
        if not self.model.order:
            return self.model
        inside = np.flatnonzero((self._rows >= rows.start) & (self._rows < rows.stop))
        if not len(inside):
            return self.model
        start, stop = max(inside[0] - self._lags, 0), min(inside[-1] + 1, len(self._weights))
        products = self._products - regression.lagged_products(
            self._filled[start : stop + self._lags], self._weights[start:stop]
        )
        whitening = regression.whitening(self._covariance(products), self._channels, self._choice)
        return replace(self.model, whitening=whitening)

    def _covariance(self, products: Doubles) -> Doubles:
        """Lost samples put a baseline off, with a variance near one over its spacing.

        A model that did not expect that, as after a high-pass filter, would bend its fills to
        cancel it.
        """
        steady = np.tile(np.eye(self._channels), (len(products) // self._channels,) * 2)
        return products / self._count + steady / self.model.spacing

    def _alternate(self, damaged: Doubles, dark: Mask) -> None:
        lags, lost = self._lags, np.isnan(damaged)
        # From here on, t stands for the rows t to t + lags.
        usable = _clear_of(dark, lags)
        # A model would learn its own fill of a gap, so it does without those rows if they are few.
        whole = _clear_of(run_lengths(lost).max(axis=1) > _BRIDGED, lags)
        if whole.sum() >= _MOSTLY * usable.sum():
            usable = whole
        spans = [damaged[t : t + _STEP + lags] for t in range(0, len(usable), _STEP)]
        power = np.nan_to_num([mean(span**2, axis=None) for span in spans])
        # Loud stretches count for no more than quiet ones, so a spike or a jolt does not rule.
        evenness = 1 / (power + np.median(power[power > 0]))
        alive = np.array([np.isnan(span).mean(axis=0) < 0.9 for span in spans])
        rare = rarity(alive, _STEP)

        def by_row(values: Doubles) -> Doubles:
            return np.repeat(values, _STEP)[: len(usable)] * usable

        self._filled, choice = first_guess(damaged), None
        for boost, share in _ROUNDS if lost[~dark].any() else _ROUNDS[-1:]:
            emphasis = by_row(1 + boost * rare)
            self._count = max(emphasis.sum() ** 2 / max((emphasis**2).sum(), 1), 1)
            self._weights = emphasis * by_row(evenness)
            self._weights *= self._count / ((self._weights * by_row(power)).sum() or 1)
            oldest = lags - max(round(share * lags), min(lags, 2))
            self._products = regression.lagged_products(self._filled[oldest:], self._weights)
            covariance = self._covariance(self._products)
            choice = self._choice = regression.choose(
                covariance, self._count, self._channels, choice
            )
            if boost:
                whitening = regression.whitening(covariance, self._channels, choice)
                self._filled = _refilled(Solver(whitening, self._channels), damaged)

    def _useful_gap(self, whitening: Doubles, damaged: Doubles) -> int:
        """Twice the span over which forecasts still help, since a blackout has two ends."""
        channels, order = self._channels, self._choice.order
        last = whitening[-channels:]
        predict = -np.linalg.solve(last[:, -channels:], last[:, :-channels]).T
        starts = np.flatnonzero(self._weights) + self._lags
        starts = starts[:: len(starts) // 128 + 1]
        states = self._filled[starts[:, None] - np.arange(order, 0, -1)].reshape(-1, len(predict))
        weights = self._weights[starts - self._lags]
        missed = power = 0.0
        for ahead in range(LONGEST_GAP // 2):
            forecast = states @ predict
            states = np.hstack([states[:, channels:], forecast])
            truth = damaged.take(starts + ahead, axis=0, mode="clip")
            truth[starts + ahead >= len(damaged)] = np.nan
            missed += weights @ np.nansum((forecast - truth) ** 2, axis=1)
            power += weights @ np.nansum(truth**2, axis=1)
            if not missed < _MISSED * power or np.abs(forecast).max() > 1e9:
                return 2 * ahead
        return LONGEST_GAP


def _clear_of(marked: Mask, lags: int) -> Mask:
    """For each t, whether none of the rows t to t + lags is marked."""
    passed = np.concatenate([[0], marked.cumsum()])
    return np.asarray(passed[lags + 1 :] == passed[: -lags - 1])


def _scales(vibrations: Sequence[Doubles], baselines: Sequence[Baseline]) -> Doubles:
    """Each channel's RMS, with its loudest blocks held down so that a jump does not set it."""
    powers = np.concatenate([mean(in_blocks(v, _STEP) ** 2, axis=1) for v in vibrations])
    typical = median(np.where(powers > 0, powers, np.nan))
    sizes = np.sqrt(np.nan_to_num(mean(np.minimum(powers, 100 * typical), axis=0)))
    return np.maximum(sizes, median(np.array([baseline.least_scales() for baseline in baselines])))


def _refilled(solver: Solver, damaged: Doubles) -> Doubles:
    """In overlapping pieces, which bounds the memory."""
    filled, recent = np.empty(damaged.shape), Factors()
    margin = 2 * solver.order
    step = max(_FILLED_VALUES // solver.channels, 8 * margin)
    for start in range(0, len(damaged), step):
        before = min(start, margin)
        piece = damaged[start - before : start + step + margin]
        piece = fill_between_blackouts(solver, piece, recent, _BRIDGED)
        filled[start : start + step] = piece[before : before + step]
    return np.nan_to_num(filled)
