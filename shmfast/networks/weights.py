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
    PARTS,
    Architecture,
    Gate,
    HATArchitecture,
    Shapes,
    TFGFormerArchitecture,
    class_names,
)
from shmfast.networks.names import OURS, Naming, naming_of, our_name, their_name
from shmfast.networks.recorded_options import check_options, pop_options

Weights = dict[str, npt.NDArray[np.float32]]


class ForeignWeightsError(ValueError):
    """The names or shapes are those of some other network."""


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
        fft_window: tuple[int, int] | int | None = None,
        **options: Any,
    ) -> Network:
        """Snapshot TFGFormer's tensors or arrays.

        An option that is not given is what the state records, or else what its names show.
        Weights of a part left out are ignored.
        """
        named, naming = _renamed(state)
        recorded = pop_options(named)
        options |= {"gate": gate, "fft_window": fft_window}
        given = {name: value for name, value in options.items() if value is not None}
        architecture = TFGFormerArchitecture(sensors, samples, **_shown(named) | recorded | given)
        check_options(recorded, architecture)
        unused = tuple(f".{part}." for part in architecture.without)
        named = {name: w for name, w in named.items() if not any(part in name for part in unused)}
        return cls(architecture, checked(named, architecture.shapes(), naming))

    @classmethod
    def hat(cls, state: Mapping[str, Any], classes: int | Iterable[str] | None = None) -> Network:
        """Snapshot HAT's tensors or arrays."""
        named, naming = _renamed(state)
        recorded, count = pop_options(named), len(named.get("classifier.bias", FAULTS))
        if len(recorded.get("classes", ())) != count:  # the classifier was replaced
            recorded = {}
        if classes is None or (isinstance(classes, int) and classes == count):
            classes = recorded.get("classes", count)
        architecture = HATArchitecture(class_names(classes))
        check_options(recorded, architecture)
        return cls(architecture, checked(named, architecture.shapes(), naming))


def _renamed(state: Mapping[str, Any]) -> tuple[dict[str, Any], Naming]:
    naming = naming_of(state)
    kept = [name for name in state if not name.endswith("num_batches_tracked")]
    return {our_name(name, naming): state[name] for name in kept}, naming


def _shown(names: Iterable[str]) -> dict[str, Any]:
    """The options that TFGFormer's weight names show."""
    text = "\n".join(names)

    def count(prefix: str) -> int:
        return len(set(re.findall(rf"{prefix}\.(\d+)\.", text, re.MULTILINE)))

    return {
        "blocks": count("^blocks") or 1,
        "layers": count(r"transformer\.layers") or TFGFormerArchitecture.layers,
        "without": [part for part in PARTS if f".{part}." not in text],
    }


def checked(named: Mapping[str, Any], shapes: Shapes, naming: Naming = OURS) -> Weights:
    """Copy exactly the weights that `shapes` lists, or raise a ValueError that names the fault."""
    lacking, unknown = shapes.keys() - named, named.keys() - shapes
    if problems := [
        f"{problem} {their_name(min(names), naming)!r}"
        + f" and {len(names) - 1} more" * (len(names) > 1)
        for problem, names in (("lack", lacking), ("have the unknown", unknown))
        if names
    ]:
        raise ForeignWeightsError(f"the weights {', and '.join(problems)}")
    weights = {}
    for name, shape in shapes.items():
        value = named[name]
        if hasattr(value, "detach"):
            value = value.detach().float().cpu().numpy()
        array = np.array(value, dtype=np.float32, order="C")
        # A 1x1 convolution and a linear layer differ only in axes of length one.
        if array.squeeze().shape != tuple(n for n in shape if n != 1):
            raise ForeignWeightsError(
                f"weight {their_name(name, naming)!r} has the shape {array.shape}, not {shape}"
            )
        if not np.isfinite(array).all():
            raise ValueError(
                f"weight {their_name(name, naming)!r} is not finite; the training may have diverged"
            )
        weights[name] = array.reshape(shape)
    return weights
