"""Fills a recording's loud events again, with a fit of their own, and answers for those fills."""

from __future__ import annotations

import numpy as np

from shmfast.models.linear.survey import Moments
from shmfast.recordings.samples import Indices, Mask, Samples, mean, median
from shmfast.repairing.events import Events
from shmfast.repairing.methods import Method
from shmfast.repairing.uncertainty import Uncertainty

# A fit learns a channel from its loud rows: those in blocks this far above the quietest one.
_BLOCK, _LOUD, _ENOUGH_ROWS = 16, 15.0, 32


class EventFills:
    """They replace those of `whole`, in its data."""

    def __init__(self, whole: Uncertainty, events: Events, method: Method) -> None:
        data, learnt = events.data, _learnt(events.data)
        filled = method.fill(data)
        self._wanted = filled & whole.filled[events.rows] & events.inside[:, None] & learnt
        rows, columns = self._wanted.nonzero()
        self._places, self._levels = (events.rows[rows], columns), events.levels[self._wanted]
        self.uncertainty = Uncertainty.of_fit(data, filled, method)
        self.uncertainty.refilled = _spans(filled & ~self._wanted)
        columns, starts, stops = _spans(self._wanted).T
        whole.refilled = np.c_[columns, events.rows[starts], events.rows[stops - 1] + 1]
        self.write_fills(whole.data)

    def write_fills(self, data: Samples) -> None:
        data[self._places] = self.uncertainty.data[self._wanted] + self._levels

    def write_sigma(self, sigma: Samples, excess: float) -> None:
        sigma[self._places] = self.uncertainty.sigma(excess)[self._wanted]


def _learnt(vibration: Samples) -> Mask:
    blocks = Moments.of(vibration, _BLOCK)
    powers = blocks.powers
    usual = median(powers)
    common = mean(powers / np.where(usual > 0, usual, np.nan), axis=1)
    loud = blocks.counts[common > _LOUD * np.fmin.reduce(common)]
    return np.asarray(loud.sum(axis=0) >= min(_ENOUGH_ROWS, len(loud) * _BLOCK // 2))


def _spans(marks: Mask) -> Indices:
    """The runs in each column, as rows of (column, start, stop)."""
    columns, rows = np.diff(marks.T, prepend=False, append=False).nonzero()
    return np.column_stack([columns[::2], rows[::2], rows[1::2]])
