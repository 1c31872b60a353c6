"""How a recording is filled with no model, and how that fill is tried on its known samples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shmfast.base.threads import one_blas_thread
from shmfast.extensions import _native
from shmfast.models.linear.source import Source
from shmfast.models.linear.survey import Moments
from shmfast.models.repair_model import NativeLevel
from shmfast.recordings.jumps import Jump
from shmfast.recordings.samples import Mask, Samples
from shmfast.repairing.blocks import fill_in_place, filled_copy


class Method(NamedTuple):
    name: str
    fill: Callable[[Samples], Mask]  # in place; it returns what was filled
    # Returns those rows of the recording repaired, by a fit that leaves them out. They come without
    # their jumps and with more of them lost. Several threads may call it at once.
    trial: Callable[[Samples, slice], Samples]
    longest_gap: float
    levels: Sequence[NativeLevel]
    jumps: Sequence[Jump]
    unknown: Sequence[int]  # columns that it cannot fill


def fitted_on(data: Samples, rate: float | None, longest_gap: float | None) -> Method:
    """The linear method, fitted on the samples that it is to fill."""
    # A repair with a stored model starts sooner without these.
    from shmfast.models.linear.filler import filler_of
    from shmfast.models.linear.levels import LevelFit
    from shmfast.models.linear.parameters import longest_blackout

    # With nothing to fill, one row tells which channels are known, and needs no fit.
    is_idle = _only_dead_channels_are_lost(data)
    source = Source.of(data[:1] if is_idle else data)
    fit, jumps = LevelFit([source], rate, for_own_gaps=True), source.jumps
    levels, unknown = fit.levels(), np.flatnonzero(~fit.measured).tolist()
    limit = longest_blackout(levels) if longest_gap is None else longest_gap

    def fill(samples: Samples) -> Mask:
        if is_idle:
            return np.zeros(samples.shape, bool)
        # A loud event's samples differ a little from those that it was fitted on.
        filler = filler_of(levels, limit, samples, Source.of(samples).jumps if jumps else ()).native
        return fill_in_place(
            _native.WithoutJumps(filler) if jumps else filler, samples, (), unknown
        )

    @one_blas_thread()
    def trial(part: Samples, rows: slice) -> Samples:
        return filled_copy(filler_of(fit.levels(without=rows), limit, part).native, part)[0]

    name = f"{filler_of(levels, limit).name}, fitted on this recording"
    name = "nothing could be filled" if is_idle else name
    return Method(name, fill, trial, limit, levels, jumps, unknown)


def _only_dead_channels_are_lost(data: Samples) -> bool:
    dead = np.isnan(data[0])
    if not dead.any() or (np.isnan(data[:: len(data) // 16 + 1]) != dead).any():
        return False
    return np.array_equal(Moments.of(data, 1024).counts.sum(axis=0), len(data) * ~dead)
