"""Trains TFGFormer to fill any pattern of loss in one structure's recordings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from shmfast.metadata import Scaling
from shmfast.recording import Recording
from shmfast.reference.tfgformer import TFGFormer, time_frequency_loss
from shmfast.training.examples import Batch, Examples, Samples, fit_scaling
from shmfast.training.muon import Muon
from shmfast.training.settings import Settings

VALIDATION_SHARE = 0.1
VALIDATIONS = 20
VALIDATION_WINDOWS = 256
WARM_UP_SHARE = 0.02


class Trained(NamedTuple):
    model: TFGFormer
    scaling: Scaling
    validation_error: float  # relative, over hidden samples: filling with the mean scores 1


def train(recordings: Sequence[Recording], settings: Settings) -> Trained:
    """Train on the start of each recording, and keep the weights that do best on the ends."""
    torch.manual_seed(settings.seed)
    first = recordings[0]
    model = TFGFormer(first.data.shape[1], settings.samples, settings.blocks, settings.gate)
    training, validation = _split(recordings, settings.samples)
    scaling = fit_scaling(training, settings.samples, first.names())
    examples = Examples(training, settings.samples, scaling, settings.seed, superposed=0.5)
    held_out = Examples(validation, settings.samples, scaling, seed=0, superposed=0)
    batches = math.ceil(min(VALIDATION_WINDOWS / settings.batch, settings.steps / VALIDATIONS))
    checks = [held_out.draw(settings.batch) for _ in range(batches)]

    # The article starts the skips closed; open, they give the stem a gradient from the first step.
    for name, weight in model.named_parameters():
        if name.endswith("_skip"):
            torch.nn.init.ones_(weight)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = _optimisers(model)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step, settings.steps))
        for optimiser in optimisers
    ]

    best_error, best_state = math.inf, None
    progress = tqdm(range(1, settings.steps + 1), desc="training", unit="step", mininterval=1)
    for step in progress:
        model.train().zero_grad()
        time_frequency_loss(*_output_and_target(model, examples.draw(settings.batch))).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        if (settings.steps - step) % max(1, settings.steps // VALIDATIONS) == 0:
            error = _validation_error(model, checks)
            if error < best_error:
                best_error, best_state = error, deepcopy(model.state_dict())
            progress.set_postfix_str(f"validation error {error:.3f}", refresh=False)

    if best_state is None:
        raise ValueError("training diverged; look for spikes or markers such as -9999 in the data")
    model.load_state_dict(best_state)
    return Trained(model.eval(), scaling, best_error)


def _split(recordings: Sequence[Recording], samples: int) -> tuple[list[Samples], list[Samples]]:
    """By time, so that no validation sample is in any training window."""
    first, training, validation = recordings[0], [], []
    for recording in recordings:
        columns = recording.aligned_columns(
            first.data.shape[1], first.channels, first.units, first.rate, "the first recording"
        )
        data = recording.data[:, columns]
        if len(data) < 2 * samples:
            raise ValueError(
                f"training on windows of {samples} samples needs recordings of at least "
                f"{2 * samples}, and one has {len(data)}"
            )
        cut = len(data) - max(samples, int(VALIDATION_SHARE * len(data)))
        training.append(data[:cut])
        validation.append(data[cut:])
    return training, validation


def _optimisers(model: TFGFormer) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for weight in model.parameters():
        (matrices if weight.ndim > 1 and min(weight.shape[:2]) >= 8 else others).append(weight)
    return [
        Muon(matrices, lr=8e-3, weight_decay=0.05),
        torch.optim.AdamW(others, lr=6e-3, betas=(0.9, 0.99), weight_decay=0),
    ]


def _rate(step: int, steps: int) -> float:
    """A short warm-up, then a straight line down to zero."""
    return min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)


def _output_and_target(model: TFGFormer, batch: Batch) -> tuple[Tensor, Tensor]:
    """Both are zero where the truth is unknown, so those samples teach nothing."""
    unknown = batch.target.isnan()
    return model(batch.x).masked_fill(unknown, 0), batch.target.masked_fill(unknown, 0)


@torch.no_grad()
def _validation_error(model: TFGFormer, batches: Sequence[Batch]) -> float:
    model.eval()
    error = size = torch.zeros(())
    for batch in batches:
        output, target = _output_and_target(model, batch)
        error = error + (output - target).square().sum()
        size = size + target[batch.x.isnan()].square().sum()
    return float((error / size).sqrt())
