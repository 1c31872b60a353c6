"""The training loop of both networks."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from shmfast.training.checkpoint import Run
from shmfast.training.muon import Muon
from shmfast.training.settings import Settings

VALIDATIONS = 20
WARM_UP_SHARE = 0.02
VALIDATION_EXAMPLES = 256
# Of a time budget, the most that validation takes.
VALIDATION_TIME_SHARE = 0.15
# A checkpoint follows each tenth more of the time so far, within these limits.
CHECKPOINT_SECONDS = (2.0, 60.0)


class Task(NamedTuple):
    model: nn.Module
    # Draws a step's examples. Their loss may come in parts, whose gradients are summed.
    losses: Callable[[np.random.Generator], Iterable[Tensor]]
    validation_error: Callable[[], float]
    learning_rate: float
    weight_decay: float
    trained: bool = False  # then the starting weights are kept, unless others do better

    def validate(self) -> float:
        self.model.eval()
        with torch.no_grad():
            return self.validation_error()


class Budget(NamedTuple):
    """Training ends at whichever limit comes first."""

    steps: int | None
    minutes: float | None

    @classmethod
    def of(cls, settings: Settings, default_steps: int) -> Budget:
        return cls(
            settings.steps or (None if settings.minutes else default_steps), settings.minutes
        )

    def validation_examples(self, batch: int) -> int:
        """At most as many as training sees between two validations, and few in a short run."""
        between = math.ceil(self.steps / VALIDATIONS) * batch if self.steps else math.inf
        in_time = 16 + 16 * self.minutes if self.minutes else math.inf
        return int(min(between, in_time, VALIDATION_EXAMPLES))

    def spent(self, run: Run) -> float:
        by_time = run.seconds / (60 * self.minutes) if self.minutes else 0
        return min(1.0, max(by_time, run.step / self.steps if self.steps else 0))


def chosen_device(name: str) -> torch.device:
    """The name "auto" means a CUDA GPU when there is one."""
    if name == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no CUDA GPU here; train with --device cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fit(task: Task, budget: Budget, seed: int, checkpoint: Path | None = None) -> float:
    """Leave the model in eval mode with its best weights, and return their validation error.

    A run goes on from `checkpoint` if that exists. Each step's randomness comes from its number,
    so a run of a given number of steps ends the same with or without a kill.
    """
    model, run = task.model, Run(task.model, _optimisers(task))
    if checkpoint and checkpoint.exists():
        run.restore(checkpoint)
        print(f"resuming at step {run.step}, from {checkpoint}", file=sys.stderr)
    elif task.trained:
        _validate(task, run)
    began, saved_at = time.monotonic() - run.seconds, run.seconds
    validating, (soonest, latest) = 0.0, CHECKPOINT_SECONDS

    with _progress_bar(budget.spent(run)) as bar:
        while (before := budget.spent(run)) < 1:
            _step(task, run, _rate(before, run.step), np.random.default_rng((seed, run.step)))
            run.step, run.seconds = run.step + 1, time.monotonic() - began
            spent = budget.spent(run)
            due = int(spent * VALIDATIONS) > int(before * VALIDATIONS)
            affordable = not budget.minutes or validating <= VALIDATION_TIME_SHARE * run.seconds
            if spent == 1 or (due and affordable):
                error = _validate(task, run)
                validating += time.monotonic() - began - run.seconds
                if not math.isfinite(error):
                    bar.write(f"training diverged by step {run.step}", sys.stderr)
                    break
                text = f"step {run.step}, validation error {error:.3f}, best {run.best_error:.3f}"
                bar.set_postfix_str(text, refresh=False)
            if checkpoint and run.seconds - saved_at >= min(max(soonest, run.seconds / 10), latest):
                run.save(checkpoint)
                saved_at = run.seconds
            bar.update(spent - before)

    if not run.best_weights:
        raise ValueError("training diverged; look for spikes or markers such as -9999 in the data")
    model.eval().load_state_dict(run.best_weights)
    return run.best_error


def _step(task: Task, run: Run, rate: float, rng: np.random.Generator) -> None:
    torch.manual_seed(int(rng.integers(2**62)))
    task.model.train().zero_grad()
    for loss in task.losses(rng):
        loss.backward()
    nn.utils.clip_grad_norm_(task.model.parameters(), 1.0)
    for optimiser in run.optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate * optimiser.defaults["lr"]
        optimiser.step()


def _validate(task: Task, run: Run) -> float:
    error = task.validate()
    if error <= run.best_error and math.isfinite(error):
        run.best_error, run.best_weights = error, deepcopy(task.model.state_dict())
    return error


def _optimisers(task: Task) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for weight in task.model.parameters():
        (matrices if weight.ndim > 1 and min(weight.shape[:2]) >= 8 else others).append(weight)
    return [
        Muon(matrices, task.learning_rate, task.weight_decay),
        torch.optim.AdamW(others, 0.75 * task.learning_rate, betas=(0.9, 0.99), weight_decay=0),
    ]


def _rate(spent: float, step: int) -> float:
    """A short warm-up, then a straight line down to zero.

    The warm-up also counts steps, since a GPU's first one alone can use up its share of the time.
    """
    return min(0.01 + spent / WARM_UP_SHARE, (step + 1) / 20, 1 - spent)


def _progress_bar(spent: float) -> tqdm:
    return tqdm(
        total=1 + 1e-9,  # the shares' rounding errors must not overshoot
        initial=spent,
        bar_format="training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        mininterval=0.5 if sys.stderr.isatty() else 5,
        smoothing=0,
    )
