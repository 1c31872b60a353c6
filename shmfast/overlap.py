"""Fills a signal of any length with a network that sees one window, in a single pass."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from shmfast.architecture import TFGFormerArchitecture
from shmfast.departures import Departures, Doubles
from shmfast.engine import Engine


class OverlapFiller:
    """Windows overlap by half and cross-fade, so each sample leans on the window it is central in.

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
        self.channels = sizes.sensors
        self._engine, self._departures = engine, Departures(engine.scaling, sizes.sensors)
        self._window, self._hop = sizes.samples, sizes.samples // 2
        self._fade_in = np.sin(np.pi * (np.arange(self._hop) + 0.5) / self._window) ** 2
        # All three are (channels, samples).
        self._waiting = np.empty((self.channels, 0))
        self._last_sent = np.empty((self.channels, 0))
        self._fading = np.full((self.channels, self._hop), np.nan)  # the last window's second half

    def preview(self, signal: npt.NDArray[np.floating], columns: Sequence[int]) -> None:
        """Before any block, see where channels that are dead at the start will first be found.

        This changes nothing unless they depart from the model's statistics.
        """
        starts = {int(np.isfinite(signal[:, column]).argmax()) for column in columns}
        for start in sorted(starts - {0}, reverse=True):
            self._departures.measure(signal[start : start + self._window, columns].T[None])

    def push(self, block: npt.NDArray[np.floating]) -> Doubles:
        """Take (samples, channels), NaN where lost, and return the samples that are now final."""
        waiting = self._waiting = np.concatenate([self._waiting, block.T], axis=1, dtype=np.float64)
        if waiting.shape[1] < self._window:
            return np.empty((0, self.channels))
        windows = sliding_window_view(waiting, self._window, axis=1)[:, :: self._hop]
        estimates = self._estimate(windows.swapaxes(0, 1))
        fading = np.concatenate([self._fading[None], estimates[:, :, self._hop :]])
        blended = np.concatenate(self._blend(fading[:-1], estimates[:, :, : self._hop]), axis=1)

        final = blended.shape[1]
        self._fading = fading[-1]
        self._last_sent, self._waiting = waiting[:, final - self._hop : final], waiting[:, final:]
        return _merged(waiting[:, :final], blended)

    def finish(self) -> Doubles:
        """Return the remaining samples, from a last window that ends where the signal does."""
        count = self._waiting.shape[1]
        recent = np.concatenate([self._last_sent, self._waiting], axis=1)[:, -self._window :]
        used = recent.shape[1]
        # A signal shorter than one window is continued with lost samples.
        window = np.pad(recent, ((0, 0), (0, self._window - used)), constant_values=np.nan)
        if not np.isnan(self._waiting).any():
            return self._waiting.T
        estimate = self._estimate(window[None])[0, :, used - count :]
        estimate[:, : self._hop] = self._blend(self._fading, estimate[:, : self._hop])
        return _merged(self._waiting, estimate[:, :count])

    def _estimate(self, windows: Doubles) -> Doubles:
        """The network's view of (windows, channels, samples); NaN for a window that it skips."""
        lost = np.isnan(windows)
        needed = lost.any(axis=(1, 2)) & ~lost.all(axis=(1, 2))
        estimates = np.full(windows.shape, np.nan)
        offsets, scales = (part[needed] for part in self._departures.measure(windows))
        if needed.any():
            scaler = self._departures.scaler
            scaled = scaler.apply(windows[needed], offsets, scales)
            filled = self._engine(scaled[:, None], ~lost[needed, None])
            estimates[needed] = scaler.undo(filled[:, 0], offsets, scales)
        return estimates

    def _blend(self, earlier: Doubles, later: Doubles) -> Doubles:
        earlier = np.where(np.isnan(earlier), later, earlier)
        later = np.where(np.isnan(later), earlier, later)
        return earlier + self._fade_in * (later - earlier)


def _merged(measured: Doubles, estimate: Doubles) -> Doubles:
    return np.where(np.isnan(measured), estimate, measured).T
