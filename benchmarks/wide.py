"""shmfast's ratio to its best peer across sizes, batches and threads: python -m benchmarks.wide

The points cover each value of each dimension once or more. torch.compile takes minutes a point, so
it runs only on request.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cpu import FLOATING, parser_for, publish, write_job
from benchmarks.peers import RUNTIMES
from benchmarks.race import Workers, processes, race
from shmfast.extensions import _native
from shmfast.jobs.bench import Workload, describe, random_network
from shmfast.networks.architecture import Architecture, HATArchitecture
from shmfast.networks.architecture import TFGFormerArchitecture as Sizes


class Point(NamedTuple):
    sizes: Architecture
    batch: int = 1
    segments: int = 0
    threads: int = _native.available_cpus()
    tensors: bool = False


# Two blocks keep the run short; every block does the same work.
POINTS = [
    Point(Sizes(2, 256, 2), tensors=True),
    Point(Sizes(2, 4096, 2)),
    Point(Sizes(6, 256, 2), batch=64),
    Point(Sizes(16, 1024, 2, fft_window=(16, 16))),
    Point(Sizes(20, 1024, 2), threads=1),
    Point(Sizes(38, 1024, 2, "channel"), tensors=True),
    Point(Sizes(128, 256, 2)),
    Point(HATArchitecture(), segments=1),
    Point(HATArchitecture(), segments=1, batch=64, tensors=True),
    Point(HATArchitecture(), segments=12, threads=1),
    Point(HATArchitecture(), segments=720),
]

# ONNX Runtime has no such switch, so it is left out of a run that is held to AVX2.
AVX2 = {
    "SHMFAST_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def ratio_table(
    points: Sequence[Point], peers: Sequence[str], precision: str, rounds: int, seconds: float = 0.2
) -> str:
    lines = [
        "| network | batch | threads | input | shmfast ms | best peer | its ms | ratio |",
        "| --- | ---: | ---: | --- | ---: | --- | ---: | ---: |",
    ]
    for _, group in groupby(points, lambda point: point.threads):
        with processes(["shmfast", *peers]) as workers:
            lines += [_row(point, workers, precision, rounds, seconds) for point in group]
    return "\n".join(lines)


def _row(point: Point, workers: Workers, precision: str, rounds: int, seconds: float) -> str:
    workload = Workload.of(point.sizes, point.batch, point.segments)
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(random_network(point.sizes), workload, point.threads, Path(folder))
        job = replace(job, tensors=point.tensors, precision=precision)
        results = race(
            workers, {name: replace(job, runtime=name) for name in workers}, rounds, seconds
        )
    times = {name: 1e3 * float(np.median(result.times)) for name, result in results.items()}
    ours, best = times.pop("shmfast"), min(times, key=times.__getitem__)
    row = (
        f"| {describe(point.sizes, point.segments)} | {point.batch} | {point.threads} "
        f"| {'tensor' if point.tensors else 'array'} "
        f"| {ours:.1f} | {best} | {times[best]:.1f} | {times[best] / ours:.2f} |"
    )
    print(row, file=sys.stderr)
    return row


def main() -> None:
    parser = parser_for(__doc__, FLOATING)
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=list(RUNTIMES)[1:],
        default=["eager", "onnxruntime", "openvino"],
    )
    parser.add_argument("--avx2", action="store_true", help="hold every runtime to AVX2")
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    os.environ.update(AVX2 if args.avx2 else {})
    peers = [peer for peer in args.peers if not (args.avx2 and peer == "onnxruntime")]
    table = ratio_table(POINTS, peers, args.precision, args.rounds)
    publish("wide", "Other sizes beside the best peer", table, args, "-avx2" * args.avx2)


if __name__ == "__main__":
    main()
