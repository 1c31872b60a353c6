"""Scores a repair by hiding known samples, in rows that training did not use."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shmfast.base import progress
from shmfast.base.arguments import whole_number
from shmfast.evaluation.losses import WINDOW, Loss, chosen_losses
from shmfast.evaluation.methods import Method, method, named_models
from shmfast.evaluation.metrics import Evaluation, Scorer, Scores
from shmfast.evaluation.spans import bounded, held_out, in_one_order
from shmfast.models.linear import fit_linear
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.dropouts import without_dropouts
from shmfast.recordings.recording import Recording, as_recordings
from shmfast.recordings.samples import interpolated

_SCORED_VALUES = 1 << 19


@progress.stage("preparing")
def evaluate(
    recordings: Recording | Iterable[Recording],
    model: Any = None,
    *,
    dead: int | Sequence[str] | None = None,
    scattered: float | None = None,
    gaps: float | None = None,
    noise: float = 0.0,
    seeds: int = 5,
    window: int = WINDOW,
    keep_flat: bool = False,
) -> Evaluation:
    """Score `model` beside the linear method and interpolation, with fresh losses for each seed.

    `model` is a model, its file, a PyTorch module, a function of `(x, mask)`, or a dict of those
    by name. Every one meets the same losses. A function gets tensors of (batch, 1, channels,
    `window`) in the recording's own units, with zeros where `mask` is False.

    `dead` is a number of sensors, drawn anew for each window, or their names. `scattered` is the
    share of samples lost at random, and `gaps` a gap's length in seconds. With none of the three,
    all are tried at usual sizes. `noise` is added to what stays measured, as a share of each
    channel's standard deviation. `keep_flat` is as in `repair`.
    """
    seeds = whole_number("seeds", seeds, 1, 1000)
    if not 0 <= noise < math.inf:
        raise ValueError(f"noise must be 0 or more standard deviations, not {noise!r}")
    if not (given := as_recordings(recordings, "evaluate")):
        raise TypeError("evaluate takes one or more Recordings: use shmfast.read")
    if not keep_flat:
        given = [replace(one, data=without_dropouts(one.data)) for one in given]
    window = whole_number("window", window, 64, 4096)
    models = named_models(model, given[0].data.shape[1], window)
    given = in_one_order(given, models.values())
    methods = {name: method(one, given[0]) for name, one in models.items()}
    parts = held_out(given, models)
    scorer = Scorer(bounded(parts.scored, _SCORED_VALUES), given[0])
    longest = max(map(len, scorer.truths))
    losses = chosen_losses(given[0], longest, dead, scattered, gaps, window)
    yardsticks: dict[str, Method] = {}
    if not (parts.as_trained and [one.kind for one in models.values()] == ["linear"]):
        yardsticks["linear"] = method(fit_linear(parts.fitted, keep_flat=True), given[0])
    yardsticks["interpolation"] = interpolated
    methods |= {name + " (built in)" * (name in methods): m for name, m in yardsticks.items()}

    with progress.stage("scoring"):
        scores = {
            loss.name: _scores(scorer, loss, methods, noise, range(seeds))
            for loss in progress.each(losses)
        }
    return Evaluation(scores, scorer.samples, seeds, noise, scorer.unit, scorer.peaks, parts.note)


def validation_error(
    model: RepairModel, recordings: Recording | Iterable[Recording], seed: int = 0
) -> float:
    """The relative error over hidden samples, where filling with the mean scores 1.

    Every model meets the same dead sensors, scattered loss and gaps.
    """
    given = in_one_order(as_recordings(recordings, "validation"), [model])
    methods = {"model": method(model, given[0])}
    scorer = Scorer(bounded(given, _SCORED_VALUES // 4), given[0])
    seeds = range(seed, seed + int(np.clip(16384 // scorer.samples, 1, 8)))
    errors = [
        _scores(scorer, loss, methods, 0, seeds)["model"].lost["re"].mean
        for loss in chosen_losses(given[0], max(map(len, scorer.truths)))
    ]
    return float(np.sqrt(np.mean(np.square(errors))))


def _scores(
    scorer: Scorer, loss: Loss, methods: dict[str, Method], noise: float, seeds: range
) -> dict[str, Scores]:
    trials: dict[str, list[dict[str, float]]] = {name: [] for name in methods}
    for seed in progress.each(seeds):
        rng = np.random.default_rng(seed)
        hidden = [
            loss.draw(rng, (len(truth), truth.shape[1])) & ~np.isnan(truth)
            for truth in scorer.truths
        ]
        damaged = [
            np.where(mask, np.nan, truth + noise * scorer.spreads * rng.normal(size=truth.shape))
            for truth, mask in zip(scorer.truths, hidden, strict=True)
        ]
        for name, repair in progress.each(list(methods.items())):
            repaired = [repair(part) for part in progress.each(damaged)]
            trials[name].append(scorer.measure(repaired, hidden))
    return {name: Scores.over(values) for name, values in trials.items()}
