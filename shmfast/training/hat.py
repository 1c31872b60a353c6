"""What HAT learns from: its starting weights, its loss and its validation error."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from shmfast.diagnosis.labels import Classes
from shmfast.networks.architecture import HAT_HEADS, HAT_WIDTH
from shmfast.networks.positions import sinusoids
from shmfast.networks.reference.hat import HAT, EncoderLayer
from shmfast.training.loop import Task
from shmfast.training.simulated import Labelled

_HEAD_WIDTH = HAT_WIDTH // HAT_HEADS
# The sines of the slowest positions, which are nearly zero all along a segment.
_FREE_FEATURES = (62, 60, 58, 56, 54)
_SEGMENT_LOSS_WEIGHT = 0.5


def hat_task(
    model: HAT,
    draw: Callable[[np.random.Generator], Iterable[Labelled]],
    validation: Sequence[Labelled],
    learning_rate: float,
) -> Task:
    device = model.positions.device

    def losses(rng: np.random.Generator) -> Iterator[Tensor]:
        return (loss(batch, rng) for batch in draw(rng))

    def loss(batch: Labelled, rng: np.random.Generator) -> Tensor:
        signs = rng.choice(np.array([-1, 1], np.float32), (len(batch.x), 1))
        # Copies wait for the GPU, so all of them come before the step's work is queued.
        x, classes, segment_classes = (
            part if part is None else torch.from_numpy(part).to(device)
            for part in (batch.x * signs, batch.classes, batch.segment_classes)
        )
        assert x is not None
        assert classes is not None
        with _fast_arithmetic(device):
            vectors = model.segment_vectors(x)
            total = F.cross_entropy(model.judge(vectors), classes)
            if segment_classes is None:
                return total
            # Judging each segment alone gives a single spike a strong gradient, and it is how
            # `diagnose` shows where a fault lies.
            alone = model.judge(vectors.reshape(-1, 1, HAT_WIDTH))
            return total + _SEGMENT_LOSS_WEIGHT * F.cross_entropy(alone, segment_classes.flatten())

    def validation_error() -> float:
        with _fast_arithmetic(device):
            logits = torch.cat([model(torch.from_numpy(b.x).to(device)) for b in validation])
        return balanced_error(logits, np.concatenate([batch.classes for batch in validation]))

    return Task(model, losses, validation_error, learning_rate, weight_decay=0.01)


def balanced_error(logits: Tensor, truth: Classes) -> float:
    """The share of wrong verdicts, averaged over the classes."""
    if not logits.isfinite().all():
        return float("nan")
    wrong = logits.argmax(1).numpy(force=True) != truth
    return float(np.mean([wrong[truth == label].mean() for label in np.unique(truth)]))


@torch.no_grad()
def untrained_hat() -> HAT:
    """A HAT whose attention starts on each sample's neighbours.

    A token is one sample, so telling modes from white noise takes attention to the samples beside
    it. Set up here, it need not be found among 500 positions by gradient descent.
    """
    model = HAT(dropout=0, attention_dropout=0)
    first, second = cast(Sequence[EncoderLayer], model.local_encoder)
    for layer in (model.embedding, first.qkv, first.projection):
        layer.weight.mul_(0.02)
        layer.bias.zero_()
    own, *beside = _FREE_FEATURES
    model.embedding.weight[own] = 2
    for head, (offset, feature) in enumerate(zip((-1, 1, -2, 3), beside, strict=True)):
        _aim(first.qkv.weight, head, offset, sharpness=4)
        first.qkv.weight[2 * HAT_WIDTH + head * _HEAD_WIDTH, own] = 1
        first.projection.weight[feature, head * _HEAD_WIDTH] = 1
    for head, offset in enumerate((-5, 5)):
        _aim(second.qkv.weight, head, offset, sharpness=1.5)
    return model


def _aim(qkv: Tensor, head: int, offset: int, sharpness: float) -> None:
    """Make a head's query the position `offset` samples on, and its key the token's own."""
    sines, cosines = sinusoids(abs(offset) + 1)[-1, :_HEAD_WIDTH].reshape(-1, 2).T
    turns = [
        torch.tensor([[cos, sin], [-sin, cos]])
        for sin, cos in zip(np.sign(offset) * sines, cosines, strict=True)
    ]
    gain = (sharpness * _HEAD_WIDTH**0.5) ** 0.5
    queries, keys, _ = qkv.view(3, HAT_HEADS, _HEAD_WIDTH, HAT_WIDTH)[:, head, :, :_HEAD_WIDTH]
    queries.copy_(gain * torch.block_diag(*turns))
    keys.copy_(gain * torch.eye(_HEAD_WIDTH))


@contextmanager
def _fast_arithmetic(device: torch.device) -> Iterator[None]:
    """bfloat16 on a GPU that has it, and not cuDNN's attention, which plans each shape anew."""
    half = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with torch.autocast(device.type, torch.bfloat16, enabled=half), sdpa_kernel(kernels):
        yield
