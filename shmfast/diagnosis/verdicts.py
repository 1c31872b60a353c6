"""A verdict on each channel and hour, from HAT and from the checks at the recording's own rate."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from shmfast.base.files import PathLike
from shmfast.diagnosis import checks
from shmfast.diagnosis.hours import SEGMENT_SECONDS, prepared, stretches
from shmfast.diagnosis.simulation.randomness import Doubles
from shmfast.engines.api import load
from shmfast.engines.engine import Engine
from shmfast.extensions import _native
from shmfast.models.self_test import Singles
from shmfast.networks.architecture import FAULTS, SEGMENT, HATArchitecture
from shmfast.recordings.recording import Recording, as_recording

UNKNOWN = "unknown"
# What a user's HAT may call its class for a channel with no fault.
HEALTHY = ("normal", "healthy", "ok", "good", "class 1")
SHIPPED_HAT = Path(__file__).with_name("hat.safetensors")

# Channels handed to the engine at once: enough for its threads, in a few megabytes.
_BATCH = 64
# From this probability on, HAT's verdict needs no support from the checks.
_SURE = 0.98


@dataclass(frozen=True)
class Verdict:
    channel: str
    start: np.datetime64 | float  # seconds, where the recording has no date
    label: str  # one of the HAT's classes, or "unknown"
    probability: float | None  # HAT's; 1 from a check at the recording's own rate; None if unknown
    reason: str  # empty where the verdict is HAT's alone
    rows: slice = field(hash=False)  # of the recording
    spikes: tuple[int, ...] = field(default=(), repr=False)  # an outlier's rows, where known
    # With `locate`: from 0 to 1, how faulty each 50 s of a faulty stretch looks.
    where: tuple[float, ...] | None = field(default=None, repr=False)

    @property
    def faulty(self) -> bool:
        return _is_fault(self.label)

    def as_json(self) -> dict[str, Any]:
        plain = {
            "channel": self.channel,
            "start": str(self.start) if isinstance(self.start, np.datetime64) else self.start,
            "label": self.label,
            "probability": self.probability,
            "reason": self.reason,
            "rows": [self.rows.start, self.rows.stop],
        }
        return plain if self.where is None else plain | {"where": list(self.where)}


def diagnose(
    recording: Recording, model: Engine | PathLike | None = None, locate: bool = False
) -> list[Verdict]:
    """A verdict for each hour and channel, in that order.

    `model` is a HAT's file or engine; the default learned from simulated faults. `locate` fills
    `where` on the faulty verdicts, for one more pass of the engine over those.
    """
    recording = as_recording(recording, "diagnose")
    hours, engine = stretches(recording), hat_engine(model)
    columns = range(recording.data.shape[1])
    batches = [columns[first : first + _BATCH] for first in columns[::_BATCH]]
    with ThreadPoolExecutor(engine.threads or _native.available_cpus()) as pool:
        judge = partial(_judge, recording, engine, pool, locate)
        return [verdict for rows in hours for batch in batches for verdict in judge(rows, batch)]


def hat_engine(model: Engine | PathLike | None, threads: int | None = None) -> Engine:
    if model is None:
        return _shipped(threads)
    engine = load(model, threads=threads) if isinstance(model, str | os.PathLike) else model
    if not (isinstance(engine, Engine) and engine.kind == "hat"):
        raise ValueError("diagnosis needs a HAT's model file or engine, and this model is not one")
    return engine


def classes_of(engine: Engine) -> tuple[str, ...]:
    assert isinstance(engine.architecture, HATArchitecture)
    return engine.architecture.classes


def _is_fault(label: str) -> bool:
    return label.casefold() not in (*HEALTHY, UNKNOWN)


@cache
def _shipped(threads: int | None) -> Engine:
    return hat_engine(SHIPPED_HAT, threads)


def _judge(
    recording: Recording, engine: Engine, pool: Executor, locate: bool, rows: slice, columns: range
) -> Iterator[Verdict]:
    rate, names = recording.rate, recording.names()
    assert rate
    classes = classes_of(engine)
    start = recording.time_of(rows.start)

    def channel(column: int) -> Doubles:
        """Scaled to at most 1, so that no marker's square overflows."""
        x = recording.data[rows, column].astype(np.float64)
        return x / (np.fmax.reduce(np.abs(x)) or 1)

    def first_look(column: int) -> tuple[checks.Finding | None, Singles]:
        x = channel(column)
        plain = checks.plain_fault(x, rate)
        return plain if plain and plain.label in classes else None, prepared(x, rate)

    plain, inputs = zip(*pool.map(first_look, columns), strict=True)
    doubtful = [n for n, finding in enumerate(plain) if not finding]
    logits = dict(zip(doubtful, engine(np.stack(inputs)[doubtful]), strict=True))

    def second_look(n: int) -> tuple[checks.Finding, float]:
        if plain[n]:
            return plain[n], 1.0
        if classes == FAULTS:
            return _weigh(logits[n], channel(columns[n]), rate)
        return checks.Finding(classes[logits[n].argmax()], ""), float(_softmax(logits[n]).max())

    weighed = pool.map(second_look, range(len(columns)))
    for column, hat_input, (finding, probability) in zip(columns, inputs, weighed, strict=True):
        where = None
        if locate and _is_fault(finding.label):
            where = _where(finding, channel(column), hat_input, rate, engine)
        yield Verdict(
            names[column],
            rows.start / rate if start is None else start,
            finding.label,
            None if finding.label == UNKNOWN else probability,
            finding.reason,
            rows,
            tuple((finding.spikes + rows.start).tolist()),
            where,
        )


