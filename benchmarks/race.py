"""Times runtimes against each other fairly.

Each has a process of its own, so that their thread pools and memory stay apart. They take turns
in short rounds, so that a slow spell of the machine falls on all of them.
"""

from __future__ import annotations

import ctypes
import gc
import multiprocessing
import os
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from benchmarks.peers import RUNTIMES, Call, Job
from shmfast.base.timing import peak_memory, time_calls


@dataclass
class Result:
    variant: str
    output: npt.NDArray[Any]
    times: list[float] = field(default_factory=list)
    memory: int = 0


_TRIALS = 3
_chosen: Call  # in each runtime's own process


def _prepare(job: Job, seconds: float) -> Result:
    global _chosen
    # The same cores for all, because one core can be slow for minutes while the next is not.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job.threads])
    variants = dict(RUNTIMES[job.runtime][0](job))
    # In turns, because a slow spell can last longer than one variant's trial.
    name = min(
        (min(time_calls(call, seconds, at_least=2)), name)
        for _ in range(_TRIALS if len(variants) > 1 else 1)
        for name, call in variants.items()
    )[1]
    _chosen = variants[name]
    # The peak should be that of running, not of compiling or of the variants that lost.
    del variants
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return Result(name, np.array(_chosen()))


def _round(seconds: float) -> list[float]:
    times = time_calls(_chosen, seconds, at_least=2)
    time.sleep(0.05)  # lets spinning threads go to sleep before the next runtime's turn
    return times


Workers = dict[str, ProcessPoolExecutor]


@contextmanager
def processes(entries: Iterable[str]) -> Iterator[Workers]:
    """One for each entry. They serve any number of races on the same number of threads."""
    # By default glibc returns large tensors to the system, and PyTorch pays to fault them back in.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(1 << 25), MALLOC_TRIM_THRESHOLD_=str(1 << 32))
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        yield {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in entries}


def race(
    workers: Workers, jobs: dict[str, Job], rounds: int, seconds: float = 0.5
) -> dict[str, Result]:
    results = {}
    for name, worker in workers.items():
        print(f"preparing {name}", file=sys.stderr)
        results[name] = worker.submit(_prepare, jobs[name], seconds / 5).result()
    for _ in range(rounds):
        for name, worker in workers.items():
            results[name].times += worker.submit(_round, seconds).result()
    for name, worker in workers.items():
        results[name].memory = worker.submit(peak_memory).result()
    return results
