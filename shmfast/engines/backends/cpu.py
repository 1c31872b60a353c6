"""The native CPU engine in csrc/."""

from __future__ import annotations

from shmfast.base.arrays import AnyArray, to_numpy
from shmfast.base.errors import BackendUnavailableError
from shmfast.extensions import _native
from shmfast.networks.architecture import PARTS, TFGFormerArchitecture
from shmfast.networks.folding import fold
from shmfast.networks.weights import Network


def has_precision(precision: str) -> bool:
    """Whether the instruction set in use has kernels for one of the CPU's precisions."""
    return not _native.why_unavailable(getattr(_native.Precision, precision))


def _native_precision(precision: str) -> _native.Precision:
    native: _native.Precision = getattr(_native.Precision, precision)
    if reason := _native.why_unavailable(native):
        raise BackendUnavailableError(reason)
    return native


def peak_flops(threads: int | None, precision: str) -> float:
    return _native.measure_peak_flops(threads or 0, _native_precision(precision))


def native_sizes(sizes: TFGFormerArchitecture) -> list[int]:
    """The numbers that the engine takes, and that a native export stores."""
    shape = [sizes.sensors, sizes.samples, sizes.blocks, sizes.gate == "time", *sizes.window]
    return [*shape, *sizes.dilations, sizes.layers, *map(sizes.has, PARTS)]


class CpuRunner:
    def __init__(self, network: Network, threads: int | None, precision: str = "float32") -> None:
        sizes, settings = network.architecture, (threads or 0, _native_precision(precision))
        self.native: _native.TFGFormer | _native.Hat
        if isinstance(sizes, TFGFormerArchitecture):
            self.native = _native.TFGFormer(native_sizes(sizes), fold(network), *settings)
        else:
            self.native = _native.Hat(len(sizes.classes), fold(network), *settings)

    def __call__(self, x: AnyArray, mask: AnyArray | None) -> AnyArray:
        if mask is None:
            return self.native.run(to_numpy(x))
        assert isinstance(self.native, _native.TFGFormer)
        return self.native.run(to_numpy(x), to_numpy(mask))

    def describe(self) -> str:
        threads = self.native.threads
        return f"{self.native.isa}, {threads} thread{'s' * (threads > 1)}"
