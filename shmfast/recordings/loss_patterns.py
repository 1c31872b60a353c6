"""Random patterns of lost samples, for training, evaluation and benchmarks.

Each takes a shape of (samples, channels), and is True where a sample is lost.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from shmfast.recordings.samples import Mask

Shape = tuple[int, int]


def dead_sensors(rng: Generator, shape: Shape, count: int, period: int) -> Mask:
    """`count` whole channels, drawn anew every `period` rows."""
    samples, channels = shape
    dead = np.tile(np.arange(channels) < count, (-(-samples // period), 1))
    return np.repeat(rng.permuted(dead, axis=1), period, axis=0)[:samples]


def scattered(rng: Generator, shape: Shape, share: float) -> Mask:
    return rng.random(shape) < share


def gaps(rng: Generator, shape: Shape, length: int, period: int) -> Mask:
    """In each channel, one gap of `length` rows in every `period`, so that gaps never merge."""
    samples, channels = shape
    rows = max(samples, period)
    lost, periods = np.zeros((rows, channels), bool), np.arange(0, rows - period + 1, period)
    for column in lost.T:
        starts = periods + rng.integers(max(period - length, 1), size=len(periods))
        column[starts[:, None] + np.arange(length)] = True
        column[:] = np.roll(column, rng.integers(rows))
    return lost[:samples]


def blackouts(rng: Generator, shape: Shape, length: int, period: int) -> Mask:
    """Gaps in every channel at once."""
    return np.tile(gaps(rng, (shape[0], 1), length, period), shape[1])
