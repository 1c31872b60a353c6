"""The linear method as a model that repairs, and what a model file holds of it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from shmfast.base.arguments import whole_number
from shmfast.base.errors import SelfCheckError
from shmfast.models.linear.filler import filler_of
from shmfast.models.linear.implied_spectra import implied_spectra
from shmfast.models.linear.parameters import LARGEST_FACTOR, Level, Parameters, longest_blackout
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

    # For modes far below the rate: how many rows make a mean, and the levels that fill those.
    factor: int = 1
    coarser: tuple[Level, ...] = ()
    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metadata.scaling is not None:
            raise ValueError("a linear model scales its own input, and takes no scaling")
        for n, (parameters, factor) in enumerate(self.levels, 1):
            whole_number("a level's channels", parameters.sensors, self.sensors, self.sensors)
            is_last = n == len(self.levels)
            whole_number("a level's factor", factor, 2 - is_last, 1 if is_last else LARGEST_FACTOR)

    @property
    def levels(self) -> list[Level]:
        return [Level(self, self.factor), *self.coarser]

    @property
    def longest_blackout(self) -> int:
        """In rows, the longest that is filled by default."""
        return longest_blackout(self.levels)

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
        return filler_of(self.levels, self.longest_blackout if longest_gap is None else longest_gap)

    @property
    def stored(self) -> LinearModel:
        return self

    @property
    def format_version(self) -> int:
        return max(3 if self.coarser else 2, self.metadata.format_version)

    def description(self) -> dict[str, Any]:
        """All but the arrays, for JSON."""
        sizes = _sizes(self)
        if self.coarser:
            sizes["factor"] = self.factor
            sizes["coarser"] = [_sizes(part) | {"factor": factor} for part, factor in self.coarser]
        return {"kind": self.kind, "architecture": sizes} | self.metadata.description()

    def tensors(self) -> Tensors:
        parts = {"": self} | {f"coarser.{n}.": part for n, (part, _) in enumerate(self.coarser)}
        return {
            prefix + name: tensor
            for prefix, part in parts.items()
            for name in _TENSORS
            if (tensor := getattr(part, name)) is not None
        }

    @classmethod
    def from_stored(
        cls, description: dict[str, Any], tensors: Tensors, test: SelfTest
    ) -> LinearModel:
        def fields(sizes: dict[str, Any], prefix: str = "") -> dict[str, Any]:
            arrays = {name: tensors[prefix + name] for name in _TENSORS if prefix + name in tensors}
            return arrays | {name: sizes[name] for name in ("spacing", "longest_gap")}

        sizes = description["architecture"]
        model = cls(
            **fields(sizes),
            factor=sizes.get("factor", 1),
            coarser=tuple(
                Level(Parameters(**fields(part, f"coarser.{n}.")), part["factor"])
                for n, part in enumerate(sizes.get("coarser", ()))
            ),
            metadata=Metadata.described(description, len(tensors["offsets"])),
        )
        model.check(test)
        spectra = model.metadata.spectra or implied_spectra(model, model.metadata)
        vars(model)["metadata"] = replace(model.metadata, spectra=spectra)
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


def _sizes(parameters: Parameters) -> dict[str, Any]:
    return {name: getattr(parameters, name) for name in _SIZES}
