"""The entry by which a state dict says which variant it is, since most have the same shapes."""

from __future__ import annotations

import json
from collections.abc import Mapping, MutableMapping
from dataclasses import asdict
from typing import Any

from shmfast.networks.architecture import GATES, Architecture

OPTIONS_ENTRY = "_extra_state"  # PyTorch's name
# Before there were other options, this entry held the gate's index.
_GATE_ENTRY = "gate_layout"
# The same weights may serve another number of sensors or samples.
_SIZES = ("sensors", "samples", "blocks")


def encoded_options(architecture: Architecture) -> list[int]:
    """JSON as numbers, so that a state dict holds only tensors, as safetensors needs."""
    options = {name: value for name, value in asdict(architecture).items() if name not in _SIZES}
    return list(json.dumps(options).encode())


def pop_options(state: MutableMapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Take out the options that a state dict records. Those of other programs record none."""
    if (gate := state.pop(prefix + _GATE_ENTRY, None)) is not None:
        return {"gate": GATES[int(gate)], "dilations": [1, 2, 3], "fft_norm": "backward"}
    if (text := state.pop(prefix + OPTIONS_ENTRY, None)) is not None:
        # Rounded, because an average of checkpoints has passed through floating point.
        return json.loads(bytes(map(round, text.tolist())))
    return {}


def check_options(recorded: Mapping[str, Any], architecture: Architecture) -> None:
    for name, value in recorded.items():
        was, wanted = tuple(value) if isinstance(value, list) else value, vars(architecture)[name]
        if was != wanted:
            raise ValueError(
                f"these weights were trained with {name}={was!r}, not {name}={wanted!r}; to use "
                f"them all the same, delete the state dict's {OPTIONS_ENTRY!r} or {_GATE_ENTRY!r}"
            )
