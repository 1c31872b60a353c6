"""Everything that an engine is built from, and that a model file or an export holds."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from shmfast.architecture import Architecture, HATArchitecture, TFGFormerArchitecture
from shmfast.metadata import Metadata, Scaling, Seen
from shmfast.self_test import SelfTest
from shmfast.weights import Network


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

    def description(self) -> dict[str, Any]:
        """The architecture and the metadata, for JSON."""
        architecture = self.network.architecture
        return {"kind": architecture.kind, "architecture": asdict(architecture)} | asdict(
            self.metadata
        )


def described(description: dict[str, Any]) -> tuple[Architecture, Metadata]:
    """The inverse of `Model.description`."""
    kind = {"tfgformer": TFGFormerArchitecture, "hat": HATArchitecture}[description["kind"]]
    architecture = kind(**description["architecture"])
    return architecture, described_metadata(description, getattr(architecture, "sensors", None))


def described_metadata(description: dict[str, Any], sensors: int | None) -> Metadata:
    trained_on = description.get("trained_on")  # older files have none
    return Metadata.checked(
        sensors,
        description["channels"],
        description["units"],
        description["rate"],
        description["scaling"] and Scaling(**description["scaling"]),
        trained_on and [Seen(**part) for part in trained_on],
    )
