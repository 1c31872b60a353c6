"""Repairs a signal as it arrives."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from shmfast.files import PathLike
from shmfast.filling import AnyModel, Block, Filler, gap_in_rows, opened
from shmfast.recording import Recording
from shmfast.samples import Samples, chunks


class Stream:
    """Push blocks of any size, and get the samples that `repair` gives with the same model.

    `channels` names the blocks' columns, which are otherwise in the model's order. They, `rate`
    and `units` are checked against the model as a recording's are. `max_gap` is as in `repair`.

    Once n samples have been pushed, at least n - `delay` have come back. Memory does not grow.
    Use a stream from one thread at a time.
    """

    def __init__(
        self,
        model: AnyModel | PathLike,
        channels: Iterable[str] | None = None,
        rate: float | None = None,
        units: Iterable[str] | None = None,
        max_gap: float | None = None,
    ) -> None:
        if model is None:
            raise ValueError("a stream needs a model, which `shmfast train` makes from a recording")
        model = opened(model)
        names = None if channels is None else list(channels)
        self._filler = Filler.of(model, gap_in_rows(max_gap, rate or model.rate))
        width = self._filler.channels if names is None else len(names)
        labels = units if units is None or isinstance(units, str) else list(units)
        layout = Recording(np.zeros((1, width)), rate, names, labels)
        self._columns = layout.aligned_columns(
            self._filler.channels, model.channels, model.units, model.rate, "the model"
        )
        self._own_order = np.argsort(self._columns)
        self.delay = self._filler.delay
        self.channels = layout.channels or model.channels
        self.rate = layout.rate or model.rate
        self.units = layout.units or (
            model.units and tuple(model.units[n] for n in self._own_order)
        )
        self._type: np.dtype[np.floating] | None = None

    def preview(self, samples: npt.ArrayLike) -> None:
        """Before the first push, show where the channels that are dead at the start will be found.

        A stream fills such a channel around the model's stored offset and scale. `repair` first
        looks at where it comes alive, which matters if it has since moved or changed its unit.
        """
        if self._type is not None:
            raise ValueError("a preview must come before the first block")
        if len(data := self._checked(samples)):
            self._filler.preview(data, self._columns)

    def push(self, block: npt.ArrayLike) -> Block:
        """Take (samples, channels), with NaN where lost, and return the rows that are now final."""
        data = self._checked(block)
        if not len(data):
            return self._joined([self._filler.push(data)])
        self._type = data.dtype if self._type is None else np.promote_types(self._type, data.dtype)
        return self._joined([self._filler.push(data[rows, self._columns]) for rows in chunks(data)])

    def finish(self) -> Block:
        """Return the remaining rows. The stream then starts afresh."""
        block = self._joined([self._filler.finish()])
        self._type = None
        return block

    def _checked(self, block: npt.ArrayLike) -> Samples:
        array, width = np.asanyarray(block), len(self._columns)
        if array.ndim == 1 and (width == 1 or not array.size):
            array = array.reshape(-1, width)
        if array.ndim != 2 or array.shape[1] != width:
            raise ValueError(f"a block has the shape (samples, {width}), not {array.shape}")
        return Recording(array).data if len(array) else np.empty((0, width))

    def _joined(self, blocks: list[Block]) -> Block:
        data = np.concatenate([block.data for block in blocks], dtype=self._type)
        filled = np.concatenate([block.filled for block in blocks])
        return Block(data[:, self._own_order], filled[:, self._own_order], blocks[0].start)
