"""The models that an evaluation compares, each as a function from damaged to repaired samples."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from shmfast.base.arrays import is_module, to_numpy
from shmfast.base.errors import needs_extra
from shmfast.engines.api import load
from shmfast.engines.engine import Engine
from shmfast.engines.network_filler import Network, network_filler
from shmfast.extensions import _native
from shmfast.models.metadata import Metadata, Scaling
from shmfast.models.repair_model import Filler, RepairModel
from shmfast.networks.architecture import TFGFormerArchitecture
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Mask, Samples
from shmfast.repairing.blocks import filled_copy

Method = Callable[[Doubles], Samples]


class WindowModel(NamedTuple):
    """Any function of one window, which is run in overlapping windows as TFGFormer is."""

    network: Network
    sizes: TFGFormerArchitecture
    metadata: Metadata
    kind: str = "function"

    def filler(self, longest_gap: float | None = None) -> Filler:
        scaling = self.metadata.scaling or Scaling("none")
        return network_filler(self.network, self.sizes, scaling, longest_gap)


def named_models(given: Any, sensors: int, window: int) -> dict[str, RepairModel]:
    """From nothing, one model or a dict of them."""
    named = given if isinstance(given, Mapping) else {} if given is None else {"model": given}
    return {str(name): _model(str(name), one, sensors, window) for name, one in named.items()}


def method(model: RepairModel, like: Recording) -> Method:
    """For samples with the channels of `like`."""
    filler = model.filler(math.inf).native
    columns = model.metadata.columns_in(like, filler.channels)
    return lambda damaged: filled_copy(_native.WithoutJumps(filler), damaged, columns)[0]


def _model(name: str, given: Any, sensors: int, window: int) -> RepairModel:
    model = load(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(model, Engine) and isinstance(model.architecture, TFGFormerArchitecture):
        return WindowModel(model, model.architecture, model.metadata)
    if hasattr(model, "filler"):
        return model
    if not callable(model):
        raise TypeError(
            f"{name!r} must be a model, its file, a PyTorch module or a function of (x, mask), "
            f"not a {type(model).__name__}"
        )
    sizes = getattr(model, "architecture", None)
    if not isinstance(sizes, TFGFormerArchitecture):
        sizes = TFGFormerArchitecture(sensors, window)
    metadata = getattr(model, "metadata", None)
    known = metadata if isinstance(metadata, Metadata) else Metadata()
    return WindowModel(_on_tensors(name, model), sizes, known)


def _on_tensors(name: str, function: Any) -> Network:
    with needs_extra("torch", "evaluating a function"):
        import torch
    weight = torch.zeros(())
    if is_module(function):
        function = deepcopy(function).eval()  # the user's own stays in its mode
        weight = next((w for w in function.parameters() if w.is_floating_point()), weight)
    # The authors' module takes x alone.
    count = 2 if _takes_mask(function.forward if is_module(function) else function) else 1

    def network(x: Samples, mask: Mask) -> Samples:
        inputs = torch.tensor(np.where(mask, x, 0)).to(weight), torch.tensor(mask).to(weight.device)
        with torch.no_grad():
            result = function(*inputs[:count])
        if getattr(result, "shape", None) != x.shape:
            found = tuple(result.shape) if hasattr(result, "shape") else type(result).__name__
            raise ValueError(f"{name!r} must return the shape of x, {x.shape}, not {found}")
        y = np.where(mask, x, to_numpy(torch.as_tensor(result).float()))
        if not np.isfinite(y).all():
            raise ValueError(f"{name!r} gave a fill that is not finite")
        return y

    return network


def _takes_mask(function: Any) -> bool:
    try:
        inspect.signature(function).bind("x", "mask")
    except TypeError:
        return False
    return True
