"""The linear method as a model that repairs, and what a model file holds of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from shmfast.base.errors import SelfCheckError
from shmfast.models.linear.parameters import Parameters
from shmfast.models.metadata import Metadata, Seen
from shmfast.models.model import Tensors
from shmfast.models.repair_model import Filler
from shmfast.models.self_test import TOLERANCES, SelfTest, Singles

_TENSORS = ("whitening", "offsets", "scales", "repeats")
_SIZES = ("sensors", "order", "spacing", "longest_gap")


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Parameters):
    """A fitted vector autoregression, for `repair`, `Stream` and `evaluate`."""

    kind: ClassVar[str] = "linear"

    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metadata.scaling is not None:
            raise ValueError("a linear model scales its own input, and takes no scaling")

    @property
    def channels(self) -> tuple[str, ...] | None:
        return self.metadata.channels

    @property
    def units(self) -> tuple[str, ...] | None:
        return self.metadata.units

    @property
    def rate(self) -> float | None:
        return self.metadata.rate

    @property
    def trained_on(self) -> tuple[Seen, ...] | None:
        return self.metadata.trained_on

    def filler(self, longest_gap: float | None = None) -> Filler:
        from shmfast.models.linear.filler import LinearFiller  # SciPy is slow to import

        return LinearFiller(self, self.longest_gap if longest_gap is None else longest_gap)

    @property
    def stored(self) -> LinearModel:
        return self

    @property
    def format_version(self) -> int:
        return max(2, self.metadata.format_version)

    def description(self) -> dict[str, Any]:
        """All but the arrays, for JSON."""
        sizes = {name: getattr(self, name) for name in _SIZES}
        return {"kind": self.kind, "architecture": sizes} | self.metadata.description()

    def tensors(self) -> Tensors:
        return {name: part for name in _TENSORS if (part := getattr(self, name)) is not None}

    @classmethod
    def from_stored(
        cls, description: dict[str, Any], tensors: Tensors, test: SelfTest
    ) -> LinearModel:
        sizes = description["architecture"]
        model = cls(
            **{name: tensors[name] for name in _TENSORS if name in tensors},
            spacing=sizes["spacing"],
            longest_gap=sizes["longest_gap"],
            metadata=Metadata.described(description, len(tensors["offsets"])),
        )
        model.check(test)
        return model

    @property
    def self_test(self) -> SelfTest:
        return SelfTest.of(self._probe_shape(), self._fill_probe, fills=True)

    def check(self, self_test: SelfTest) -> None:
        error = self_test.relative_error(self._probe_shape(), self._fill_probe)
        if not error <= TOLERANCES["float32"]:
            raise SelfCheckError(
                f"on a probe input the linear model differs from its stored answer by {error:.1e}"
            )

    def _probe_shape(self) -> tuple[int, int]:
        return 2 * self.order + 8, int(np.count_nonzero(self.scales))

    def _fill_probe(self, x: Singles) -> Singles:
        return self.solver.fill(x.astype(np.float64)).astype(np.float32) if x.size else x

    def __repr__(self) -> str:
        return f"<shmfast.LinearModel: {self.sensors} channels, order {self.order}>"
