"""Repairs a whole recording."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from shmfast.base import progress
from shmfast.base.arguments import whole_number
from shmfast.base.files import PathLike
from shmfast.base.threads import one_blas_thread, runtime
from shmfast.extensions import _native
from shmfast.models.repair_model import Filler, RepairModel
from shmfast.recordings.dropouts import ChannelStatistics, without_dropouts
from shmfast.recordings.jumps import Jump
from shmfast.recordings.recording import Recording, as_recording
from shmfast.recordings.samples import Samples, native_samples
from shmfast.repairing import events
from shmfast.repairing.blocks import fill_in_place, gap_in_rows, opened
from shmfast.repairing.check import Check
from shmfast.repairing.event_fills import EventFills
from shmfast.repairing.methods import fitted_on
from shmfast.repairing.repaired import (
    Distrusted,
    ExpectedError,
    Repaired,
    Unfilled,
    unknown_sigma,
)
from shmfast.repairing.still_lost import still_lost
from shmfast.repairing.uncertainty import ErrorSizes, OwnErrors, Uncertainty

if TYPE_CHECKING:
    from torch import nn

Fill = Literal["mean", "draw"]


@dataclass
class _Fills:
    """What a method made of a recording's samples."""

    method: str
    whole: Uncertainty
    longest_gap: float = 0
    unknown: Sequence[int] = ()  # columns that it could not fill
    events: EventFills | None = None
    distrusted: Sequence[Distrusted] = ()
    misfits: Sequence[Unfilled] = ()  # the rows that the model does not fit
    unchecked: bool = False


def repair(
    recording: Recording,
    model: RepairModel | PathLike | nn.Module | None = None,
    max_gap: float | None = None,
    fill: Fill = "mean",
    seed: int = 0,
    keep_flat: bool = False,
    *,
    estimate_error: bool = True,
) -> Repaired:
    """Return a copy of `recording` with its lost samples filled; `.filled` marks them.

    With no `model`, the linear method is fitted on the recording itself. Otherwise `model` is a
    model file, a loaded one or a PyTorch module, and channels are matched by name where both sides
    have names. Measured samples never change. Dropouts that were written as numbers (runs of
    zeros, of a held value or of a marker such as -9999) count as lost, unless `keep_flat`.

    A channel that disagrees with a stored model is left out of the others' fills, and listed in
    `.distrusted`. A model that does not fit at all raises `ModelMismatchError`.

    A blackout, in which every channel is lost, stays lost if it is longer than `max_gap` seconds.
    That defaults to the longest that the fill is any good for.

    `fill` is "mean", the best estimate of each sample, or "draw", one plausible signal with the
    right energy, for fatigue, spectra and damping. `seed` picks the draw.
    """
    recording = as_recording(recording, "repair")
    if fill not in get_args(Fill):
        raise ValueError(f"fill must be 'mean' or 'draw', not {fill!r}")
    seed = whole_number("seed", seed, 0, 2**63 - 1)
    model = None if model is None else opened(model)
    rate = recording.rate or (model.metadata.rate if model else None)
    longest_gap, usual = gap_in_rows(max_gap, rate), None
    if model:
        filler = model.filler(longest_gap)
        recording = recording.with_channels(filler.channels)
        columns = model.metadata.columns_in(recording, filler.channels)
        usual = ChannelStatistics(*np.array(filler.usual)[:, np.argsort(columns)])

    # All that follows works in place, on this one copy.
    recorded = native_samples(recording.data)
    data = recorded if keep_flat else without_dropouts(recorded, usual)
    has_dropouts = data is not recorded
    if np.may_share_memory(data, recording.data):
        data = _native.copied(recorded, runtime())
    if model:
        fills = _with_model(data, model, filler, columns, recording.names(), rate)
    else:
        fills = _with_own_fit(data, rate, longest_gap)

    fixed, whole = _result(recording, fills, rate, fill), fills.whole
    fixed.unfilled = still_lost(fixed, fills.longest_gap, fills.unknown, fills.misfits)
    if has_dropouts:
        counts, whole.dropouts = _native.put_back_dropouts(recorded, data, whole.filled, runtime())
        fixed.dropouts = {name: n for name, n in zip(fixed.names(), counts, strict=True) if n}
    if fill == "draw":
        whole.add_draw(2 * seed)
        if fills.events:
            fills.events.uncertainty.add_draw(2 * seed + 1)
            fills.events.write_fills(data)
    if estimate_error or fill == "draw":
        own = fills.events.uncertainty.sizes() if fills.events else []
        _describe_errors(fixed, [*whole.sizes(), *own])
    if data.dtype != recording.data.dtype:
        fixed.data = recording.data.copy()
        np.copyto(fixed.data, data, where=whole.filled)
    return fixed


