"""Repairs a whole recording."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shmfast.base.files import PathLike
from shmfast.models.linear import LinearModel
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.dropouts import ChannelStatistics, without_dropouts
from shmfast.recordings.recording import Recording, as_recording
from shmfast.recordings.samples import Mask, Samples, chunks, runs
from shmfast.repairing.blocks import BlockRepair, gap_in_rows, opened
from shmfast.repairing.expected_error import ExpectedError, Trial, expected_errors

_LISTED = 5


class Unfilled(NamedTuple):
    """Rows from `start` up to `stop` that stay lost, in one channel or (None) in all."""

    start: int
    stop: int
    channel: str | None
    reason: str


@dataclass(eq=False, repr=False)
class Repaired(Recording):
    """A recording after `repair`, with how far to trust it."""

    # By name, for each channel that was filled and has known samples to test the fill on.
    expected_error: Mapping[str, ExpectedError] = field(default_factory=dict)
    unfilled: Sequence[Unfilled] = ()
    method: str = ""

    def summary(self) -> list[str]:
        """Lines for people: each channel's expected error, and then what stayed lost."""
        lines = []
        names, units = self.names(), self.units or [""] * self.data.shape[1]
        counts = np.zeros(len(names)) if self.filled is None else self.filled.sum(axis=0)
        if counts.any():
            lines.append("expected error of the filled samples (filling with the mean scores 1):")
        width = max(map(len, names))
        for name, unit, count in zip(names, units, counts, strict=True):
            if error := self.expected_error.get(name):
                lines.append(f"  {name:<{width}}  {error.relative:.3f}  ({error.rms:.2g} {unit}")
                lines[-1] = f"{lines[-1].rstrip()} RMS)"
            elif count:
                lines.append(f"  {name:<{width}}  unknown: it was not tested on known samples")
        blackouts = [part for part in self.unfilled if part.channel is None]
        for part in self.unfilled:
            if part.channel is not None:
                lines.append(f"channel {part.channel} stays lost: {part.reason}")
        for start, stop, _, reason in blackouts[:_LISTED]:
            lines.append(f"rows {start + 1:,} to {stop:,} stay lost: {reason}")
        if rest := blackouts[_LISTED:]:
            rows = sum(part.stop - part.start for part in rest)
            lines.append(f"{len(rest):,} more blackouts, of {rows:,} rows in all, stay lost")
        return lines


class _Plan(NamedTuple):
    """How one recording is repaired, and how the repair is tried on its known samples."""

    method: str
    blocks: BlockRepair
    columns: Sequence[int]
    unknown: Sequence[int]  # columns that cannot be filled
    trial: Trial
    trial_rows: int
    trials: int


def repair(
    recording: Recording,
    model: RepairModel | PathLike | None = None,
    max_gap: float | None = None,
    *,
    keep_flat: bool = False,
    estimate_error: bool = True,
) -> Repaired:
    """Return a copy of `recording` with its lost samples filled; `.filled` marks them.

    With no `model`, the linear method is fitted on the recording itself. Otherwise `model` is a
    model file or a loaded one, and channels are matched by name where both sides have names.
    Measured samples never change.

    A blackout, in which every channel is lost, stays lost if it is longer than `max_gap` seconds.
    That defaults to the longest that the fill is any good for.
    """
    recording = as_recording(recording, "repair")
    model = None if model is None else opened(model)
    rate = recording.rate or (model.metadata.rate if model else None)
    longest_gap = gap_in_rows(max_gap, rate)
    recorded = recording
    if not keep_flat:
        usual = None
        if model:
            usual = model.filler(longest_gap).usual
            order = np.argsort(model.metadata.columns_in(recording, len(usual.offsets)))
            usual = ChannelStatistics(*(part[order] for part in usual))
        recording = copy(recording)
        recording.data = without_dropouts(recording.data, usual)
    if model is None and not any(np.isnan(recording.data[r]).any() for r in chunks(recording.data)):
        filled = np.zeros(recording.data.shape, bool)
        return _result(recording, recording.data.copy(), filled, rate, "nothing was lost")
    plan = _with_model(recording, model, longest_gap) if model else _alone(recording, longest_gap)

    data, filled = plan.blocks.fill(recording.data, plan.columns)
    data[:, plan.unknown], filled[:, plan.unknown] = np.nan, False
    errors, names = {}, recording.names()
    if estimate_error:
        errors = expected_errors(
            recording.data, filled, plan.trial, plan.trial_rows, plan.trials, model is None
        )
    fixed = _result(recording, data, filled, rate, plan.method)
    fixed.expected_error = {names[column]: error for column, error in errors.items()}
    fixed.unfilled = _unfilled(fixed, plan)
    if recording.data is not recorded.data:
        np.copyto(data, recorded.data, where=np.isnan(data))
    return fixed


