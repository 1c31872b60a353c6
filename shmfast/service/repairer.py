"""Runs the model over the common rows, and reads its fills at each channel's own instants."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shmfast.base.threads import at_most_threads
from shmfast.engines.api import load
from shmfast.recordings.samples import Mask, Samples
from shmfast.repairing.stream import Block, Stream
from shmfast.service.config import Config
from shmfast.service.metrics import Tally
from shmfast.service.resampling import MARGIN, padded, resampled
from shmfast.service.series import Series

# Repaired rows that stay after a channel has read them, for its next resampling.
_KEPT_ROWS = 4 * MARGIN


class RowRepairer:
    """Rows follow one another. Those before `end` are repaired, and the latest can be read."""

    def __init__(self, config: Config, tally: Tally) -> None:
        self._config, self._tally = config, tally
        self.model = load(config.model, precision=config.precision, threads=config.threads)
        if not (rate := config.input.rate or self.model.rate):
            raise ValueError(f"{config.model} records no sample rate, so give input.rate")
        self.rate = rate
        try:
            self._stream = self._new_stream(config.delay)
        except ValueError as error:
            raise ValueError(str(error).replace("the recording", "the configuration")) from None
        if self.model.metadata.spectra is None:
            tally.log(
                "the model has no cross-spectra, so a wrong sensor is not noticed; train it again"
            )
        width = len(config.channels)
        self.delay, self.units = self._stream.delay, list(self._stream.units or [""] * width)
        # The rows that a fill or the check of the channels rests on, however short the delay.
        self.context = self.delay if config.delay is None else self._new_stream(None).delay
        self.end = 0
        self._waiting: Samples = np.empty((0, width), np.float32)  # the rows from `end` on
        # Both are (channels, rows), and end at `end`.
        self._repaired: Samples = np.empty((width, 0), np.float32)
        self._dropouts: Mask = np.empty((width, 0), bool)

    def push(self, rows: Samples) -> bool:
        """Return whether any rows came back."""
        self._waiting = np.concatenate([self._waiting, rows])
        return self._collect(lambda: self._stream.push(rows))

    def finish(self) -> None:
        if len(self._waiting):
            self._collect(self._stream.finish)

    def read(
        self, column: int, start: int, stop: int, shift: float, series: Series
    ) -> tuple[Samples, Mask]:
        """For these samples of a series: the fills, and which are dropouts written as numbers."""
        whole = round(shift)
        first, last = start + whole, stop + whole
        dropouts = self._rows(self._dropouts[column], first, last, False)
        if shift == whole or not (dropouts.any() or np.isnan(series.read(start, stop)).any()):
            return self._rows(self._repaired[column], first, last, np.nan), dropouts
        signal = self._rows(self._repaired[column], first - MARGIN, last + MARGIN, np.nan)
        return resampled(signal, shift - whole), dropouts

    def _rows(self, column: np.ndarray, start: int, stop: int, absent: float) -> np.ndarray:
        offset = self.end - len(column)
        return padded(column, start - offset, stop - offset, absent)

    def _new_stream(self, delay: float | None) -> Stream:
        config, names = self._config, list(self._config.channels)
        with at_most_threads(config.threads):
            return Stream(
                self.model,
                names,
                self.rate,
                max_gap=config.max_gap,
                keep_flat=config.keep_flat,
                strict=False,
                delay=delay,
            )

    def _collect(self, step: Callable[[], Block]) -> bool:
        try:
            with np.errstate(over="ignore"), at_most_threads(self._config.threads):
                block = step()
            data, filled = block.data, block.filled
            if len(data):
                self._report_trust(block.start + len(self._waiting) - self.context)
        except ValueError as error:
            # A broken sensor's values can overflow the model. What was measured still goes out.
            self._tally.failures.labels("repair").inc()
            self._tally.warn(("repair",), f"a stretch was left unrepaired: {error}")
            self._stream = self._new_stream(self._config.delay)
            data, filled = self._waiting, np.zeros(self._waiting.shape, bool)
        if not len(data):
            return False
        dropouts = filled & ~np.isnan(self._waiting[: len(data)])
        self._repaired = np.concatenate([self._repaired[:, -_KEPT_ROWS:], data.T], axis=1)
        self._dropouts = np.concatenate([self._dropouts[:, -_KEPT_ROWS:], dropouts.T], axis=1)
        self._waiting, self.end = self._waiting[len(data) :], self.end + len(data)
        return True

    def _report_trust(self, row: int) -> None:
        """What the stream's check says of the channels from this row on, and of the model.

        Rows come back before they are checked, so the latest ones would never show a fault.
        """
        stream, tally = self._stream, self._tally
        faults = {fault.channel: fault for fault in stream.distrusted if fault.stop >= row}
        tally.model_mismatch.set(bool(stream.mismatch))
        for name in self._config.channels:
            tally.distrusted.labels(name).set(name in faults)
        for name, fault in faults.items():
            problem = f"channel {name!r} is left out of the others' fills: {fault.reason}"
            tally.warn((name, fault.label), problem)
        if stream.mismatch:
            problem = f"measured samples go out with no fills, because {stream.mismatch}"
            tally.warn(("mismatch",), problem)
