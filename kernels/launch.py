"""A kernel launch as data, so that one plan can be run, captured, timed or compiled for any GPU."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import triton
from shmfast.kernels.tiles import Tiles
from torch import Tensor

from shmfast.base.errors import BackendUnavailableError

INTERPRETED: bool = triton.knobs.runtime.interpret


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Any
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    constants: dict[str, Any] = field(default_factory=dict)
    tiles: Tiles = Tiles(size=0, step=0, warps=4, stages=1)  # noqa: RUF009 (a tuple)
    # Launches that are `aside` may run beside the others, up to the next one that `joins` them.
    aside: bool = False
    joins: bool = False

    @property
    def name(self) -> str:
        return self.kernel.__name__

    def settings(self, architecture: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """The kernel's constants and the compiler's options, for a GPU such as 89, sm_89."""
        early = architecture >= 90
        options = {"num_warps": self.tiles.warps, "num_stages": self.tiles.stages}
        return self.constants | {"EARLY": early}, options | {
            "launch_pdl": early,
            "enable_fp_fusion": True,
        }

    def run(self) -> None:
        self.kernel[self.grid](*self.arguments, **self._keywords())

    def compile(self) -> Any:
        """The kernel as `run` would launch it, loaded on the current GPU."""
        compiled = self.kernel.warmup(*self.arguments, grid=self.grid, **self._keywords())
        compiled[self.grid]  # loads it
        return compiled

    def _keywords(self) -> dict[str, Any]:
        major, minor = (0, 0) if INTERPRETED else torch.cuda.get_device_capability()
        constants, options = self.settings(10 * major + minor)
        return constants | options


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
