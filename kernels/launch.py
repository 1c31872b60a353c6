"""A kernel launch as data, so that one plan can be run, captured, timed or compiled for any GPU."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from shmfast.errors import BackendUnavailableError

INTERPRETED: bool = triton.knobs.runtime.interpret


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Any
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    constants: dict[str, Any] = field(default_factory=dict)
    warps: int = 4
    stages: int = 2

    @property
    def name(self) -> str:
        return self.kernel.__name__

    @property
    def options(self) -> dict[str, Any]:
        return {"num_warps": self.warps, "num_stages": self.stages, "enable_fp_fusion": True}

    def run(self) -> None:
        self.kernel[self.grid](*self.arguments, **self.constants, **self.options)


class Linear(NamedTuple):
    """The weight is (inputs, outputs), in the activations' type. The bias is float32."""

    weight: Tensor
    bias: Tensor


class Affine(NamedTuple):
    scale: Tensor
    shift: Tensor


def on(device: torch.device) -> AbstractContextManager[Any]:
    """Triton launches on the current device."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def run_all(launches: Iterable[Launch], device: torch.device) -> None:
    with on(device):
        for launch in launches:
            launch.run()


def check_operands(x: Tensor, *others: Tensor) -> None:
    """What both public ops need of their tensors."""
    if x.dtype not in (torch.float16, torch.float32):
        raise TypeError(f"the kernels take float16 or float32, not {x.dtype}")
    if not (x.is_cuda or INTERPRETED):
        raise BackendUnavailableError("the kernels need CUDA tensors, or TRITON_INTERPRET=1")
    if any(other.device != x.device for other in others):
        raise ValueError("all tensors must be on one device")
    if x.numel() >= 2**30:
        raise ValueError("a tensor may have fewer than 2**30 elements; split the batch")
    if torch.is_grad_enabled() and any(t.requires_grad for t in (x, *others)):
        raise RuntimeError("the kernels have no backward pass; call them under torch.no_grad()")
