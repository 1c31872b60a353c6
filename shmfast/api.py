"""compile, save and load."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from shmfast.backends import Options, precision_of
from shmfast.engine import Engine
from shmfast.errors import unsupported
from shmfast.files import PathLike
from shmfast.metadata import Metadata, Rule, Scaling
from shmfast.model_file import read_model, write_model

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
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise unsupported(model)
    from shmfast.snapshot import take_snapshot

    snapshot = take_snapshot(model)
    gpu = str(snapshot.device) if snapshot.device.type == "cuda" else None
    if backend == "auto":
        backend = "triton" if gpu else "cpu"
    return Engine(
        snapshot.model, Options(backend, precision, threads, gpu), snapshot.zeros_are_lost
    )


def save(
    model: nn.Module | Engine,
    path: PathLike,
    channels: Iterable[str] | None = None,
    units: Iterable[str] | None = None,
    rate: float | None = None,
    scaling: Scaling | Rule | None = None,
) -> None:
    """Write a module, or an engine's network, as a model file that opens without PyTorch.

    `channels`, `units` and `rate` describe the training data, so that `repair` can match a
    recording to it. `scaling` says how that data was scaled ("none" for raw units), and `repair`
    refuses a model without it. An engine keeps those that are not given.
    """
    engine = model if isinstance(model, Engine) else compile(model, backend="cpu")
    metadata = Metadata.checked(
        getattr(engine.architecture, "sensors", None),
        engine.channels if channels is None else channels,
        engine.units if units is None else units,
        engine.rate if rate is None else rate,
        engine.scaling if scaling is None else scaling,
    )
    write_model(replace(engine._model, metadata=metadata), path)


def load(
    path: PathLike, backend: str = "auto", precision: str | None = None, threads: int | None = None
) -> Engine:
    """Make an engine from a model file, and run the file's self-test on it.

    `backend="auto"` is the CPU, and the precision defaults to float32. `backend="tensorrt"` also
    takes an exported engine or ONNX file, which has its own precision.
    """
    model = read_model(path)
    if backend != "tensorrt":
        model.trainable()  # an export is refused for what it is, before its precision is
    return Engine(
        model,
        Options("cpu" if backend == "auto" else backend, precision_of(model, precision), threads),
    )
