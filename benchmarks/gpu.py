"""Both networks on a GPU, beside PyTorch and TensorRT: python -m benchmarks.gpu

Compiling takes minutes, so all runtimes prepare at once, in processes of their own, and are then
timed one at a time. One that fails or is late is reported, and the rest carry on.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import multiprocessing
import sys
import time
from multiprocessing.pool import AsyncResult, Pool
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.cpu import exact_output, relative_error
from benchmarks.gpu_peers import RUNTIMES, Call
from shmfast.base.timing import time_calls
from shmfast.engines.backends.tensorrt.build import LIBRARIES
from shmfast.jobs.bench import Workload, random_network
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Job(NamedTuple):
    sizes: Architecture
    precision: str
    batch: int


_prepared: dict[Job, dict[str, Call]] = {}  # in each runtime's own process


def _prepare(runtime: str, job: Job) -> None:
    inputs = [torch.from_numpy(a).to(DEVICE) for a in Workload.of(job.sizes, job.batch).inputs]
    calls = RUNTIMES[runtime](random_network(job.sizes), job.precision, inputs)
    for call in [*calls.values()] * (
        3 if DEVICE == "cuda" else 1
    ):  # a graph is made on a later call
        call()
    _prepared[job] = calls
    torch.cuda.empty_cache()


def _start() -> None:
    torch.zeros(1, device=DEVICE)


def _measure(runtime: str, job: Job) -> tuple[str, list[float], Any]:
    """The fastest variant. A call is timed until its result is ready, as a user waits for it."""

    def timed(call: Call) -> list[float]:
        return time_calls(lambda: (call(), getattr(torch, DEVICE).synchronize()), 0.3, at_least=2)

    if job not in _prepared:
        _prepare(runtime, job)
    calls = _prepared.pop(job)
    times = {name: timed(call) for name, call in calls.items()}
    best = min(times, key=lambda name: np.median(times[name]))
    return best, times[best], calls[best]().numpy(force=True)


def _row(
    pool: Pool, preparing: AsyncResult[None], runtime: str, job: Job, exact: Any
) -> tuple[float | None, str]:
    try:
        preparing.get(0)
        variant, times, output = pool.apply_async(_measure, (runtime, job)).get(60)
    except Exception as error:
        return None, f"failed: {' '.join(repr(error).split())[:300]}"
    low, median, high = 1e3 * np.percentile(times, [10, 50, 90])
    error_size = relative_error(output, exact, Workload.of(job.sizes, job.batch))
    return median, f"{variant} | {median:.3f} | {low:.3f} to {high:.3f} | {error_size:.0e}"


def compare(jobs: list[Job], runtimes: list[str], seconds: float, wait_for_input: bool) -> bool:
    """Prints the table, and returns whether shmfast ran every job."""
    deadline, spawn = time.monotonic() + seconds, multiprocessing.get_context("spawn")
    pools: dict[tuple[str, Job | None], Pool] = {}
    entries = {}
    for runtime, job in itertools.product(runtimes, jobs):
        key = runtime, job if runtime in ("torch.compile", "tensorrt") else None  # the slow ones
        if key not in pools:
            pools[key] = spawn.Pool(1)
        # Eager compiles nothing, and all its graphs at once would fill a 24 GB card.
        task: Any = (_start,) if runtime == "eager" else (_prepare, (runtime, job))
        entries[job, runtime] = pools[key], pools[key].apply_async(*task)
    exact = {
        (sizes, batch): exact_output(random_network(sizes), Workload.of(sizes, batch))
        for sizes, batch in {(job.sizes, job.batch) for job in jobs}
    }
    for _, preparing in entries.values():
        preparing.wait(max(0, deadline - time.monotonic()))
    late = {pool for pool, preparing in entries.values() if not preparing.ready()}
    for pool in late:
        pool.terminate()
    if wait_for_input:
        sys.stdin.read()

    print(
        "| network | precision | batch | runtime "
        "| ratio | variant | median ms | 10% to 90% | error |"
    )
    print("| --- | --- | ---: | --- | ---: | --- | ---: | ---: | ---: |")
    ours: dict[Job, float | None] = {}
    for job, runtime in itertools.product(jobs, runtimes):
        pool, preparing = entries[job, runtime]
        if pool in late:
            median, cells = None, "not ready in time; compiles are cached, so run again"
        else:
            median, cells = _row(pool, preparing, runtime, job, exact[job.sizes, job.batch])
        base = ours.setdefault(job, median)
        ratio = f"{median / base:.2f}" if median and base else ""
        print(
            f"| {job.sizes.kind} | {job.precision} | {job.batch} | {runtime} | {ratio} | {cells} |",
            flush=True,
        )
    for pool in pools.values():
        pool.terminate()
    return all(ours.values())


def main() -> int:
    peers = ["eager", "torch.compile"] + ["tensorrt"] * any(
        map(importlib.util.find_spec, LIBRARIES)
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=list(RUNTIMES)[1:], default=peers)
    parser.add_argument("--seconds", type=float, default=900, help="the time allowed for preparing")
    parser.add_argument(
        "--wait", action="store_true", help="time nothing until standard input ends"
    )
    parser.add_argument("--tiny", action="store_true", help="one toy job, to test this program")
    args = parser.parse_args()
    articles: list[Architecture] = [TFGFormerArchitecture(), HATArchitecture()]
    jobs = [Job(*job) for job in itertools.product(articles, ("float16", "float32"), (1, 16))]
    if args.tiny:
        jobs = [Job(TFGFormerArchitecture(2, 64, 1), "float32", 1)]
    elif DEVICE != "cuda":
        parser.exit(1, "this benchmark needs an NVIDIA GPU and a CUDA build of PyTorch\n")
    return 0 if compare(jobs, ["shmfast", *args.peers], args.seconds, args.wait) else 1


if __name__ == "__main__":
    sys.exit(main())
