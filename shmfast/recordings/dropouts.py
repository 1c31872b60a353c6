"""Finds dropouts that a logger wrote as numbers: zeros, a held value, or a marker such as -9999.

The search itself is in csrc/screening/.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.recordings.samples import Doubles, Mask, Samples, native_samples


class ChannelStatistics(NamedTuple):
    """How each channel usually behaves, for when it has not been seen yet. NaN is unknown."""

    offsets: Doubles
    scales: Doubles  # the size of its vibration
    repeats: Doubles  # the share of its samples that equal the one before


def repeat_shares(data: Samples) -> Doubles:
    """The share of each channel's samples that equal the one before, or NaN."""
    measured = ~np.isnan(data)
    pairs = (measured[1:] & measured[:-1]).sum(axis=0)
    return np.asarray((data[1:] == data[:-1]).sum(axis=0) / np.where(pairs, pairs, np.nan))


def without_dropouts(data: Samples, usual: ChannelStatistics | None = None) -> Samples:
    """A copy with NaN for the dropouts, or `data` itself if it has none."""
    cleaned = _native.without_dropouts(native_samples(data), usual, runtime())
    return data if cleaned is None else cleaned


def is_marker(values: Samples) -> Mask:
    """Rows of nines, the ends of an integer's range, and the huge numbers that instruments use."""
    return np.asarray(_native.is_marker(values))
