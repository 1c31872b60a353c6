"""A run's whole state in a safetensors file, so that it can go on after a kill."""

from __future__ import annotations

import glob
import json
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from shmfast.base.files import PathLike, replacing
from shmfast.training.settings import Settings

_NUMBERS = ("step", "seconds", "best_error")


def checkpoint_path(
    output: PathLike | None, settings: Settings, data: Iterable[npt.NDArray[Any]]
) -> Path | None:
    """Beside the output, and named after the settings and data, so no other run goes on from it."""
    if output is None:
        return None
    crc = zlib.crc32(repr(replace(settings, device="auto")).encode())
    for array in data:
        crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return Path(f"{output}.{crc:08x}.checkpoint")


def discard_checkpoints(output: PathLike) -> None:
    for path in glob.glob(f"{glob.escape(str(output))}.{'[0-9a-f]' * 8}.checkpoint"):
        Path(path).unlink()


@dataclass
class Run:
    model: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]
    step: int = 0
    seconds: float = 0.0
    best_error: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        parts = {"model": self.model.state_dict(), "best": self.best_weights}
        for n, optimiser in enumerate(self.optimisers):
            for weight, state in optimiser.state_dict()["state"].items():
                parts[f"{n}/{weight}"] = state
        tensors = {
            f"{part}:{name}": tensor.cpu().contiguous()
            for part, named in parts.items()
            for name, tensor in named.items()
        }
        numbers = json.dumps({name: getattr(self, name) for name in _NUMBERS})
        with replacing(path) as temporary:
            temporary.write_bytes(safetensors.torch.save(tensors, {"numbers": numbers}))

    def restore(self, path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            with safetensors.safe_open(path, "pt") as file:
                vars(self).update(json.loads(file.metadata()["numbers"]))
                for key in file.keys():  # noqa: SIM118
                    part, name = key.split(":")
                    parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
        except safetensors.SafetensorError:
            raise ValueError(f"{path} is damaged; delete it to train from the start") from None
        self.model.load_state_dict(parts.pop("model"))
        self.best_weights = parts.pop("best", {})
        saved = [optimiser.state_dict() for optimiser in self.optimisers]
        for part, state in parts.items():
            n, weight = map(int, part.split("/"))
            saved[n]["state"][weight] = state
        for optimiser, state_dict in zip(self.optimisers, saved, strict=True):
            optimiser.load_state_dict(state_dict)
