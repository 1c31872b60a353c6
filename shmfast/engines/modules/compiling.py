"""Compiles a network, or copies a module with an engine in place of each network in it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from shmfast.base.errors import SelfCheckError
from shmfast.engines.backends import Options
from shmfast.engines.engine import Engine
from shmfast.engines.modules.engine_module import EngineForEachSize, EngineModule, InferenceModule
from shmfast.engines.modules.recognition import (
    fft_window_of,
    has_hooks,
    kind_of,
    size_of,
    unsupported,
    unwrapped,
)
from shmfast.engines.modules.snapshot import take_snapshot


def compiled(given: object, backend: str, precision: str, threads: int | None) -> nn.Module:
    def engine_for(network: Any) -> InferenceModule:
        weights = network.parameters() if isinstance(network, nn.Module) else ()
        gpu = next((str(weight.device) for weight in weights if weight.is_cuda), None)
        own = network.backend if isinstance(network, Engine) else "triton" if gpu else "cpu"
        chosen = own if backend == "auto" else backend
        return _engine(network, Options(chosen, precision, threads, gpu))

    module = unwrapped(given) if isinstance(given, nn.Module) else given
    if _is_network(module):
        return engine_for(module)
    if not isinstance(module, nn.Module) or not (places := list(_networks_in(module))):
        raise unsupported(module, "it is none of them, and contains none")

    engines: dict[int, Any] = {}
    for path, place in places:
        network = unwrapped(place)
        if id(network) not in engines:
            try:
                _refuse_hooks(network)
                engines[id(network)] = engine_for(network)
            except (SelfCheckError, TypeError, ValueError) as error:
                raise type(error)(f"in {path}: {error}") from None
            engines[id(network)].is_wrapped = True
        engines[id(place)] = engines[id(network)]
    return _copied(module, engines).eval()


def _engine(network: Any, options: Options) -> InferenceModule:
    if isinstance(network, Engine):
        return EngineModule(network.stored, options)
    if kind_of(network) == "tfgformer" and size_of(network) is None:
        window = fft_window_of(network)
        side = min(window.value, 128) if window and isinstance(window.value, int) else 2
        return EngineForEachSize(_copied(network, {}), options, trial=(side + side % 2, 128))
    return EngineModule(take_snapshot(network), options)


def _is_network(module: object) -> bool:
    return isinstance(module, Engine) or (isinstance(module, nn.Module) and bool(kind_of(module)))


def _networks_in(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    for name, child in module.named_children():
        if _is_network(unwrapped(child)):
            yield prefix + name, child
        else:
            yield from _networks_in(child, f"{prefix}{name}.")


def _refuse_hooks(network: nn.Module) -> None:
    """The code around a network may read what its hooks collect, which no probe would show."""
    for name, layer in network.named_modules():
        if has_hooks(layer):
            raise SelfCheckError(
                f"{name or 'the network'} has a hook, which an engine would not run; remove it"
            )


def _copied(module: nn.Module, replacements: dict[int, Any]) -> nn.Module:
    """A deep copy, with other objects in place of those with these ids."""
    # PyTorch refuses to copy a tensor that a layer has kept from a forward pass.
    kept = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(module, kept | replacements)
