"""What each subcommand does. A function's docstring is its help."""

from __future__ import annotations

import dataclasses
import os
import time
from argparse import Namespace
from collections.abc import Callable, Sequence

import numpy as np

import shmfast
from shmfast import _native, api, formats, repairing
from shmfast.architecture import whole_number
from shmfast.backends import Options
from shmfast.backends.cuda_merge import cuda_merge
from shmfast.engine import Engine
from shmfast.errors import require
from shmfast.files import check_writable
from shmfast.model import TensorRTPlan
from shmfast.model_file import read_model
from shmfast.training.settings import Settings
from shmfast.weights import Network

Command = Callable[[Namespace], None]


def _check_output(output: str, inputs: Sequence[str]) -> None:
    check_writable(output)
    if os.path.exists(output) and any(os.path.samefile(output, path) for path in inputs):
        raise ValueError(f"{output} is also an input; choose another name for the output")


def repair(args: Namespace) -> None:
    """Fill the lost samples of a recording."""
    if len(args.inputs) > 1:
        raise ValueError("repair takes one recording at a time")
    if args.model is None:
        raise ValueError("repair needs --model FILE, which `shmfast train` makes from a recording")
    formats.writer_for(args.output)
    _check_output(args.output, [*args.inputs, args.model])
    engine = api.load(args.model, args.backend, args.precision, args.threads)
    recording = formats.read(args.inputs[0], args.rate, args.channels)
    start = time.perf_counter()
    fixed = repairing.repair(recording, engine)
    seconds = time.perf_counter() - start
    formats.write(fixed, args.output)

    left = np.isnan(fixed.data).sum()
    filled = np.isnan(recording.data).sum() - left
    speed = f", {len(fixed.data) / fixed.rate / seconds:,.0f} times real time" if fixed.rate else ""
    print(f"filled {filled:,} of {fixed.data.size:,} samples in {seconds:.2f} s{speed}")
    if left:
        print(f"{left:,} samples stay lost: no channel measured anything near them")


def train(args: Namespace) -> None:
    """Train a model on recordings of one structure."""
    settings = Settings(**{f.name: getattr(args, f.name) for f in dataclasses.fields(Settings)})
    _check_output(args.output, args.inputs)
    recordings = [formats.read(path, args.rate, args.channels) for path in args.inputs]
    training = require("shmfast.training.tfgformer", "training", extra="torch")
    import torch

    torch.set_flush_denormal(True)
    if args.threads is not None:
        torch.set_num_threads(whole_number("threads", args.threads, 1, 1024))
    model, scaling, error = training.train(recordings, settings)
    first = recordings[0]
    api.save(model, args.output, first.channels, first.units, first.rate, scaling)
    print(f"validation error {error:.3f} over hidden samples, where filling with the mean scores 1")


def export(args: Namespace) -> None:
    """Write a model as portable ONNX, or as a TensorRT engine."""
    from shmfast.export import export_onnx, export_tensorrt

    _check_output(args.output, [args.model])
    model, for_engine = read_model(args.model), (args.target, args.batch, args.segments)
    if args.format == "tensorrt":
        platform = export_tensorrt(model, args.output, args.precision, *for_engine)
        print(f"wrote {args.output}, for {platform}")
    elif for_engine != (None, None, None):
        raise ValueError("--target, --batch and --segments are for TensorRT; ONNX takes any size")
    else:
        export_onnx(model, args.output, args.precision)
        print(f"wrote {args.output}")


def bench(args: Namespace) -> None:
    """Time a model on this machine."""
    from shmfast.measuring import report

    report(args.model, whole_number("batch", args.batch, 1, 65536), args.threads, args.profile)


def info(args: Namespace) -> None:
    """Describe this installation, or check and describe a model file."""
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
