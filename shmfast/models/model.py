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
_ZEROS = "zeros_are_lost"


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
    zeros_are_lost: bool = False  # in a call with no mask, as in the authors' module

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
        parts = self.network.architecture, self.metadata
        return 3 if self.zeros_are_lost else max(part.format_version for part in parts)

    @property
    def sensors(self) -> int | None:
        return getattr(self.network.architecture, "sensors", None)

    def description(self) -> dict[str, Any]:
        """All but the arrays, for JSON."""
        network = self.network
        description: dict[str, Any] = {
            "kind": self.kind,
            "architecture": network.architecture.description(),
        }
        if self.zeros_are_lost:
            description[_ZEROS] = True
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
        architecture = described_architecture(description)
        if not (built := description.get(_TENSORRT)):
            weights = checked(tensors, architecture.shapes())
            return cls.described(description, Network(architecture, weights), test)
        platform, limits = Platform(**built["platform"]), Limits(**built["limits"])
        data = tensors[_TENSORRT].tobytes()
        plan = TensorRTPlan(architecture, built["precision"], data, platform, limits)
        return cls.described(description, plan, test)

    @classmethod
    def described(
        cls,
        description: dict[str, Any],
        network: Network | OnnxGraph | TensorRTPlan,
        test: SelfTest,
    ) -> Model:
        """The inverse of `description`."""
        metadata = Metadata.described(description, getattr(network.architecture, "sensors", None))
        return cls(network, test, metadata, bool(description.get(_ZEROS)))


def described_architecture(description: dict[str, Any]) -> Architecture:
    kind = {"tfgformer": TFGFormerArchitecture, "hat": HATArchitecture}[description["kind"]]
    return kind(**description["architecture"])
