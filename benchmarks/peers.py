"""Each runtime, set up as a skilled user would. A peer offers variants, and its fastest counts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy.typing as npt

from shmfast.engines.api import load_network
from shmfast.models.model_file import read_model
from shmfast.networks.architecture import TFGFormerArchitecture

# The peers' packages report their use to their makers, unless these are set before they load.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")

Call = Callable[[], npt.NDArray[Any]]
Variants = Iterator[tuple[str, Call]]


@dataclass(frozen=True)
class Job:
    model: Path
    onnx: Path  # with its DFTs as matmuls: the runtimes' own DFT operators are far slower
    inputs: dict[str, npt.NDArray[Any]]
    threads: int
    runtime: str = "shmfast"
    tensors: bool = False  # whether shmfast is given tensors in place of arrays
    precision: str = "float32"  # ONNX Runtime has no bfloat16 on a CPU, and stays in float32


def shmfast_engine(job: Job) -> Variants:
    engine = load_network(job.model, precision=job.precision, threads=job.threads)
    inputs: list[Any] = list(job.inputs.values())
    if job.tensors:
        import torch

        inputs = [torch.from_numpy(array) for array in inputs]
    yield engine.runner.describe().split(",")[0], lambda: engine(*inputs)


def _torch_modules(job: Job) -> dict[str, Any]:
    import torch

    from shmfast.networks.onnx.portable import portable
    from shmfast.networks.reference import reference

    torch.set_num_threads(job.threads)
    torch.set_flush_denormal(True)
    network = read_model(job.model).trainable()
    if not isinstance(network.architecture, TFGFormerArchitecture):
        return {"fused attention": reference(network)}
    last: Any = {"memory_format": torch.channels_last}
    return {
        "FFT": reference(network),
        "FFT, channels last": reference(network).to(**last),
        "matmul DFT, channels last": portable(network, tiled=False).to(**last),
        "matmul DFT, tiled attention": portable(network).to(**last),
    }


def _torch_call(module: Any, job: Job) -> Call:
    import torch

    tensors = [torch.from_numpy(array) for array in job.inputs.values()]
    narrow = torch.autocast("cpu", torch.bfloat16, enabled=job.precision == "bfloat16")
    return torch.no_grad()(narrow(lambda: module(*tensors).float().numpy()))


def pytorch_eager(job: Job) -> Variants:
    for name, module in _torch_modules(job).items():
        yield name, _torch_call(module, job)


def torch_compile(job: Job) -> Variants:
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    import torch

    torch.compiler.reset()  # after a few networks of one class, it would stop compiling them
    for name, module in _torch_modules(job).items():
        # The compiler chooses layouts itself, and fuses the attention's slices.
        if name not in ("FFT", "matmul DFT, tiled attention"):
            yield f"{name}, frozen", _torch_call(torch.compile(module, dynamic=False), job)


def onnx_runtime(job: Job) -> Variants:
    import onnxruntime

    levels = onnxruntime.GraphOptimizationLevel
    for name, level in (("all", levels.ORT_ENABLE_ALL), ("extended", levels.ORT_ENABLE_EXTENDED)):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.graph_optimization_level = job.threads, level
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls only
        for axis, size in zip(("batch", "samples"), job.inputs["x"].shape, strict=False):
            options.add_free_dimension_override_by_name(axis, size)
        session = onnxruntime.InferenceSession(job.onnx, options, ["CPUExecutionProvider"])
        yield f"{name} optimisations", lambda session=session: session.run(None, job.inputs)[0]  # type: ignore[misc]


def openvino_model(job: Job) -> Any:
    import openvino

    model = openvino.Core().read_model(job.onnx)
    model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    return model


def openvino(job: Job) -> Variants:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32" if job.precision == "float32" else "bf16",
        "INFERENCE_NUM_THREADS": job.threads,
    }
    compiled = openvino.Core().compile_model(openvino_model(job), "CPU", settings)
    request = compiled.create_infer_request()
    yield "static shapes", lambda: request.infer(job.inputs, share_inputs=True)[0]


# The runtime's name, how to run it, and the distribution whose version is reported.
RUNTIMES: dict[str, tuple[Callable[[Job], Variants], str]] = {
    "shmfast": (shmfast_engine, "shmfast"),
    "eager": (pytorch_eager, "torch"),
    "torch.compile": (torch_compile, "torch"),
    "onnxruntime": (onnx_runtime, "onnxruntime"),
    "openvino": (openvino, "openvino"),
}
