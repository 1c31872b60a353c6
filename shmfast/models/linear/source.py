"""A recording's samples as a fit reads them: in the model's order, and without their jumps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.recordings.jumps import Jump
from shmfast.recordings.samples import Doubles, Samples, native_samples

# Enough for all threads, and small beside a long recording.
_CHUNK_VALUES = 1 << 20


class Source(NamedTuple):
    data: Samples  # with its jumps, since a copy without them may not fit in memory
    columns: Sequence[int]
    jumps: Sequence[Jump] = ()

    @classmethod
    def of(cls, data: Samples, columns: Sequence[int] | None = None) -> Source:
        data = native_samples(data)
        jumps = [Jump(*jump) for jump in _native.find_jumps(data, runtime())]
        return cls(data, range(data.shape[1]) if columns is None else columns, jumps)

    def rows(self, start: int, stop: int) -> Samples:
        part = self.data[start:stop]
        part = _native.take_out_jumps(part, self.jumps, start) if self.jumps else part
        return part if list(self.columns) == sorted(self.columns) else part.take(self.columns, 1)

    def by_block(self, summary: Callable[[Samples], Doubles], length: int) -> Doubles:
        """The summaries, end to end, of chunks that are whole blocks of `length` rows."""
        step = max(_CHUNK_VALUES // (len(self.columns) * length), 1) * length
        starts = range(0, len(self.data), step)
        return np.concatenate([summary(self.rows(start, start + step)) for start in starts])