def _with_model(
    data: Samples,
    model: RepairModel,
    filler: Filler,
    columns: Sequence[int],
    names: Sequence[str],
    rate: float | None,
) -> _Fills:
    spectra = model.metadata.spectra
    check = Check(filler.native, spectra, [names[c] for c in columns], rate) if spectra else None
    level = _native.WithoutJumps(check.native if check else filler.native, remembers=True)
    with progress.stage("filling"):
        filled = fill_in_place(level, data, columns)
    jumps = [Jump(columns[found[0]], *found[1:]) for found in level.found]
    whole = Uncertainty.of_model(data, filled, filler, columns, jumps, spectra)
    if not check:
        return _Fills(filler.name, whole, filler.longest_gap, unchecked=len(columns) > 2)
    if distrusted := check.distrusted:
        spans = [(names.index(part.channel), part.start, part.stop) for part in distrusted]
        sums = check.own_sums[:, np.argsort(columns)]
        whole.distrusted = OwnErrors(spans, *(sums[1:] / np.maximum(sums[0], 1)).tolist())
    return _Fills(
        filler.name, whole, filler.longest_gap, distrusted=distrusted, misfits=check.unfilled
    )


def _with_own_fit(data: Samples, rate: float | None, longest_gap: float | None) -> _Fills:
    if not _native.has_lost(data):
        return _Fills("nothing was lost", Uncertainty.of_no_fills(data))
    with one_blas_thread():
        with progress.stage("fitting"):
            method = fitted_on(data, rate, longest_gap)
            loud = events.own_fit(data, method, rate)
        with progress.stage("filling"):
            whole = Uncertainty.of_fit(data, method.fill(data), method)
            again = EventFills(whole, *loud) if loud else None
    name = method.name + ", and again on its loud events" * bool(loud)
    return _Fills(name, whole, method.longest_gap, method.unknown, again)


def _result(recording: Recording, fills: _Fills, rate: float | None, fill: Fill) -> Repaired:
    data, filled, earlier = fills.whole.data, fills.whole.filled, None
    if recording.filled is not None:
        earlier, filled = recording, filled | (recording.filled & ~np.isnan(recording.data))
    fixed = Repaired(data[:1])  # checking the samples again would take memory
    vars(fixed).update({name: getattr(recording, name) for name in Recording.__dataclass_fields__})
    fixed.data, fixed.filled, fixed.rate, fixed.method = data, filled, rate, fills.method
    fixed.fill, fixed.distrusted, fixed.unchecked = fill, fills.distrusted, fills.unchecked
    excess = 2 if fill == "draw" else 1  # the fills' variance over that of the best estimate
    fixed._find_sigma = partial(_sigma, fills, excess, earlier, recording.data.dtype)
    return fixed


def _sigma(
    fills: _Fills, excess: int, earlier: Recording | None, dtype: np.dtype[np.floating]
) -> Samples:
    sigma = fills.whole.sigma(excess)
    if fills.events:
        fills.events.write_sigma(sigma, excess)
    if earlier is not None:
        before = earlier.sigma if isinstance(earlier, Repaired) else unknown_sigma(earlier)
        np.copyto(sigma, before, where=earlier.filled & (sigma == 0))
    return sigma.astype(dtype, copy=False)


def _describe_errors(fixed: Repaired, parts: Sequence[ErrorSizes]) -> None:
    errors, kept, is_draw = {}, {}, fixed.fill == "draw"
    for column, name in enumerate(fixed.names()):
        count = vibration = level = power = 0.0
        for part in parts:
            if n := part.fills[column]:
                count, power = count + n, power + n * part.power[column]
                vibration += n * part.vibration[column]
                level += n * part.level[column]
        if count and math.isfinite(error := (vibration + level) * (1 + is_draw)):
            relative = (error / power) ** 0.5 if power > 0 else float(error > 0)
            errors[name] = ExpectedError((error / count) ** 0.5, relative)
            kept[name] = 1.0 if is_draw or not power > 0 else max(1 - vibration / power, 0.0)
    fixed.expected_error, fixed.power_kept = errors, kept
