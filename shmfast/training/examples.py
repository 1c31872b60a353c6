"""Training examples: windows cut from recordings, with known samples hidden."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from shmfast.models.metadata import Scaling
from shmfast.training.random_loss import random_loss

Samples = npt.NDArray[np.floating]


class Batch(NamedTuple):
    """Each is (batch, 1, sensors, samples), scaled as `repair` will scale it."""

    x: Tensor  # NaN where hidden or lost
    target: Tensor  # NaN where the recording itself lost the sample

    def to(self, device: torch.device) -> Batch:
        return Batch(self.x.to(device), self.target.to(device))


def fit_scaling(spans: Sequence[Samples], samples: int, names: Sequence[str]) -> Scaling:
    """Each channel's mean, and its spread within a window, which a slow drift does not inflate."""
    windows = np.concatenate(
        [span[: len(span) // samples * samples].reshape(-1, samples, len(names)) for span in spans],
        dtype=np.float64,
    )
    counts = np.isfinite(windows).sum(axis=1, keepdims=True)
    for name, count in zip(names, counts.sum(axis=(0, 1)), strict=True):
        if count == 0:
            raise ValueError(f"channel {name!r} has no measured samples to learn from")
    offsets = np.nanmean(windows, axis=(0, 1))
    windows -= np.nansum(windows, axis=1, keepdims=True) / np.maximum(counts, 1)
    return Scaling("window", offsets.tolist(), np.nanstd(windows, axis=(0, 1)).tolist())


class Examples:
    """An endless supply.

    A structure is nearly linear, so a response upside down, or the sum of two, is a response too.
    A share `superposed` of the examples are such sums, which a network cannot learn by heart.
    """

    def __init__(
        self, spans: Sequence[Samples], samples: int, scaling: Scaling, superposed: float
    ) -> None:
        self._spans, self._samples, self._superposed = spans, samples, superposed
        self._offsets = np.array(scaling.offsets)[:, None]
        self._channels = spans[0].shape[1]
        self._scaler = scaling.scaler(self._channels)
        starts = np.array([len(span) - samples + 1 for span in spans])
        self._shares = starts / starts.sum()

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        x, target = (
            np.stack(part) for part in zip(*(self._one(rng) for _ in range(count)), strict=True)
        )
        return Batch(torch.from_numpy(x), torch.from_numpy(target))

    def _vibration(self, rng: np.random.Generator) -> Samples:
        span = self._spans[rng.choice(len(self._spans), p=self._shares)]
        start = rng.integers(len(span) - self._samples + 1)
        window = span[start : start + self._samples].T[None]
        return (window - self._offsets) * rng.choice((-1, 1))

    def _one(
        self, rng: np.random.Generator
    ) -> tuple[npt.NDArray[np.float32], npt.NDArray[np.float32]]:
        for _ in range(1000):
            window = self._offsets + self._vibration(rng)
            if rng.random() < self._superposed:
                window += self._vibration(rng)
            hidden = random_loss(rng, (self._samples, self._channels)).T & ~np.isnan(window)
            damaged = np.where(hidden, np.nan, window)
            offsets, scales, _ = self._scaler.measure(damaged)
            if hidden.any() and scales.any() and np.isfinite(damaged).mean() > 0.05:
                x, target = (self._scaler.apply(w, offsets, scales) for w in (damaged, window))
                return x, target
        raise ValueError("the recording has too few measured, varying samples to learn from")
