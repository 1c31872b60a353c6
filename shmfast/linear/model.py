"""What the linear method learns, and what a model file holds of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shmfast.architecture import whole_number
from shmfast.errors import SelfCheckError
from shmfast.metadata import Metadata, Seen
from shmfast.samples import Doubles
from shmfast.self_test import TOLERANCES, SelfTest, Singles

if TYPE_CHECKING:
    from shmfast.linear.precision import Precision

MOST_CHANNELS = 512
LONGEST_GAP = 1024
SPACINGS = tuple(32 << n for n in range(8))


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel:
    """A fitted vector autoregression, for `repair`, `Stream` and `evaluate`."""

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
    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        whole_number("the number of channels", self.sensors, 1, MOST_CHANNELS)
        whole_number("spacing", self.spacing, SPACINGS[0], SPACINGS[-1])
        whole_number("longest_gap", self.longest_gap, 0, LONGEST_GAP)
        side = (max(self.order, 1) + 1) * np.count_nonzero(self.scales)
        shapes = self.whitening.shape, self.offsets.shape, self.scales.shape
        if shapes != ((side, side), (self.sensors,), (self.sensors,)):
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
    def channels(self) -> tuple[str, ...] | None:
        return self.metadata.channels

    @property
    def units(self) -> tuple[str, ...] | None:
        return self.metadata.units

    @property
    def rate(self) -> float | None:
        return self.metadata.rate

    @property
    def trained_on(self) -> tuple[Seen, ...] | None:
        return self.metadata.trained_on

    @cached_property
    def precision(self) -> Precision:
        from shmfast.linear.precision import Precision  # SciPy is slow to import

        return Precision(self.whitening, len(self.whitening) // (self.order + 1))

    def self_test(self) -> SelfTest:
        return SelfTest.of(self._probe_shape(), self._fill_probe, fills=True)

    def check(self, self_test: SelfTest) -> None:
        error = self_test.relative_error(self._probe_shape(), self._fill_probe)
        if not error <= TOLERANCES["float32"]:
            raise SelfCheckError(
                f"on a probe input the linear model differs from its stored answer by {error:.1e}"
            )

    def _probe_shape(self) -> tuple[int, int]:
        return 2 * self.order + 8, int(np.count_nonzero(self.scales))

    def _fill_probe(self, x: Singles) -> Singles:
        return self.precision.fill(x.astype(np.float64)).astype(np.float32) if x.size else x

    def __repr__(self) -> str:
        return f"<shmfast.LinearModel: {self.sensors} channels, order {self.order}>"
