"""Repairs a whole recording."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, cast, get_args

import numpy as np

from shmfast.base.arguments import whole_number
from shmfast.base.files import PathLike
from shmfast.base.threads import one_blas_thread
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.dropouts import ChannelStatistics, without_dropouts
from shmfast.recordings.recording import Recording, as_recording
from shmfast.recordings.samples import Indices, Mask, Samples, chunks, dark_rows, runs
from shmfast.repairing import events, methods
from shmfast.repairing.blocks import gap_in_rows, opened
from shmfast.repairing.check import Check
from shmfast.repairing.own_fills import OwnUncertainty
from shmfast.repairing.repaired import (
    ExpectedError,
    Repaired,
    Unfilled,
    never_measured,
    unknown_sigma,
)
from shmfast.repairing.uncertainty import Uncertainty

if TYPE_CHECKING:
    from torch import nn

Fill = Literal["mean", "draw"]


class _Part(NamedTuple):
    """The fills of one method: those of the whole recording, its loud events or its liars."""

    uncertainty: Uncertainty | OwnUncertainty
    rows: slice | Indices  # in the recording,
    own_rows: slice | Mask  # and in the part


@one_blas_thread()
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
    whole_number("seed", seed, 0, 2**63 - 1)
    model = None if model is None else opened(model)
    rate = recording.rate or (model.metadata.rate if model else None)
    longest_gap, usual, check = gap_in_rows(max_gap, rate), None, None
    if model:
        filler = model.filler(longest_gap)
        recording = recording.with_channels(filler.channels)
        columns = model.metadata.columns_in(recording, filler.channels)
        usual = ChannelStatistics(*(part[np.argsort(columns)] for part in filler.usual))
    damaged = recording.data if keep_flat else without_dropouts(recording.data, usual)
    if model:
        if spectra := model.metadata.spectra:
            check = Check(filler.native, spectra, [recording.names()[c] for c in columns], rate)
        method = methods.with_model(damaged, filler, check or filler, columns, spectra)
    elif any(np.isnan(damaged[rows]).any() for rows in chunks(damaged)):
        method = methods.fitted_on(damaged, rate, longest_gap)
    else:
        return _result(recording, damaged.copy(), np.zeros(damaged.shape, bool), rate, [])

    if fill == "draw":  # the trials set its energy, which must be closer than an error figure
        method = method._replace(trials=4 * method.trials)
    data, filled = method.fill(damaged)
    distrusted, trusted = check.distrusted if check else [], damaged
    parts = [_Part(Uncertainty(method, data, filled, filled), slice(None), slice(None))]
    if check and distrusted:
        left_out = np.zeros(data.shape, bool)
        for start, stop, channel, *_ in distrusted:
            left_out[start:stop, recording.names().index(channel)] = True
        trusted = np.where(left_out, np.nan, damaged)
        others = Uncertainty(method, data, filled | left_out, filled & ~left_out)
        own = OwnUncertainty(filled & left_out, check.own_sums[:, np.argsort(columns)])
        parts = [_Part(part, slice(None), slice(None)) for part in (others, own)]
    elif model is None and (loud := events.own_fit(damaged, method, rate)):
        parts = _with_events(method, *loud, data, filled)
    whole = cast(Uncertainty, parts[0].uncertainty)
    fixed = _result(recording, data, filled, rate, parts, 2 if fill == "draw" else 1)
    fixed.method = method.name + ", and again on its loud events" * (not model and len(parts) > 1)
    fixed.fill, fixed.unfilled = fill, _unfilled(fixed, method, check.unfilled if check else ())
    fixed.distrusted, fixed.unchecked = distrusted, bool(model) and not check and data.shape[1] > 2
    if estimate_error or fill == "draw":
        whole.estimate(trusted)
        _describe_errors(fixed, parts)
    if fill == "draw":
        rng = np.random.default_rng(seed)
        for uncertainty, rows, own_rows in parts:
            drawn = data[rows] + uncertainty.draw(rng)[own_rows]
            data[rows] = np.where(uncertainty.wanted[own_rows], drawn, data[rows])
    if damaged is not recording.data:
        dropouts = np.isnan(damaged) & ~np.isnan(recording.data)
        counts = zip(recording.names(), dropouts.sum(axis=0).tolist(), strict=True)
        fixed.dropouts = {name: count for name, count in counts if count}
        whole.unfilled = unfilled = dropouts & ~filled
        np.copyto(data, recording.data, where=unfilled)
    return fixed


def _with_events(
    whole: methods.Method, loud: events.Events, method: methods.Method, data: Samples, filled: Mask
) -> list[_Part]:
    """Fills the events again, in `data`, with their own method."""
    own_data, own_filled = method.fill(loud.data)
    rows, wanted = loud.rows[loud.inside], own_filled & filled[loud.rows] & loud.inside[:, None]
    data[rows] = np.where(wanted, own_data + loud.levels, data[loud.rows])[loud.inside]
    quiet = filled.copy()
    quiet[rows] &= ~wanted[loud.inside]
    return [
        _Part(Uncertainty(whole, data, filled, quiet), slice(None), slice(None)),
        _Part(Uncertainty(method, own_data, own_filled, wanted), rows, loud.inside),
    ]


def _result(
    recording: Recording,
    data: Samples,
    filled: Mask,
    rate: float | None,
    parts: Sequence[_Part],
    excess: int = 1,
) -> Repaired:
    """`excess` is the fills' variance over that of the best estimate."""
    earlier = None
    if recording.filled is not None:
        earlier, filled = recording, filled | (recording.filled & ~np.isnan(recording.data))
    fixed = Repaired(data[:1])  # checking the samples again would take memory
    vars(fixed).update({name: getattr(recording, name) for name in Recording.__dataclass_fields__})
    fixed.data, fixed.filled, fixed.rate, fixed.method = data, filled, rate, "nothing was lost"
    fixed._find_sigma = partial(_sigma, data, parts, excess, earlier)
    return fixed


