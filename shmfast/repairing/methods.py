"""How one whole recording is filled, and how that fill is tried on its known samples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.linear.survey import Moments
from shmfast.models.repair_model import ErrorModel, Filler
from shmfast.recordings.jumps import Jump, without_jumps
from shmfast.recordings.samples import Mask, Samples
from shmfast.repairing.blocks import BlockRepair


class Method(NamedTuple):
    name: str
    # Each takes samples, and returns them repaired. A trial's are those rows of the recording,
    # without their jumps and with more of them lost.
    fill: Callable[[Samples], tuple[Samples, Mask]]
    trial: Callable[[Samples, slice], Samples]
    trial_rows: int
    trials: int
    longest_gap: float
    columns: Sequence[int]  # where the recording has the model's channels
    errors: ErrorModel | None
    jumps: Sequence[Jump]
    # Whether it joins the two ends of a long gap, and does not hold a level.
    sees_ahead: bool
    unknown: Sequence[int] = ()  # columns that it cannot fill
    spectra: CrossSpectra | None = None


def with_model(
    data: Samples,
    filler: Filler,
    checked: Filler,
    columns: Sequence[int],
    spectra: CrossSpectra | None,
) -> Method:
    """`checked` is `filler` with its check of the channels, which the trials do not need."""
    _, jumps = without_jumps(data)
    fitting = len(data) // filler.trial_rows
    return Method(
        filler.name,
        lambda samples: BlockRepair(checked, bool(jumps)).fill(samples, columns),
        lambda part, _: BlockRepair(filler, jumps=False).fill(part, columns)[0],
        filler.trial_rows,
        min(16, max(fitting // 8, min(fitting, 4), 1)),
        filler.longest_gap,
        columns,
        filler.errors,
        jumps,
        sees_ahead=False,
        spectra=spectra,
    )


def fitted_on(data: Samples, rate: float | None, longest_gap: float | None) -> Method:
    """The linear method, fitted on the samples that it is to fill."""
    # SciPy is slow to import.
    from shmfast.models.linear.excerpts import Signal
    from shmfast.models.linear.filler import filler_of
    from shmfast.models.linear.levels import LevelFit
    from shmfast.models.linear.parameters import longest_blackout

    # With nothing to fill, one row tells which channels are known, and needs no fit.
    is_idle = _only_dead_channels_are_lost(data)
    (level, jumps), columns = without_jumps(data[:1] if is_idle else data), range(data.shape[1])
    fit = LevelFit([Signal(level, columns)], rate, for_own_gaps=True)
    levels, unknown = fit.levels(), np.flatnonzero(~fit.measured).tolist()
    limit = longest_blackout(levels) if longest_gap is None else longest_gap

    def fill(samples: Samples) -> tuple[Samples, Mask]:
        level, jumps = without_jumps(samples) if has_jumps else (samples, [])
        blocks = BlockRepair(filler_of(levels, limit, level), bool(jumps))
        result, filled = blocks.fill(samples, columns)
        result[:, unknown], filled[:, unknown] = np.nan, False
        return result, filled

    def trial(part: Samples, rows: slice) -> Samples:
        filler = filler_of(fit.levels(without=rows), limit, part)
        return BlockRepair(filler, jumps=False).fill(part, columns)[0]

    has_jumps, filler = bool(jumps), filler_of(levels, limit)
    # A trial's rows are left out of its model, so they must be a small part of the recording.
    rows = min(filler.trial_rows, max(len(data) // 8, min(256, len(data) // 3), 1))
    name = "nothing could be filled" if is_idle else f"{filler.name}, fitted on this recording"
    return Method(name, fill, trial, rows, 8, limit, columns, filler.errors, jumps, True, unknown)


def _only_dead_channels_are_lost(data: Samples) -> bool:
    dead = np.isnan(data[0])
    if not dead.any() or (np.isnan(data[:: len(data) // 16 + 1]) != dead).any():
        return False
    return np.array_equal(Moments.of(data, 1024).counts.sum(axis=0), len(data) * ~dead)
