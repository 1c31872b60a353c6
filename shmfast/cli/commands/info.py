"""Describe this installation, or check and describe a model file."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shmfast.base.version import __version__
from shmfast.engines.backends import check_weights
from shmfast.engines.backends.triton.cuda_merge import cuda_merge
from shmfast.extensions import _native
from shmfast.models.metadata import Metadata
from shmfast.models.model import Model, TensorRTPlan
from shmfast.models.model_file import read_any_model
from shmfast.networks.weights import Network


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="FILE", help="a model file")


def run(args: Namespace) -> None:
    rows: dict[str, object]
    if args.model is None:
        rows = {
            "shmfast": __version__,
            "instruction sets": ", ".join(_native.supported_isas()),
            "CPUs": _native.available_cpus(),
            "GPU merge": "the CUDA kernel" if cuda_merge() else "torch.where (built without nvcc)",
        }
    else:
        rows = _describe(args.model)
    for name, value in rows.items():
        if isinstance(value, tuple):
            value = ", ".join(map(str, value)) or None
        print(f"{name:<18}{'-' if value is None else value}")


def _describe(path: str) -> dict[str, object]:
    model = read_any_model(path)
    rows = {"kind": model.kind, **model.description()["architecture"]} | _known(model.metadata)
    if not isinstance(model, Model):
        rows.pop("coarser", None)
        # Reading it ran the self-test.
        return rows | {"longest_gap": model.longest_blackout, "self-test": "passed"}
    network, scaling = model.network, model.metadata.scaling
    rows |= {"scaling": scaling and scaling.rule}
    if model.zeros_are_lost:
        rows["lost samples"] = "zeros, or NaN"
    if isinstance(network, Network):
        check_weights(model)
        return rows | {"self-test": "passed"}
    export = network.platform if isinstance(network, TensorRTPlan) else "ONNX"
    return rows | {"export": export, "precision": network.precision}


def _known(known: Metadata) -> dict[str, object]:
    samples = sum(part.samples for part in known.trained_on or ())
    return {
        "channels": known.channels,
        "units": known.units,
        "rate": known.rate and f"{known.rate:g} Hz",
        "trained on": f"{samples:,} samples" if samples else None,
    }
