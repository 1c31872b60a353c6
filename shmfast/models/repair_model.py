"""What repair asks of a model. A linear model and a TFGFormer's engine both answer it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from shmfast.models.metadata import Metadata
from shmfast.recordings.dropouts import ChannelStatistics
from shmfast.recordings.samples import Doubles, Indices, Mask, Samples

if TYPE_CHECKING:
    from numpy.random import Generator


class ErrorModel(Protocol):
    """What a fill misses at the `wanted` ones of the `lost` samples, at the usual loudness."""

    @property
    def drift_rows(self) -> int:
        """What changes more slowly than in this many rows is drift, and no vibration."""

    def variances(self, lost: Mask, wanted: Mask) -> Doubles: ...

    def draw(self, lost: Mask, wanted: Mask, rng: Generator) -> Doubles: ...

    def misses(self, signal: Doubles, rows: Indices) -> Doubles:
        """What a fill would miss of each sample in those rows, had it alone been lost."""


class Filler(Protocol):
    """Fills a signal of any length in one pass, with its channels in the model's order.

    The result does not depend on how the signal is cut into blocks.
    """

    name: str  # the method, for people
    channels: int
    delay: int  # the most rows that it holds back
    longest_gap: float  # the longest blackout to fill, in rows
    trial_rows: int  # enough rows to measure its error on
    usual: ChannelStatistics  # of the training data
    errors: ErrorModel | None  # a network has none

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        """Before any block, see where channels that are dead at the start will first be found."""

    def push(self, block: Samples) -> Doubles:
        """Take (samples, channels), NaN where lost, and return the rows that are now final."""

    def finish(self) -> Doubles:
        """Return the remaining rows."""

    def restart(self) -> None: ...


class RepairModel(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def metadata(self) -> Metadata: ...

    def filler(self, longest_gap: float | None = None) -> Filler:
        """`longest_gap` is in rows, and defaults to the longest that the fill is any good for."""
