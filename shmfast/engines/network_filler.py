"""Fills a signal of any length with a network that sees one window, in a single pass."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

import numpy as np

from shmfast.extensions import _native
from shmfast.models.metadata import Scaling
from shmfast.models.repair_model import ErrorModel
from shmfast.networks.architecture import Architecture, TFGFormerArchitecture
from shmfast.recordings.dropouts import ChannelStatistics
from shmfast.recordings.samples import Doubles, Mask, Samples, native_samples

Network = Callable[[Samples, Mask], Samples]


class NetworkFiller:
    """A `Filler` that runs a network inside csrc/signal/network_filler.h, as the C library does."""

    name = "TFGFormer"
    errors: ErrorModel | None = None

    def __init__(
        self,
        network: Network,
        sizes: Architecture,
        scaling: Scaling | None,
        longest_gap: float | None,
    ) -> None:
        if not isinstance(sizes, TFGFormerArchitecture):
            raise ValueError("this model is a HAT, which names faults; repair needs a TFGFormer")
        if scaling is None:
            raise ValueError(
                "this model does not say how its training data was scaled; save it with "
                "shmfast.save(model, path, scaling=...), giving 'none' for raw units or "
                "shmfast.Scaling('standard', offsets, scales)"
            )
        self.native = _native.NetworkFiller(
            scaling.scaler(sizes.sensors),
            sizes.samples,
            lambda x: network(x, ~np.isnan(x)),
            longest_gap,
        )
        self.channels, self.delay = self.native.channels, self.native.delay
        self.longest_gap, self.trial_rows = self.native.longest_gap, max(2 * sizes.samples, 512)
        self.usual = ChannelStatistics.unknown(sizes.sensors)
        if scaling.offsets is not None and scaling.scales is not None:
            scales = np.array(scaling.scales)
            self.usual = ChannelStatistics(np.array(scaling.offsets), scales, 1.0 * (scales == 0))
        # The engine releases the GIL, and a second caller must not move the windows' memory then.
        self._turn = threading.Lock()

    def restart(self) -> None:
        with self._turn:
            self.native.restart()

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        with self._turn:
            self.native.preview(native_samples(signal), columns)

    def push(self, block: Samples) -> Doubles:
        with self._turn:
            return self.native.push(block)

    def finish(self) -> Doubles:
        with self._turn:
            last = self.native.finish()
            self.native.restart()
            return last
