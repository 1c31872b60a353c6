"""Says where a module first departs from the network that it claims to be, in its own names.

This only words a refusal. Whether there is one is decided on the module's result alone.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shmfast.engines.modules.probing import Convention, result_of
from shmfast.engines.modules.recognition import has_hooks
from shmfast.models.self_test import Singles
from shmfast.networks.architecture import PARTS
from shmfast.networks.names import Naming, naming_of, our_name
from shmfast.networks.reference import reference
from shmfast.networks.weights import Network

_DIFFERENT = 3e-5


class Sighting(NamedTuple):
    """A tensor on its way into or out of a layer."""

    name: str
    layer: nn.Module
    side: str  # "input" or "output"
    moments: tuple[float, ...]  # which are the same in any layout

    def __str__(self) -> str:
        is_simple = not any(self.layer.children())
        return f"{self.name} ({self.layer if is_simple else type(self.layer).__name__})"


def first_difference(
    module: nn.Module, network: Network, x: Singles, y: Singles, convention: Convention
) -> str:
    """y is the module's result on the probes x."""
    ours, naming = reference(network).float(), naming_of(module.state_dict())
    hooked = [name or "the module" for name, layer in module.named_modules() if has_hooks(layer)]
    hint = f"; {hooked[0]} has a hook" if hooked else ""
    for batch in x[:1], x:  # the loud probe would drown what the first one shows
        expected = _sightings(ours, partial(ours, torch.tensor(batch)), ())
        found = _sightings(module, partial(result_of, module, batch, convention), naming)
        if cause := _first_mismatch(found, expected):
            return cause + hint
    measured = ~np.isnan(x)
    if x.shape == y.shape and not np.allclose(y[measured], x[measured]):
        return (
            "it does not return the measured samples as they came, and an engine always does, "
            f"as in where(measured, x, prediction){hint}"
        )
    return f"its result differs only after its last layer{hint}"


Sightings = dict[tuple[str, str, int], Sighting]


def _first_mismatch(found: Sightings, expected: Sightings) -> str | None:
    since: list[Sighting] = []  # the last output that was right, and the layers that ran after it
    for key, seen in found.items():
        if key not in expected:
            is_part = key[0].rpartition(".")[2] in PARTS and seen.side == "output"
            if is_part and seen.moments[0] and not list(seen.layer.parameters()):
                return f"{seen} has no weights but still adds its term; to leave it out, skip it"
            since += [seen] * (seen.side == "output" and not any(seen.layer.children()))
        elif _agree(seen, expected[key]):
            since = [seen] if seen.side == "output" else []
        elif seen.side == "output":
            inside = f", after {since[-1]}" if since and any(seen.layer.children()) else ""
            return f"{seen} computes something else{inside}"
        else:
            after = f", after {since[-1]}" if since else ""
            return f"the input of {seen.name} is the first thing that differs{after}"
    return None


def _agree(seen: Sighting, expected: Sighting) -> bool:
    pairs, size = zip(seen.moments, expected.moments, strict=True), expected.moments[0]
    return not any(abs(a - b) > _DIFFERENT * size for a, b in pairs)


def _sightings(module: nn.Module, run: Callable[[], object], naming: Naming) -> Sightings:
    """In the order of the run, under our name for the layer, the side, and which call it was."""
    sightings: Sightings = {}
    calls: Counter[tuple[str, str]] = Counter()

    def note(name: str, side: str, layer: nn.Module, inputs: Any, output: Any = None) -> None:
        tensor = output if side == "output" else next(iter(inputs), None)
        if isinstance(tensor, Tensor) and tensor.is_floating_point():
            t, place = tensor.double(), (our_name(name, naming), side)
            moments = t.square().mean().sqrt(), t.abs().mean(), t.mean()
            calls[place] += 1
            sightings[(*place, calls[place])] = Sighting(name, layer, side, (*map(float, moments),))

    hooks = []
    for name, layer in list(module.named_modules())[1:]:
        hooks.append(layer.register_forward_pre_hook(partial(note, name, "input")))
        hooks.append(layer.register_forward_hook(partial(note, name, "output")))
    run()
    for hook in hooks:
        hook.remove()
    return sightings
