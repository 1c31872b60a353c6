"""Finds a channel that shows modes for part of a stretch, and only noise for the rest.

A structure at rest also leaves only noise. But that noise lies under the modes as well, and the
other channels fall quiet with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shmfast.diagnosis.findings import Finding, duration
from shmfast.recordings.samples import Doubles, runs

_SEGMENTS = 24  # short spectra in a block
# A block's highest bin over its median: noise stays below the first, and modes exceed the second.
_FLAT, _PEAKED = 2.5, 6.0
_LEAST_BLOCKS, _LEAST_SHARE = 2, 0.1


class Blocks(NamedTuple):
    """A channel's spectrum, about minute by minute."""

    rows: int  # in each
    power: Doubles
    floor: Doubles  # the power of the lower bins
    peaks: Doubles  # the highest bin over the median

    @classmethod
    def of(cls, spectra: Doubles) -> Blocks:
        """From `checks.short_spectra`, less the baseline and the anti-alias filter's slope."""
        count, bins = len(spectra) // _SEGMENTS, spectra.shape[1]
        blocks = spectra[: count * _SEGMENTS].reshape(count, _SEGMENTS, bins).mean(axis=1)
        ranked = np.sort(blocks[:, 2 : bins * 4 // 5]) + 1e-300
        low, middle = ranked[:, ranked.shape[1] // 5], ranked[:, ranked.shape[1] // 2]
        return cls(_SEGMENTS * 2 * (bins - 1), ranked.mean(axis=1), low, ranked[:, -1] / middle)


def partly_noise(own: Blocks, others: Sequence[Blocks], x: Doubles, rate: float) -> Finding | None:
    lost = np.isnan(x[: len(own.power) * own.rows]).reshape(-1, own.rows).mean(axis=1) > 0.5
    modal = (own.peaks > _PEAKED) & ~lost
    starts, stops = runs(~modal & ~lost)
    if modal.sum() < max(_LEAST_BLOCKS, _LEAST_SHARE * len(modal)) or not len(starts):
        return None
    longest = (stops - starts).argmax()
    blocks = slice(starts[longest], stops[longest])
    flat = own.peaks[blocks] < _FLAT
    if flat.sum() < max(_LEAST_BLOCKS, _LEAST_SHARE * len(modal), 0.7 * len(flat)):
        return None

    def drop(channel: Blocks) -> float:
        return float(np.median(channel.power[modal]) / np.median(channel.power[blocks]))

    louder = np.median(own.floor[blocks]) > 2 * np.median(own.floor[modal])
    if others:
        theirs = max(np.median([drop(other) for other in others]), 1)
        alone = theirs < 4 and drop(own) > 8 * theirs
    else:
        alone = drop(own) > 100 and modal.mean() > 0.4 and len(starts) <= 2
    if not (louder or alone):
        return None
    marks = np.zeros(len(x), bool)
    marks[
        blocks.start * own.rows : None if blocks.stop == len(modal) else blocks.stop * own.rows
    ] = 1
    return Finding("minor", f"only noise for {duration(marks.sum() / rate)}", marks)
