"""Treats NumPy arrays and PyTorch tensors alike, without importing PyTorch."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import numpy.typing as npt

# A NumPy array or a PyTorch tensor.
AnyArray = Any


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def is_module(x: object) -> bool:
    """A PyTorch module that is not an engine. Engines can be modules too, and have a `filler`."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.nn.Module) and not hasattr(type(x), "filler")


def library(x: AnyArray) -> Any:
    """`torch` or `numpy`, for the functions that both spell the same way."""
    return sys.modules["torch"] if is_tensor(x) else np


def check_samples(x: object) -> None:
    if isinstance(x, np.ndarray):
        floating = x.dtype.kind == "f"
    elif is_tensor(x):
        floating = x.is_floating_point()  # type: ignore[attr-defined]
    else:
        raise TypeError(f"x must be a NumPy array or a PyTorch tensor, not {type(x).__name__}")
    if not floating:
        raise TypeError(f"x must have a floating-point type, not {x.dtype}")  # type: ignore[attr-defined]


def check_mask(mask: AnyArray, x: AnyArray) -> None:
    if str(getattr(mask, "dtype", None)) not in ("bool", "torch.bool"):
        found = getattr(mask, "dtype", type(mask).__name__)
        raise TypeError(f"mask must be a boolean array, True where measured, not {found}")
    if tuple(mask.shape) != tuple(x.shape):
        raise ValueError(f"mask must have x's shape {tuple(x.shape)}, not {tuple(mask.shape)}")


def default_mask(x: AnyArray, zeros_are_lost: bool = False) -> AnyArray:
    """True where x is measured, for a caller that gives no mask. NaN is always lost."""
    return abs(x) > 0 if zeros_are_lost else x == x


def to_float32(x: AnyArray) -> AnyArray:
    if is_tensor(x):
        return x.detach().float()
    if x.dtype == np.float32:
        return x
    with np.errstate(over="ignore", invalid="ignore"):  # engines refuse what does not fit
        return x.astype(np.float32)


def to_numpy(x: AnyArray) -> npt.NDArray[Any]:
    return x.numpy(force=True) if is_tensor(x) else x


def beside(value: AnyArray, x: AnyArray) -> AnyArray:
    """`value` in x's library and on x's device."""
    return library(x).as_tensor(value, device=x.device) if is_tensor(x) else to_numpy(value)


def like(result: AnyArray, x: AnyArray) -> AnyArray:
    """A float32 result in x's library, on its device and of its type."""
    result = beside(result, x)
    if result.dtype == x.dtype:
        return result
    with np.errstate(over="ignore"):
        result = result.to(x.dtype) if is_tensor(x) else result.astype(x.dtype)
    if not library(x).isfinite(result).all():
        raise ValueError(f"the result is too large for {x.dtype}; pass x as float32")
    return result
