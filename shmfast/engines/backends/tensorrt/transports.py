"""How arrays reach TensorRT: by pointer with PyTorch, or through pinned buffers with pycuda.

Both use the device's primary context, as TensorRT does, and both wait for the result.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from shmfast.base.arrays import AnyArray, is_tensor, to_numpy
from shmfast.base.errors import BackendUnavailableError
from shmfast.engines.backends.tensorrt.build import Gpu

# Takes the device addresses of the inputs and then the output, and a stream's handle.
Enqueue = Callable[[Sequence[int], int], None]


class TorchTransport:
    def __init__(self, index: int) -> None:
        self._torch: Any = sys.modules["torch"]
        self.index = index
        cuda = self._torch.cuda
        self.gpu = Gpu(cuda.get_device_name(index), cuda.get_device_capability(index))

    def current(self) -> AbstractContextManager[Any]:
        return self._torch.cuda.device(self.index)

    def run(self, inputs: Sequence[AnyArray], shape: tuple[int, ...], enqueue: Enqueue) -> AnyArray:
        torch, device = self._torch, f"cuda:{self.index}"
        tensors = [a if is_tensor(a) else torch.from_numpy(a.copy()) for a in inputs]
        tensors = [tensor.to(device).contiguous() for tensor in tensors]
        # TensorRT wants addresses aligned to 256 bytes, which a slice may not be.
        tensors = [t.clone() if t.data_ptr() % 256 else t for t in tensors]
        y, stream = (
            torch.empty(shape, dtype=torch.float32, device=device),
            torch.cuda.current_stream(),
        )
        enqueue([tensor.data_ptr() for tensor in (*tensors, y)], stream.cuda_stream)
        stream.synchronize()
        return y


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
        self._context = device.retain_primary_context()
        with self.current():
            self._stream = cuda.Stream()
        self._buffers: dict[int, tuple[Any, Any]] = {}

    @contextmanager
    def current(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        finally:
            self._cuda.Context.pop()

    def _buffer(self, slot: int, shape: tuple[int, ...], dtype: Any) -> tuple[Any, Any]:
        """Pinned host memory as an array, and as much on the device. They only ever grow."""
        size = int(np.prod(shape))
        if slot not in self._buffers or self._buffers[slot][0].size < size:
            host = self._cuda.pagelocked_empty(size, dtype)
            self._buffers[slot] = host, self._cuda.mem_alloc(host.nbytes)
        host, device = self._buffers[slot]
        return host[:size].reshape(shape), device

    def run(self, inputs: Sequence[AnyArray], shape: tuple[int, ...], enqueue: Enqueue) -> AnyArray:
        addresses = []
        for slot, array in enumerate(map(to_numpy, inputs)):
            host, device = self._buffer(slot, array.shape, array.dtype)
            host[...] = array
            self._cuda.memcpy_htod_async(device, host, self._stream)
            addresses.append(int(device))
        host, device = self._buffer(len(inputs), shape, np.float32)
        enqueue([*addresses, int(device)], self._stream.handle)
        self._cuda.memcpy_dtoh_async(host, device, self._stream)
        self._stream.synchronize()
        return host.copy()


def transport_for(device: str | None) -> TorchTransport | PycudaTransport:
    """PyTorch's if the program already uses it on a GPU, so that it needs no pycuda."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_available():
        return PycudaTransport(0)
    return TorchTransport(torch.device(device).index if device else torch.cuda.current_device())
