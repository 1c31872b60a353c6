"""Takes sudden changes of a channel's offset out of a signal, so that a fill does not meet them."""

from __future__ import annotations

from typing import NamedTuple

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.recordings.samples import Samples, native_samples


class Jump(NamedTuple):
    column: int
    before: int  # the last measured row at the old level
    after: int  # the first at the new one
    size: float


def without_jumps(data: Samples) -> tuple[Samples, list[Jump]]:
    """A copy that stays at each channel's first level, or `data` itself if it never jumps."""
    samples = native_samples(data)
    jumps = [Jump(*jump) for jump in _native.find_jumps(samples, runtime())]
    return (_native.take_out_jumps(samples, jumps) if jumps else data), jumps
