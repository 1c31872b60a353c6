"""Trains TFGFormer to fill any pattern of loss in one structure's recordings."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from shmfast.base.files import PathLike
from shmfast.models.metadata import Scaling
from shmfast.networks.architecture import TFGFormerArchitecture
from shmfast.networks.reference import reference
from shmfast.networks.reference.tfgformer import TFGFormer, time_frequency_loss
from shmfast.networks.weights import Network
from shmfast.training.checkpoint import checkpoint_path
from shmfast.training.examples import Batch, Examples, fit_scaling
from shmfast.training.loop import Budget, Task, chosen_device, fit
from shmfast.training.settings import Settings
from shmfast.training.splits import Split

DEFAULT_STEPS = 4000
LEARNING_RATE, FINE_TUNING_RATE = 8e-3, 2e-3


def train_tfgformer(
    split: Split, settings: Settings, output: PathLike | None = None, start: Network | None = None
) -> tuple[TFGFormer, Scaling]:
    """The weights that do best on the validation parts. A checkpoint is kept beside `output`.

    `start` is a network to fine-tune. Its weights fit any number of sensors and samples.
    """
    device, budget = chosen_device(settings.device), Budget.of(settings, DEFAULT_STEPS)
    sensors = split.training[0].data.shape[1]
    model = _resized(start, sensors, settings.samples) if start else _untrained(sensors, settings)
    training, validation = ([p.data for p in parts] for parts in (split.training, split.validation))
    scaling = fit_scaling(training, settings.samples, split.training[0].names())
    examples = Examples(training, settings.samples, scaling, superposed=0.5)
    held_out = Examples(validation, settings.samples, scaling, superposed=0)
    rng = np.random.default_rng(0)
    batches = math.ceil(budget.validation_examples(settings.batch) / settings.batch)
    checks = [held_out.draw(settings.batch, rng).to(device) for _ in range(batches)]
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(rng: np.random.Generator) -> Iterator[Tensor]:
        batch = examples.draw(settings.batch, rng).to(device)
        yield time_frequency_loss(*_output_and_target(model, batch), settings.frequency_weight)

    rate = FINE_TUNING_RATE if start else LEARNING_RATE
    task = Task(
        model, losses, lambda: _error(model, checks), rate, weight_decay=0.05, trained=bool(start)
    )
    inputs = [*training, *validation, *(start.weights.values() if start else ())]
    fit(task, budget, settings.seed, checkpoint_path(output, settings, inputs))
    return model.cpu(), scaling


def _resized(start: Network, sensors: int, samples: int) -> TFGFormer:
    sizes = replace(
        cast(TFGFormerArchitecture, start.architecture), sensors=sensors, samples=samples
    )
    return cast(TFGFormer, reference(replace(start, architecture=sizes)))


def _untrained(sensors: int, settings: Settings) -> TFGFormer:
    torch.manual_seed(settings.seed)
    model = TFGFormer(sensors, settings.samples, settings.blocks, settings.gate)
    # The article starts the skips closed; open, they give the stem a gradient from the first step.
    for name, weight in model.named_parameters():
        if name.endswith("_skip"):
            torch.nn.init.ones_(weight)
    return model


def _output_and_target(model: TFGFormer, batch: Batch) -> tuple[Tensor, Tensor]:
    """Both are zero where the truth is unknown, so those samples teach nothing."""
    unknown = batch.target.isnan()
    return model(batch.x).masked_fill(unknown, 0), batch.target.masked_fill(unknown, 0)


def _error(model: TFGFormer, batches: Sequence[Batch]) -> float:
    """Relative, over hidden samples: filling with the mean scores 1."""
    error = size = batches[0].x.new_zeros(())
    for batch in batches:
        output, target = _output_and_target(model, batch)
        error = error + (output - target).square().sum()
        size = size + target[batch.x.isnan()].square().sum()
    return float((error / size).sqrt())
