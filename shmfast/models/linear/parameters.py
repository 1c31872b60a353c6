"""The numbers that the linear method learns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shmfast.base.arguments import whole_number
from shmfast.extensions import _native
from shmfast.models.linear.solver import Solver
from shmfast.recordings.dropouts import ChannelStatistics
from shmfast.recordings.samples import Doubles

MOST_CHANNELS = 512
LONGEST_GAP = 1024
LARGEST_FACTOR = 32
SPACINGS = tuple(32 << n for n in range(8))


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    # Lower triangular. It turns `order + 1` consecutive rows of the varying channels, less their
    # baselines and over their scales, into white noise.
    whitening: Doubles
    # Where each channel's baseline lies until it has been measured.
    offsets: Doubles
    # The size of each channel's vibration; 0 for a constant one.
    scales: Doubles
    # Samples between the baseline's knots.
    spacing: int
    # The longest blackout, in samples, that the fill is any good for.
    longest_gap: int
    # The share of each channel's samples that equal the one before. Older files do not say.
    repeats: Doubles | None = None

    def __post_init__(self) -> None:
        whole_number("the number of channels", self.sensors, 1, MOST_CHANNELS)
        whole_number("spacing", self.spacing, SPACINGS[0], SPACINGS[-1])
        whole_number("longest_gap", self.longest_gap, 0, LONGEST_GAP)
        side = (max(self.order, 1) + 1) * np.count_nonzero(self.scales)
        shapes = self.whitening.shape, self.offsets.shape, self.scales.shape
        if shapes != ((side, side), (self.sensors,), (self.sensors,)):
            raise ValueError("the linear model's arrays do not fit each other")
        if self.repeats is not None and self.repeats.shape != (self.sensors,):
            raise ValueError("the linear model's arrays do not fit each other")
        if not all(np.isfinite(part).all() for part in (self.whitening, self.offsets, self.scales)):
            raise ValueError("the linear model holds numbers that are not finite")

    @property
    def sensors(self) -> int:
        return len(self.offsets)

    @property
    def order(self) -> int:
        """How many earlier rows predict a row."""
        varying = int(np.count_nonzero(self.scales))
        return len(self.whitening) // varying - 1 if varying else 0

    @property
    def usual(self) -> ChannelStatistics:
        repeats = np.nan if self.repeats is None else self.repeats
        return ChannelStatistics(self.offsets, self.scales, np.where(self.scales, repeats, 1.0))

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.whitening, len(self.whitening) // (self.order + 1))


class Level(NamedTuple):
    """One rate at which a model works. The next level fills the means of `factor` of its rows."""

    parameters: Parameters
    factor: int = 1  # 1 for the last

    @property
    def native(self) -> _native.LinearLevel:
        own, solver = (
            self.parameters,
            self.parameters.solver.native if self.parameters.order else None,
        )
        return _native.LinearLevel(*own.usual, own.spacing, own.longest_gap, self.factor, solver)


def longest_blackout(levels: Sequence[Level]) -> int:
    """In rows of the first level, the longest that any level's fill is good for."""
    return int(_native.longest_blackout([level.native for level in levels]))
