"""Copies a module's weights, and proves in float32 that it computes the network they describe."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from shmfast.base.errors import SelfCheckError
from shmfast.engines.backends.cpu import CpuRunner
from shmfast.engines.engine import Engine
from shmfast.engines.modules.differences import first_difference
from shmfast.engines.modules.probing import Convention, conventions, on_the_cpu, probes, result_of
from shmfast.engines.modules.recognition import (
    SUPPORTED,
    Size,
    kind_of,
    read_network,
    size_of,
    unsupported,
    unwrapped,
)
from shmfast.models.metadata import Metadata
from shmfast.models.model import Model
from shmfast.models.self_test import TOLERANCES, SelfTest, Singles, relative_error
from shmfast.networks.architecture import PARTS, Part, TFGFormerArchitecture
from shmfast.networks.names import naming_of, our_name
from shmfast.networks.reference import reference
from shmfast.networks.reference.base import ReferenceNetwork
from shmfast.networks.weights import Network

# Two float32 programs for one network differ by 1e-6 to 5e-6, and GELU's tanh form by 4e-5.
_SAME_NETWORK = 2e-5


def take_snapshot(given: object, size: Size | None = None) -> Model:
    """The network that a module is. `size` serves a TFGFormer that does not have one."""
    if not isinstance(given, nn.Module):
        raise unsupported(given)
    module = unwrapped(given)
    if isinstance(module, Engine):
        return module.stored
    if (kind := kind_of(module)) is None:
        held = [n for n, m in module.named_modules() if kind_of(m) or isinstance(m, Engine)]
        advice = f"a model file holds one network, such as its .{held[0]}" if held else ""
        raise unsupported(module, advice)
    if kind == "tfgformer" and (size := size or size_of(module)) is None:
        raise ValueError(
            "with no MSDF the module does not say what size it takes; "
            "set module.img_size = (sensors, samples)"
        )
    is_published = kind == "tfgformer" and not isinstance(module, ReferenceNetwork)
    zeros_are_lost = bool(getattr(module, "zeros_are_lost", is_published))

    network = read_network(module, size)
    x = probes(network, zeros_are_lost)
    with on_the_cpu(module):
        for n, convention in enumerate(conventions(module, network, zeros_are_lost)):
            y = result_of(module, x, convention)
            network = _proved(module, network, x, y, convention, may_skip_parts=n == 0)
    metadata = getattr(module, "metadata", None)
    return Model(
        network,
        SelfTest.record(network, lambda _: y[:1]),
        metadata if isinstance(metadata, Metadata) else Metadata(),
        zeros_are_lost,
    )


def _proved(
    module: nn.Module,
    network: Network,
    x: Singles,
    y: Singles,
    convention: Convention,
    may_skip_parts: bool,
) -> Network:
    """The network, less any part that the module's forward skips, if y is its result on x."""
    sizes = network.architecture
    fills = isinstance(sizes, TFGFormerArchitecture)
    shape = x.shape if isinstance(sizes, TFGFormerArchitecture) else (len(x), len(sizes.classes))
    if y.shape != shape:
        raise SelfCheckError(f"the module's forward was modified: it gives {y.shape}, not {shape}")
    if not np.isfinite(y[0]).all():
        raise SelfCheckError("the module's own result on a probe input is not finite")
    if _gives(network, x, y):
        return network
    if fills and may_skip_parts and (skipped := _skipped_parts(module, x, y, convention)):
        fewer = _without(network, skipped)
        if fewer.architecture != sizes and _gives(fewer, x, y):
            return fewer
        network = fewer
    cause = first_difference(module, network, x, y, convention)
    raise SelfCheckError(f"the module was modified: {cause}. {SUPPORTED[sizes.kind]}")


def _gives(network: Network, x: Singles, y: Singles) -> bool:
    """Whether y is the network's result at every sample, to within float32's rounding."""
    errors = _errors(x, y, _engine_result(network, x, y.shape))
    if (errors <= _SAME_NETWORK).all():
        return True
    if not errors[0].max() <= TOLERANCES["float32"]:
        return False
    # Some trained weights magnify rounding. The reference, run in both widths, shows by how much.
    single = reference(network).float()(torch.tensor(x)).numpy()
    double = reference(network).double()(torch.tensor(x).double()).numpy()
    allowed = np.maximum(10 * _errors(x, single, double), _SAME_NETWORK)
    overflows = ~np.isfinite(allowed).all(1)
    return bool((_errors(x, y, double) <= allowed)[~overflows].all())


def _engine_result(network: Network, x: Singles, shape: tuple[int, ...]) -> Singles:
    """Ten times as quick as the reference's. NaN for an item on which the network overflows."""
    runner, result = CpuRunner(network, None), np.full(shape, np.nan, np.float32)
    for n, item in enumerate(x):
        with suppress(ValueError):
            result[n] = runner(item[None], None)[0]
    return result


@np.errstate(all="ignore")
def _errors(x: Singles, y: Singles, expected: Singles) -> Singles:
    """For each item: over its lost samples and over its measured ones, or over HAT's logits."""
    parts = (np.isnan(x), ~np.isnan(x)) if x.shape == y.shape else (np.full(y.shape, True),)
    return np.array(
        [[relative_error(y[n][p[n]], expected[n][p[n]]) for p in parts] for n in range(len(x))]
    )


def _skipped_parts(module: nn.Module, x: Singles, y: Singles, convention: Convention) -> list[Part]:
    """Those whose weights can change with no effect on the result."""
    naming, skipped = naming_of(module.state_dict()), []
    for part in PARTS:
        weights = [w for n, w in module.named_parameters() if f".{part}." in our_name(n, naming)]
        for weight in weights:
            weight.mul_(2)
        if not weights or np.array_equal(result_of(module, x, convention), y, equal_nan=True):
            skipped.append(part)
        for weight in weights:
            weight.div_(2)
    return skipped


def _without(network: Network, parts: list[Part]) -> Network:
    assert isinstance(network.architecture, TFGFormerArchitecture)
    sizes = replace(network.architecture, without=tuple(parts))
    return Network(sizes, {name: network.weights[name] for name in sizes.shapes()})
