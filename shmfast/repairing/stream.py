"""Repairs a signal as it arrives."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.base.files import PathLike
from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Mask, Samples, native_samples
from shmfast.repairing.blocks import gap_in_rows, opened
from shmfast.repairing.check import Check
from shmfast.repairing.repaired import Distrusted

_KEPT = 256


class Block(NamedTuple):
    """Consecutive repaired rows; both arrays are (samples, channels)."""

    data: Samples
    filled: Mask
    start: int  # the first row's index since the stream began


class Stream:
    """Push blocks of any size, and get the samples that `repair` gives with the same model.

    `channels` names the blocks' columns, which are otherwise in the model's order. They, `rate`
    and `units` are checked against the model as a recording's are. `max_gap` and `keep_flat` are
    as in `repair`.

    While the model does not fit the signal at all, nothing is filled. If that holds for most of
    the signal so far, a `strict` stream raises `ModelMismatchError`, and starts afresh.

    Rows with nothing lost before them come straight back. `delay` is the most seconds that the
    others may wait: one that is due is filled from the rows so far, and may differ from `repair`'s.
    Once n rows have been pushed, at least n - `stream.delay` have come back.

    Memory does not grow. Use a stream from one thread at a time.
    """

    def __init__(
        self,
        model: RepairModel | PathLike,
        channels: Iterable[str] | None = None,
        rate: float | None = None,
        units: Iterable[str] | None = None,
        max_gap: float | None = None,
        *,
        delay: float | None = None,
        keep_flat: bool = False,
        strict: bool = True,
    ) -> None:
        if model is None:
            raise ValueError("a stream needs a model, which `shmfast train` makes from a recording")
        model = opened(model)
        known = model.metadata
        names = None if channels is None else list(channels)
        filler = model.filler(gap_in_rows(max_gap, rate or known.rate))
        width = filler.channels if names is None else len(names)
        labels = units if units is None or isinstance(units, str) else list(units)
        layout = Recording(np.zeros((1, width)), rate, names, labels)
        self._columns = known.columns_in(layout, filler.channels)
        self.channels = layout.channels or known.channels
        self.rate = layout.rate or known.rate
        ordered = [(self.channels or layout.names())[column] for column in self._columns]
        self._check = None
        if known.spectra:
            self._check = Check(filler.native, known.spectra, ordered, self.rate, strict, _KEPT)
        chain = _native.WithoutJumps((self._check or filler).native)
        self._native = _native.Stream(chain, keep_flat, _delay_in_rows(delay, self.rate))
        self.delay = self._native.delay
        self._own_order, self._returned = np.argsort(self._columns), 0
        self._is_in_order = list(self._columns) == list(range(width))
        self.units = layout.units or (
            known.units and tuple(known.units[n] for n in self._own_order)
        )
        self._type: np.dtype[np.floating] | None = None

    @property
    def distrusted(self) -> list[Distrusted]:
        """As `Repaired.distrusted`, for the rows checked so far. The latest 256 are kept."""
        return self._check.distrusted if self._check else []

    @property
    def mismatch(self) -> str | None:
        """Why the model does not fit the latest rows, or None while it fits."""
        return self._check.mismatch if self._check else None

    def preview(self, samples: npt.ArrayLike) -> None:
        """Before the first push, show where the channels that are dead at the start will be found.

        A stream fills such a channel around the model's stored offset and scale. `repair` first
        looks at where it comes alive, which matters if it has since moved or changed its unit.
        """
        self._native.preview(native_samples(self._checked(samples)), self._columns)

    def push(self, block: npt.ArrayLike) -> Block:
        """Take (samples, channels), with NaN where lost, and return the rows that are now final."""
        data = self._checked(block)
        if len(data):
            self._type = np.promote_types(self._type or data.dtype, data.dtype)
        try:
            final = self._native.push(
                data if self._is_in_order else data[:, self._columns], runtime()
            )
        except BaseException:
            self._type, self._returned = None, 0
            raise
        return self._block(*final, self._type or data.dtype)

    def finish(self) -> Block:
        """Return the remaining rows. The stream then starts afresh."""
        try:
            return self._block(*self._native.finish(runtime()), self._type or np.float64)
        finally:
            self._type, self._returned = None, 0

    def _checked(self, block: npt.ArrayLike) -> Samples:
        array, width = np.asanyarray(block), len(self._columns)
        if array.ndim == 1 and (width == 1 or not array.size):
            array = array.reshape(-1, width)
        if array.ndim != 2 or array.shape[1] != width:
            raise ValueError(f"a block has the shape (samples, {width}), not {array.shape}")
        if array.dtype.kind == "f" and type(array) is np.ndarray:
            return array
        return Recording(array).data if len(array) else np.empty(array.shape)

    def _block(self, data: Doubles, filled: Mask, dtype: npt.DTypeLike) -> Block:
        if not self._is_in_order:
            data, filled = data[:, self._own_order], filled[:, self._own_order]
        self._returned += len(data)
        return Block(data.astype(dtype, copy=False), filled, self._returned - len(data))


def _delay_in_rows(delay: float | None, rate: float | None) -> int | None:
    if delay is None or delay == math.inf:
        return None
    if not delay >= 0:
        raise ValueError(f"the delay must be 0 or more seconds, not {delay!r}")
    if delay and not rate:
        raise ValueError("the delay is in seconds, so the stream needs a rate")
    # A rate from a time column is a little off, and must not cost a row.
    return int(min(delay * (rate or 0) + 0.01, 2**62))