@one_blas_thread()
def _sigma(
    data: Samples, parts: Sequence[_Part], excess: int, earlier: Recording | None
) -> Samples:
    sigma = np.zeros(data.shape, data.dtype)
    if earlier is not None:
        before = earlier.sigma if isinstance(earlier, Repaired) else unknown_sigma(earlier)
        np.copyto(sigma, before, where=earlier.filled)
    for uncertainty, rows, own_rows in parts:
        if uncertainty.wanted.any():
            own = np.sqrt(excess * uncertainty.variances()[own_rows])
            sigma[rows] = np.where(uncertainty.wanted[own_rows], own, sigma[rows])
    sigma[np.isnan(data)] = np.nan
    if parts and (unfilled := cast(Uncertainty, parts[0].uncertainty).unfilled) is not None:
        sigma[unfilled] = np.nan
    return sigma


def _describe_errors(fixed: Repaired, parts: Sequence[_Part]) -> None:
    counts = np.array([part.uncertainty.wanted.sum(axis=0) for part in parts])[:, None]
    sizes = np.array([part.uncertainty.estimate() for part in parts])
    means = np.where(counts, sizes * counts, 0).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    errors, kept, is_draw = {}, {}, fixed.fill == "draw"
    for name, count, (vibration, level, power) in zip(
        fixed.names(), counts.sum(axis=0)[0], means.T.tolist(), strict=True
    ):
        if count and np.isfinite(error := (vibration + level) * (1 + is_draw)):
            relative = (error / power) ** 0.5 if power > 0 else float(error > 0)
            errors[name] = ExpectedError(error**0.5, relative)
            kept[name] = 1.0 if is_draw or not power > 0 else max(1 - vibration / power, 0.0)
    fixed.expected_error, fixed.power_kept = errors, kept


def _unfilled(
    fixed: Repaired, method: methods.Method, misfits: Sequence[Unfilled]
) -> list[Unfilled]:
    """`misfits` are the rows that the model does not fit."""
    data, names, limit = fixed.data, fixed.names(), method.longest_gap
    blackout = np.concatenate([dark_rows(np.isnan(data[rows])) for rows in chunks(data)])
    passed_over = blackout.copy()
    for start, stop, *_ in misfits:
        passed_over[start:stop], blackout[start:stop] = True, False
    stale = (
        "it was never measured, and the other channels are far from the levels that the model "
        "stored, so its own level is unknown; remove the offsets with --highpass, in training too"
    )
    parts = [never_measured(fixed, names[column]) for column in method.unknown]
    if len(parts) == len(names):
        return parts
    for column in np.flatnonzero(
        np.isnan(data[passed_over.argmin()]) & ~passed_over.all()
    ).tolist():
        if column not in method.unknown:
            parts.append(Unfilled(0, len(data), names[column], stale))

    def span(rows: float) -> str:
        return f"{rows / fixed.rate:,.4g} s" if fixed.rate else f"{rows:,.0f} samples"

    for start, stop in zip(*runs(blackout), strict=True):
        reason = f"every channel is lost for {span(stop - start)}"
        if stop - start > limit:
            reason += f", and blackouts are filled up to {span(limit)} (see --max-gap)"
        else:
            reason += ", with nothing measured before"
        parts.append(Unfilled(int(start), int(stop), None, reason))
    return [*parts, *misfits]
