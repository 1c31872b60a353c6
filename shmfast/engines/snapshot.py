"""Recognises a PyTorch module, copies its weights, and records its own answer to a probe."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn

from shmfast.base.errors import SelfCheckError, unsupported
from shmfast.models.model import Model
from shmfast.models.self_test import SelfTest, Singles
from shmfast.networks.architecture import TFGFormerArchitecture
from shmfast.networks.weights import ForeignWeightsError, Network, our_name


class Snapshot(NamedTuple):
    model: Model
    device: torch.device
    zeros_are_lost: bool  # the published module's convention


def take_snapshot(module: nn.Module) -> Snapshot:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    network, published = _recognise(module)
    device = next(module.parameters()).device
    fills = isinstance(network.architecture, TFGFormerArchitecture)

    def forward(probe: Singles) -> Singles:
        x = torch.tensor(probe, device=device)
        inputs = (x.nan_to_num(0), ~x.isnan()) if fills and not published else (x.nan_to_num(0),)
        state = dict(module.named_parameters()) | dict(module.named_buffers())
        state = {name: t.float() if t.is_floating_point() else t for name, t in state.items()}
        with _evaluating(module), _true_float32(device), torch.no_grad():
            y = torch.func.functional_call(module, state, inputs)
        if not isinstance(y, torch.Tensor) or y.shape != (x.shape if fills else (1, 7)):
            raise SelfCheckError("the module's forward was modified: it returns something else")
        return y.float().numpy(force=True)

    return Snapshot(Model(network, SelfTest.record(network, forward)), device, published)


def _recognise(module: Any) -> tuple[Network, bool]:
    """The module's network, and whether it is the published TFGFormer."""
    state = module.state_dict()
    architecture = getattr(module, "architecture", None)
    names = set(map(our_name, state))
    try:
        if isinstance(architecture, TFGFormerArchitecture):
            sizes = architecture.sensors, architecture.samples
            return Network.tfgformer(
                state, *sizes, architecture.gate, architecture.fft_window
            ), False
        if "local_encoder.0.qkv.weight" in names:
            return Network.hat(state), False
        if "blocks.0.spectral.w1_real" in names:
            return Network.tfgformer(state, *module.layers[0].MSDF.patch_embed.img_size), True
    except (AttributeError, ForeignWeightsError) as error:
        raise unsupported(module, str(error)) from None
    raise unsupported(module)


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


@contextmanager
def _true_float32(device: torch.device) -> Iterator[None]:
    """No autocast and no TF32, which alone would be off by more than the check allows."""
    backends: Any = torch.backends
    settings = (
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    )
    with ExitStack() as stack:
        stack.enter_context(torch.autocast(device.type, enabled=False))
        for setting in settings:
            if setting.fp32_precision not in ("none", "ieee"):
                stack.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                setting.fp32_precision = "ieee"
        yield
