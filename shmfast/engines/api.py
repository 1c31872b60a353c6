"""compile, save and load."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from shmfast.base.errors import needs_extra
from shmfast.base.files import PathLike
from shmfast.engines.backends import Options, check_weights, precision_of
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
    model: nn.Module | Engine,
    backend: str = "auto",
    precision: str = "float32",
    threads: int | None = None,
) -> Any:
    """Make a module that takes the same arguments as `model` and gives its result in eval mode.

    A network gives an `Engine`. A module that contains networks gives a copy of itself, with an
    engine in place of each. Either is a snapshot, for inference: later changes to `model` do not
    reach it. Each network is checked against its own forward in float32, and is left as it was.

    `backend="auto"` follows the network's device. `threads` defaults to one for each CPU that this
    process may use. On a CPU, `precision="int8"` is the fastest, and differs by 1 to 3%.
    """
    with needs_extra("torch", "shmfast.compile"):
        from shmfast.engines.modules.compiling import compiled
    return compiled(model, backend, precision, threads)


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
    `evaluate` then leaves out. A model that repairs also learns from them what live channels are
    checked against. Whatever is not given stays as the model has it.
    """
    if isinstance(model, Engine | LinearModel):
        stored = model.stored
    else:
        with needs_extra("torch", "saving a module"):
            from shmfast.engines.modules.snapshot import take_snapshot
        stored = take_snapshot(model)
        check_weights(stored)
    recordings = [] if trained_on is None else as_recordings(trained_on, "save")
    spans = None if trained_on is None else map(seen, recordings)
    metadata = stored.metadata.updated(stored.sensors, channels, units, rate, scaling, spans)
    metadata = metadata.with_spectra_of(recordings, stored.sensors)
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
