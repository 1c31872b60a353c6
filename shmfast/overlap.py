"""Fills a signal of any length with a network that sees one window, in a single pass."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from shmfast import _native
from shmfast.architecture import TFGFormerArchitecture
from shmfast.engine import Engine
from shmfast.samples import Doubles, Samples


class OverlapFiller:
    """Runs an engine inside csrc/signal/overlap_filler.h, which the C library shares.

    The result does not depend on how the signal is cut into blocks. A sample comes out at most one
    window after it went in, and stays NaN only if no window around it measured anything.
    """

    def __init__(self, engine: Engine) -> None:
        sizes = engine.architecture
        if not isinstance(sizes, TFGFormerArchitecture):
            raise ValueError("this model is a HAT, which names faults; repair needs a TFGFormer")
        if engine.scaling is None:
            raise ValueError(
                "this model does not say how its training data was scaled; save it with "
                "shmfast.save(model, path, scaling=...), giving 'none' for raw units or "
                "shmfast.Scaling('standard', offsets, scales)"
            )
        self.channels, self.window = sizes.sensors, sizes.samples
        self._native = _native.OverlapFiller(
            engine.scaling.scaler(sizes.sensors), sizes.samples, lambda x: engine(x, ~np.isnan(x))
        )
        # The engine releases the GIL, and a second caller must not move the filler's memory then.
        self._turn = threading.Lock()

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        """Before any block, see where channels that are dead at the start will first be found.

        This changes nothing unless they depart from the model's statistics.
        """
        late = [column for column in columns if np.isnan(signal[0, column])]
        starts = {int(np.isfinite(signal[:, column]).argmax()) for column in late}
        for start in sorted(starts - {0}, reverse=True):
            with self._turn:
                self._native.preview(signal[start : start + self.window, columns])

    def push(self, block: Samples) -> Doubles:
        """Take (samples, channels), NaN where lost, and return the samples that are now final."""
        with self._turn:
            return self._native.push(block)

    def finish(self) -> Doubles:
        """Return the remaining samples, from a last window that ends where the signal does."""
        with self._turn:
            return self._native.finish()
