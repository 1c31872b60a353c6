"""Fills a signal of any length with a network that sees one window, in a single pass."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial

import numpy as np

from shmfast.engines.network_fallback import Network, checked_fill, plain_fill
from shmfast.extensions import _native
from shmfast.models.metadata import Scaling
from shmfast.models.repair_model import ErrorModel
from shmfast.networks.architecture import Architecture, TFGFormerArchitecture
from shmfast.recordings.dropouts import ChannelStatistics
from shmfast.recordings.samples import Doubles, Samples, mean, runs


class NetworkFiller:
    """A `Filler` that runs a network inside csrc/signal/overlap_filler.h, as the C library does."""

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
        self.channels, self.delay = sizes.sensors, sizes.samples
        # Both ends of a longer blackout are not always in one window.
        self.longest_gap = sizes.samples // 2 if longest_gap is None else longest_gap
        self.trial_rows = max(2 * sizes.samples, 512)
        self.usual = ChannelStatistics.unknown(sizes.sensors)
        if scaling.offsets is not None and scaling.scales is not None:
            scales = np.array(scaling.scales)
            self.usual = ChannelStatistics(np.array(scaling.offsets), scales, 1.0 * (scales == 0))
        # Under the other rules a network gives just what it gives outside shmfast.
        fill = checked_fill if scaling.rule == "window" else plain_fill
        scaler = scaling.scaler(sizes.sensors)
        self._windows = _native.OverlapFiller(scaler, sizes.samples, partial(fill, network))
        # The engine releases the GIL, and a second caller must not move the windows' memory then.
        self._turn = threading.Lock()
        self.restart()

    def restart(self) -> None:
        """The windows start afresh by themselves, after their end or an error."""
        self._recent = np.empty((0, self.channels))

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        late = [column for column in columns if np.isnan(signal[0, column])]
        starts = {int(np.isfinite(signal[:, column]).argmax()) for column in late}
        for start in sorted(starts - {0}, reverse=True):
            with self._turn:
                self._windows.preview(signal[start : start + self.delay, columns])

    def push(self, block: Samples) -> Doubles:
        with self._turn:
            return self._level_held(self._windows.push(block))

    def finish(self) -> Doubles:
        with self._turn:
            return self._level_held(self._windows.finish())

    def _level_held(self, final: Doubles) -> Doubles:
        """Holds the last level through the middle of a blackout, where windows measure nothing."""
        done = 0
        for start, stop in zip(*runs(np.isnan(final[:, 0])), strict=True):
            self._remember(final[done:start])
            final[start:stop], done = mean(self._recent, axis=0), stop
        self._remember(final[done:])
        return final

    def _remember(self, rows: Doubles) -> None:
        if len(rows):
            self._recent = np.concatenate([self._recent, rows[-self.delay :]])[-self.delay :]
