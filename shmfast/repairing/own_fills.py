"""How wrong the fills in a distrusted channel's own gaps are."""

from __future__ import annotations

import numpy as np

from shmfast.recordings.samples import Doubles, Mask
from shmfast.repairing.expected_error import ErrorSizes


class OwnUncertainty:
    """Answers as `Uncertainty` does. No trial is needed: the fills never use the channel's own
    samples, so each of those shows their error. `sums` are `CheckedFiller.own_sums`."""

    def __init__(self, wanted: Mask, sums: Doubles) -> None:
        self.wanted = wanted
        self._error, self._power = sums[1:] / np.maximum(sums[0], 1)

    def estimate(self) -> ErrorSizes:
        return ErrorSizes(self._error, np.zeros(len(self._error)), self._power)

    def variances(self) -> Doubles:
        return self._error * self.wanted

    def draw(self, rng: np.random.Generator) -> Doubles:
        return np.sqrt(self.variances()) * rng.standard_normal(self.wanted.shape)
