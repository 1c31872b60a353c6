"""Judges each channel of one stretch by its own signal, with HAT and with the checks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from shmfast.diagnosis import checks
from shmfast.diagnosis.baselines import Baseline, excuse
from shmfast.diagnosis.findings import UNKNOWN, Finding, is_fault
from shmfast.diagnosis.hours import out_of_reach, prepared
from shmfast.diagnosis.noise import Blocks, partly_noise
from shmfast.diagnosis.sensors import VIBRATION, quantities
from shmfast.engines.engine import Engine
from shmfast.extensions import _native
from shmfast.models.self_test import Singles
from shmfast.networks.architecture import FAULTS, SEGMENT
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Samples

# Samples of the channels that are handed to the engine at once: enough for its threads.
_BATCH_SAMPLES = 1 << 21
_HIGH_SHARE = 0.95
_WANDERING = ("trend", "drift")


class _Survey(NamedTuple):
    """What other channels are compared with."""

    baseline: Baseline  # in the channel's unit
    blocks: Blocks


class _Case(NamedTuple):
    """A channel that is left to HAT."""

    x: Doubles
    may_drift: bool = False  # its baseline wanders, and more than is usual
    note: str = ""  # on a baseline that wanders as usual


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
    rate, kinds, beyond_hat = stretch.rate, quantities(stretch), out_of_reach(stretch)
    assert rate
    columns, own_classes = range(len(kinds)), tuple(classes) != FAULTS and not beyond_hat
    since_reference = np.full(len(kinds), np.nan) if wander is None else wander
    # Channels are scaled to at most 1, so that no marker's square overflows.
    sizes = np.fmax(np.fmax.reduce(stretch.data), -np.fmin.reduce(stretch.data))
    sizes = np.where(sizes > 0, sizes, 1).astype(np.float64)

    def first_look(column: int) -> Finding | _Survey | None:
        x = stretch.data[:, column].astype(np.float64)
        dropouts = np.isnan(measured[:, column]) & ~np.isnan(x)
        plain = checks.plain_fault(x, dropouts, rate, kinds[column])
        if own_classes:
            return plain if plain and plain.label in classes else None
        if plain or kinds[column] != VIBRATION:
            checked = f"a {kinds[column]} channel is checked only for dropouts and clipping"
            return plain or Finding("normal", checked)
        x /= sizes[column]
        if beyond_hat:
            return checks.hidden_fault(x, rate) or Finding(UNKNOWN, beyond_hat)
        line = Baseline.of(x, rate)
        blocks = Blocks.of(checks.short_spectra(line.removed(x), rate))
        size = sizes[column]
        return _Survey(
            Baseline(line.times, line.levels, line.spread * size, line.vibration * size), blocks
        )

    def second_look(column: int) -> Finding | _Case:
        if isinstance(own := first[column], Finding):
            return own
        x = stretch.data[:, column].astype(np.float64) / sizes[column]
        if own is None:
            return _Case(x)
        others = [s for n, s in enumerate(first) if n != column and isinstance(s, _Survey)]
        if noise := partly_noise(own.blocks, [other.blocks for other in others], x, rate):
            return noise
        if not own.baseline.wanders:
            return _Case(x)
        why = excuse(own.baseline, [other.baseline for other in others], since_reference[column])
        # HAT then sees whether the vibration under the baseline is intact.
        return _Case(own.baseline.removed(x), False, why) if why else _Case(x, True)

    weigh = partial(_most_likely, classes) if own_classes else partial(_weighed, rate)
    found: list[Finding] = []
    threads = engine.threads or _native.available_cpus()
    with ThreadPoolExecutor(threads) as pool:
        first = list(pool.map(first_look, columns))
        batch = max(_BATCH_SAMPLES // len(stretch.data), threads)
        for top in columns[::batch]:
            looks = list(pool.map(second_look, columns[top : top + batch]))
            cases = [look for look in looks if isinstance(look, _Case)]
            judged: Iterator[Finding] = iter(())
            if cases:
                inputs = np.stack(list(pool.map(lambda case: prepared(case.x, rate), cases)))
                judged = pool.map(weigh, cases, engine(inputs))
                if locate:
                    judged = map(partial(_located, engine, classes), judged, inputs)
            found += [next(judged) if isinstance(look, _Case) else look for look in looks]
    return found


def _most_likely(classes: Sequence[str], _: _Case, logits: Singles) -> Finding:
    return Finding(classes[int(logits.argmax())], probability=float(_softmax(logits).max()))


def _weighed(rate: float, case: _Case, logits: Singles) -> Finding:
    """HAT's verdict, unless the samples at their own rate refute it or show what it missed."""
    x, logits = case.x, logits.copy()
    # The checks have counted the silent samples. To HAT, the calm around an earthquake looks alike.
    logits[
        [FAULTS.index(label) for label in ("missing", *_WANDERING * (not case.may_drift))]
    ] = -np.inf
    while checks.rules_out(FAULTS[logits.argmax()], x, rate):
        logits[logits.argmax()] = -np.inf
    hat = _most_likely(FAULTS, case, logits)
    high_share, high_modes = checks.spectrum(checks.short_spectra(x, rate), rate)
    # Modes above 5 Hz leave only the noise floor below, which looks like a dead sensor.
    blind = high_modes and (high_share > _HIGH_SHARE or hat.label == "minor")
    if hat.label in _WANDERING and not blind:
        return hat
    hidden = checks.hidden_fault(x, rate)
    # A dead sensor's ticks are spikes too.
    if hidden and (blind or (hat.label, hidden.label) != ("minor", "outlier")):
        return hidden
    if blind:
        share = int(100 * high_share)
        return Finding(UNKNOWN, f"{share}% of the energy lies above 5 Hz, where HAT does not look")
    if case.note and hat.label == "normal":
        return hat._replace(reason=f"its baseline wanders, {case.note}")
    return hat


def _located(engine: Engine, classes: Sequence[str], finding: Finding, x: Singles) -> Finding:
    """With HAT's view of each segment alone, if the fault is of HAT's finding."""
    if finding.reason or not is_fault(finding.label):
        return finding
    shares = _softmax(engine(x.reshape(-1, SEGMENT))) @ list(map(is_fault, classes))
    return finding._replace(where=tuple(shares.tolist()))


def _softmax(logits: Singles) -> Doubles:
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