def _weigh(logits: Singles, x: Doubles, rate: float) -> tuple[checks.Finding, float]:
    """HAT's verdict, unless the samples at their own rate refute it or show what it missed."""
    first, logits = logits.argmax(), logits.copy()
    # The check has counted the silent samples. To HAT, the calm around an earthquake looks alike.
    logits[FAULTS.index("missing")] = -np.inf
    sure = _softmax(logits).max() >= _SURE and logits.argmax() == first
    while checks.rules_out(label := FAULTS[logits.argmax()], x, rate) and not sure:
        logits[logits.argmax()] = -np.inf
    probability = float(_softmax(logits).max())
    high_share, high_modes = checks.spectrum(x, rate)
    # Modes above 5 Hz leave only the noise floor below, which looks like a dead sensor.
    blind = high_modes and (high_share > checks.HIGH_SHARE or label == "minor")
    if label in ("trend", "drift") and not blind:
        return checks.Finding(label, ""), probability
    hidden = checks.hidden_fault(x, rate)
    # A dead sensor's ticks are spikes too.
    if hidden and (blind or (label, hidden.label) != ("minor", "outlier")):
        return hidden, 1.0
    if blind:
        share = int(100 * high_share)
        reason = f"{share}% of the energy lies above 5 Hz, where HAT does not look"
        return checks.Finding(UNKNOWN, reason), 0.0
    return checks.Finding(label, ""), probability


def _where(
    finding: checks.Finding,
    x: Doubles,
    hat_input: Singles,
    rate: float,
    engine: Engine,
) -> tuple[float, ...]:
    """HAT's view of each segment alone, or the check's own view of what a check found."""
    segments = hat_input.reshape(-1, SEGMENT)
    if not finding.reason:
        faults = list(map(_is_fault, classes_of(engine)))
        return tuple((_softmax(engine(segments)) @ faults).tolist())
    edges = np.arange(1, len(segments)) * SEGMENT_SECONDS * rate
    marks = checks.affected(finding, x)
    shares = [part.mean() for part in np.split(marks, edges.astype(int))]
    return tuple(float(share > 0 if finding.label == "outlier" else share) for share in shares)


def _softmax(logits: Singles) -> Doubles:
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
