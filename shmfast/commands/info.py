"""Describe this installation, or check and describe a model file."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace

import shmfast
from shmfast import _native
from shmfast.backends import Options
from shmfast.backends.cuda_merge import cuda_merge
from shmfast.engine import Engine
from shmfast.model import TensorRTPlan
from shmfast.model_file import read_model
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
    model = read_model(path)
    network, known = model.network, model.metadata
    rows: dict[str, object] = {"kind": network.architecture.kind}
    rows |= dataclasses.asdict(network.architecture) | {
        "channels": known.channels and ", ".join(known.channels),
        "units": known.units and ", ".join(known.units),
        "rate": known.rate and f"{known.rate:g} Hz",
        "scaling": known.scaling and known.scaling.rule,
    }
    if isinstance(network, Network):
        Engine(model, Options("cpu", "float32", None))
        return rows | {"self-test": "passed"}
    export = network.platform if isinstance(network, TensorRTPlan) else "ONNX"
    return rows | {"export": export, "precision": network.precision}
