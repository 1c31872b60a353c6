"""Repairs a signal as it arrives."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
import numpy.typing as npt

from shmfast.base.files import PathLike
from shmfast.base.threads import one_blas_thread
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.dropouts import DropoutFinder, without_dropouts
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Mask, Samples, chunks
from shmfast.repairing.blocks import Block, BlockRepair, gap_in_rows, opened
from shmfast.repairing.checked_filler import CheckedFiller
from shmfast.repairing.repaired import Distrusted

_KEPT = 256


class Stream:
    """Push blocks of any size, and get the samples that `repair` gives with the same model.

    `channels` names the blocks' columns, which are otherwise in the model's order. They, `rate`
    and `units` are checked against the model as a recording's are. `max_gap` and `keep_flat` are
    as in `repair`.

    While the model does not fit the signal at all, nothing is filled. If that holds for most of
    the signal so far, a `strict` stream raises `ModelMismatchError`, and starts afresh.

    Once n samples have been pushed, at least n - `delay` have come back. Memory does not grow.
    Use a stream from one thread at a time.
    """

    def __init__(
        self,
        model: RepairModel | PathLike,
        channels: Iterable[str] | None = None,
        rate: float | None = None,
        units: Iterable[str] | None = None,
        max_gap: float | None = None,
        *,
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
            self._check = CheckedFiller(filler, known.spectra, ordered, self.rate, strict, _KEPT)
        self._repair = BlockRepair(self._check or filler)
        self._own_order = np.argsort(self._columns)
        self._finder = None if keep_flat else DropoutFinder(self._repair.usual)
        self._recorded = np.empty((0, width))  # the rows that are being repaired, as they came
        self.delay = self._repair.delay + (self._finder.delay if self._finder else 0)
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
        if self._type is not None:
            raise ValueError("a preview must come before the first block")
        if len(data := self._checked(samples)):
            data = data[:, self._columns]
            data = without_dropouts(data, self._repair.usual) if self._finder else data
            self._repair.preview(data, range(data.shape[1]))

    @one_blas_thread()
    def push(self, block: npt.ArrayLike) -> Block:
        """Take (samples, channels), with NaN where lost, and return the rows that are now final."""
        data = self._checked(block)
        if not len(data):
            empty = self._joined([self._pushed(data)])
            return empty._replace(data=empty.data.astype(self._type or data.dtype))
        self._type = data.dtype if self._type is None else np.promote_types(self._type, data.dtype)
        return self._joined([self._pushed(data[rows, self._columns]) for rows in chunks(data)])

    def finish(self) -> Block:
        """Return the remaining rows. The stream then starts afresh."""
        last = [self._repaired(*self._finder.finish())] if self._finder else []
        block = self._joined([*last, self._restored(self._repair.finish)])
        self._type = None
        return block

    def _pushed(self, rows: Samples) -> Block:
        return self._repaired(*self._finder.push(rows) if self._finder else (rows, False))

    def _repaired(self, rows: Samples, dropouts: Mask | bool) -> Block:
        self._recorded = np.concatenate([self._recorded, rows])
        return self._restored(lambda: self._repair.push(np.where(dropouts, np.nan, rows)))

    def _restored(self, repair: Callable[[], Block]) -> Block:
        """What was not filled keeps its recorded value. After an error, all starts afresh."""
        try:
            block = repair()
        except BaseException:
            self._recorded = self._recorded[:0]
            if self._finder:
                self._finder.restart()
            raise
        recorded, self._recorded = np.split(self._recorded, [len(block.data)])
        return block._replace(data=np.where(block.filled, block.data, recorded))

    def _checked(self, block: npt.ArrayLike) -> Samples:
        array, width = np.asanyarray(block), len(self._columns)
        if array.ndim == 1 and (width == 1 or not array.size):
            array = array.reshape(-1, width)
        if array.ndim != 2 or array.shape[1] != width:
            raise ValueError(f"a block has the shape (samples, {width}), not {array.shape}")
        return (
            Recording(array).data if len(array) else array.astype(np.result_type(array, np.float16))
        )

    def _joined(self, blocks: list[Block]) -> Block:
        data = np.concatenate([block.data for block in blocks], dtype=self._type)
        filled = np.concatenate([block.filled for block in blocks])
        return Block(data[:, self._own_order], filled[:, self._own_order], blocks[0].start)
