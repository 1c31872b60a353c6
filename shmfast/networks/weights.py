"""A network's weights as checked float32 arrays under our names, whatever names they came with."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from shmfast.networks.architecture import (
    FAULTS,
    GATES,
    Architecture,
    Gate,
    HATArchitecture,
    Shapes,
    TFGFormerArchitecture,
    class_names,
)

Weights = dict[str, npt.NDArray[np.float32]]

# Both gate layouts have the same shapes, so a state dict holds its layout's index in GATES.
GATE_ENTRY = "gate_layout"

# The names of the published TFGFormer, and of a HAT built from torch.nn.TransformerEncoder.
_RENAMES = [
    (re.compile(theirs), ours)
    for theirs, ours in {
        r"^module\.|^_orig_mod\.": "",  # added by DataParallel and torch.compile
        r"^shallow_feature\.0": "stem.conv",
        r"^shallow_feature\.1": "stem.norm",
        r"^out_layer\.0": "head.norm",
        r"^out_layer\.2": "head.conv",
        r"^layers\.": "blocks.",
        r"skip_scale1": "global_skip",
        r"skip_scale2": "local_skip",
        r"MSDF\.patch_embed\.proj": "transformer.patch_in",
        r"MSDF\.PatchUnEmbed\.proj": "transformer.patch_out",
        r"MSDF\.stages\.0\.blocks": "transformer.layers",
        r"MSDF\.norm": "transformer.norm",
        r"pos_embed": "position",
        r"norm1": "attention_norm",
        r"norm2": "mlp_norm",
        r"attn\.qkv\.|self_attn\.in_proj_": "qkv.",
        r"attn\.proj\.|self_attn\.out_proj\.": "projection.",
        r"mlp\.fc1|linear1": "mlp_in",
        r"mlp\.fc2|linear2": "mlp_out",
        r"FM\.complex_weight": "spectral.w",
        r"ca\.Dense\.Dense\.net\.(\d)\.0": r"dense.\1.norm",
        r"ca\.Dense\.Dense\.net\.(\d)\.2": r"dense.\1.conv",
        r"ca\.Dense\.final_conv": "fuse",
        r"ca\.cab\.attention\.1": "squeeze",
        r"ca\.cab\.attention\.3": "excite",
        r"\.GM\.": ".gate.",
        r"_encoder\.layers": "_encoder",
    }.items()
]


class ForeignWeightsError(ValueError):
    """The names or shapes are those of some other network."""


def our_name(name: str) -> str:
    for theirs, ours in _RENAMES:
        name = theirs.sub(ours, name)
    return name


@dataclass(frozen=True, eq=False)
class Network:
    """A snapshot of a network: all that a back end or a model file needs to know of it."""

    architecture: Architecture
    weights: Weights

    @classmethod
    def tfgformer(
        cls,
        state: Mapping[str, Any],
        sensors: int,
        samples: int,
        gate: Gate | None = None,
        fft_window: tuple[int, int] | None = None,
        **options: Any,
    ) -> Network:
        """Snapshot TFGFormer's tensors or arrays, finding the blocks and the recorded gate.

        `options` are the architecture's other fields. Weights of a part left out are ignored.
        """
        named = _renamed(state)
        if GATE_ENTRY in named:
            recorded = GATES[int(named.pop(GATE_ENTRY))]
            check_gate(recorded, gate or recorded)
            gate = recorded
        blocks = len({name.split(".")[1] for name in named if name.startswith("blocks.")})
        architecture = TFGFormerArchitecture(
            sensors, samples, max(blocks, 1), gate or "time", fft_window, **options
        )
        unused = tuple(f".{part}." for part in architecture.without)
        named = {name: w for name, w in named.items() if not any(part in name for part in unused)}
        return cls(architecture, checked(named, architecture.shapes()))

    @classmethod
    def hat(cls, state: Mapping[str, Any], classes: int | Iterable[str] | None = None) -> Network:
        """Snapshot HAT's tensors or arrays."""
        named = _renamed(state)
        count = len(named.get("classifier.bias", FAULTS))
        architecture = HATArchitecture(class_names(count if classes is None else classes))
        return cls(architecture, checked(named, architecture.shapes()))


def check_gate(recorded: Gate, wanted: Gate) -> None:
    if recorded != wanted:
        raise ValueError(f"these weights were trained with gate={recorded!r}, not gate={wanted!r}")


def _renamed(state: Mapping[str, Any]) -> dict[str, Any]:
    return {
        our_name(name): value
        for name, value in state.items()
        if not name.endswith("num_batches_tracked")
    }


def checked(named: Mapping[str, Any], shapes: Shapes) -> Weights:
    """Copy exactly the weights that `shapes` lists, or raise a ValueError that names the fault."""
    for problem, names in (("lack", shapes.keys() - named), ("have", named.keys() - shapes)):
        if names:
            adjective = "" if problem == "lack" else "the unknown "
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            raise ForeignWeightsError(f"the weights {problem} {adjective}{min(names)!r}{more}")
    weights = {}
    for name, shape in shapes.items():
        value = named[name]
        if hasattr(value, "detach"):
            value = value.detach().float().cpu().numpy()
        array = np.array(value, dtype=np.float32, order="C")
        # A 1x1 convolution and a linear layer differ only in axes of length one.
        if array.squeeze().shape != tuple(n for n in shape if n != 1):
            raise ForeignWeightsError(f"weight {name!r} has the shape {array.shape}, not {shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"weight {name!r} is not finite; the training may have diverged")
        weights[name] = array.reshape(shape)
    return weights
