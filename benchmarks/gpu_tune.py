"""Searches for better values of kernels/tiles.py on this GPU: python -m benchmarks.gpu_tune

The search tries what is nearest to the best tiles so far. Candidates compile in parallel, and each
is then checked and timed alone, in its place in the network. A new table is printed last.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import multiprocessing
import os
import queue
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from multiprocessing.pool import Pool
from typing import Any
from unittest import mock

import torch
from shmfast.kernels.launch import capture
from shmfast.kernels.tiles import MOST_SHARED_MEMORY, TILES, Tiles

from benchmarks.gpu_kernels import filled_plan, replay_seconds
from shmfast.engines.backends.triton.plans import Plan, Planner, planner_for
from shmfast.jobs.bench import Workload, random_network
from shmfast.models.self_test import TOLERANCES
from shmfast.networks.architecture import HATArchitecture, TFGFormerArchitecture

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
    "dense_layer": (_POSITIONS, (1, 3), _WARPS, (1, 2, 3)),
    "gate": (_POSITIONS, (32, 64), _WARPS, (1,)),
    "head": (_POSITIONS, (0,), _WARPS, (1,)),
    "embed": (_TOKENS, (0,), _WARPS, (1,)),
    "flash_attention": ((32, 64, 128, 256), (32, 64, 128), (2, 4, 8), (1, 2, 3, 4)),
    "encoder_layer": (_TOKENS, (32, 64, 128, 256), (2, 4, 8), (1, 2, 3)),
}
_OF_HAT = ("embed", "flash_attention", "encoder_layer")


def distance(kernel: str, one: Tiles, other: Tiles) -> int:
    """Doubling both size and warps is one step, since it leaves a warp's work as it is."""
    steps = [
        abs(choices.index(a) - choices.index(b))
        for choices, a, b in zip(CHOICES[kernel], one, other, strict=True)
    ]
    return sum(steps) - steps[0] * (one.size * other.warps == other.size * one.warps)


class Search:
    """For one entry of the table."""

    def __init__(self, kernel: str, column: int) -> None:
        self.kernel, self.column = kernel, column
        self.added = {Tiles(*TILES[kernel][column]): 0.0}  # microseconds, beside today's tiles
        self.refused: dict[Tiles, str] = {}
        self.untried = {Tiles(*each) for each in itertools.product(*CHOICES[kernel])} - {self.best}

    @property
    def best(self) -> Tiles:
        return min(self.added, key=self.added.__getitem__)

    def nearest(self) -> tuple[int, Tiles]:
        best = self.best
        return min((distance(self.kernel, best, tiles), tiles) for tiles in self.untried)

    def record(self, tiles: Tiles, outcome: float | str) -> None:
        if isinstance(outcome, str):
            self.refused[tiles] = outcome
        else:
            self.added[tiles] = outcome

    def __str__(self) -> str:
        ranked = sorted(self.added.items(), key=lambda item: item[1])
        lines = [f"{tuple(tiles)} {added:+.1f} µs" for tiles, added in ranked]
        lines += [f"{tuple(tiles)} {reason}" for tiles, reason in self.refused.items()]
        return "\n  ".join([f"{self.kernel}, column {self.column}", *lines])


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


def _try(kernel: str, column: int, tiles: Tiles) -> float | str:
    """The microseconds that a candidate adds to one block, or why it will not do."""
    planner, today = _today(kernel in _OF_HAT, column)
    with mock.patch.dict(TILES, {kernel: [*TILES[kernel]]}):
        TILES[kernel][column] = tiles
        plan = planner.plan(today.x.shape)
    for launch in plan.launches:
        compiled = launch.compile()
        if launch.tiles == tiles and launch.name == kernel:
            if compiled.metadata.shared > MOST_SHARED_MEMORY:
                return "shared memory"
            if compiled.n_spills:
                return "spills"
    with _gpu:
        before, expected = _time(today)
        after, output = _time(plan)
        error = ((output - expected).norm() / expected.norm()).item()
    right = error < TOLERANCES["float16" if column < 2 else "float32"]
    return 1e6 * (after - before) if right else "WRONG RESULT"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", nargs="+", choices=list(CHOICES), default=list(CHOICES))
    parser.add_argument("--columns", nargs="+", type=int, choices=range(4), default=range(4))
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--processes", type=int, default=min(os.cpu_count() or 1, 16))
    args = parser.parse_args()
    deadline, spawn = time.monotonic() + args.seconds, multiprocessing.get_context("spawn")
    searches = [Search(*entry) for entry in itertools.product(args.kernels, args.columns)]
    finished: queue.SimpleQueue[tuple[Search, Tiles, float | str]] = queue.SimpleQueue()

    def start_one(pool: Pool) -> bool:
        search = min((s for s in searches if s.untried), key=lambda s: s.nearest()[0], default=None)
        if search is not None:
            _, tiles = search.nearest()
            search.untried.remove(tiles)

            def done(outcome: float | str | BaseException) -> None:
                known = outcome if isinstance(outcome, float | str) else type(outcome).__name__
                finished.put((search, tiles, known))

            pool.apply_async(_try, (search.kernel, search.column, tiles), {}, done, done)
        return search is not None

    with spawn.Pool(args.processes, _start, (spawn.Lock(),)) as pool, suppress(queue.Empty):
        running = sum(start_one(pool) for _ in range(args.processes))
        while running and (left := deadline - time.monotonic()) > 0:
            search, tiles, outcome = finished.get(timeout=left)
            search.record(tiles, outcome)
            running += start_one(pool) - 1

    for search in searches:
        print(search)
        TILES[search.kernel][search.column] = search.best
    print("{", *(f'    "{k}": {list(map(tuple, row))},' for k, row in TILES.items()), "}", sep="\n")


if __name__ == "__main__":
    main()
