"""How the CPU engine scales, and what surrounds it: python -m benchmarks.scaling

Cases that are compared take turns, so that a slow spell of the machine falls on all of them.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

import shmfast
from benchmarks.cpu import parser_for, publish
from shmfast.base.arrays import AnyArray
from shmfast.base.timing import time_calls
from shmfast.engines.backends.cpu import CpuRunner
from shmfast.extensions import _native
from shmfast.jobs.bench import Workload, random_network
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture
from shmfast.networks.reference import reference

ARTICLES: dict[str, Architecture] = {
    "TFGFormer": TFGFormerArchitecture(),
    "HAT": HATArchitecture(),
}
SIZES = [(2, 256), (6, 256), (20, 1024), (38, 1024), (128, 1024), (20, 4096), (128, 4096)]
SEGMENTS = [1, 12, 72, 720]
DENORMAL = np.float32(1e-40)


def call(runner: CpuRunner, x: AnyArray, mask: AnyArray | None = None) -> Callable[[], object]:
    return partial(runner, x, mask)


def medians(
    calls: Sequence[Callable[[], object]], rounds: int, seconds: float = 0.2
) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for work, taken in zip(calls, times, strict=True):
            taken += time_calls(work, seconds, at_least=1)
    return [float(np.median(taken)) for taken in times]


def at_the_articles_size(name: str, args: argparse.Namespace) -> str:
    network, inputs = random_network(ARTICLES[name]), Workload.of(ARTICLES[name], 1).inputs
    one, every = (CpuRunner(network, n, args.precision) for n in (1, args.threads))
    denormal = call(every, DENORMAL * inputs[0], *inputs[1:])
    calls = [call(one, *inputs), call(every, *inputs), denormal]
    # Long turns, because a core that has idled is slow for the next few calls.
    alone, shared, tiny = medians(calls, 2 * args.rounds, seconds=1.0)

    module, start = reference(network), time.perf_counter()
    shmfast.compile(module, precision=args.precision, threads=args.threads)
    return (
        f"| {name} | {alone / shared:.2f} | {tiny / shared:.2f} "
        f"| {every.native.working_bytes / 1e6:.1f} | {time.perf_counter() - start:.2f} |"
    )


def across_sizes(args: argparse.Namespace) -> list[str]:
    cases: dict[str, tuple[Architecture, int]] = {
        f"{s} x {t}": (TFGFormerArchitecture(s, t, 2), 0) for s, t in SIZES
    }
    cases |= {f"HAT, {500 * n:,} samples": (HATArchitecture(), n) for n in SEGMENTS}
    calls, flops = [], []
    for sizes, segments in cases.values():
        runner = CpuRunner(random_network(sizes), args.threads, args.precision)
        workload = Workload.of(sizes, 1, segments)
        calls.append(call(runner, *workload.inputs))
        flops.append(sum(workload.flops.values()))
    lines = ["| size | ms | GFLOP/s |", "| --- | ---: | ---: |"]
    for name, work, seconds in zip(cases, flops, medians(calls, args.rounds), strict=True):
        lines.append(f"| {name} | {1e3 * seconds:.1f} | {work / seconds / 1e9:.0f} |")
    return lines


def overhead(args: argparse.Namespace) -> str:
    """A window with nothing lost needs no inference, which leaves the checks and Python."""
    sizes = TFGFormerArchitecture(6, 256, 1)
    engine = shmfast.compile(reference(random_network(sizes)), precision=args.precision)
    x, _ = Workload.of(sizes, 1).inputs
    mask = np.ones(x.shape, bool)
    calls = [partial(engine, x, mask), partial(engine, *map(torch.from_numpy, (x, mask)))]
    arrays, tensors = medians(calls, args.rounds)
    return f"A call's overhead: {1e6 * arrays:.0f} us for arrays, {1e6 * tensors:.0f} for tensors."


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--threads", type=int, default=_native.available_cpus())
    parser.add_argument("--rounds", type=int, default=8)
    args = parser.parse_args()
    lines = [
        f"| network | {args.threads} threads over 1 | denormal time | working MB | compile s |",
        "| --- | ---: | ---: | ---: | ---: |",
        *(at_the_articles_size(name, args) for name in ARTICLES),
        "\nTFGFormer has two blocks here.\n",
        *across_sizes(args),
        f"\n{overhead(args)}",
    ]
    publish("scaling", "Threads, memory and overhead", "\n".join(lines), args)


if __name__ == "__main__":
    main()
