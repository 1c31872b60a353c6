"""Everything that an engine is built from, and that a model file or an export holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.models.metadata import Metadata
from shmfast.models.self_test import SelfTest
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture
from shmfast.networks.weights import Network, checked

Tensors = dict[str, npt.NDArray[Any]]

_TENSORRT = "tensorrt"


@dataclass(frozen=True, eq=False)
class OnnxGraph:
    architecture: Architecture
    precision: str
    data: bytes = field(repr=False)


class Platform(NamedTuple):
    """A TensorRT engine runs only where all three are those that built it."""

    library: str
    version: str
    gpu: str

    def __str__(self) -> str:
        return f"{self.library} {self.version} on {self.gpu}"


class Limits(NamedTuple):
    """The largest input of one TensorRT call."""

    batch: int
    segments: int  # of HAT


@dataclass(frozen=True, eq=False)
class TensorRTPlan:
    architecture: Architecture
    precision: str
    data: bytes = field(repr=False)
    platform: Platform
    limits: Limits


@dataclass(frozen=True, eq=False)
class Model:
    network: Network | OnnxGraph | TensorRTPlan
    self_test: SelfTest
    metadata: Metadata = field(default_factory=Metadata)

    def trainable(self) -> Network:
        if not isinstance(self.network, Network):
            raise ValueError(
                "this is an export, which only backend='tensorrt' runs; "
                "for anything else, use the model file that it came from"
            )
        return self.network

    @property
    def kind(self) -> str:
        return self.network.architecture.kind

    @property
    def format_version(self) -> int:
        return max(self.network.architecture.format_version, self.metadata.format_version)

    @property
    def sensors(self) -> int | None:
        return getattr(self.network.architecture, "sensors", None)

    def description(self) -> dict[str, Any]:
        """All but the arrays, for JSON."""
        network = self.network
        description = {"kind": self.kind, "architecture": network.architecture.description()}
        if isinstance(network, TensorRTPlan):
            description[_TENSORRT] = {
                "precision": network.precision,
                "platform": network.platform._asdict(),
                "limits": network.limits._asdict(),
            }
        return description | self.metadata.description()

    def tensors(self) -> Tensors:
        if isinstance(self.network, TensorRTPlan):
            return {_TENSORRT: np.frombuffer(self.network.data, np.uint8)}
        return dict(self.trainable().weights)

    @classmethod
    def from_stored(cls, description: dict[str, Any], tensors: Tensors, test: SelfTest) -> Model:
        architecture, metadata = described(description)
        if not (built := description.get(_TENSORRT)):
            weights = checked(tensors, architecture.shapes())
            return cls(Network(architecture, weights), test, metadata)
        platform, limits = Platform(**built["platform"]), Limits(**built["limits"])
        data = tensors[_TENSORRT].tobytes()
        plan = TensorRTPlan(architecture, built["precision"], data, platform, limits)
        return cls(plan, test, metadata)


def described(description: dict[str, Any]) -> tuple[Architecture, Metadata]:
    """The inverse of `Model.description`."""
    kind = {"tfgformer": TFGFormerArchitecture, "hat": HATArchitecture}[description["kind"]]
    architecture = kind(**description["architecture"])
    return architecture, Metadata.described(description, getattr(architecture, "sensors", None))
