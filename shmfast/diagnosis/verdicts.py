"""A verdict on each channel and hour, from its own signal and from the other channels."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from shmfast.base import progress
from shmfast.base.files import PathLike
from shmfast.diagnosis.comparison import Comparison, Disagreement
from shmfast.diagnosis.findings import UNKNOWN, Finding, duration, is_fault
from shmfast.diagnosis.hours import SEGMENT_SECONDS, stretches
from shmfast.diagnosis.judge import findings
from shmfast.engines.api import load
from shmfast.engines.engine import Engine
from shmfast.models.repair_model import RepairModel
from shmfast.networks.architecture import HATArchitecture
from shmfast.recordings.dropouts import without_dropouts
from shmfast.recordings.recording import Recording, as_recording
from shmfast.recordings.samples import runs
from shmfast.repairing.blocks import opened

SHIPPED_HAT = Path(__file__).with_name("hat.safetensors")

Time = np.datetime64 | float  # seconds, where the recording has no date

# A fault that reaches less far into an hour than this may belong to the one beside it.
_OVERLAP_SECONDS = 60


@dataclass(frozen=True)
class Verdict:
    channel: str
    start: Time
    label: str  # one of HAT's classes; reversed, gain, clock, swapped or detached; or unknown
    probability: float | None  # HAT's; 1 from a check; None if unknown
    reason: str  # empty where the verdict is HAT's alone
    rows: slice = field(hash=False)  # of the recording
    # The rows at fault, each as (start, stop), where they are known.
    spans: tuple[tuple[int, int], ...] = field(default=(), repr=False)
    # With `locate`: from 0 to 1, how faulty each 50 s of a faulty stretch looks.
    where: tuple[float, ...] | None = field(default=None, repr=False)
    # Of a fault that the other channels show.
    began: Time | None = field(default=None, repr=False)
    gain: float | None = field(default=None, repr=False)
    lag: float | None = field(default=None, repr=False)  # seconds, positive if late
    partner: str | None = field(default=None, repr=False)

    @property
    def faulty(self) -> bool:
        """Whether the label names a fault."""
        return is_fault(self.label)

    def as_json(self) -> dict[str, Any]:
        """The verdict as plain values, as `diagnose --json` prints it."""
        always = {name: getattr(self, name) for name in ("channel", "start", "label")}
        always |= {"probability": self.probability, "reason": self.reason}
        always |= {"rows": [self.rows.start, self.rows.stop], "where": self.where and [*self.where]}
        known = {name: getattr(self, name) for name in ("began", "gain", "lag", "partner")}
        return {
            name: str(value) if isinstance(value, np.datetime64) else value
            for name, value in (always | known).items()
            if value is not None or name == "probability"
        }


def diagnose(
    recording: Recording,
    model: Engine | PathLike | None = None,
    locate: bool = False,
    *,
    reference: RepairModel | PathLike | None = None,
    keep_flat: bool = False,
) -> list[Verdict]:
    """A verdict for each hour and channel, in that order.

    `model` is a HAT's file or engine; the default learned from simulated faults. `reference` is a
    repair model of this structure, which shows a sensor that is reversed, swapped, late, off in
    gain or detached. Without one, such a fault is found only if it begins inside the recording.

    `locate` fills `where` on the faulty verdicts, for one more pass of the engine over those.
    `keep_flat` takes zeros, held values and markers as measurements, as it does in `repair`.
    """
    recording, engine = as_recording(recording, "diagnose"), hat_engine(model)
    if reference is not None:
        reference = reference_model(reference)
        recording = recording.with_channels(reference.filler().channels)
        recording = replace(recording, rate=recording.rate or reference.metadata.rate)
    hours, verdicts = stretches(recording), []
    measured = recording.data if keep_flat else without_dropouts(recording.data)
    comparison = Comparison(recording, measured, reference)
    for rows in progress.each(hours):
        hour, wander = recording.rows(rows), comparison.wander(rows)
        found = findings(hour, measured[rows], engine, classes_of(engine), wander, locate)
        verdicts += [
            _verdict(recording, rows, column, finding, comparison, locate)
            for column, finding in enumerate(found)
        ]
    return verdicts


def hat_engine(model: Engine | PathLike | None, threads: int | None = None) -> Engine:
    if model is None:
        return _shipped(threads)
    engine = load(model, threads=threads) if isinstance(model, str | os.PathLike) else model
    if not (isinstance(engine, Engine) and engine.kind == "hat"):
        raise ValueError("diagnosis needs a HAT's model file or engine, and this model is not one")
    return engine


def reference_model(model: RepairModel | PathLike) -> RepairModel:
    if (reference := opened(model)).kind == "hat":
        raise ValueError("the reference must be a model that repairs, and this one is a HAT")
    return reference


def classes_of(engine: Engine) -> tuple[str, ...]:
    assert isinstance(engine.architecture, HATArchitecture)
    return engine.architecture.classes


@cache
def _shipped(threads: int | None) -> Engine:
    return hat_engine(SHIPPED_HAT, threads)


def _verdict(
    recording: Recording,
    rows: slice,
    column: int,
    finding: Finding,
    comparison: Comparison,
    locate: bool,
) -> Verdict:
    rate, names, sizes = recording.rate, recording.names(), dict[str, Any]()
    assert rate
    count, other = rows.stop - rows.start, _disagreement(comparison, column, rows, rate)
    if other and _outranks(other.fault.label, finding.label):
        label, source, gain, lag = other.fault
        began, marks = _time(recording, other.rows.start), np.zeros(count, bool)
        marks[max(other.rows.start - rows.start, 0) : other.rows.stop - rows.start] = True
        finding = Finding(label, f"{other.reason}, {_since(began, other.rows.start / rate)}", marks)
        sizes = {
            "began": began,
            "gain": gain if label in ("reversed", "gain", "clock") else None,
            "lag": lag / rate if label == "clock" else None,
            "partner": names[source] if label == "swapped" else None,
        }
    elif comparison.mismatch and not is_fault(finding.label):
        finding = Finding(UNKNOWN, comparison.mismatch)

    edges = np.array(runs(finding.marks)).T + rows.start if finding.marks is not None else []
    return Verdict(
        names[column],
        _time(recording, rows.start),
        finding.label,
        None if finding.label == UNKNOWN else finding.probability,
        finding.reason,
        rows,
        tuple((int(start), int(stop)) for start, stop in edges),
        _where(finding, count, rate) if locate and is_fault(finding.label) else None,
        **sizes,
    )


def _disagreement(
    comparison: Comparison, column: int, rows: slice, rate: float
) -> Disagreement | None:
    """The one that takes up most of those rows."""

    def overlap(found: Disagreement) -> int:
        return int(min(found.rows.stop, rows.stop) - max(found.rows.start, rows.start))

    own = [
        found
        for found in comparison.disagreements
        if found.column == column
        and overlap(found) >= min(_OVERLAP_SECONDS * rate, len(found.rows) / 2)
    ]
    return max(own, key=overlap, default=None)


def _outranks(comparison: str, own: str) -> bool:
    """A channel that is flat, clipped or only noise disagrees too, but its own fault says more."""
    return own not in ("missing", "square") and (comparison, own) != ("detached", "minor")


def _time(recording: Recording, row: int) -> Time:
    start = recording.time_of(row)
    return row / (recording.rate or 1) if start is None else start


def _since(began: Time, seconds: float) -> str:
    if not seconds:
        return "from the start"
    if isinstance(began, np.datetime64):
        return f"from about {began.astype('M8[s]')}"
    return f"from about {duration(seconds)} in"


def _where(finding: Finding, count: int, rate: float) -> tuple[float, ...]:
    """HAT's view of each segment, or the share of its samples that a check found."""
    if finding.where:
        return finding.where
    marks = np.ones(count, bool) if finding.marks is None else finding.marks
    parts = np.array_split(marks, np.clip(round(count / rate / SEGMENT_SECONDS), 1, count))
    whole = finding.label in ("outlier", "square")  # a few such samples spoil their segment
    return tuple(float(part.any() if whole else part.mean()) for part in parts)
