"""Both networks and both ops on a GPU, beside their peers: python -m benchmarks.gpu.latency

Compiling takes minutes, so all runtimes prepare at once, in processes of their own, and are then
timed one at a time. One that fails or is late is reported, and the rest carry on.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Hashable
from multiprocessing.pool import AsyncResult, Pool
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.gpu.peers import NETWORKS, OPS, RUNTIMES, Call, Calls, Job
from shmfast.base.timing import time_calls
from shmfast.engines.backends.tensorrt.build import LIBRARIES
from shmfast.models.self_test import TOLERANCES

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Timing(NamedTuple):
    variant: str
    low: float  # milliseconds, at 10%, 50% and 90%
    median: float
    high: float
    error: float


_prepared: dict[Job, Calls] = {}  # in each runtime's own process


def _start() -> None:
    torch.set_grad_enabled(False)


def _prepare(runtime: str, job: Job) -> None:
    calls = RUNTIMES[runtime](job, [tensor.to(DEVICE) for tensor in job.inputs()])
    for call in [*calls.values()] * 3 * (DEVICE == "cuda"):  # a graph is made on a later call
        call()
    _prepared[job] = calls
    torch.cuda.empty_cache()


def _measure(runtime: str, job: Job, exact: Any) -> Timing:
    """The fastest variant. A call is timed until its result is ready, as a user waits for it."""

    def timed(call: Call) -> list[float]:
        return time_calls(lambda: (call(), getattr(torch, DEVICE).synchronize()), 0.3, at_least=1)

    if job not in _prepared:
        _prepare(runtime, job)
    calls = _prepared.pop(job)
    times = {name: timed(call) for name, call in calls.items()}
    best = min(times, key=lambda name: np.median(times[name]))
    computed = ~job.inputs()[1][0].numpy() if job.subject == "TFGFormer" else ...
    errors = ((item - exact)[computed] for item in calls[best]().numpy(force=True))
    error = np.max([np.linalg.norm(each) for each in errors]) / np.linalg.norm(exact[computed])
    low, median, high = 1e3 * np.percentile(times[best], [10, 50, 90])
    return Timing(best, low, median, high, float(error))


def _process_of(runtime: str, job: Job) -> Hashable:
    """What compiles for longest has a process to itself."""
    if runtime == "eager":
        return runtime
    if job.subject in OPS:
        return runtime, job.subject
    return runtime, job._replace(batch=0) if runtime == "shmfast" else job


def compare(jobs: list[Job], runtimes: list[str], seconds: float, wait_for_input: bool) -> bool:
    """Prints the tables, and returns whether shmfast ran every job and was right."""
    deadline, spawn = time.monotonic() + seconds, multiprocessing.get_context("spawn")
    pools: dict[Hashable, Pool] = {}
    entries: dict[tuple[Job, str], tuple[Pool, AsyncResult[Any]]] = {}
    for job, runtime in itertools.product(jobs, runtimes):
        if runtime == "tensorrt" and job.subject in OPS:
            continue
        if (key := _process_of(runtime, job)) not in pools:
            pools[key] = spawn.Pool(1, _start)
        # Eager compiles nothing, and all its graphs at once would fill a 24 GB card.
        task: Any = (_start,) if runtime == "eager" else (_prepare, (runtime, job))
        entries[job, runtime] = pools[key], pools[key].apply_async(*task)
    exact = {name: job.exact()[0].numpy() for name, job in {j.subject: j for j in jobs}.items()}
    for _, preparing in entries.values():
        preparing.wait(max(0, deadline - time.monotonic()))
    if wait_for_input:
        sys.stdin.read()
    late = {pool for pool, preparing in entries.values() if not preparing.ready()}
    for pool in late:
        pool.terminate()

    print("| what | precision | batch | runtime | variant | median ms | 10% to 90% | error |")
    print("| --- | --- | ---: | --- | --- | ---: | ---: | ---: |")
    timings: dict[Job, dict[str, Timing]] = {job: {} for job in jobs}
    for (job, runtime), (pool, preparing) in entries.items():
        cells = "not ready in time: run this stage alone"
        try:
            if pool not in late:
                preparing.get(0)
                t = pool.apply_async(_measure, (runtime, job, exact[job.subject])).get(60)
                timings[job][runtime] = t
                cells = (
                    f"{t.variant} | {t.median:.3f} | {t.low:.3f} to {t.high:.3f} | {t.error:.0e}"
                )
        except Exception as error:
            traceback.print_exc()
            cells = f"failed: {' '.join(repr(error).split())[:300]}"
        print(
            f"| {job.subject} | {job.precision} | {job.batch} | {runtime} | {cells} |", flush=True
        )
    for pool in pools.values():
        pool.terminate()

    print("\n| what | precision | batch | shmfast, ms | best peer that ran | its ms | ratio |")
    print("| --- | --- | ---: | ---: | --- | ---: | ---: |")
    return all([_summarise(job, timings[job]) for job in jobs])  # noqa: C419 (each prints)


def _summarise(job: Job, timings: dict[str, Timing]) -> bool:
    ours = timings.pop("shmfast", None)
    right = ours is not None and ours.error < TOLERANCES[job.precision]
    cells = "WRONG RESULT" if ours else "did not run"
    if ours and right:
        cells = f"{ours.median:.3f}"
        if peer := min(timings, key=lambda name: timings[name].median, default=None):
            theirs = timings[peer].median
            cells += f" | {peer} | {theirs:.3f} | {theirs / ours.median:.2f}"
    print(f"| {job.subject} | {job.precision} | {job.batch} | {cells} |")
    return right


def main() -> int:
    peers = ["eager", "torch.compile"]
    peers += ["tensorrt"] * any(map(importlib.util.find_spec, LIBRARIES))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--subjects", nargs="+", choices=[*NETWORKS, *OPS], default=[*NETWORKS, *OPS])
    add("--peers", nargs="*", choices=list(RUNTIMES)[1:], help="default: all that are installed")
    add("--seconds", type=float, default=900, help="the time allowed for preparing")
    add("--wait", action="store_true", help="time nothing until standard input ends")
    add("--tiny", action="store_true", help="toy jobs, to test this program")
    args = parser.parse_args()
    jobs = [Job(*job) for job in itertools.product(args.subjects, ("float16", "float32"), (1, 16))]
    if args.tiny:
        jobs, peers = (
            [Job(subject, "float16", 1, tiny=True) for subject in args.subjects],
            ["eager"],
        )
    elif DEVICE != "cuda":
        parser.exit(1, "this benchmark needs an NVIDIA GPU and a CUDA build of PyTorch\n")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # there are processes enough
    runtimes = ["shmfast", *(peers if args.peers is None else args.peers)]
    return 0 if compare(jobs, runtimes, args.seconds, args.wait) else 1


if __name__ == "__main__":
    sys.exit(main())
