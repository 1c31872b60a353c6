"""Everything that an engine is built from, and that a model file holds."""

from dataclasses import dataclass, field

from shmfast.metadata import Metadata
from shmfast.self_test import SelfTest
from shmfast.weights import Network


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    self_test: SelfTest
    metadata: Metadata = field(default_factory=Metadata)
