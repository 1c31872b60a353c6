"""Compiles the back end's launches for a GPU that is not there, and prints what each needs as JSON.

This is a program of its own, because the tests' process has Triton's interpreter switched on.
    python tests/kernels/gpu_compile.py ARCHITECTURE PRECISION articles|extremes
"""

import json
import re
import subprocess
import sys
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from shmfast.engines.backends.triton.plans import planner_for
from shmfast.jobs.bench import random_network
from shmfast.networks.architecture import HATArchitecture, TFGFormerArchitecture

POINTERS = {torch.float32: "*fp32", torch.float16: "*fp16", torch.uint8: "*u8", torch.int32: "*i32"}

SIZES = {
    # One block launches what six do. The last number is the batch, which chooses the tiles.
    "articles": [
        (20, 1024, "time", None, 1),
        (20, 1024, "time", None, 16),
        (16, 1024, "time", None, 1),
        (20, 1024, "channel", None, 1),
        (16, 1024, "time", (16, 16), 1),
    ],
    "extremes": [
        (128, 4096, "time", None, 1),
        (38, 2048, "time", None, 1),
        (2, 4096, "time", None, 1),
        (2, 64, "time", None, 1),
        (12, 128, "time", (4, 32), 1),
        (32, 64, "time", (32, 16), 1),
    ],
}


def launches(precision, sizes):
    for sensors, samples, gate, window, batch in SIZES[sizes]:
        network = random_network(TFGFormerArchitecture(sensors, samples, 1, gate, window))
        planner = planner_for(network, precision, torch.device("meta"))
        plan = planner.plan((batch, 1, sensors, samples))
        # Only the spectral kernels' tiles depend on the sizes.
        spectral = ("time_dft", "gate_bins", "inverse_time_dft", "gate_window")
        yield from (each for each in plan.launches if sizes == "articles" or each.name in spectral)
    if sizes == "articles":
        hat = planner_for(random_network(HATArchitecture()), precision, torch.device("meta"))
        yield from hat.plan((1, 36000)).launches


def source_of(launch, architecture):
    """Specialised as Triton does at a launch: on alignment, on None, and on the constants."""
    signature, constants, attributes = {}, launch.settings(architecture)[0], {}
    for n, (name, value) in enumerate(zip(launch.kernel.arg_names, launch.arguments, strict=False)):
        if value is None:
            constants[name] = None
        elif isinstance(value, int):
            assert name in launch.kernel.do_not_specialize
            signature[name] = "i32"
        else:
            assert value.storage_offset() * value.element_size() % 16 == 0
            signature[name], attributes[n,] = POINTERS[value.dtype], [["tt.divisibility", 16]]
    signature = {name: signature.get(name, "constexpr") for name in launch.kernel.arg_names}
    return ASTSource(launch.kernel, signature, constexprs=constants, attrs=attributes)


def measure(launch, architecture):
    source = source_of(launch, architecture)
    kernel = triton.compile(
        source, target=GPUTarget("cuda", architecture, 32), options=launch.settings(architecture)[1]
    )
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True
        )
    return {
        "name": launch.name,
        "constants": launch.constants,
        "shared": kernel.metadata.shared,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
        "matmuls": "tt.dot" in kernel.asm["ttir"],
        "tensor_cores": bool(re.search(r"mma\.sync|wgmma", kernel.asm["ptx"])),
        # A matmul that Triton leaves in a blocked layout runs on scalar FMAs.
        "scalar_matmuls": len(
            re.findall(r"= tt\.dot .*-> tensor<[^>]*#blocked", kernel.asm["ttgir"])
        ),
    }


if __name__ == "__main__":
    architecture, precision, sizes = sys.argv[1:]
    sources = {
        source_of(each, int(architecture)).hash(): each for each in launches(precision, sizes)
    }
    for each in sources.values():
        print(json.dumps(measure(each, int(architecture))), flush=True)
