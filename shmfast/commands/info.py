"""Describe this installation, or check and describe a model file."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace

import shmfast
from shmfast import _native
from shmfast.backends import Options
from shmfast.backends.cuda_merge import cuda_merge
from shmfast.engine import Engine
from shmfast.linear import LinearModel
from shmfast.metadata import Metadata
from shmfast.model import TensorRTPlan
from shmfast.model_file import linear_sizes, read_any_model
from shmfast.weights import Network


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="FILE", help="a model file")


def run(args: Namespace) -> None:
    rows: dict[str, object]
    if args.model is None:
        rows = {
            "shmfast": shmfast.__version__,
            "instruction sets": ", ".join(_native.supported_isas()),
            "CPUs": _native.available_cpus(),
            "GPU merge": "the CUDA kernel" if cuda_merge() else "torch.where (built without nvcc)",
        }
    else:
        rows = _describe(args.model)
    for name, value in rows.items():
        print(f"{name:<18}{'-' if value is None else value}")


def _describe(path: str) -> dict[str, object]:
    model = read_any_model(path)
    rows: dict[str, object]
    if isinstance(model, LinearModel):
        rows = {"kind": "linear", **linear_sizes(model)}
        return rows | _known(model.metadata) | {"self-test": "passed"}
    network, scaling = model.network, model.metadata.scaling
    rows = {"kind": network.architecture.kind, **dataclasses.asdict(network.architecture)}
    rows |= _known(model.metadata) | {"scaling": scaling and scaling.rule}
    if isinstance(network, Network):
        Engine(model, Options("cpu", "float32", None))
        return rows | {"self-test": "passed"}
    export = network.platform if isinstance(network, TensorRTPlan) else "ONNX"
    return rows | {"export": export, "precision": network.precision}


def _known(known: Metadata) -> dict[str, object]:
    samples = sum(part.samples for part in known.trained_on or ())
    return {
        "channels": known.channels and ", ".join(known.channels),
        "units": known.units and ", ".join(known.units),
        "rate": known.rate and f"{known.rate:g} Hz",
        "trained on": f"{samples:,} samples" if samples else None,
    }
