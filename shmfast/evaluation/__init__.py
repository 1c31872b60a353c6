"""Scores a repair by hiding known samples, in rows that training did not use."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from shmfast.base.arguments import whole_number
from shmfast.base.files import PathLike
from shmfast.evaluation.losses import Loss, chosen_losses
from shmfast.evaluation.metrics import Evaluation, Scorer, Scores
from shmfast.evaluation.spans import bounded, in_one_order, split
from shmfast.models.linear import fit_linear
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Samples, interpolated
from shmfast.repairing.blocks import BlockRepair, opened

__all__ = ["Evaluation", "evaluate", "validation_error"]

Method = Callable[[Doubles], Samples]

_SCORED_VALUES = 1 << 19


def evaluate(
    recordings: Recording | Iterable[Recording],
    model: RepairModel | PathLike | None = None,
    *,
    dead: int | Sequence[str] | None = None,
    scattered: float | None = None,
    gaps: float | None = None,
    noise: float = 0.0,
    seeds: int = 5,
) -> Evaluation:
    """Score `model` beside the linear method and interpolation, with fresh losses for each seed.

    `dead` is a number of sensors, drawn anew for each window, or their names. `scattered` is the
    share of samples lost at random, and `gaps` a gap's length in seconds. With none of the three,
    all are tried at usual sizes. `noise` is added to what stays measured, as a share of each
    channel's standard deviation.
    """
    seeds = whole_number("seeds", seeds, 1, 1000)
    if not 0 <= noise < math.inf:
        raise ValueError(f"noise must be 0 or more standard deviations, not {noise!r}")
    model = None if model is None else opened(model)
    methods: dict[str, Method] = {}
    if model:
        methods["model"] = _method(model)
    given = in_one_order(recordings, model)
    parts = split(given, model)
    scorer = Scorer(bounded(parts.scored, _SCORED_VALUES), given[0])
    losses = chosen_losses(given[0], max(map(len, scorer.truths)), dead, scattered, gaps)
    if not (model and model.kind == "linear" and parts.as_trained):
        methods["linear"] = _method(fit_linear(parts.fitted))
    methods["interpolation"] = interpolated

    scores = {loss.name: _scores(scorer, loss, methods, noise, range(seeds)) for loss in losses}
    return Evaluation(scores, scorer.samples, seeds, noise, scorer.unit, scorer.peaks, parts.note)


def validation_error(
    model: RepairModel, recordings: Recording | Iterable[Recording], seed: int = 0
) -> float:
    """The relative error over hidden samples, where filling with the mean scores 1.

    Every model meets the same dead sensors, scattered loss and gaps.
    """
    methods, given = {"model": _method(model)}, in_one_order(recordings, model)
    scorer = Scorer(bounded(given, _SCORED_VALUES // 4), given[0])
    seeds = range(seed, seed + int(np.clip(16384 // scorer.samples, 1, 8)))
    errors = [
        _scores(scorer, loss, methods, 0, seeds)["model"].lost["re"].mean
        for loss in chosen_losses(given[0], max(map(len, scorer.truths)))
    ]
    return float(np.sqrt(np.mean(np.square(errors))))


def _method(model: RepairModel) -> Method:
    filler = BlockRepair(model.filler(math.inf))
    return lambda damaged: filler.fill(damaged, range(filler.channels))[0]


def _scores(
    scorer: Scorer, loss: Loss, methods: dict[str, Method], noise: float, seeds: range
) -> dict[str, Scores]:
    trials: dict[str, list[dict[str, float]]] = {name: [] for name in methods}
    for seed in seeds:
        rng = np.random.default_rng(seed)
        hidden = [
            loss.draw(rng, (len(truth), truth.shape[1])) & ~np.isnan(truth)
            for truth in scorer.truths
        ]
        damaged = [
            np.where(mask, np.nan, truth + noise * scorer.spreads * rng.normal(size=truth.shape))
            for truth, mask in zip(scorer.truths, hidden, strict=True)
        ]
        for name, method in methods.items():
            trials[name].append(scorer.measure([method(part) for part in damaged], hidden))
    return {name: Scores.over(values) for name, values in trials.items()}
