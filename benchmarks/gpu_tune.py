"""Searches for better values of kernels/tiles.py on this GPU: python -m benchmarks.gpu_tune

Candidates nearest to today's tiles go first, so a second run after an edit searches further. They
compile in parallel, and each is then checked and timed alone, in its place in the network.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import multiprocessing
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

import torch
from shmfast.kernels.launch import capture
from shmfast.kernels.tiles import MOST_SHARED_MEMORY, TILES, Tiles

from benchmarks.gpu_kernels import filled_plan, replay_seconds
from shmfast.architecture import HATArchitecture, TFGFormerArchitecture
from shmfast.backends.triton_plans import Plan, Planner, planner_for
from shmfast.measuring import Workload, random_network
from shmfast.self_test import TOLERANCES

_WARPS, _TOKENS, _POSITIONS = (2, 4, 8, 16), (16, 32, 64, 128), (32, 64, 128, 256)
_TIME = ((2048, 4096, 8192, 16384, 32768), (0,), (4, 8, 16), (1,))
# The values that each field of a kernel's Tiles may take.
CHOICES = {
    "stem": (_POSITIONS, (0,), _WARPS, (1,)),
    "patch_in": (_TOKENS, (32, 64, 128), (4, 8), (1, 2, 3, 4)),
    "position_qkv": (_TOKENS, (32, 64, 128, 256), (4, 8, 16), (1, 2, 3)),
    "attention_mlp": (_TOKENS, (32, 64, 128), (4, 8, 16), (1, 2, 3, 4)),
    "time_dft": _TIME,
    "gate_bins": ((1024, 2048, 4096, 8192), (16, 32), _WARPS, (1,)),
    "inverse_time_dft": _TIME,
    "dense_layer": (_POSITIONS, (0,), _WARPS, (1,)),
    "gate": (_POSITIONS, (0,), _WARPS, (1,)),
    "head": (_POSITIONS, (0,), _WARPS, (1,)),
    "embed": (_TOKENS, (0,), _WARPS, (1,)),
    "flash_attention": ((32, 64, 128, 256), (32, 64, 128), (2, 4, 8), (1, 2, 3, 4)),
    "encoder_layer": (_TOKENS, (32, 64, 128, 256), (2, 4, 8), (1, 2, 3)),
}
_OF_HAT = ("embed", "flash_attention", "encoder_layer")


class Candidate(NamedTuple):
    kernel: str
    column: int
    tiles: Tiles

    @property
    def distance(self) -> int:
        """From today's tiles. Doubling both size and warps leaves a warp's work as it is."""
        now = Tiles(*TILES[self.kernel][self.column])
        steps = [
            abs(choices.index(ours) - choices.index(theirs))
            for choices, ours, theirs in zip(CHOICES[self.kernel], self.tiles, now, strict=True)
        ]
        same_load = self.tiles.size * now.warps == now.size * self.tiles.warps
        return sum(steps) - steps[0] * same_load


def candidates(kernels: list[str], columns: list[int]) -> Iterator[Candidate]:
    for kernel, column in itertools.product(kernels, columns):
        for tiles in itertools.product(*CHOICES[kernel]):
            yield Candidate(kernel, column, Tiles(*tiles))


_gpu: AbstractContextManager[Any]  # a lock, held while a process times


def _start(lock: AbstractContextManager[Any]) -> None:
    global _gpu
    _gpu = lock
    torch.set_num_threads(1)


@functools.cache
def _today(hat: bool, column: int) -> tuple[Planner, Plan]:
    sizes = HATArchitecture() if hat else TFGFormerArchitecture(blocks=1)
    precision = "float16" if column < 2 else "float32"
    planner = planner_for(random_network(sizes), precision, torch.device("cuda"))
    plan = filled_plan(planner, Workload.of(sizes, (4 if hat else 16) if column % 2 else 1))
    for launch in plan.launches:
        launch.compile()
    return planner, plan


def _time(plan: Plan) -> tuple[float, torch.Tensor]:
    in_turn = [replace(launch, aside=False) for launch in plan.launches]
    plan.output.fill_(torch.nan)
    return replay_seconds(capture(in_turn * 3, plan.x.device)) / 3, plan.output.clone()


def _try(candidate: Candidate) -> tuple[Candidate, float | str]:
    """The microseconds that a candidate adds to one block, or why it will not do."""
    kernel, column, tiles = candidate
    planner, today = _today(kernel in _OF_HAT, column)
    try:
        with mock.patch.dict(TILES, {kernel: [*TILES[kernel]]}):
            TILES[kernel][column] = tiles
            plan = planner.plan(today.x.shape)
        for launch in plan.launches:
            compiled = launch.compile()
            if launch.tiles == tiles and launch.name == kernel:
                if compiled.metadata.shared > MOST_SHARED_MEMORY:
                    return candidate, "shared memory"
                if compiled.n_spills:
                    return candidate, "spills"
        with _gpu:
            before, expected = _time(today)
            after, output = _time(plan)
            error = ((output - expected).norm() / expected.norm()).item()
    except Exception as failure:
        return candidate, type(failure).__name__
    right = error < TOLERANCES["float16" if column < 2 else "float32"]
    return candidate, 1e6 * (after - before) if right else "WRONG RESULT"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", nargs="+", choices=list(CHOICES), default=list(CHOICES))
    parser.add_argument("--columns", nargs="+", type=int, choices=range(4), default=range(4))
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--processes", type=int, default=min(os.cpu_count() or 1, 16))
    args = parser.parse_args()
    deadline, spawn = time.monotonic() + args.seconds, multiprocessing.get_context("spawn")
    wanted = sorted(candidates(args.kernels, args.columns), key=lambda each: each.distance)

    found: dict[tuple[str, int], list[tuple[float | str, Tiles]]] = defaultdict(list)
    with spawn.Pool(args.processes, _start, (spawn.Lock(),)) as pool:
        results = pool.imap_unordered(_try, [each for each in wanted if each.distance])
        with suppress(StopIteration, multiprocessing.TimeoutError):
            while True:
                (kernel, column, tiles), outcome = results.next(deadline - time.monotonic())
                found[kernel, column].append((outcome, tiles))

    for (kernel, column), outcomes in sorted(found.items()):
        timed = sorted(each for each in outcomes if isinstance(each[0], float))
        print(f"{kernel}, column {column}, now {TILES[kernel][column]}")
        for outcome, tiles in timed + [each for each in outcomes if each not in timed]:
            print(
                f"  {tuple(tiles)}", outcome if isinstance(outcome, str) else f"{outcome:+.1f} µs"
            )


if __name__ == "__main__":
    main()
