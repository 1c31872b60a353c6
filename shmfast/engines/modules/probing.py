"""Runs a user's module on probe inputs, in a well-defined way, and leaves it as it was."""

from __future__ import annotations

import inspect
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shmfast.base.errors import SelfCheckError
from shmfast.engines.modules.recognition import has_hooks
from shmfast.models.self_test import Singles, probe
from shmfast.networks.architecture import TFGFormerArchitecture
from shmfast.networks.reference.tfgformer import TFGFormer
from shmfast.networks.weights import Network

# From a batch with NaN where samples are lost, to the module's arguments.
Convention = Callable[[Tensor], tuple[Tensor, ...]]


def probes(network: Network, zeros_are_lost: bool) -> Singles:
    """A batch of two: the self-test's input, and one with all that the first lacks.

    The second is louder, with an offset, spikes and tiny values, which show a clamp or a
    threshold. It has a dead sensor, and elsewhere loses just what the first measures.
    """
    first = probe(network)
    level = np.nanstd(first)
    second = 2 * np.random.default_rng(1).standard_normal(first.shape) + 1
    fills = isinstance(network.architecture, TFGFormerArchitecture)
    if fills:
        second[~np.isnan(first)] = second[0, 0, 0] = np.nan
    unusual = [50, -50, 1e-12, -1e-12, *[0] * (not zeros_are_lost)]
    measured = np.flatnonzero(~np.isnan(second))
    second.flat[measured[:: len(measured) // len(unusual)][: len(unusual)]] = unusual
    return np.concatenate([first, level * second], dtype=np.float32)


def conventions(module: nn.Module, network: Network, zeros_are_lost: bool) -> list[Convention]:
    """The ways in which a caller can tell the module which samples are lost."""

    def alone(x: Tensor) -> tuple[Tensor, ...]:
        return (x.nan_to_num(0) if zeros_are_lost else x,)

    def with_mask(x: Tensor) -> tuple[Tensor, ...]:
        return x.nan_to_num(7), ~x.isnan()  # what is under the mask must not matter

    is_ours = getattr(module.forward, "__func__", None) is TFGFormer.forward
    fills = isinstance(network.architecture, TFGFormerArchitecture)
    if not fills or (is_ours and not has_hooks(module)):
        return [alone]
    mask = inspect.signature(module.forward).parameters.get("mask")
    if mask is not None and mask.default is mask.empty:
        return [with_mask]
    return [alone, with_mask] if mask is not None or is_ours else [alone]


def result_of(module: nn.Module, x: Singles, convention: Convention) -> Singles:
    try:
        y = module(*convention(torch.tensor(x)))
    except Exception as error:
        raise SelfCheckError(
            f"the module's own forward fails, on the CPU, on a probe of the shape {x.shape}: "
            f"{type(error).__name__}: {error}"
        ) from error
    if not isinstance(y, Tensor):
        raise SelfCheckError(
            f"the module's forward was modified: it returns a {type(y).__name__}, not a tensor"
        )
    return y.float().numpy(force=True)


@contextmanager
def on_the_cpu(module: nn.Module) -> Iterator[None]:
    """Within it the module is in eval mode, on float32 copies of its tensors on the CPU.

    A GPU's inverse FFT is undefined on TFGFormer's spectra, so its answer would prove nothing.
    The module itself runs, and not a copy, because its hooks and closures may refer to it.
    """
    with ExitStack() as stack:
        for context in torch.inference_mode(False), torch.no_grad(), torch.device("cpu"):
            stack.enter_context(context)
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(_true_float32())
        if "torch._dynamo" in sys.modules:  # layers may have been through torch.compile
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for layer in list(module.modules()):
            attributes = vars(layer)
            stack.callback(attributes.update, attributes.copy())
            stack.callback(attributes.clear)
            attributes.update(_moved(attributes))
        module.eval()
        yield


def _moved(value: Any) -> Any:
    if isinstance(value, Tensor):
        dtype = torch.float32 if value.is_floating_point() else value.dtype
        return value.detach().to("cpu", dtype, copy=True)
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if type(value) in (dict, OrderedDict):
        return type(value)((key, _moved(item)) for key, item in value.items())
    return type(value)(map(_moved, value)) if type(value) in (list, tuple) else value


@contextmanager
def _true_float32() -> Iterator[None]:
    """No autocast and no lowered matmul precision, which alone would fail the check."""
    mkldnn: Any = torch.backends.mkldnn
    with ExitStack() as stack:
        stack.enter_context(torch.autocast("cpu", enabled=False))
        for setting in mkldnn.matmul, mkldnn.conv:
            if setting.fp32_precision not in ("none", "ieee"):
                stack.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                setting.fp32_precision = "ieee"
        yield
