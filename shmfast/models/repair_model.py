"""What repair asks of a model. A linear model and a TFGFormer's engine both answer it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from shmfast.extensions import _native
from shmfast.models.metadata import Metadata
from shmfast.recordings.dropouts import ChannelStatistics


class NativeLevel(Protocol):
    @property
    def native(self) -> _native.LinearLevel: ...


class Filler(NamedTuple):
    """Fills a signal of any length in one pass, with its channels in the model's order."""

    name: str  # the method, for people
    native: _native.Filler  # for one signal at a time; csrc/signal/filler.h has its rules
    levels: Sequence[NativeLevel] = ()  # a network has none

    @property
    def channels(self) -> int:
        return self.native.channels

    @property
    def delay(self) -> int:
        """The most rows that it holds back."""
        return self.native.delay

    @property
    def longest_gap(self) -> float:
        """The longest blackout to fill, in rows."""
        return self.native.longest_gap

    @property
    def usual(self) -> ChannelStatistics:
        """Of the training data."""
        return ChannelStatistics(*np.array(self.native.usual))


class RepairModel(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def metadata(self) -> Metadata: ...

    def filler(self, longest_gap: float | None = None) -> Filler:
        """`longest_gap` is in rows, and defaults to the longest that the fill is any good for."""
