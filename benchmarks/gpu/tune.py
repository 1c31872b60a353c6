"""Searches for better values of kernels/tiles.py on this GPU: python -m benchmarks.gpu.tune

The search tries what is nearest to the best tiles so far. Candidates compile in parallel, and each
is then checked and timed alone, in its place in the network's graph. One that spills registers, or
would not fit an RTX 4090, is refused.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import multiprocessing
import os
import queue
import re
import sys
import time
from contextlib import AbstractContextManager, suppress
from multiprocessing.queues import Queue
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
from shmfast.kernels import tiles as table
from shmfast.kernels.launch import INTERPRETED, Launch
from shmfast.kernels.tiles import MOST_SHARED_MEMORY, TILES, Tiles

from benchmarks.gpu.failures import context_is_broken
from benchmarks.gpu.kernels import filled_plan, microseconds
from benchmarks.gpu.resources import RTX_4090, compile_for, resources_of
from shmfast.engines.backends.triton.plans import Plan, Planner, planner_for
from shmfast.jobs.bench import Workload, random_network
from shmfast.models.self_test import TOLERANCES
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture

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
    "gate": (_POSITIONS, (16, 32, 64), _WARPS, (1,)),
    "head": (_POSITIONS, (0,), _WARPS, (1,)),
    "embed": (_TOKENS, (0,), _WARPS, (1,)),
    "flash_attention": ((32, 64, 128, 256), (32, 64, 128), (2, 4, 8), (1, 2, 3, 4)),
    "encoder_layer": (_TOKENS, (32, 64, 128, 256), (2, 4, 8), (1, 2, 3)),
}
_OF_HAT = ("embed", "flash_attention", "encoder_layer")
COLUMNS = [f"{kind}, {work} work" for kind in ("float16", "float32") for work in ("little", "much")]
LEAST_GAIN = 0.005  # of a block's time; less may be noise

# A candidate's time over that of today's tiles, less 1, or why it will not do.
Outcome = float | str
TOO_LARGE, SPILLS = "too much shared memory", "spills"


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
        self.kernel, self.column, self.turns = kernel, column, 0
        self.today = Tiles(*TILES[kernel][column])
        self.added = {self.today: -LEAST_GAIN}
        self.refused: dict[Tiles, str] = {}
        self.untried = {Tiles(*each) for each in itertools.product(*CHOICES[kernel])} - {self.best}

    @property
    def best(self) -> Tiles:
        return min(self.added, key=self.added.__getitem__)

    def nearest(self) -> tuple[int, Tiles]:
        best = self.best
        return min((distance(self.kernel, best, tiles), tiles) for tiles in self.untried)

    def record(self, tiles: Tiles, outcome: Outcome) -> None:
        if isinstance(outcome, str):
            self.refused[tiles] = outcome
        else:
            self.added[tiles] = outcome

    def row(self) -> str:
        best = "the same"
        if self.best != self.today:
            best = f"{tuple(self.best)}, {self.added[self.best]:+.1%}"
        tried = len(self.added) + len(self.refused) - 1
        cells = self.kernel, COLUMNS[self.column], tried, tuple(self.today), best
        return f"| {' | '.join(map(str, cells))} |"


_gpu: AbstractContextManager[Any]  # a lock, held while a process times
_outcomes: Queue[tuple[str, int, Tiles, Outcome]]
_tiny: bool


def _start(*shared: Any) -> None:
    global _gpu, _outcomes, _tiny
    _gpu, _outcomes, _tiny = shared
    torch.set_num_threads(1)


def _sizes(hat: bool) -> Architecture:
    rows, samples = (2, 64) if _tiny else (20, 1024)
    return HATArchitecture() if hat else TFGFormerArchitecture(rows, samples, blocks=1)


def _precision(column: int) -> str:
    return COLUMNS[column].split(",")[0]


@functools.cache
def _planner(hat: bool, precision: str) -> Planner:
    device = torch.device("cpu" if INTERPRETED else "cuda")
    return planner_for(random_network(_sizes(hat)), precision, device)


def _misfit(launches: list[Launch]) -> str | None:
    if INTERPRETED:
        return None
    for compiled in (Launch.compile, lambda launch: compile_for(launch, RTX_4090.architecture)):
        for needs in (resources_of(compiled(launch)) for launch in launches):
            if needs.shared > MOST_SHARED_MEMORY or needs.spilled:
                return SPILLS if needs.spilled else TOO_LARGE
    return None


def _time(plan: Plan) -> tuple[float, torch.Tensor]:
    plan.output.fill_(torch.nan)
    return microseconds(plan.launches, plan.x.device), plan.output.clone()


def _try(kernel: str, column: int, tiles: Tiles) -> Outcome:
    hat = kernel in _OF_HAT  # whose one hour has launches with little work and with much
    planner = _planner(hat, _precision(column))
    today = filled_plan(planner, Workload.of(_sizes(hat), 16 if column % 2 and not hat else 1))
    with mock.patch.dict(TILES, {kernel: [*TILES[kernel]]}):
        TILES[kernel][column] = tiles
        plan = planner.plan(today.x.shape)
    pairs = zip(today.launches, plan.launches, strict=True)
    if reason := _misfit([new for old, new in pairs if new.tiles != old.tiles]):
        return reason
    for launch in [] if INTERPRETED else [*today.launches, *plan.launches]:
        launch.compile()  # before taking the lock
    with _gpu:
        (before, expected), (after, output) = _time(today), _time(plan)
        error = ((output - expected).norm() / expected.norm()).item()
        if after < before and not INTERPRETED:  # twice, so that noise alone does not win
            after = max(after / before, _time(plan)[0] / _time(today)[0]) * before
    return after / before - 1 if error < TOLERANCES[_precision(column)] else "WRONG RESULT"


def _work(kernel: str, column: int, tiles: Tiles) -> None:
    try:
        outcome = _try(kernel, column, tiles)
    except triton.OutOfResources:
        outcome = TOO_LARGE
    except Exception as error:
        outcome = " ".join(repr(error).split())[:200]
    _outcomes.put((kernel, column, tiles, outcome))
    if context_is_broken():  # the pool then starts another process
        _outcomes.close()
        _outcomes.join_thread()
        os._exit(1)


def search_all(searches: list[Search], seconds: float, processes: int, tiny: bool) -> None:
    deadline, spawn = time.monotonic() + seconds, multiprocessing.get_context("spawn")
    outcomes, by_entry = spawn.Queue(), {(s.kernel, s.column): s for s in searches}

    def start_one() -> bool:
        open_searches = (search for search in searches if search.untried)
        search = min(open_searches, key=lambda s: (s.nearest()[0], s.turns), default=None)
        if search is not None:
            _, tiles = search.nearest()
            search.untried.remove(tiles)
            search.turns += 1
            pool.apply_async(_work, (search.kernel, search.column, tiles))
        return search is not None

    with spawn.Pool(processes, _start, (spawn.Lock(), outcomes, tiny)) as pool:
        running = sum(start_one() for _ in range(processes))
        with suppress(queue.Empty):
            while running and (left := deadline - time.monotonic()) > 0:
                kernel, column, tiles, outcome = outcomes.get(timeout=left)
                print(kernel, COLUMNS[column], tuple(tiles), outcome, file=sys.stderr)
                by_entry[kernel, column].record(tiles, outcome)
                running += start_one() - 1


def tuned_source(searches: list[Search]) -> str:
    """kernels/tiles.py with the best tiles in its table."""
    rows, source = {name: [*row] for name, row in TILES.items()}, Path(table.__file__).read_text()
    for search in searches:
        rows[search.kernel][search.column] = search.best
    for name, row in rows.items():
        source = re.sub(rf'"{name}": \[[^]]*\]', f'"{name}": {list(map(tuple, row))}', source)
    return source


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kernels", nargs="+", choices=list(CHOICES), default=list(CHOICES))
    add("--columns", nargs="+", type=int, choices=range(4), default=range(4))
    add("--seconds", type=float, default=300)
    add("--processes", type=int, help="default: as many as the CPUs and the GPU's memory allow")
    add("--out", type=Path, default=Path("tiles.py"), help="for the file with the best tiles")
    add("--tiny", action="store_true", help="two toy candidates, to test this program")
    args = parser.parse_args()
    searches = [Search(*entry) for entry in itertools.product(args.kernels, args.columns)]
    if args.tiny:
        searches, args.processes = [Search("gate", 0)], 1
        searches[0].untried = {Tiles(32, 16, 2, 1), Tiles(256, 64, 8, 1)}
    elif not torch.cuda.is_available():
        parser.exit(1, "this needs an NVIDIA GPU and a CUDA build of PyTorch\n")
    processes = args.processes or min(
        len(os.sched_getaffinity(0)), max(1, torch.cuda.mem_get_info()[0] // (5 << 29))
    )
    search_all(searches, args.seconds, processes, args.tiny)

    args.out.write_text(tuned_source(searches))
    print(
        "Tiles are (size, step, warps, stages). A change is in the time of one block, or of HAT.\n"
    )
    print("| kernel | case | tried | today | best |\n| --- | --- | ---: | --- | --- |")
    print(*(search.row() for search in searches), sep="\n")
    wrong = [
        (s, t) for s in searches for t, why in s.refused.items() if why not in (TOO_LARGE, SPILLS)
    ]
    for search, tiles in wrong:
        print(
            f"\n{search.kernel}, {COLUMNS[search.column]}, {tuple(tiles)}: {search.refused[tiles]}"
        )
    return 1 if wrong or not any(len(search.added) > 1 for search in searches) else 0


if __name__ == "__main__":
    sys.exit(main())
