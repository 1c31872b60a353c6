"""Judges each channel of one stretch by its own signal, with HAT and csrc/diagnosis/'s checks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shmfast.base import progress
from shmfast.base.threads import available_threads
from shmfast.diagnosis.findings import Finding, is_fault
from shmfast.diagnosis.sensors import quantities
from shmfast.engines.engine import Engine
from shmfast.extensions import _native
from shmfast.models.self_test import Singles
from shmfast.networks.architecture import SEGMENT
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Samples, native_samples

# Samples of the channels that are handed to the engine at once: enough for its threads.
_BATCH_SAMPLES = 1 << 21


def findings(
    stretch: Recording,
    measured: Samples,
    engine: Engine,
    classes: Sequence[str],
    wander: Doubles | None = None,
    locate: bool = False,
) -> list[Finding]:
    """For each channel.

    `measured` is the stretch's data with its dropouts lost. `wander` is each baseline's, over the
    reference's, or NaN.
    """
    assert stretch.rate
    data, threads = native_samples(stretch.data), engine.threads or available_threads()
    channels, runtime = data.shape[1], _native.Runtime(threads, 0)
    judge = _native.Judge(
        data,
        native_samples(measured),
        stretch.rate,
        classes,
        quantities(stretch),
        np.full(channels, np.nan) if wander is None else wander,
        runtime,
    )
    batch, inputs = max(_BATCH_SAMPLES // len(data) // threads, 1) * threads, dict[int, Singles]()
    for first in progress.each(range(0, channels, batch)):
        columns, prepared = judge.prepare(first, min(batch, channels - first), runtime)
        if columns:
            judge.weigh(engine(prepared), runtime)
            inputs.update(zip(columns, prepared, strict=True) if locate else ())
    found = [Finding(*one) for one in judge.findings()]
    for column, x in inputs.items():
        found[column] = _located(engine, classes, found[column], x)
    return found


def _located(engine: Engine, classes: Sequence[str], finding: Finding, x: Singles) -> Finding:
    """With HAT's view of each segment alone, if the fault is of HAT's finding."""
    if finding.reason or not is_fault(finding.label):
        return finding
    shares = _softmax(engine(x.reshape(-1, SEGMENT))) @ list(map(is_fault, classes))
    return finding._replace(where=tuple(shares.tolist()))


def _softmax(logits: Singles) -> Doubles:
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
