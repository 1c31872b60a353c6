"""Captures launches as a CUDA graph, so that one call replays them all."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from shmfast.kernels.launch import Launch, on, run_all

_one_at_a_time = threading.Lock()


@contextmanager
def undisturbed() -> Iterator[None]:
    """PyTorch captures one graph at a time in a process. Garbage is not collected meanwhile,
    because that could destroy another graph, which would break the capture."""
    with _one_at_a_time:
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


def capture(launches: Sequence[Launch], device: torch.device) -> torch.cuda.CUDAGraph:
    """The launches as a graph, in which those that are `aside` form branches."""
    run_all(launches, device)  # compiles and loads each kernel, which capture forbids
    with undisturbed(), on(device):
        # PyTorch hands the same few streams to everyone, and another thread's work on one of these
        # would be captured too. Those of high priority are a pool apart, which few programs use.
        main, side = (torch.cuda.Stream(device, priority=-1) for _ in range(2))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(main):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                _run_in_branches(launches, main, side)
            finally:
                graph.capture_end()
    return graph


def _run_in_branches(
    launches: Sequence[Launch], main: torch.cuda.Stream, side: torch.cuda.Stream
) -> None:
    forked = False
    try:
        for launch in launches:
            if launch.aside and not forked:
                side.wait_stream(main)
            if launch.joins and forked:
                main.wait_stream(side)
            forked = (forked or launch.aside) and not launch.joins
            with torch.cuda.stream(side if launch.aside else main):
                launch.run()
    finally:
        if forked:  # a capture cannot end with a branch left open
            main.wait_stream(side)
