"""Takes sudden changes of a channel's offset out of a signal, so that a fill does not meet them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.recordings.samples import (
    Samples,
    median,
    native_samples,
    runs,
)

# The level on each side comes from this many samples, which lie within `_SIDE_ROWS`.
_SIDE, _SIDE_ROWS = 12, 32
_WIDEST = 16  # rows from the last sample at one level to the first at the next
# A jump is this many times the steps beside it, and standard deviations of the signal there.
_STEPS, _DEVIATIONS = 3.0, 10.0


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


def jumps_in_gaps(channel: Samples, column: int, least: float, longest: int) -> list[Jump]:
    """Changes of level by over `least` across gaps that are too wide for `JumpFinder`."""
    starts, stops = runs(np.isnan(channel))
    wide = (stops - starts >= _WIDEST) & (stops - starts < longest)
    wide &= (starts > 0) & (stops < len(channel))
    befores, afters, side = starts[wide] - 1, stops[wide], np.arange(_SIDE_ROWS)[:, None]
    old, new = (median(channel.take(rows, mode="clip")) for rows in (befores - side, afters + side))
    found = zip(befores.tolist(), afters.tolist(), (new - old).tolist(), strict=True)
    return [Jump(column, *jump) for jump in found if abs(jump[2]) > least]
