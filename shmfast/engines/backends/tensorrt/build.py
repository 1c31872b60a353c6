"""Builds TensorRT engines, on `tensorrt` 10.3 or later or on `tensorrt_rtx`, and caches them."""

from __future__ import annotations

import hashlib
import importlib
import logging
import os
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from shmfast.base.arguments import whole_number
from shmfast.base.errors import BackendUnavailableError, ModelFileError, needs_extra
from shmfast.base.version import __version__
from shmfast.models.model import Limits, Model, OnnxGraph, Platform, TensorRTPlan
from shmfast.models.model_file import read_model, write_model
from shmfast.models.self_test import PROBE_SEGMENTS
from shmfast.networks.architecture import (
    MAX_SEGMENTS,
    SEGMENT,
    SEGMENTS_IN_HOUR,
    Architecture,
    TFGFormerArchitecture,
)

LIBRARIES = ("tensorrt", "tensorrt_rtx")
RTX = LIBRARIES[1]

_log = logging.getLogger("shmfast")


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, int]


def library(*names: str) -> Any:
    """The first of these that is installed."""
    for name in names:
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError:
            continue
        except (ImportError, OSError) as error:
            raise BackendUnavailableError(
                f"{name} cannot load; install NVIDIA's driver ({error})"
            ) from None
        if name != RTX and tuple(map(int, module.__version__.split(".")[:2])) < (10, 3):
            raise BackendUnavailableError(
                f"tensorrt is {module.__version__}; install 10.3 or later"
            )
        return module
    raise BackendUnavailableError(
        f"this needs TensorRT: pip install {' or '.join(names).replace('_', '-')}"
    )


@cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, so that one must live on."""
    return trt.Logger(trt.Logger.ERROR)


def platform_of(trt: Any, gpu: Gpu) -> Platform:
    target = "sm_{}{}".format(*gpu.capability)
    # TensorRT tunes an engine to one card. TensorRT-RTX finishes it on whichever card loads it.
    return Platform(
        trt.__name__, trt.__version__, target if trt.__name__ == RTX else f"{gpu.name} ({target})"
    )


def limits_for(
    architecture: Architecture, batch: int | None = None, segments: int | None = None
) -> Limits:
    """By default, up to 16 of the article's windows, or one hour of one channel."""
    if isinstance(architecture, TFGFormerArchitecture):
        fitting = min(16, max(1, 16 * 20 * 1024 // (architecture.rows * architecture.samples)))
        return Limits(whole_number("batch", fitting if batch is None else batch, 1, 1024), 0)
    return Limits(
        whole_number("batch", 1 if batch is None else batch, 1, 1024),
        whole_number(
            "segments",
            SEGMENTS_IN_HOUR if segments is None else segments,
            PROBE_SEGMENTS,
            MAX_SEGMENTS,
        ),
    )


def input_shapes(architecture: Architecture, limits: Limits) -> list[tuple[int, ...]]:
    """The smallest, the one to tune for, and the largest."""
    if isinstance(architecture, TFGFormerArchitecture):
        return [(n, 1, architecture.sensors, architecture.samples) for n in (1, 1, limits.batch)]
    longest = limits.segments * SEGMENT
    return [(1, SEGMENT), (1, min(longest, SEGMENTS_IN_HOUR * SEGMENT)), (limits.batch, longest)]


def build(model: Model, precision: str, platform: Platform, limits: Limits) -> Model:
    """The model with an engine in place of its network. The GPU, if one is needed, is current."""
    trt, architecture = library(platform.library), model.network.architecture
    if isinstance(model.network, OnnxGraph):
        graph = model.network.data
    else:
        with needs_extra("onnx", "building an engine from weights"):
            from shmfast.networks.onnx.graph import onnx_graph
        graph = onnx_graph(model.trainable(), precision).SerializeToString()

    builder = trt.Builder(logger(trt))
    # Strong typing makes the graph's own types the precision, on every version.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(graph):
        raise BackendUnavailableError(f"{platform} cannot read the graph: {parser.get_error(0)}")

    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.clear_flag(trt.BuilderFlag.TF32)
    for n in range(network.num_inputs):
        profile.set_shape(network.get_input(n).name, *input_shapes(architecture, limits))
    config.add_optimization_profile(profile)
    if platform.library == RTX:
        config.num_compute_capabilities = 1
        config.set_compute_capability(_rtx_target(trt, platform.gpu), 0)
    data = builder.build_serialized_network(network, config)
    if data is None:
        raise BackendUnavailableError(f"{platform} could not build the engine; its log says why")
    return replace(
        model, network=TensorRTPlan(architecture, precision, bytes(data), platform, limits)
    )


def _rtx_target(trt: Any, target: str) -> Any:
    members = trt.ComputeCapability.__members__.items()
    known = {f"sm_{name[2:]}": value for name, value in members if name.startswith("SM")}
    if target not in known:
        raise BackendUnavailableError(
            f"tensorrt_rtx builds for {', '.join(known)}, not {target}; use tensorrt on that GPU"
        )
    return known[target]


def cache_path(model: Model, precision: str, platform: Platform, limits: Limits) -> Path:
    network = model.network
    key = hashlib.sha256(
        repr((__version__, network.architecture, precision, platform, limits)).encode()
    )
    if isinstance(network, OnnxGraph):
        key.update(network.data)
    else:
        for weight in model.trainable().weights.values():
            key.update(weight.tobytes())
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "shmfast", f"{key.hexdigest()[:32]}.engine")


def plan_for(model: Model, precision: str, platform: Platform, limits: Limits) -> TensorRTPlan:
    """An exported engine if it fits this platform; for a network, a cached or a new one."""
    if isinstance(plan := model.network, TensorRTPlan):
        if plan.platform != platform:
            raise BackendUnavailableError(
                f"this engine was built by {plan.platform}, but here is {platform}; "
                "export it again, or load the ONNX export, which builds its own engine"
            )
        return plan

    path = cache_path(model, precision, platform, limits)
    try:
        cached = read_model(path)
    except (FileNotFoundError, ModelFileError) as error:
        reason = error if isinstance(error, ModelFileError) else "none is cached"
        _log.warning(
            "building a %s engine for %s, which can take minutes: %s", precision, platform, reason
        )
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_model(cached := build(model, precision, platform, limits), path)
    assert isinstance(cached.network, TensorRTPlan)
    return cached.network
