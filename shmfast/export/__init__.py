"""Exports of a model file for other runtimes."""

from __future__ import annotations

from contextlib import nullcontext

from shmfast.base.errors import needs_extra
from shmfast.base.files import PathLike
from shmfast.engines.backends import Options, precision_of
from shmfast.engines.backends.tensorrt import build as tensorrt_build
from shmfast.engines.backends.tensorrt.transports import transport_for
from shmfast.models.model import Model, Platform
from shmfast.models.model_file import write_model


def export_onnx(model: Model, path: PathLike, precision: str | None) -> None:
    precision = Options("tensorrt", precision_of(model, precision), None).precision
    network = model.trainable()
    with needs_extra("onnx", "exporting"):
        from shmfast.models.onnx_file import write_onnx
        from shmfast.networks.onnx.graph import onnx_graph
    write_onnx(onnx_graph(network, precision), model, precision, path)


def export_tensorrt(
    model: Model,
    path: PathLike,
    precision: str | None,
    target: str | None = None,
    batch: int | None = None,
    segments: int | None = None,
) -> Platform:
    """Build for this machine's GPU, or with TensorRT-RTX for a `target` such as sm_89."""
    precision = Options("tensorrt", precision_of(model, precision), None).precision
    limits = tensorrt_build.limits_for(model.network.architecture, batch, segments)
    transport = None
    if target:
        trt = tensorrt_build.library(tensorrt_build.RTX)
        platform = Platform(trt.__name__, trt.__version__, target.lower())
    else:
        trt, transport = tensorrt_build.library(*tensorrt_build.LIBRARIES), transport_for(None)
        platform = tensorrt_build.platform_of(trt, transport.gpu)
    with transport.current() if transport else nullcontext():
        write_model(tensorrt_build.build(model, precision, platform, limits), path)
    return platform
