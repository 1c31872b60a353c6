"""Runs a TensorRT engine."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from shmfast.base import arrays
from shmfast.base.arrays import AnyArray
from shmfast.base.errors import BackendUnavailableError
from shmfast.engines.backends.tensorrt.build import (
    LIBRARIES,
    library,
    limits_for,
    logger,
    plan_for,
    platform_of,
)
from shmfast.engines.backends.tensorrt.transports import TorchTransport, release_with, transport_for
from shmfast.extensions import _native
from shmfast.models.model import Limits, Model, TensorRTPlan
from shmfast.networks.architecture import MAX_SEGMENTS, SEGMENT, HATArchitecture


def _unload(objects: list[Any]) -> None:
    """Destroys them from the last to the first."""
    while objects:
        objects.pop()


class TensorRTRunner:
    def __init__(self, model: Model, precision: str, device: str | None) -> None:
        self._model, self._precision = model, precision
        sizes = model.network.architecture
        self._classes = len(sizes.classes) if isinstance(sizes, HATArchitecture) else 0
        self._fills = not self._classes
        exported = model.network if isinstance(model.network, TensorRTPlan) else None
        self._trt = library(*([exported.platform.library] if exported else LIBRARIES))
        self._transport = self._for_tensors = transport_for(device)
        self._platform = platform_of(self._trt, self._transport.gpu)
        self._lock = threading.RLock()
        # A runtime, its engine and that one's context. Each must outlive the next.
        self._loaded: list[Any] = []
        release_with(self, self._transport.current, partial(_unload, self._loaded))
        self._start(limits_for(sizes))

    def _start(self, limits: Limits) -> None:
        with self._transport.current():
            plan = plan_for(self._model, self._precision, self._platform, limits)
            loaded = [self._trt.Runtime(logger(self._trt))]
            try:
                loaded.append(loaded[0].deserialize_cuda_engine(plan.data))
                loaded.append(None if loaded[1] is None else loaded[1].create_execution_context())
                if loaded[2] is None:
                    raise BackendUnavailableError(
                        f"{self._platform} could not load the engine; its log says why"
                    )
                self._loaded[:], loaded[:], self._limits = loaded[:], self._loaded[:], plan.limits
            finally:
                _unload(loaded)  # the smaller engine that this one replaces, or one that failed

    def _make_room(self, segments: int) -> None:
        if isinstance(self._model.network, TensorRTPlan):
            raise ValueError(
                f"this engine takes up to {self._limits.segments} segments, not {segments}; "
                "export it with a larger --segments"
            )
        self._start(
            self._limits._replace(segments=min(1 << (segments - 1).bit_length(), MAX_SEGMENTS))
        )
        self._model.self_test.check(
            self._model.network.architecture,
            lambda x: arrays.to_numpy(self(x, None)),
            self._precision,
        )

    def __call__(self, x: AnyArray, mask: AnyArray | None) -> AnyArray:
        transport = self._transport
        if arrays.is_tensor(x) and x.is_cuda:
            if x.device.index != transport.index:
                raise ValueError(
                    f"x is on {x.device}, but this engine runs on cuda:{transport.index}"
                )
            if not isinstance(self._for_tensors, TorchTransport):
                self._for_tensors = TorchTransport(transport.index)
            transport = self._for_tensors
        if len(x) == 0:
            return arrays.library(x).empty_like(x if self._fills else x[:, : self._classes])
        inputs = [x, x == x if mask is None else mask] if self._fills else [x]

        with self._lock:
            if not self._fills and x.shape[1] // SEGMENT > self._limits.segments:
                self._make_room(x.shape[1] // SEGMENT)
            parts, step = [], self._limits.batch
            with transport.current():
                for start in range(0, len(x), step):
                    part = [array[start : start + step] for array in inputs]
                    shape = tuple(part[0].shape)
                    result = shape if self._fills else (shape[0], self._classes)
                    parts.append(transport.run(part, result, partial(self._enqueue, shape)))
        y = parts[0] if len(parts) == 1 else arrays.library(parts[0]).concatenate(parts)
        if not arrays.library(y).isfinite(y).all():
            _native.refuse_non_finite(
                arrays.to_numpy(x), None if mask is None else arrays.to_numpy(mask)
            )
        return y

    def _enqueue(self, shape: tuple[int, ...], addresses: Sequence[int], stream: int) -> None:
        inputs, context = ["x", "mask"][: len(addresses) - 1], self._loaded[-1]
        bound = zip([*inputs, "y"], addresses, strict=True)
        if not (
            all(context.set_input_shape(name, shape) for name in inputs)
            and all(context.set_tensor_address(name, address) for name, address in bound)
            and context.execute_async_v3(stream)
        ):
            raise RuntimeError(f"{self._platform} could not run the engine; its log says why")

    def describe(self) -> str:
        return str(self._platform)
