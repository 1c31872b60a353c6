"""Trains HAT from scratch within minutes of a CPU, one encoder at a time.

Nearly all of the cost is in the local encoder, and an hour's 72 segments teach it little more than
two of them do. So it learns first, from single segments. The global encoder then learns from the
local one's stored vectors.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shmfast.diagnosis.simulation.randomness import Rng
from shmfast.networks.architecture import FAULTS, HAT_WIDTH, SEGMENT
from shmfast.networks.reference.hat import HAT
from shmfast.training.hat import balanced_error
from shmfast.training.loop import Budget, Task, fit
from shmfast.training.simulated import Labelled, simulated_batch

# Shares of the time: the local encoder, storing its vectors, and the global encoder.
_LOCAL, _STORING, _GLOBAL = 0.5, 0.42, 0.08
_LOCAL_BATCH, _GLOBAL_BATCH = 24, 24
_LAGS = (1, 2, 3, 5)
_LONGEST = 84  # segments


class Stored(NamedTuple):
    vectors: Tensor  # (segments, 64)
    label: int
    segment_classes: Tensor


def train_in_stages(model: HAT, minutes: float, seed: int) -> float:
    """Return the validation error, on simulated channels."""
    fit(_local_task(model), Budget(None, _LOCAL * minutes), seed)
    stored = _stored(model.eval(), np.random.default_rng(seed), 60 * _STORING * minutes)
    return fit(_global_task(model, stored), Budget(None, _GLOBAL * minutes), seed)


def _draw(rng: Rng, segments: int) -> Labelled:
    return simulated_batch((int(rng.integers(2**62)),), segments)


def _local_task(model: HAT) -> Task:
    """Each segment's class, and statistics that show the encoder at once what to measure."""
    probe = nn.Linear(HAT_WIDTH, _statistics(torch.zeros(1, SEGMENT)).shape[1])

    def loss(x: Tensor, classes: Tensor) -> Tensor:
        vectors = model.segment_vectors(x)
        measuring = F.smooth_l1_loss(probe(vectors[:, 0]), _statistics(x), beta=0.3)
        return F.cross_entropy(model.judge(vectors), classes) + 3 * measuring

    def losses(rng: Rng) -> Iterator[Tensor]:
        # In parts that stay in the cache.
        for _ in range(_LOCAL_BATCH // 4):
            yield loss(*_some_segments(rng, 4)) * 4 / _LOCAL_BATCH

    rng = np.random.default_rng(0)
    checks = [_some_segments(rng, 4) for _ in range(64)]

    def error() -> float:
        return float(np.mean([float(loss(*check)) for check in checks]))

    return Task(nn.ModuleList([model, probe]), losses, error, 6e-3, weight_decay=0.01)


def _some_segments(rng: Rng, count: int) -> tuple[Tensor, Tensor]:
    """Two from each example: the loudest, where any spike is, and one at random."""
    x, classes = [], []
    for _ in range(count // 2):
        example = _draw(rng, 1)
        assert example.segment_classes is not None
        segments = example.x.reshape(-1, SEGMENT)
        chosen = [np.abs(segments).max(axis=1).argmax(), rng.integers(len(segments))]
        x.append(segments[chosen])
        classes.append(example.segment_classes[0, chosen])
    return torch.from_numpy(np.concatenate(x)), torch.from_numpy(np.concatenate(classes))


def _statistics(x: Tensor) -> Tensor:
    """Each segment's mean, slope, spread, crest, kurtosis and autocorrelations; all near 1."""
    mean = x.mean(1)
    centred = x - mean[:, None]
    variance = centred.square().mean(1) + 0.003
    scaled = centred / variance.sqrt()[:, None]
    return torch.stack(
        [
            mean,
            (3 * centred * torch.linspace(-1, 1, SEGMENT)).mean(1),
            variance.log() / 4,
            scaled.abs().amax(1).clamp(min=1).log(),
            scaled.pow(4).mean(1).clamp(min=1).log() / 2,
            *(2 * (scaled[:, lag:] * scaled[:, :-lag]).mean(1) for lag in _LAGS),
        ],
        dim=1,
    )


@torch.no_grad()
def _stored(model: HAT, rng: Rng, seconds: float) -> list[Stored]:
    stored: list[Stored] = []
    ends = time.monotonic() + seconds
    while time.monotonic() < ends or len(stored) < 2:
        example = _draw(rng, 1)
        parts = torch.from_numpy(example.x).split(4 * SEGMENT, dim=1)
        vectors = torch.cat([model.segment_vectors(part)[0] for part in parts])
        alone = torch.as_tensor(example.segment_classes)[0]
        stored.append(Stored(vectors, int(example.classes[0]), alone))
    return stored


def _global_task(model: HAT, stored: list[Stored]) -> Task:
    held_out, training = stored[: 1 + len(stored) // 10], stored[1 + len(stored) // 10 :]
    spread = torch.cat([example.vectors for example in training]).std(0)
    every_vector = torch.cat([example.vectors for example in training])[:, None]
    every_class = torch.cat([example.segment_classes for example in training])

    def losses(rng: Rng) -> Iterator[Tensor]:
        for length in (12, int(rng.integers(12, 36)), int(rng.integers(36, _LONGEST + 1))):
            chosen = [training[n] for n in rng.integers(len(training), size=_GLOBAL_BATCH // 3)]
            vectors = torch.stack([_varied(example, length, rng) for example in chosen])
            logits = model.judge(vectors + 0.05 * spread * torch.randn_like(vectors))
            classes = torch.tensor([example.label for example in chosen])
            yield F.cross_entropy(logits, classes, label_smoothing=0.01) / 3
        # `diagnose` judges each segment alone to show where a fault lies.
        alone = torch.from_numpy(rng.integers(len(every_class), size=64))
        yield F.cross_entropy(model.judge(every_vector[alone]), every_class[alone]) / 2

    def error() -> float:
        logits = torch.cat([model.judge(example.vectors[None]) for example in held_out])
        return balanced_error(logits, np.array([example.label for example in held_out]))

    trained = nn.ModuleList([model.global_encoder, model.classifier])
    return Task(trained, losses, error, learning_rate=3e-3, weight_decay=0.1)


def _varied(example: Stored, length: int, rng: Rng) -> Tensor:
    """Stretched or squeezed to `length` segments, and perhaps backwards: still the same class."""
    count = len(example.vectors)
    order = ((np.arange(length) + rng.random(length)) * count / length).astype(int)
    if FAULTS[example.label] == "outlier":
        # Spikes must neither be dropped nor spread.
        spiked = example.segment_classes.numpy() == example.label
        if not spiked.all():
            order = rng.choice(np.flatnonzero(~spiked), length)
        spikes = np.flatnonzero(spiked)
        order[spikes * length // count] = spikes
    return example.vectors[order[:: rng.choice((-1, 1))].copy()]
