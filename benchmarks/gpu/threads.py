"""The CPU engine from one thread to all, on the GPU's host: python -m benchmarks.gpu.threads"""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np

from benchmarks.results import hardware
from shmfast.base.timing import time_calls
from shmfast.engines.backends.cpu import CpuRunner
from shmfast.extensions import _native
from shmfast.jobs.bench import Workload, random_network
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="toy jobs, to test this program")
    tiny, cpus = parser.parse_args().tiny, _native.available_cpus()
    networks: dict[str, Architecture] = {
        "TFGFormer": TFGFormerArchitecture(*((2, 64, 1) if tiny else ())),
        "HAT": HATArchitecture(),
    }
    print(f"float32 at batch 1, on {hardware()}.\n")
    print("| network | threads | median ms | 10% to 90% | over 1 thread |\n| --- |" + " ---: |" * 4)
    for name, sizes in networks.items():
        network, medians = random_network(sizes), []
        x, mask = (*Workload.of(sizes, 1, *[1] * tiny).inputs, None)[:2]
        for threads in sorted({n for n in (1, 2, 4, 8, 12, 16, cpus) if n <= cpus}):
            call = partial(CpuRunner(network, threads, "float32"), x, mask)
            low, median, high = 1e3 * np.percentile(
                time_calls(call, 0.1 + (not tiny)), [10, 50, 90]
            )
            medians.append(median)
            cells = f"{median:.2f} | {low:.2f} to {high:.2f} | {medians[0] / median:.2f}"
            print(f"| {name} | {threads} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
