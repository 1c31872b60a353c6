"""TFGFormer's last step on a GPU: y is x where that was measured, and elsewhere the prediction."""

from __future__ import annotations

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from shmfast.engines.backends.triton.cuda_merge import cuda_merge

# Takes x, the mask, the prediction and y, all contiguous.
Merge = Callable[[Tensor, Tensor, Tensor, Tensor], object]


def with_torch(x: Tensor, mask: Tensor, prediction: Tensor, y: Tensor) -> None:
    torch.where(mask, x, prediction, out=y)


def with_kernel(device: int, stream: Callable[[], int]) -> Merge | None:
    """The CUDA kernel, if it was built."""
    if (kernel := cuda_merge()) is None:
        return None
    return lambda *tensors: kernel(
        *(tensor.data_ptr() for tensor in tensors), tensors[-1].numel(), device, stream()
    )


def if_it_runs(kernel: Merge | None, device: torch.device | str) -> Merge:
    """Only a launch shows whether the driver is new enough, and there is code for this GPU."""
    if kernel is None:
        return with_torch
    trial = torch.zeros(1, device=device)
    try:
        kernel(trial, trial.bool(), trial, trial.clone())
    except RuntimeError as error:
        logging.getLogger("shmfast").warning("%s; using torch.where, which gives the same", error)
        return with_torch
    return kernel


def merge_on(device: torch.device) -> Merge:
    """The CUDA kernel if it runs there, and otherwise `torch.where`."""
    if device.type != "cuda":
        return with_torch
    kernel = with_kernel(device.index, lambda: torch.cuda.current_stream(device).cuda_stream)
    return if_it_runs(kernel, device)
