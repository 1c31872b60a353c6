"""Tells which network a module claims to be, from its weights' names and its layers' settings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor, jit, nn

from shmfast.base.errors import SelfCheckError
from shmfast.networks.architecture import (
    BATCH_NORM_EPS,
    HAT_HEADS,
    HEADS,
    TOKEN_NORM_EPS,
    TFGFormerArchitecture,
)
from shmfast.networks.names import our_name
from shmfast.networks.recorded_options import pop_options
from shmfast.networks.reference.base import ReferenceNetwork
from shmfast.networks.weights import ForeignWeightsError, Network

Size = tuple[int, int]  # sensors and samples

SUPPORTED = {
    "tfgformer": (
        "TFGFormer may have any three dilations up to 8, 1 to 4 token layers, any FFT norm, an FFT "
        "window of 8 or more, and any of its three parts left out, all alike in every block"
    ),
    "hat": "HAT may have 2 to 64 classes, and is otherwise as the article has it",
}


class Setting(NamedTuple):
    name: str  # in full, as the user would write it
    value: Any


def unsupported(model: object, reason: str = "") -> TypeError:
    return TypeError(
        "shmfast supports shmfast.TFGFormer, shmfast.HAT and the authors' published TFGFormer, "
        f"not this {type(model).__name__}{reason and f': {reason}'}"
    )


def kind_of(module: nn.Module) -> str | None:
    """Which network the module itself is, if any."""
    if isinstance(module, ReferenceNetwork):
        return module.architecture.kind
    if isinstance(module, jit.ScriptModule):  # it hides the settings
        return None
    children = {name for name, _ in module.named_children()}
    if {"shallow_feature", "layers"} <= children:
        return "tfgformer"
    return "hat" if {"local_encoder", "global_encoder"} <= children else None


def has_hooks(module: nn.Module) -> bool:
    return any(vars(module).get(name) for name in ("_forward_hooks", "_forward_pre_hooks"))


def unwrapped(module: nn.Module) -> nn.Module:
    """What is inside any DataParallel and torch.compile, which do not change its result."""
    parallel = nn.DataParallel.forward, nn.parallel.DistributedDataParallel.forward
    name = "module" if type(module).forward in parallel else "_orig_mod"
    if (inner := module._modules.get(name)) is None:
        return module
    if has_hooks(module):
        raise SelfCheckError(
            f"the {type(module).__name__} around the module has a hook, which an engine would not "
            "run; remove the hook"
        )
    return unwrapped(inner)


def size_of(module: nn.Module) -> Size | None:
    """TFGFormer's. The authors' module has it only in its transformers, and may have none."""
    if isinstance(sizes := getattr(module, "architecture", None), TFGFormerArchitecture):
        return sizes.sensors, sizes.samples
    size = _same_everywhere(module, ("patch_embed", "img_size"))
    value: Any = size.value if size else getattr(module, "img_size", None)
    return (value, value) if isinstance(value, int) else value


def fft_window_of(module: nn.Module) -> Setting | None:
    return _same_everywhere(module, ("FM", "window_size"))


def read_network(module: nn.Module, size: Size | None = None) -> Network:
    """The network that the module would be, if its code did what its settings say."""
    kind = kind_of(module)
    assert kind is not None
    _check_fixed_settings(module, kind)
    try:
        return Network.hat(module.state_dict()) if size is None else _tfgformer(module, size)
    except ForeignWeightsError as error:
        raise unsupported(module, f"{error}. {SUPPORTED[kind]}") from None


def _tfgformer(module: nn.Module, size: Size) -> Network:
    state = module.state_dict()
    recorded = pop_options(state)  # its layers may have been edited since
    options: dict[str, Any] = {name: recorded.get(name) for name in ("gate", "fft_window")}
    shown = {
        "dilations": _same_everywhere(module, ("attn", "dilation"), ("attention", "dilations")),
        "fft_norm": _same_everywhere(module, ("FM", "norm"), ("spectral", "norm")),
        "fft_window": fft_window_of(module),
    }
    try:
        sizes = TFGFormerArchitecture(*size)
    except ValueError as error:
        raise ValueError(f"the size (img_size) is {size}, but {error}") from None
    for option, setting in shown.items():
        if setting is None or setting.value is None:
            continue
        try:
            replace(sizes, **{option: setting.value})
        except ValueError as error:
            raise ValueError(f"{setting.name} is {setting.value!r}, but {error}") from None
        options[option] = setting.value
    return Network.tfgformer(state, *size, **options)


def _check_fixed_settings(module: nn.Module, kind: str) -> None:
    """Those that no weight's shape shows. Some move the result too little for a probe to see."""
    layer_norm_eps = TOKEN_NORM_EPS if kind == "tfgformer" else 1e-5
    for layer, attribute, supported in (
        ("attn", "num_heads", HEADS),
        ("attn", "kernel_size", 3),
        ("FM", "bias", False),
        ("self_attn", "num_heads", HAT_HEADS),
        (nn.TransformerEncoderLayer, "norm_first", False),
        (nn.GELU, "approximate", "none"),
        (nn.LayerNorm, "eps", layer_norm_eps),
        (nn.BatchNorm2d, "eps", BATCH_NORM_EPS),
    ):
        for name, value in _settings(module, layer, attribute):
            found = True if isinstance(value, Tensor) else value
            if found not in (supported, (supported, supported), None):
                raise SelfCheckError(
                    f"the module was modified: {name} is {found!r}, and shmfast supports only "
                    f"{supported!r}. {SUPPORTED[kind]}"
                )


def _same_everywhere(module: nn.Module, *places: tuple[str, str]) -> Setting | None:
    settings = [setting for place in places for setting in _settings(module, *place)]
    for name, value in settings:
        if value != settings[0].value:
            raise SelfCheckError(
                f"the module was modified: {name} is {value!r}, but {settings[0].name} is "
                f"{settings[0].value!r}, and shmfast supports only one value for all"
            )
    return settings[0] if settings else None


def _settings(module: nn.Module, layer: str | type, attribute: str) -> Iterator[Setting]:
    """The attribute of each layer that has this type, or whose own name this is."""
    for path, found in module.named_modules():
        own_name = our_name(path).rpartition(".")[2]
        matches = own_name == layer if isinstance(layer, str) else isinstance(found, layer)
        if matches and hasattr(found, attribute):
            value = getattr(found, attribute)
            yield Setting(f"{path}.{attribute}", tuple(value) if isinstance(value, list) else value)
