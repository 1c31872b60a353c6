"""compile, save and load."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from shmfast.base.arrays import is_module
from shmfast.base.errors import unsupported
from shmfast.base.files import PathLike
from shmfast.engines.backends import Options, precision_of
from shmfast.engines.engine import Engine
from shmfast.models.linear import LinearModel
from shmfast.models.metadata import Rule, Scaling
from shmfast.models.model import Model
from shmfast.models.model_file import read_any_model, read_model, write_model
from shmfast.models.provenance import seen
from shmfast.recordings.recording import Recording, as_recordings

if TYPE_CHECKING:
    from torch import nn


def compile(
    model: nn.Module, backend: str = "auto", precision: str = "float32", threads: int | None = None
) -> Engine:
    """Make an engine that takes the same arguments as `model` and gives its result in eval mode.

    The engine is a snapshot: later changes to the module do not reach it. It is checked against
    the module's own forward on a probe input, and the module is left as it was.

    `backend="auto"` follows the module's device. `threads` defaults to one for each CPU that this
    process may use.
    """
    if not is_module(model):
        raise unsupported(model)
    from shmfast.engines.snapshot import take_snapshot

    snapshot = take_snapshot(model)
    gpu = str(snapshot.device) if snapshot.device.type == "cuda" else None
    if backend == "auto":
        backend = "triton" if gpu else "cpu"
    return Engine(
        snapshot.model, Options(backend, precision, threads, gpu), snapshot.zeros_are_lost
    )


def save(
    model: nn.Module | Engine | LinearModel,
    path: PathLike,
    channels: Iterable[str] | None = None,
    units: Iterable[str] | None = None,
    rate: float | None = None,
    scaling: Scaling | Rule | None = None,
    trained_on: Recording | Iterable[Recording] | None = None,
) -> None:
    """Write a module, an engine or a linear model as a model file that opens without PyTorch.

    `channels`, `units` and `rate` describe the training data, so that `repair` can match a
    recording to it. `scaling` says how a network's data was scaled ("none" for raw units), and
    `repair` refuses a network without it. `trained_on` is the rows that training used, which
    `evaluate` then leaves out. An engine or a linear model keeps those that are not given.
    """
    stored = (model if isinstance(model, Engine | LinearModel) else compile(model, "cpu")).stored
    spans = None if trained_on is None else map(seen, as_recordings(trained_on, "save"))
    metadata = stored.metadata.updated(stored.sensors, channels, units, rate, scaling, spans)
    write_model(replace(stored, metadata=metadata), path)


def load(
    path: PathLike, backend: str = "auto", precision: str | None = None, threads: int | None = None
) -> Engine | LinearModel:
    """Open a model file, as an engine or a linear model, and run the file's self-test.

    `backend="auto"` is the CPU, and the precision defaults to float32. `backend="tensorrt"` also
    takes an exported engine or ONNX file, which has its own precision.
    """
    model = read_any_model(path)
    if isinstance(model, Model):
        return _engine(model, backend, precision, threads)
    if backend not in ("auto", "cpu") or precision not in (None, "float32"):
        raise ValueError("a linear model runs on the CPU, and takes no other backend or precision")
    return model


def load_network(
    path: PathLike, backend: str = "auto", precision: str | None = None, threads: int | None = None
) -> Engine:
    """`load`, for callers that a linear model cannot serve."""
    return _engine(read_model(path), backend, precision, threads)


def _engine(model: Model, backend: str, precision: str | None, threads: int | None) -> Engine:
    if backend != "tensorrt":
        model.trainable()  # an export is refused for what it is, before its precision is
    return Engine(
        model,
        Options("cpu" if backend == "auto" else backend, precision_of(model, precision), threads),
    )
