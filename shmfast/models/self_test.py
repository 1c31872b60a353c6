"""A probe input and a sample of the right answer, which every engine must reproduce."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from shmfast.base.errors import SelfCheckError
from shmfast.networks.architecture import SEGMENT, Architecture, TFGFormerArchitecture
from shmfast.networks.weights import Network

Singles = npt.NDArray[np.float32]
Forward = Callable[[Singles], Singles]
Shape = tuple[int, ...]

# The 16-bit precisions get five times their largest error on the conformance cases and on trained
# weights, and int8 three times. Only float32 can tell one network from another, so it is checked
# first at any precision.
TOLERANCES = {"float32": 2e-4, "bfloat16": 5e-2, "float16": 8e-3, "int8": 8e-2}

PROBE_SEGMENTS = 3

# A prime, so that no two sensors or segments see the same samples.
_PATTERN_LENGTH = 1021
_KEPT_OUTPUTS = 512


@dataclass(frozen=True, eq=False)
class SelfTest:
    pattern: Singles  # repeated to fill the input; NaN is a lost sample
    indices: npt.NDArray[np.int32]  # into the flattened output
    expected: Singles

    @classmethod
    def record(cls, network: Network, forward: Forward) -> SelfTest:
        """Take the expected values from `forward`, the network's own."""
        fills = isinstance(network.architecture, TFGFormerArchitecture)
        return cls.of(_probe_shape(network.architecture), forward, fills, _amplitude(network))

    @classmethod
    def of(cls, shape: Shape, forward: Forward, fills: bool, amplitude: float = 1.0) -> SelfTest:
        rng = np.random.default_rng(0)
        pattern = _pattern(rng, fills, amplitude)
        x = np.resize(pattern, shape)
        y = forward(x).ravel()
        computed = np.flatnonzero(np.isnan(x)) if fills else np.arange(len(y))
        if not np.isfinite(y).all():
            raise SelfCheckError("the module's own result on a probe input is not finite")
        indices = np.sort(rng.permutation(computed)[:_KEPT_OUTPUTS]).astype(np.int32)
        return cls(pattern, indices, y[indices])

    def check(self, architecture: Architecture, forward: Forward, precision: str) -> None:
        error = self.relative_error(_probe_shape(architecture), forward)
        if not error <= TOLERANCES[precision]:
            advice = "; use float32 for these weights" * (precision != "float32")
            raise SelfCheckError(
                f"on a probe input the {precision} engine differs from its network by "
                f"{error:.1e}, and {TOLERANCES[precision]:.0e} is allowed{advice}"
            )

    def relative_error(self, shape: Shape, forward: Forward) -> float:
        result = forward(np.resize(self.pattern, shape)).ravel()[self.indices]
        return relative_error(result, self.expected)


def relative_error(result: Singles, expected: Singles) -> float:
    exact = expected.astype(np.float64)
    return float(np.linalg.norm(result - exact)) / max(float(np.linalg.norm(exact)), 1e-30)


def probe(network: Network) -> Singles:
    """The input that `SelfTest.record` gives this network."""
    fills = isinstance(network.architecture, TFGFormerArchitecture)
    pattern = _pattern(np.random.default_rng(0), fills, _amplitude(network))
    return np.resize(pattern, _probe_shape(network.architecture))


def _pattern(rng: np.random.Generator, fills: bool, amplitude: float) -> Singles:
    pattern = rng.standard_normal(_PATTERN_LENGTH).astype(np.float32) * np.float32(amplitude)
    if fills:
        pattern[rng.random(_PATTERN_LENGTH) < 0.3] = np.nan
    return pattern


def _probe_shape(architecture: Architecture) -> Shape:
    if isinstance(architecture, TFGFormerArchitecture):
        return 1, 1, architecture.sensors, architecture.samples
    return 1, PROBE_SEGMENTS * SEGMENT


def _amplitude(network: Network) -> float:
    """At most 1, and less for a network trained on small raw units, which 1 would blow up."""
    if not isinstance(network.architecture, TFGFormerArchitecture):
        return 1.0
    gain = np.square(network.weights["stem.conv.weight"]).sum()
    variance = network.weights["stem.norm.running_var"].sum()
    return float(np.sqrt(variance / gain)) if 0 < variance < gain else 1.0
