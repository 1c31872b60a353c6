"""The linear method's whole `repair` call, beside that of another checkout, in the same run.

python -m benchmarks.linear --against PATH    a checkout of shmfast, with its extension built
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.results import save_result
from benchmarks.structures import modes
from shmfast.recordings import loss_patterns
from shmfast.recordings.samples import Mask

ROOT, HOUR = Path(__file__).parent.parent, 72_000
ENOUGH_SECONDS, MOST_CALLS = 1.5, 7


class Case(NamedTuple):
    name: str
    loss: str = "10% at random"
    channels: int = 38
    rows: int = HOUR
    rate: float = 20.0
    highest: float = 8.0  # mode, in Hz


LOSSES = (
    "10% at random",
    "50% at random",
    "10% in gaps of 5 s",
    "6 dead sensors",
    "6 dead for a third of the time",
    "10% in blackouts of 5 s",
)
CASES = [
    *(Case(loss, loss) for loss in LOSSES),
    *(Case(f"{n} channels", channels=n) for n in (2, 6, 128)),
    Case("512 channels, 15 minutes", channels=512, rows=HOUR // 4),
    Case("100 Hz, 12 minutes", rate=100, highest=30),
    Case("1 kHz, 72 s", rate=1000, highest=200),
    Case("5 kHz, 14 s, gaps of 20 ms", "10% in gaps of 5 s", rate=5000, highest=1000),
]
LONG = Case("10 hours", rows=10 * HOUR)


def lost_in(case: Case, rng: np.random.Generator) -> Mask:
    shape = case.rows, case.channels
    if "random" in case.loss:
        return loss_patterns.scattered(rng, shape, float(case.loss[:2]) / 100)
    if "dead" in case.loss:
        lost = np.zeros(shape, bool)
        rows = slice(case.rows // 3, case.rows * 2 // 3) if "third" in case.loss else slice(None)
        lost[rows, rng.choice(case.channels, 6, replace=False)] = True
        return lost
    pattern = loss_patterns.gaps if "gaps" in case.loss else loss_patterns.blackouts
    return pattern(rng, shape, 100, 1000)


def write(case: Case, seed: int, folders: list[Path]) -> None:
    rng, fitted = np.random.default_rng(seed), min(case.rows, HOUR)
    frequencies = rng.uniform(0.025, 1, 24) * case.highest / case.rate
    signal = modes(fitted + case.rows, case.channels, frequencies, 0.01, 0.1, seed)
    earlier, truth = np.split(signal.astype(np.float32), [fitted])
    parts = {"earlier": earlier, "truth": truth, "lost": lost_in(case, rng), "rate": case.rate}
    for folder in folders:
        folder.mkdir()
        for name, part in parts.items():
            np.save(folder / name, np.asarray(part))


class Checkout:
    """A process that repairs when it is asked to, on all cores or on one."""

    def __init__(self, path: Path, one_core: bool = False) -> None:
        self._process = subprocess.Popen(
            [
                *["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] * one_core,
                sys.executable,
                "-c",
                (ROOT / "benchmarks" / "repair_cases.py").read_text(),
            ],
            cwd=path,
            env=os.environ | {"PYTHONPATH": str(path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )

    def best(self, folder: Path, method: str) -> tuple[float, float]:
        """The seconds of the fastest call, and the error."""
        assert self._process.stdin
        assert self._process.stdout
        found: list[list[float]] = []
        while len(found) < MOST_CALLS and sum(each[0] for each in found) < ENOUGH_SECONDS:
            print(folder, method, file=self._process.stdin)
            found.append(list(map(float, self._process.stdout.readline().split())))
        seconds, error = min(found)
        return seconds, error


def rows(against: Path, cases: list[Case], methods: list[str], seed: int) -> Iterator[str]:
    theirs, ours, alone = Checkout(against), Checkout(ROOT), Checkout(ROOT, one_core=True)
    for n, case in enumerate(cases):
        with tempfile.TemporaryDirectory() as scratch:
            old, new = Path(scratch, "old"), Path(scratch, "new")
            write(case, seed, [old, new])
            for method in methods:
                if n == 0:  # the first call imports
                    theirs.best(old, method)
                (now, error), (single, same) = ours.best(new, method), alone.best(new, method)
                if error != same:
                    raise SystemExit(f"{case.name}: the result depends on the threads")
                if case is LONG:
                    yield f"| {case.name} | {method} | | {now:.3f} | | {single / now:.2f} | |"
                    continue
                before, old_error = theirs.best(old, method)
                yield (
                    f"| {case.name} | {method} | {before:.3f} | {now:.3f} | {before / now:.1f} | "
                    f"{single / now:.2f} | {error / old_error:.3f} |"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the linear method's repair.")
    parser.add_argument("--against", type=Path, required=True, help="another checkout")
    parser.add_argument("--name", default="the other checkout", help="what the page calls it")
    parser.add_argument("--only", help="just the cases with this in their name; saves no page")
    parser.add_argument("--methods", nargs="+", default=["model", "none"])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    cases = [case for case in [*CASES, LONG] if (given.only or "") in case.name]
    lines = [
        f"Whole calls with the defaults, beside {given.name}. Each is the fastest of up to "
        f"{MOST_CALLS}, with the model loaded afresh.",
        "Unless a case says otherwise, it is an hour of 38 simulated channels at 20 Hz in float32, "
        "with 10% lost at random.",
        "Each checkout fits its own model, on the time before.",
        "",
        "| case | method | before, s | now, s | times as fast | all cores over one | "
        "error, now over before |",
        "| --- | --- | ---: | ---: | ---: | ---: | ---: |",
    ]
    for row in rows(given.against.resolve(), cases, given.methods, given.seed):
        print(row, file=sys.stderr, flush=True)
        lines.append(row)
    if not given.only:
        command = "python -m benchmarks.linear --against PATH"
        save_result("linear", "The speed of the linear method", command, "\n".join(lines))


if __name__ == "__main__":
    main()
