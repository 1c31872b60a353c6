"""How arrays reach TensorRT: by pointer with PyTorch, or through pinned buffers with pycuda.

Both use the device's primary context, as TensorRT does, and both wait for the result. Each has a
stream of its own, because on the default one TensorRT would wait for the whole device.
"""

from __future__ import annotations

import importlib
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from shmfast.base.arrays import AnyArray, is_tensor, to_numpy
from shmfast.base.errors import BackendUnavailableError
from shmfast.engines.backends.tensorrt.build import Gpu

# Takes the device addresses of the inputs and then the output, and a stream's handle.
Enqueue = Callable[[Sequence[int], int], None]


def release_with(
    owner: object, current: Callable[[], AbstractContextManager[Any]], release: Callable[[], None]
) -> None:
    """Calls `release` once `owner` is gone, in the GPU's context, which freeing its memory needs.

    That may be on any thread, or at exit, but not in a forked child, which has no context.
    """
    process = os.getpid()

    def finish() -> None:
        if os.getpid() == process:
            with current():
                release()

    weakref.finalize(owner, finish)


class TorchTransport:
    def __init__(self, index: int) -> None:
        self._torch: Any = importlib.import_module("torch")
        self.index = index
        cuda = self._torch.cuda
        self.gpu = Gpu(cuda.get_device_name(index), cuda.get_device_capability(index))
        self._stream = cuda.Stream(index)

    def current(self) -> AbstractContextManager[Any]:
        return self._torch.cuda.device(self.index)

    def run(self, inputs: Sequence[AnyArray], shape: tuple[int, ...], enqueue: Enqueue) -> AnyArray:
        torch, device = self._torch, f"cuda:{self.index}"
        tensors = [a if is_tensor(a) else torch.from_numpy(a.copy()) for a in inputs]
        tensors = [tensor.to(device).contiguous() for tensor in tensors]
        # TensorRT wants addresses aligned to 256 bytes, which a slice may not be.
        tensors = [t.clone() if t.data_ptr() % 256 else t for t in tensors]
        y = torch.empty(shape, dtype=torch.float32, device=device)
        self._stream.wait_stream(torch.cuda.current_stream(self.index))
        try:
            enqueue([tensor.data_ptr() for tensor in (*tensors, y)], self._stream.cuda_stream)
        finally:
            self._stream.synchronize()  # PyTorch may then reuse the tensors, on whatever stream
        return y


@contextmanager
def _pushed(context: Any) -> Iterator[None]:
    context.push()
    try:
        yield
    finally:
        context.pop()


class PycudaTransport:
    def __init__(self, index: int) -> None:
        try:
            self._cuda = cuda = importlib.import_module("pycuda.driver")
        except ImportError as error:
            missing = (
                "pip install pycuda"
                if isinstance(error, ModuleNotFoundError)
                else f"install NVIDIA's driver ({error})"
            )
            raise BackendUnavailableError(
                f"TensorRT needs an NVIDIA GPU, through a CUDA build of PyTorch or through "
                f"pycuda: {missing}"
            ) from None
        try:
            cuda.init()
            device = cuda.Device(index)
        except cuda.Error as error:
            raise BackendUnavailableError(
                f"TensorRT needs an NVIDIA GPU and its driver ({error})"
            ) from None
        self.index, self.gpu = index, Gpu(device.name(), device.compute_capability())
        self.current = partial(_pushed, device.retain_primary_context())
        # The stream, and for each slot a pair of buffers.
        self._held: dict[int | str, Any] = {}
        with self.current():
            self._held["stream"] = cuda.Stream()
        release_with(self, self.current, self._held.clear)

    def _buffer(self, slot: int, shape: tuple[int, ...], dtype: Any) -> tuple[Any, Any]:
        """Pinned host memory as an array, and as much on the device. They only ever grow."""
        size = int(np.prod(shape))
        if slot not in self._held or self._held[slot][0].size < size:
            host = self._cuda.pagelocked_empty(size, dtype)
            self._held[slot] = host, self._cuda.mem_alloc(host.nbytes)
        host, device = self._held[slot]
        return host[:size].reshape(shape), device

    def run(self, inputs: Sequence[AnyArray], shape: tuple[int, ...], enqueue: Enqueue) -> AnyArray:
        addresses, stream = [], self._held["stream"]
        for slot, array in enumerate(map(to_numpy, inputs)):
            host, device = self._buffer(slot, array.shape, array.dtype)
            host[...] = array
            self._cuda.memcpy_htod_async(device, host, stream)
            addresses.append(int(device))
        host, device = self._buffer(len(inputs), shape, np.float32)
        enqueue([*addresses, int(device)], stream.handle)
        self._cuda.memcpy_dtoh_async(host, device, stream)
        stream.synchronize()
        return host.copy()


def transport_for(device: str | None) -> TorchTransport | PycudaTransport:
    """PyTorch's, unless pycuda can spare a program its import, which takes seconds."""
    if sys.modules.get("torch") or (find_spec("torch") and not find_spec("pycuda")):
        torch = importlib.import_module("torch")
        if torch.cuda.is_available():
            index = torch.device(device or "cuda").index
            return TorchTransport(torch.cuda.current_device() if index is None else index)
    return PycudaTransport(0)
