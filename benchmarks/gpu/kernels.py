"""Each kernel's grid, resources, work and time: python -m benchmarks.gpu.kernels

With no GPU there are no times. The kernels are then compiled for an RTX 4090, and the tables are
saved as estimates.
"""

from __future__ import annotations

import argparse
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from shmfast.kernels.graphs import capture
from shmfast.kernels.launch import INTERPRETED, Launch, run_all

from benchmarks.gpu.resources import RTX_4090, Card, compile_for, resources_of
from benchmarks.results import save_result
from shmfast.base.timing import timed
from shmfast.engines.backends.triton.plans import Plan, Planner, planner_for
from shmfast.jobs.bench import Workload, random_network
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture

# float32 runs as three TF32 products.
RTX_4090_FLOPS = {"float16": 165e12, "float32": 83e12 / 3}


def kernel_flops(sizes: Architecture, op: dict[str, float]) -> dict[str, float]:
    """The networks' own arithmetic, by the kernel that does it."""
    if isinstance(sizes, HATArchitecture):
        return {
            "flash_attention": 2 * op["attention"],
            "encoder_layer": op["qkv"] + op["projection"] + op["mlp"],
        }
    return {
        "stem": op["stem"],
        "patch_in": op["patch in"],
        "position_qkv": op["position"] + op["qkv"],
        "attention_mlp": op["attention"] + op["projection"] + op["mlp"] + op["patch out"],
        "time_dft": op["time fft"] / 2,
        "gate_bins": op["sensor dft"] + op["spectral mlp"],
        "inverse_time_dft": op["time fft"] / 2,
        "dense_layer": op["dense block"],
        "gate": op["gate"],
        "head": op["head"],
    }


def microseconds(launches: Sequence[Launch], device: torch.device, repeats: int = 3) -> float:
    """The median time of the launches in a graph, on the GPU's clock."""
    if INTERPRETED:
        return 1e6 * timed(run_all, launches, device)[1]
    graph = capture([*launches] * repeats, device)
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(12)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return (
        1e3 * float(np.median([a.elapsed_time(b) for a, b in itertools.pairwise(marks)])) / repeats
    )


def filled_plan(planner: Planner, workload: Workload) -> Plan:
    plan = planner.plan(workload.inputs[0].shape)
    for buffer, values in zip(plan.inputs, workload.inputs, strict=True):
        buffer.copy_(torch.from_numpy(values))
    return plan


def kernel_table(sizes: Architecture, precision: str, batch: int, on_gpu: bool) -> Iterator[str]:
    device, card = (
        (torch.device("cuda"), Card.current()) if on_gpu else (torch.device("meta"), RTX_4090)
    )
    workload, planner = (
        Workload.of(sizes, batch),
        planner_for(random_network(sizes), precision, device),
    )
    plan, by_name = filled_plan(planner, workload), defaultdict(list)
    whole = microseconds(plan.launches, device) if on_gpu else None
    for launch in plan.launches:
        by_name[launch.name].append(replace(launch, aside=False))

    yield f"{sizes.kind}, {precision}, batch {batch}\n"
    titles = [
        "launches",
        "programs",
        "registers",
        "shared KB",
        "waves",
        "GFLOP",
        "4090's floor, µs",
    ]
    titles += ["measured µs"] * on_gpu
    yield f"| kernel | {' | '.join(titles)} |\n| --- |" + " ---: |" * len(titles)

    def work(flops: float, measured: float | None) -> str:
        cells = f"{flops / 1e9:.2f} | {1e6 * flops / RTX_4090_FLOPS[precision]:.1f}"
        return cells if measured is None else f"{cells} | {measured:.1f}"

    flops = kernel_flops(sizes, workload.flops)
    for name, launches in by_name.items():
        # The launch that takes the most of the card stands for the others of its kernel.
        needs = []
        for launch in launches:
            one = resources_of(
                launch.compile() if on_gpu else compile_for(launch, card.architecture)
            )
            programs = math.prod(launch.grid)
            needs.append((programs / card.multiprocessors / one.resident(card), programs, one))
        waves, programs, one = max(needs)
        grid = f"{programs} | {one.registers} | {one.shared / 1024:.0f} | {waves:.2f}"
        measured = microseconds(launches, device) if on_gpu else None
        yield f"| {name} | {len(launches)} | {grid} | {work(flops.get(name, 0), measured)} |"
    yield f"| **the graph** | {len(plan.launches)} | | | | | {work(sum(flops.values()), whole)} |\n"


NOTES = """\
Programs, registers and shared memory are those of the compiled code. Waves are the programs over
those that the card holds at once. The floor is an **estimate**: the network's own arithmetic at an
RTX 4090's data-sheet rate, with nothing for launches or memory.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="one table, to test this program")
    tiny, on_gpu = parser.parse_args().tiny, torch.cuda.is_available()
    articles: list[Architecture] = [HATArchitecture(), TFGFormerArchitecture()]
    # One plan takes 14 of HAT's hours.
    cases = [
        (sizes, precision, min(batch, 14) if sizes.kind == "hat" else batch)
        for batch in ((1, 16) if on_gpu else (1,))
        for precision in ("float16", "float32")
        for sizes in articles
    ]
    lines = itertools.chain(
        [NOTES], *(kernel_table(*c, on_gpu) for c in cases[: 1 if tiny else None])
    )
    if on_gpu or tiny:
        for line in lines:
            print(line, flush=True)
    else:
        title = "The Triton kernels compiled for an RTX 4090, and not run"
        save_result("gpu-estimates", title, "python -m benchmarks.gpu.kernels", "\n".join(lines))


if __name__ == "__main__":
    main()
