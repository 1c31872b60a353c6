"""What `compile` and `load` return."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from shmfast.base import arrays
from shmfast.base.arrays import AnyArray
from shmfast.base.errors import needs_extra
from shmfast.engines.backends import Options, checked_runner
from shmfast.engines.network_filler import network_filler
from shmfast.models.model import Model
from shmfast.models.repair_model import Filler
from shmfast.networks.architecture import TFGFormerArchitecture

if TYPE_CHECKING:
    from torch import nn

    from shmfast.networks.reference.hat import Explanation

_MODULE_METHODS = ("load_state_dict", "state_dict", "parameters", "train", "to", "cuda")
SNAPSHOT = "an engine is a snapshot, so change the module and compile it again"


class Engine:
    """A snapshot of a network, called as the network is in eval mode.

    TFGFormer: `engine(x, mask=None)`, both (batch, 1, sensors, samples). `mask` is True where
    measured. Without it NaN means lost, and so does zero if the network came from the authors'
    module. Measured samples come back bit for bit.
    HAT: `engine(x)`, from prepared (batch, 500 * segments) to logits, (batch, classes).

    The result is a new tensor or array, like x. Nothing is scaled, and no gradient is kept.
    """

    def __init__(self, model: Model, options: Options) -> None:
        self.architecture = model.network.architecture
        self.kind = model.kind
        self.metadata = model.metadata
        self.channels = model.metadata.channels
        self.units = model.metadata.units
        self.rate = model.metadata.rate
        self.scaling = model.metadata.scaling
        self.backend = options.backend
        self.precision = options.precision
        self.threads = options.threads
        self.zeros_are_lost = model.zeros_are_lost
        self.stored, self._options = model, options
        self.runner = checked_runner(model, options)

    def __call__(self, x: AnyArray, mask: AnyArray | None = None) -> AnyArray:
        arrays.check_samples(x)
        self.architecture.check_input(tuple(x.shape))
        if type(x) is not np.ndarray and isinstance(x, np.ndarray):
            x = np.asarray(np.ma.filled(x, np.nan))
        fills = isinstance(self.architecture, TFGFormerArchitecture)
        if mask is not None:
            if not fills:
                raise TypeError("HAT takes no mask")
            arrays.check_mask(mask, x)
        elif self.zeros_are_lost:
            mask = arrays.default_mask(x, zeros_are_lost=True)

        single = arrays.to_float32(x)
        y = arrays.like(self.runner(single, mask), x)
        if not fills or single.dtype == x.dtype:
            return y
        # The engine merged in float32, so merge again with the samples as they came.
        measured = arrays.default_mask(x) if mask is None else arrays.beside(mask, x)
        exact = x.detach() if arrays.is_tensor(x) else x
        return arrays.library(x).where(measured, exact, y)

    def filler(self, longest_gap: float | None = None) -> Filler:
        return network_filler(self, self.architecture, self.scaling, longest_gap)

    def module(self) -> nn.Module:
        """A new PyTorch module with this engine's weights and metadata, to train or to inspect."""
        with needs_extra("torch", "a module"):
            from shmfast.networks.reference import reference
        module = reference(self.stored.trainable())
        vars(module).update(metadata=self.metadata, zeros_are_lost=self.zeros_are_lost)
        return module

    def explain(self, x: AnyArray, **options: Any) -> Explanation:
        """`HAT.explain`, which runs in PyTorch, on the CPU."""
        if isinstance(self.architecture, TFGFormerArchitecture):
            raise TypeError("only HAT can explain its result")
        arrays.check_samples(x)
        hat: Any = self.module()
        samples = arrays.to_numpy(arrays.to_float32(x)).copy()  # PyTorch takes no reversed view
        return hat.explain(hat.positions.new_tensor(samples), **options)

    def eval(self) -> Engine:
        """An engine is always in eval mode."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stored, self._options)

    def __getattr__(self, name: str) -> Any:
        hint = f": {SNAPSHOT}" * (name in _MODULE_METHODS)
        raise AttributeError(f"an Engine has no {name!r}{hint}")

    def __repr__(self) -> str:
        return (
            f"<shmfast.Engine: a snapshot of {self.architecture}; "
            f"{self.backend} ({self.runner.describe()}), {self.precision}>"
        )
