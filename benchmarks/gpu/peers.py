"""What is timed on a GPU, and each runtime as a call on tensors that are already there."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from shmfast.kernels.graphs import undisturbed
from torch import Tensor, nn

import shmfast
from shmfast import kernels
from shmfast.jobs.bench import Workload, random_network
from shmfast.networks.architecture import HATArchitecture, TFGFormerArchitecture
from shmfast.networks.onnx.portable import portable
from shmfast.networks.reference import reference
from shmfast.networks.weights import Network

Call = Callable[[], Tensor]
Calls = dict[str, Call]  # by the name of the variant


def _spectral_gate_reference(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    """cuFFT has no float16 transform of these sizes."""
    return kernels.spectral_gate_reference(x.to(w1.real.dtype), w1, w2).to(x.dtype)


NETWORKS = ("TFGFormer", "HAT")
# Ours, and the plain PyTorch that defines it.
OPS: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "dilated_attention": (kernels.dilated_attention, kernels.dilated_attention_reference),
    "spectral_gate": (kernels.spectral_gate, _spectral_gate_reference),
}


class Job(NamedTuple):
    subject: str  # a network or an op, at the size that it has in the articles
    precision: str
    batch: int
    tiny: bool = False

    def network(self) -> Network:
        small = (2, 64, 1) if self.tiny else ()
        sizes = HATArchitecture() if self.subject == "HAT" else TFGFormerArchitecture(*small)
        return random_network(sizes)

    def inputs(self) -> list[Tensor]:
        """Every item of the batch is the same, so one exact result checks them all."""
        rows, samples = (2, 64) if self.tiny else (20, 1024)
        noise = partial(torch.randn, generator=torch.Generator().manual_seed(0))
        if self.subject in NETWORKS:
            workload = Workload.of(self.network().architecture, 1, *[1] * self.tiny)
            return [torch.cat([torch.from_numpy(a)] * self.batch) for a in workload.inputs]

        def batch(*shape: int) -> Tensor:
            return torch.cat([noise(1, *shape).half()] * self.batch).to(
                getattr(torch, self.precision)
            )

        if self.subject == "dilated_attention":
            return [batch(rows // 2, samples // 4, 3, 32) for _ in range(3)]
        return [batch(rows, samples, 32).movedim(3, 1), *0.1 * noise(2, 32, 32, dtype=torch.cfloat)]

    def exact(self) -> Tensor:
        """For one item, in float64."""
        inputs = self._replace(batch=1).inputs()
        wide = [
            t if t.dtype == torch.bool else t.to(torch.promote_types(t.dtype, torch.double))
            for t in inputs
        ]
        define = OPS[self.subject][1] if self.subject in OPS else reference(self.network()).double()
        with torch.no_grad():
            return define(*wide)


def _with_graphs(calls: Calls, inputs: list[Tensor]) -> Calls:
    graphs = {f"{k}, CUDA graph": _graphed(call) for k, call in calls.items() if inputs[0].is_cuda}
    return calls | graphs


def _graphed(call: Call) -> Call:
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            call()
    with undisturbed(), torch.cuda.graph(graph, stream=side):
        output = call()

    def replay(call: Call = call) -> Tensor:  # the graph reads the weights that `call` keeps alive
        graph.replay()
        return output.clone()

    return replay


def _engine(backend: str, job: Job, inputs: list[Tensor]) -> Calls:
    if job.subject in OPS:
        return _with_graphs({"a call": partial(OPS[job.subject][0], *inputs)}, inputs)
    engine = shmfast.compile(reference(job.network()).to(inputs[0].device), backend, job.precision)
    return {backend: partial(engine, *inputs)}


def _careful(job: Job, device: torch.device, tiled: bool) -> nn.Module:
    """DFTs as matmuls and channels last, with TF32 off as it is in shmfast's float32."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    module = portable(job.network(), getattr(torch, job.precision), tiled)
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def eager(job: Job, inputs: list[Tensor]) -> Calls:
    if job.subject in OPS:
        return _with_graphs({"reference": partial(OPS[job.subject][1], *inputs)}, inputs)
    device = inputs[0].device
    calls: Calls = {"standard ops": partial(_careful(job, device, tiled=True), *inputs)}
    if job.precision == "float32":  # cuFFT has no float16 transform of these sizes
        calls["reference"] = partial(reference(job.network()).to(device), *inputs)
    return _with_graphs(calls, inputs)


def torch_compile(job: Job, inputs: list[Tensor]) -> Calls:
    options: dict[str, str | int | bool] = {"freezing": True, "triton.cudagraphs": True}
    # The compiler fuses the slices of the attention that is not tiled.
    define = OPS[job.subject][1] if job.subject in OPS else _careful(job, inputs[0].device, False)
    compiled = torch.compile(define, dynamic=False, options=options)  # type: ignore[arg-type]
    return {"frozen, CUDA graph": lambda: compiled(*inputs).clone()}


RUNTIMES: dict[str, Callable[[Job, list[Tensor]], Calls]] = {
    "shmfast": partial(_engine, "triton"),
    "eager": eager,
    "torch.compile": torch_compile,
    "tensorrt": partial(_engine, "tensorrt"),
}
