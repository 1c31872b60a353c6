"""The back ends. Each turns a network into a `Runner`, or says why it cannot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from shmfast.architecture import whole_number
from shmfast.arrays import AnyArray
from shmfast.backends.cpu import CpuRunner
from shmfast.errors import BackendUnavailableError, require
from shmfast.self_test import TOLERANCES
from shmfast.weights import Network

BACKENDS = ("cpu", "triton", "tensorrt")


class Runner(Protocol):
    """Runs one network on float32 input whose shape has been checked."""

    def __call__(self, x: AnyArray, mask: AnyArray | None) -> AnyArray: ...

    def describe(self) -> str:
        """What it runs on, in a few words."""


@dataclass(frozen=True)
class Options:
    backend: str
    precision: str
    threads: int | None
    device: str | None = None  # a GPU, such as "cuda:1"; by default the current one

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise ValueError(f"backend must be 'auto' or one of {BACKENDS}, not {self.backend!r}")
        if self.precision not in tuple(TOLERANCES):
            raise ValueError(
                f"precision must be one of {tuple(TOLERANCES)}, not {self.precision!r}"
            )
        if self.threads is not None:
            whole_number("threads", self.threads, 1, 1024)


def make_runner(network: Network, options: Options) -> Runner:
    if options.backend == "cpu":
        return CpuRunner(network, options.precision, options.threads)
    if options.backend == "triton":
        module = require("shmfast.backends.triton", "the triton back end", extra="triton")
        return module.TritonRunner(network, options.precision, options.device)
    raise BackendUnavailableError(
        f"this version of shmfast has no {options.backend} back end; pass backend='cpu'"
    )
