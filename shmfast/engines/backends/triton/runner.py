"""The GPU back end: Triton kernels, replayed as one CUDA graph for each batch shape."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from shmfast.base.arrays import AnyArray, is_tensor, to_numpy
from shmfast.base.errors import BackendUnavailableError
from shmfast.engines.backends.triton.merge import merge_on
from shmfast.engines.backends.triton.plans import Plan, planner_for
from shmfast.extensions import _native
from shmfast.kernels.graphs import capture
from shmfast.kernels.launch import INTERPRETED, on, run_all
from shmfast.networks.architecture import HATArchitecture
from shmfast.networks.weights import Network

# Batch shapes whose graphs are kept. All of them share one set of buffers.
MOST_GRAPHS = 8


def _choose_device(wanted: str | None) -> torch.device:
    if INTERPRETED:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise BackendUnavailableError(
            "the triton back end needs an NVIDIA GPU, its driver and a CUDA build of PyTorch"
        )
    device = torch.device(wanted or f"cuda:{torch.cuda.current_device()}")
    if torch.cuda.get_device_capability(device) < (8, 0):
        name = torch.cuda.get_device_name(device)
        raise BackendUnavailableError(
            f"the triton back end needs compute capability 8.0, which {name} lacks"
        )
    return device


class TritonRunner:
    def __init__(self, network: Network, precision: str, device: str | None) -> None:
        self.device = _choose_device(device)
        self._architecture = network.architecture
        # Buffers made in inference mode could not be written outside it.
        with torch.inference_mode(False), on(self.device):
            self.planner = planner_for(network, precision, self.device)
            self._merge = merge_on(self.device)
        self._graphs: OrderedDict[tuple[int, ...], tuple[Plan, Callable[[], None]]] = OrderedDict()
        self._failed = self.planner.failed.numpy()
        self._lock = threading.Lock()

    def __call__(self, x: AnyArray, mask: AnyArray | None) -> Tensor:
        if is_tensor(x) and x.is_cuda and x.device != self.device:
            raise ValueError(f"x is on {x.device}, but this engine runs on {self.device}")
        x, mask = _as_tensor(x), None if mask is None else _as_tensor(mask)
        step = self.planner.capacity(x.shape[1:])
        with self._lock, on(self.device):
            try:
                if 0 < len(x) <= step:
                    y = self._run(x, mask)
                else:
                    y = self._new_result(x)
                    for start in range(0, len(x), step):
                        part = slice(start, start + step)
                        self._run(x[part], None if mask is None else mask[part], y[part])
            finally:
                # After this wait the buffers are free for the next call, on whatever stream.
                if not INTERPRETED:
                    torch.cuda.current_stream(self.device).synchronize()
                failed, self._failed[0] = self._failed[0], 0
        if failed:
            _native.refuse_non_finite(to_numpy(x), None if mask is None else to_numpy(mask))
        return y

    def _new_result(self, x: Tensor) -> Tensor:
        sizes = self._architecture
        shape = (len(x), len(sizes.classes)) if isinstance(sizes, HATArchitecture) else x.shape
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def _run(self, x: Tensor, mask: Tensor | None, y: Tensor | None = None) -> Tensor:
        plan, replay = self._graph(tuple(x.shape))
        plan.x.copy_(x)
        if plan.mask is not None and mask is None:
            torch.eq(plan.x, plan.x, out=plan.mask)
        elif plan.mask is not None and mask is not None:
            plan.mask.copy_(mask)
        replay()
        y = self._new_result(x) if y is None else y  # while the GPU works
        # The result leaves the graph's buffer here, so that no later call can overwrite it.
        if plan.mask is None:
            y.copy_(plan.output)
        else:
            self._merge(plan.x, plan.mask, plan.output, y)
        return y

    def _graph(self, shape: tuple[int, ...]) -> tuple[Plan, Callable[[], None]]:
        if shape not in self._graphs:
            with torch.inference_mode(False):
                plan = self.planner.plan(shape)
                self._graphs[shape] = plan, self._capture(plan)
            if len(self._graphs) > MOST_GRAPHS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(shape)
        return self._graphs[shape]

    def _capture(self, plan: Plan) -> Callable[[], None]:
        if INTERPRETED:
            # NumPy stands in for the GPU, which warns of nothing.
            return np.errstate(all="ignore")(lambda: run_all(plan.launches, torch.device("cpu")))
        plan.x.zero_()  # capture runs the launches once, which must not set `failed`
        return capture(plan.launches, self.device).replay

    def describe(self) -> str:
        return "interpreter" if INTERPRETED else torch.cuda.get_device_name(self.device)


def _as_tensor(x: AnyArray) -> Tensor:
    # PyTorch takes no array that is reversed or read-only.
    return x if is_tensor(x) else torch.from_numpy(x.copy())
