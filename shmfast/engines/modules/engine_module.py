"""An engine as a PyTorch module, which serves inference code and refuses to train."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from shmfast.base.arrays import AnyArray, check_samples, is_tensor
from shmfast.engines.backends import Options
from shmfast.engines.engine import SNAPSHOT, Engine
from shmfast.engines.modules.recognition import Size
from shmfast.engines.modules.snapshot import take_snapshot
from shmfast.models.model import Model

_NO_TRAINING = "a compiled network cannot be trained: train the module, and then compile it again"


class _NoGradient(torch.autograd.Function):
    """Ties y to x, so that a backward pass fails here and does not just end."""

    @staticmethod
    def forward(context: Any, x: Tensor, y: Tensor) -> Tensor:
        return y.clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> NoReturn:
        raise RuntimeError(f"no gradient passes through an engine, and {_NO_TRAINING}")


class InferenceModule(nn.Module):
    """A module that has no weights to train, move, save or load, and says so."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.training = False
        self.is_wrapped = False  # inside a copy of the user's module
        self._runs_on = options.backend, options.device
        # Inference code finds a module's device from its first parameter.
        self.place = nn.Parameter(
            torch.empty(0, device=options.device or "cpu"), requires_grad=False
        )

    def forward(self, x: AnyArray, mask: AnyArray | None = None) -> AnyArray:
        if torch.jit.is_tracing():
            raise RuntimeError("an engine cannot be traced; `shmfast export` writes ONNX")
        y = self._infer(x, mask)
        # A plain tensor of the caller's own has no layers before it that could miss a gradient.
        if is_tensor(x) and x.requires_grad and (self.is_wrapped or not x.is_leaf):
            return _NoGradient.apply(x, y)
        return y

    def _infer(self, x: AnyArray, mask: AnyArray | None) -> AnyArray:
        raise NotImplementedError

    def train(self, mode: bool = True) -> Any:
        if mode:
            raise RuntimeError(_NO_TRAINING)
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        device, (backend, gpu) = fn(self.place).device, self._runs_on
        runs_there = backend != "cpu" and device.type == "cuda" and gpu in (None, str(device))
        if device != self.place.device and not runs_there:
            raise RuntimeError(f"this engine cannot move to {device}: {SNAPSHOT}")
        self.place.data = self.place.to(device)
        return self

    def _save_to_state_dict(self, *_: Any) -> NoReturn:
        raise RuntimeError("an engine has no state dict; use shmfast.save, or engine.module()")

    def _load_from_state_dict(self, *_: Any) -> NoReturn:
        raise RuntimeError(f"no weights can be loaded: {SNAPSHOT}")


class EngineModule(InferenceModule, Engine):
    """What `compile` returns for a network."""

    def __init__(self, model: Model, options: Options) -> None:
        InferenceModule.__init__(self, options)
        Engine.__init__(self, model, options)

    _infer = Engine.__call__
    __repr__ = Engine.__repr__

    def __reduce__(self) -> tuple[Any, ...]:
        return (*Engine.__reduce__(self), {"is_wrapped": self.is_wrapped})


class EngineForEachSize(InferenceModule):
    """For the authors' module with no transformer, which takes any size and records none."""

    def __init__(self, copy: nn.Module, options: Options, trial: Size) -> None:
        super().__init__(options)
        self._snapshot, self._options = partial(take_snapshot, copy), options
        self._engines: dict[Size, Engine] = {}
        self._engine(trial)

    def _engine(self, size: Size) -> Engine:
        if size not in self._engines:
            self._engines[size] = Engine(self._snapshot(size), self._options)
        return self._engines[size]

    def _infer(self, x: AnyArray, mask: AnyArray | None) -> AnyArray:
        check_samples(x)
        if x.ndim != 4 or x.shape[2] % 2:  # the engine would add a row, and the module does not
            raise ValueError(
                "x must have the shape (batch, 1, sensors, samples), with an even number of "
                f"sensors, not {tuple(x.shape)}"
            )
        return self._engine((x.shape[2], x.shape[3]))(x, mask)
