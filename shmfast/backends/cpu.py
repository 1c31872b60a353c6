"""The native CPU engine in csrc/."""

from __future__ import annotations

from shmfast import _native
from shmfast.architecture import TFGFormerArchitecture
from shmfast.arrays import AnyArray, to_numpy
from shmfast.folding import fold
from shmfast.weights import Network


class CpuRunner:
    def __init__(self, network: Network, threads: int | None) -> None:
        sizes = network.architecture
        self.native: _native.TFGFormer | _native.Hat
        if isinstance(sizes, TFGFormerArchitecture):
            self.native = _native.TFGFormer(
                fold(network),
                sizes.sensors,
                sizes.samples,
                sizes.blocks,
                sizes.gate == "time",
                sizes.window,
                threads or 0,
            )
        else:
            self.native = _native.Hat(fold(network), threads or 0)

    def __call__(self, x: AnyArray, mask: AnyArray | None) -> AnyArray:
        if mask is None:
            return self.native.run(to_numpy(x))
        assert isinstance(self.native, _native.TFGFormer)
        return self.native.run(to_numpy(x), to_numpy(mask))

    def describe(self) -> str:
        threads = self.native.threads
        return f"{self.native.isa}, {threads} thread{'s' * (threads > 1)}"
