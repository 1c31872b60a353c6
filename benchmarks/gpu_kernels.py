"""Each kernel's work, bytes and floor on an RTX 4090: python -m benchmarks.gpu_kernels

The floor is an estimate from the card's data sheet. On a GPU, the table also has measured times.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from shmfast.kernels.launch import capture

from shmfast.engines.backends.triton.plans import Plan, Planner, planner_for
from shmfast.jobs.bench import Workload, random_network
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture

# float32 runs as three TF32 products.
RTX_4090_FLOPS = {"float16": 165e12, "float32": 83e12 / 3}
RTX_4090_BYTES = 1008e9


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


def replay_seconds(graph: torch.cuda.CUDAGraph, replays: int = 7) -> float:
    """The median, on the GPU's clock."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return 1e-3 * float(np.median([a.elapsed_time(b) for a, b in itertools.pairwise(marks)]))


def filled_plan(planner: Planner, workload: Workload) -> Plan:
    plan = planner.plan(workload.inputs[0].shape)
    for buffer, values in zip(plan.inputs, workload.inputs, strict=True):
        buffer.copy_(torch.from_numpy(values))
    return plan


def kernel_table(sizes: Architecture, precision: str, batch: int, device: str) -> str:
    workload, measured = Workload.of(sizes, batch), device == "cuda"
    planner = planner_for(random_network(sizes), precision, torch.device(device))
    by_name = defaultdict(list)
    for launch in filled_plan(planner, workload).launches:
        by_name[launch.name].append(replace(launch, aside=False))
        if measured:
            launch.run()

    flops, rows = kernel_flops(sizes, workload.flops), {}
    for name, launches in by_name.items():
        work = flops.get(name, 0)
        size = sum(
            a.nbytes for each in launches for a in each.arguments if isinstance(a, torch.Tensor)
        )
        floors = 1e6 * work / RTX_4090_FLOPS[precision], 1e6 * size / RTX_4090_BYTES
        rows[name] = [len(launches), work / 1e9, size / 1e6, *floors]
        if measured:
            rows[name] += [1e6 * replay_seconds(capture(launches * 5, torch.device(device))) / 5]
    rows["**all**"] = np.sum(list(rows.values()), axis=0).tolist()

    titles = ["launches", "GFLOP", "MB", "4090 arithmetic, µs", "4090 memory, µs"]
    titles += [f"{torch.cuda.get_device_name()}, measured µs"] if measured else []
    lines = [f"| kernel | {' | '.join(titles)} |", "| --- |" + " ---: |" * len(titles)]
    for name, (count, work, *others) in rows.items():
        lines.append(
            f"| {name} | {count:.0f} | {work:.2f} | {' | '.join(f'{n:.1f}' for n in others)} |"
        )
    return "\n".join(lines)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "meta"
    articles: list[Architecture] = [TFGFormerArchitecture(), HATArchitecture()]
    for sizes in articles:
        for precision in ("float16", "float32") if device == "cuda" else ("float16",):
            print(
                f"\n{sizes.kind}, batch 1, {precision}\n\n"
                f"{kernel_table(sizes, precision, 1, device)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
