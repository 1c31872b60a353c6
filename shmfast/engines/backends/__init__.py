"""The back ends. Each turns a model into a `Runner`, or says why it cannot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from shmfast.base.arguments import whole_number
from shmfast.base.arrays import AnyArray, to_numpy
from shmfast.base.errors import BackendUnavailableError, needs_extra
from shmfast.engines.backends.cpu import CpuRunner
from shmfast.models.model import Model
from shmfast.models.self_test import TOLERANCES
from shmfast.networks.weights import Network

PRECISIONS = {
    "cpu": ("float32", "bfloat16", "int8"),
    "triton": ("float32", "float16"),
    "tensorrt": ("float32", "float16"),
}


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
        if self.backend not in tuple(PRECISIONS):
            raise ValueError(
                f"backend must be 'auto' or one of {tuple(PRECISIONS)}, not {self.backend!r}"
            )
        if self.precision not in tuple(TOLERANCES):
            raise ValueError(
                f"precision must be one of {tuple(TOLERANCES)}, not {self.precision!r}"
            )
        if self.precision not in PRECISIONS[self.backend]:
            offered = " or ".join(PRECISIONS[self.backend])
            raise BackendUnavailableError(
                f"the {self.backend} back end runs {offered}, not {self.precision}"
            )
        if self.threads is not None:
            whole_number("threads", self.threads, 1, 1024)


def precision_of(model: Model, wanted: str | None) -> str:
    """An export has its own precision. Weights run in float32 unless another is wanted."""
    if isinstance(model.network, Network):
        return wanted or "float32"
    if wanted not in (None, model.network.precision):
        raise ValueError(f"this export is {model.network.precision}, not {wanted}; export it again")
    return model.network.precision


def check_weights(model: Model) -> None:
    """Run the self-test in float32 on the CPU, if the model has weights and is not an export."""
    if isinstance(model.network, Network):
        _check(model, CpuRunner(model.network, None), "float32")


def checked_runner(model: Model, options: Options) -> Runner:
    """A runner that has passed the model's self-test."""
    if options.precision != "float32":
        check_weights(model)
    runner = _make_runner(model, options)
    _check(model, runner, options.precision)
    return runner


def _check(model: Model, runner: Runner, precision: str) -> None:
    architecture = model.network.architecture
    model.self_test.check(architecture, lambda x: to_numpy(runner(x, None)), precision)


def _make_runner(model: Model, options: Options) -> Runner:
    if options.backend == "cpu":
        return CpuRunner(model.trainable(), options.threads, options.precision)
    if options.backend == "triton":
        with needs_extra("triton", "the triton back end"):
            from shmfast.engines.backends.triton.runner import TritonRunner
        return TritonRunner(model.trainable(), options.precision, options.device)
    from shmfast.engines.backends.tensorrt.runner import TensorRTRunner

    return TensorRTRunner(model, options.precision, options.device)
