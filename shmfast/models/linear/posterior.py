"""What a linear model's fill misses: its variance at each sample, and a random instance of it.

Both depend only on which samples are lost. They are for vibration as loud as the model's own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shmfast.models.linear.coarse import in_gaps, smoothed
from shmfast.models.linear.parameters import Level, Parameters
from shmfast.models.linear.solver import Factors
from shmfast.recordings.samples import Doubles, Indices, Mask, dark_rows, in_blocks, mean, runs

_PIECE_VALUES = 1 << 15


class Posterior(NamedTuple):
    """An `ErrorModel`, in each channel's unit. Blackouts with no wanted sample are left at 0."""

    levels: Sequence[Level]

    @property
    def drift_rows(self) -> int:
        return self.levels[-1][0].spacing * math.prod(factor for _, factor in self.levels)

    def variances(self, lost: Mask, wanted: Mask) -> Doubles:
        model, factor = self.levels[0]
        variances, varying, recent = np.zeros(lost.shape), model.scales > 0, Factors()
        for window, own in _pieces(model, lost, wanted):
            piece = model.solver.variances(lost[window, varying], recent)
            variances[own, varying] = piece[own.start - window.start : own.stop - window.start]
        variances *= model.scales**2
        if factor > 1 and (means := _in_means(lost, wanted, factor))[1].any():
            # In long gaps, only the quick part of this level's error is left.
            inside = means[1].repeat(factor, axis=0)[: len(lost)] & lost
            quick = self._quick_draw(lost, wanted, np.random.default_rng(0))
            left = mean(np.where(inside, quick**2, np.nan), axis=0)
            slow = Posterior(self.levels[1:]).variances(*means).repeat(factor, axis=0)[: len(lost)]
            variances = np.where(inside, np.fmin(variances, left) + slow, variances)
        return variances

    def draw(self, lost: Mask, wanted: Mask, rng: np.random.Generator) -> Doubles:
        """A signal that is 0 where measured, and elsewhere moves as the errors do."""
        drawn, factor = self._quick_draw(lost, wanted, rng), self.levels[0].factor
        if factor > 1:
            means = Posterior(self.levels[1:]).draw(*_in_means(lost, wanted, factor), rng)
            drawn += smoothed(means, factor)[: len(lost)] * lost
        return drawn

    def misses(self, signal: Doubles, rows: Indices) -> Doubles:
        model, missed = self.levels[0][0], np.zeros((len(rows), signal.shape[1]))
        if len(rows) and 0 < model.order < len(signal):
            varying = model.scales > 0
            scaled = signal[:, varying] / model.scales[varying]
            missed[:, varying] = model.solver.errors_if_hidden(scaled, rows)[0]
        return missed * model.scales

    def _quick_draw(self, lost: Mask, wanted: Mask, rng: np.random.Generator) -> Doubles:
        """Of the first level's errors, without what the next level corrects."""
        model, factor = self.levels[0]
        drawn, varying, recent = np.where(lost, np.nan, 0), model.scales > 0, Factors()
        for window, own in _pieces(model, lost, wanted):  # each goes on from the last
            piece = model.solver.fill(drawn[window, varying], recent, rng)
            drawn[own, varying] = piece[own.start - window.start : own.stop - window.start]
        drawn = np.nan_to_num(drawn) * model.scales
        if factor > 1:
            means = mean(in_blocks(drawn, factor), axis=1) * in_gaps(lost, factor)
            drawn -= smoothed(means, factor)[: len(lost)] * lost
        return drawn


def _in_means(lost: Mask, wanted: Mask, factor: int) -> tuple[Mask, Mask]:
    means = in_gaps(lost, factor)
    return means, means & np.logical_or.reduceat(wanted, np.arange(0, len(wanted), factor))


def _pieces(model: Parameters, lost: Mask, wanted: Mask) -> Iterator[tuple[slice, slice]]:
    """Overlapping windows, each with the rows that it answers for."""
    margin = 2 * model.order + min(model.longest_gap, 256)
    step = max(_PIECE_VALUES // model.sensors, 4 * margin)
    needed = (~dark_rows(lost) | wanted.any(axis=1)) & bool(model.order)
    for first, last in zip(*runs(needed), strict=True):
        for start in range(first, last, step):
            if wanted[own := slice(start, min(start + step, last))].any():
                yield slice(max(start - margin, first), min(own.stop + margin, last)), own
