"""The masked merge as a CUDA kernel, which is built only where nvcc is found."""

import importlib
from collections.abc import Callable


def cuda_merge() -> Callable[..., None] | None:
    """merge(x, mask, prediction, y, count, device, stream), on raw pointers, if it imports."""
    try:
        return importlib.import_module("shmfast.extensions._cuda").merge
    except ImportError:
        return None
