"""Cuts earthquakes and impacts out of a quiet recording, to give them a fit of their own.

A structure's response to them differs from its ambient vibration, which a fit on the whole
recording would mostly learn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shmfast.models.linear.source import Source
from shmfast.models.linear.survey import Moments
from shmfast.recordings.samples import (
    Doubles,
    Indices,
    Mask,
    Samples,
    median,
    runs,
)
from shmfast.repairing.methods import Method, fitted_on

_BLOCK = 64
# An event reaches the first of these, over the quiet power, and lasts while it is above the second.
_LOUD, _QUIET = 30.0, 2.0
_LOUD_STEPS = 5.0
_QUIET_BLOCKS = 4096
_MARGIN = 2  # blocks
# A recording that is mostly one event needs no second fit.
_LARGEST_SHARE = 0.55
_APART = 32  # lost rows between two events


class Events(NamedTuple):
    """The loud stretches, end to end."""

    data: Samples  # less `levels`
    levels: Doubles
    rows: Indices  # where the recording has each row, or -1 for those that part two events
    inside: Mask  # the rows that this fill answers for


def own_fit(data: Samples, whole: Method, rate: float | None) -> tuple[Events, Method] | None:
    """The events, if they lost samples and a fit on them alone fills better than `whole` does."""
    if (events := _events(Source(data, range(data.shape[1]), whole.jumps))) is None:
        return None
    lost = np.isnan(events.data) & events.inside[:, None]
    alive = ~np.isnan(events.data).all(axis=0)
    if not lost[:, alive].any():
        return None
    # Both are tried on parts of the pattern of the real loss, moved along.
    rng, hidden = np.random.default_rng(0), np.zeros(lost.shape, bool)
    while hidden.mean() < 0.02:
        some = (rng.random(len(lost) // _BLOCK + 1) < 0.25).repeat(_BLOCK)[: len(lost), None]
        hidden |= np.roll(lost & alive, rng.integers(len(lost)), axis=0) & some
        hidden |= rng.random(lost.shape) < 0.001
    damaged = np.where(hidden, np.nan, events.data)
    own = fitted_on(damaged, rate, whole.longest_gap)
    by_whole = whole.trial(damaged, slice(0, 0))
    own.fill(damaged)
    misses = by_whole - events.data, damaged - events.data
    gains = np.nansum((misses[0] ** 2 - misses[1] ** 2)[events.inside], axis=0)
    return (events, own) if np.sign(gains).sum() > 0 else None


def _events(source: Source) -> Events | None:
    data = source.data
    common = _over_quiet(source, lambda rows: Moments.of(rows, _BLOCK).variances)
    if not (is_loud := common > _LOUD).any():
        return None
    # A slow mode's power in a block also swings widely, but that of its steps does not.
    steps = _over_quiet(source, lambda rows: Moments.of(rows, _BLOCK, steps=True).powers)
    is_loud &= steps > _LOUD_STEPS
    loud = np.zeros(len(common), bool)
    for start, stop in zip(*runs(~(common < _QUIET)), strict=True):
        if is_loud[start:stop].any():
            loud[max(start - _MARGIN, 0) : stop + _MARGIN] = True
    if not 0 < loud.mean() < _LARGEST_SHARE:
        return None

    spans = [
        np.arange(start * _BLOCK, min(stop * _BLOCK, len(data)))
        for start, stop in zip(*runs(loud), strict=True)
    ]
    rows = np.concatenate([np.r_[[-1] * _APART, span] for span in spans])[_APART:]
    levels = np.nan_to_num([median(data[span]) for span in spans])
    levels = levels.repeat([len(span) + _APART for span in spans], axis=0)[_APART:]
    # An event's first and last rows have nothing beyond them here, and are quiet anyway.
    inside = np.zeros(len(rows), bool)
    for start, stop in zip(*runs(rows >= 0), strict=True):
        first, last = (_BLOCK // 2 * (0 < rows[n] < len(data) - 1) for n in (start, stop - 1))
        inside[start + first : stop - last] = True
    return Events(np.where(rows[:, None] < 0, np.nan, data[rows] - levels), levels, rows, inside)


def _over_quiet(source: Source, powers_of: Callable[[Samples], Doubles]) -> Doubles:
    """Each block's power, over that of the quiet ones."""

    def heard(rows: Samples) -> Doubles:
        powers = powers_of(rows)
        return np.where(powers > 0, powers, np.nan)

    # In a long recording, some of the blocks show what is quiet.
    step = len(source.data) // (_BLOCK * _QUIET_BLOCKS) + 1
    some = source.by_block(lambda rows: heard(rows)[::step], _BLOCK)
    quiet = np.sort(some, axis=0)[np.isfinite(some).sum(axis=0) // 5, np.arange(some.shape[1])]

    def relative(powers: Doubles) -> Doubles:
        # The median over channels, so that one channel's spike is not taken for shaking.
        return median((powers / quiet).T)

    if step == 1:
        return relative(some)
    return source.by_block(lambda rows: relative(heard(rows)), _BLOCK)