def _with_model(recording: Recording, model: RepairModel, longest_gap: float | None) -> _Plan:
    filler = model.filler(longest_gap)
    columns = model.metadata.columns_in(recording, filler.channels)
    blocks, rows = BlockRepair(filler), filler.trial_rows
    fitting = len(recording.data) // rows
    trials = min(16, max(fitting // 8, min(fitting, 4), 1))
    return _Plan(
        filler.name,
        blocks,
        columns,
        [],
        lambda part, _: blocks.fill(part, columns)[0],
        rows,
        trials,
    )


def _alone(recording: Recording, longest_gap: float | None) -> _Plan:
    # SciPy is slow to import.
    from shmfast.models.linear.baseline import Anchor, Baseline
    from shmfast.models.linear.excerpts import Signal
    from shmfast.models.linear.filler import LinearFiller
    from shmfast.models.linear.fitting import Fit

    data, columns = recording.data, list(range(recording.data.shape[1]))
    fit = Fit([Signal(data, columns)], recording.rate)
    limit = fit.model.longest_gap if longest_gap is None else longest_gap

    def filler(model: LinearModel, samples: Samples) -> BlockRepair:
        baseline = Baseline(samples, model.spacing, Anchor.guess(model.offsets), model.scales)
        return BlockRepair(LinearFiller(model, limit, baseline))

    def trial(part: Samples, rows: slice) -> Samples:
        return filler(fit.without(rows), part).fill(part, columns)[0]

    # A trial's rows are left out of its model, so they must be a small part of the recording.
    rows = min(LinearFiller.trial_rows, max(len(data) // 8, min(256, len(data) // 3), 1))
    method = f"linear, order {fit.model.order}, fitted on this recording"
    unknown = np.flatnonzero(~fit.measured).tolist()
    return _Plan(method, filler(fit.model, data), columns, unknown, trial, rows, 8)


def _result(
    recording: Recording, data: Samples, filled: Mask, rate: float | None, method: str
) -> Repaired:
    if recording.filled is not None:
        filled |= recording.filled & ~np.isnan(recording.data)
    changed = {"data": data, "filled": filled, "rate": rate, "method": method}
    fixed = Repaired(data[:1])  # checking the samples again would take memory
    vars(fixed).update(vars(recording), expected_error={}, unfilled=(), **changed)
    return fixed


def _unfilled(fixed: Repaired, plan: _Plan) -> list[Unfilled]:
    data, names, limit = fixed.data, fixed.names(), plan.blocks.longest_gap
    never = "it was never measured, so only a model trained on it can fill it"
    parts = [Unfilled(0, len(data), names[column], never) for column in plan.unknown]
    known = sorted(set(plan.columns) - set(plan.unknown))
    if not known:
        return parts

    def span(rows: float) -> str:
        return f"{rows / fixed.rate:,.4g} s" if fixed.rate else f"{rows:,.0f} samples"

    for start, stop in zip(*runs(np.isnan(data[:, known[0]])), strict=True):
        reason = f"every channel is lost for {span(stop - start)}"
        if stop - start > limit:
            reason += f", and blackouts are filled up to {span(limit)} (see --max-gap)"
        else:
            reason += ", with nothing measured before"
        parts.append(Unfilled(int(start), int(stop), None, reason))
    return parts
