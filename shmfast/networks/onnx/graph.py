"""Traces a portable network into an ONNX graph."""

from __future__ import annotations

import io
import warnings

import onnx
import torch

from shmfast.networks.architecture import SEGMENT, TFGFormerArchitecture
from shmfast.networks.onnx.portable import portable
from shmfast.networks.weights import Network

# The first with LayerNormalization. TensorRT 10.3 reads it.
OPSET = 17


def onnx_graph(network: Network, precision: str = "float32") -> onnx.ModelProto:
    """Inputs `x`, and for TFGFormer `mask`; output `y`. Batch and HAT's length are dynamic."""
    sizes = network.architecture
    inputs: dict[str, torch.Tensor]
    if isinstance(sizes, TFGFormerArchitecture):
        x = torch.zeros(1, 1, sizes.sensors, sizes.samples)
        inputs, axes = {"x": x, "mask": x.bool()}, {0: "batch"}
    else:
        inputs, axes = {"x": torch.zeros(1, 2 * SEGMENT)}, {0: "batch", 1: "samples"}

    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about tracing; the tests run other batches and lengths
        torch.onnx.export(
            portable(network, getattr(torch, precision)),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=["y"],
            dynamic_axes=dict.fromkeys(inputs, axes) | {"y": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,  # takes seconds, where torch.export takes minutes on these many slices
        )
    return onnx.load_from_string(file.getvalue())
