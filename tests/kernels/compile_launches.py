"""Compiles the back end's launches for a GPU that is not there, and prints what each needs as JSON.

This is a program of its own, because the tests' process has Triton's interpreter switched on.
    python tests/kernels/compile_launches.py ARCHITECTURE PRECISION articles|extremes|variants
"""

import json
import math
import re
import sys
from pathlib import Path

import torch

from shmfast.engines.backends.triton.plans import planner_for
from shmfast.jobs.bench import random_network
from shmfast.networks.architecture import HATArchitecture, TFGFormerArchitecture

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.gpu.resources import RTX_4090, compile_for, resources_of, source_of

SPECTRAL = ("time_dft", "gate_bins", "inverse_time_dft", "gate_window")


def tfgformer(sensors, samples, batch=1, only=None, **options):
    """One block launches what six do. The batch chooses the tiles."""
    sizes = TFGFormerArchitecture(sensors, samples, 1, **options)
    return sizes, (batch, 1, sensors, samples), only


SIZES = {
    "articles": [
        tfgformer(20, 1024),
        tfgformer(20, 1024, batch=16),
        tfgformer(16, 1024),
        tfgformer(20, 1024, gate="channel"),
        tfgformer(16, 1024, fft_window=(16, 16)),
        (HATArchitecture(), (1, 36000), None),
    ],
    # Only the spectral kernels' tiles depend on the sizes.
    "extremes": [
        tfgformer(128, 4096, only=SPECTRAL),
        tfgformer(38, 2048, only=SPECTRAL),
        tfgformer(2, 4096, only=SPECTRAL),
        tfgformer(2, 64, only=SPECTRAL),
        tfgformer(12, 128, only=SPECTRAL, fft_window=(4, 32)),
        tfgformer(32, 64, only=SPECTRAL, fft_window=(30, 12)),
        tfgformer(2, 4000, only=("time_dft", "inverse_time_dft")),
        tfgformer(2, 3888, only=("time_dft", "inverse_time_dft")),
    ],
    "variants": [
        tfgformer(10, 100, fft_window=8, layers=1, dilations=(8, 1, 2)),
        tfgformer(6, 300, only=("scaled_skip",), without="spectral"),
        (HATArchitecture(64), (1, 500), ("classify",)),
    ],
}


def launches(precision, sizes):
    """Each with its input's shape."""
    for architecture, shape, only in SIZES[sizes]:
        planner = planner_for(random_network(architecture), precision, torch.device("meta"))
        yield from ((n, shape) for n in planner.plan(shape).launches if not only or n.name in only)


def measure(launch, shape, architecture):
    kernel = compile_for(launch, architecture)
    resources = resources_of(kernel)
    return resources._asdict() | {
        "name": launch.name,
        "constants": launch.constants,
        "shape": shape,
        "programs": math.prod(launch.grid),
        "room": RTX_4090.multiprocessors * resources.resident(RTX_4090),
        "matmuls": "tt.dot" in kernel.asm["ttir"],
        "tensor_cores": bool(re.search(r"mma\.sync|wgmma", kernel.asm["ptx"])),
        # A matmul that Triton leaves in a blocked layout runs on scalar FMAs.
        "scalar_matmuls": len(
            re.findall(r"= tt\.dot .*-> tensor<[^>]*#blocked", kernel.asm["ttgir"])
        ),
    }


if __name__ == "__main__":
    architecture, precision, sizes = int(sys.argv[1]), *sys.argv[2:]
    distinct = {}
    for launch, shape in launches(precision, sizes):
        key = source_of(launch, architecture).hash(), launch.tiles
        distinct.setdefault(key, (launch, shape))
    for launch, shape in distinct.values():
        print(json.dumps(measure(launch, shape, architecture)), flush=True)
