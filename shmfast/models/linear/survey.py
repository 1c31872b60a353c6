"""Quick passes over a signal of any length: the moments of its blocks, and its long gaps."""

from __future__ import annotations

from typing import NamedTuple

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.recordings.samples import Doubles, Indices, Mask, Samples, native_samples


class Moments(NamedTuple):
    """Of the measured samples, as (blocks, channels). With a count of 0, the others are NaN."""

    counts: Doubles
    means: Doubles
    variances: Doubles

    @classmethod
    def of(cls, data: Samples, length: int, steps: bool = False) -> Moments:
        """With `steps`, of the changes from each row to the next within a block."""
        return cls(*_native.block_moments(native_samples(data), length, steps, runtime()))

    @property
    def powers(self) -> Doubles:
        return self.variances + self.means**2


class Gaps(NamedTuple):
    """Runs of lost samples. A blackout is listed with the channel -1, and in each channel too."""

    starts: Indices
    stops: Indices
    channels: Indices

    @classmethod
    def of(cls, data: Samples, longer_than: int) -> Gaps:
        return cls(*_native.long_gaps(native_samples(data), longer_than, runtime()).T)

    @property
    def lengths(self) -> Indices:
        return self.stops - self.starts

    @property
    def blackouts(self) -> Gaps:
        return self.only(self.channels < 0)

    def only(self, chosen: Mask) -> Gaps:
        return Gaps(*(part[chosen] for part in self))
