"""Each GPU runtime as a call on tensors that are already on the device."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

import shmfast
from shmfast.networks.onnx.portable import portable
from shmfast.networks.reference import reference
from shmfast.networks.weights import Network

Call = Callable[[], Tensor]
Prepare = Callable[[Network, str, list[Tensor]], dict[str, Call]]


def _engine(backend: str) -> Prepare:
    def prepare(network: Network, precision: str, inputs: list[Tensor]) -> dict[str, Call]:
        engine = shmfast.compile(reference(network).to(inputs[0].device), backend, precision)
        return {backend: lambda: engine(*inputs)}

    return prepare


def _careful(network: Network, precision: str, device: torch.device, tiled: bool) -> nn.Module:
    """DFTs as matmuls and channels last, with TF32 off as it is in shmfast's float32."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    module = portable(network, getattr(torch, precision), tiled)
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _graphed(call: Call) -> Call:
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            call()
    with torch.cuda.graph(graph, stream=side):
        output = call()

    def replay(call: Call = call) -> Tensor:  # the graph reads the weights that `call` keeps alive
        graph.replay()
        return output.clone()

    return replay


def eager(network: Network, precision: str, inputs: list[Tensor]) -> dict[str, Call]:
    device = inputs[0].device
    careful = _careful(network, precision, device, tiled=True)
    calls: dict[str, Call] = {"matmul DFT": lambda: careful(*inputs)}
    if precision == "float32":  # cuFFT has no float16 transform of these sizes
        plain = reference(network).to(device).requires_grad_(False)
        calls["reference"] = lambda: plain(*inputs)
    if device.type == "cuda":
        calls |= {f"{name}, CUDA graph": _graphed(call) for name, call in calls.items()}
    return calls


def torch_compile(network: Network, precision: str, inputs: list[Tensor]) -> dict[str, Call]:
    options: dict[str, str | int | bool] = {"freezing": True, "triton.cudagraphs": True}
    module = _careful(network, precision, inputs[0].device, tiled=False)  # it fuses the slices
    compiled = torch.compile(module, dynamic=False, options=options)  # type: ignore[arg-type]
    return {"frozen, CUDA graph": torch.no_grad()(lambda: compiled(*inputs).clone())}


RUNTIMES: dict[str, Prepare] = {
    "shmfast": _engine("triton"),
    "eager": eager,
    "torch.compile": torch_compile,
    "tensorrt": _engine("tensorrt"),
}
