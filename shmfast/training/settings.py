"""What a user can choose about training. The command line's options and help come from here."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from shmfast.base.arguments import whole_number
from shmfast.networks.architecture import Gate, TFGFormerArchitecture

_NETWORKS = ("tfgformer", "hat")


def _option(default: object, kind: type, methods: tuple[str, ...], text: str) -> Any:
    return field(default=default, metadata={"type": kind, "methods": methods, "help": text})


@dataclass(frozen=True)
class Settings:
    minutes: float | None = _option(None, float, _NETWORKS, "time to train for")
    steps: int | None = _option(
        None, int, _NETWORKS, "optimiser steps (default without --minutes: 4000, or 300 for HAT)"
    )
    batch: int = _option(4, int, _NETWORKS, "windows, or HAT's hours, in a step")
    device: str = _option("auto", str, _NETWORKS, "cpu, cuda, or auto for a GPU when present")
    seed: int = _option(0, int, _NETWORKS, "seed of the weights and the examples")
    samples: int = _option(256, int, ("tfgformer",), "samples in a window")
    blocks: int = _option(1, int, ("tfgformer",), "the network's depth")
    gate: Gate = _option("time", str, ("tfgformer",), "the gate's layout, time or channel")  # noqa: RUF009
    frequency_weight: float = _option(0.5, float, ("tfgformer",), "of the spectrum in the loss")

    def __post_init__(self) -> None:
        if self.steps is not None:
            whole_number("steps", self.steps, 1, 10**9)
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise ValueError(f"minutes must be a positive number, not {self.minutes}")
        if not 0 <= self.frequency_weight < math.inf:
            raise ValueError(f"the frequency weight must be 0 or more, not {self.frequency_weight}")
        if self.device not in ("auto", "cpu", "cuda"):
            raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', not {self.device!r}")
        TFGFormerArchitecture(samples=self.samples, blocks=self.blocks, gate=self.gate)
        whole_number("batch", self.batch, 1, 4096)
        whole_number("seed", self.seed, 0, 2**32 - 1)
