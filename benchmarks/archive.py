"""Times `shmfast repair` on a folder of small files, beside another checkout's.

    python -m benchmarks.archive [--against CHECKOUT] [--files 5000] [--models linear none]

Each file has 1,000 rows of six of Palisaden's channels, with a tenth lost at random, and the CSV
files have dated times. A time is that of the whole command, into a new folder. Each checkout fits
its own model, on other rows. The error is the fills' RMS error over the signal's, in 20 files.
`--files 100` takes under a minute.
"""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import shmfast
from benchmarks.results import save_result
from shmfast.recordings.samples import Samples

ROOT = Path(__file__).parent.parent
_ROWS, _RATE, _TRAINING_ROWS, _SCORED = 1000, 20, 12000, 20
_KINDS = ["linear", "none"]
_NAMES = [f"ch{n + 1}" for n in range(6)]
_FIT = "import shmfast as s, sys; s.save(s.fit_linear(s.read(sys.argv[1])), sys.argv[2])"


def make_archive(folder: Path, signal: Samples, count: int, suffix: str) -> dict[str, Samples]:
    """Returns the whole signal of each of the first files."""
    folder.mkdir()
    rng, truths = np.random.default_rng(0), dict[str, Samples]()
    for n in range(count):
        top, name = rng.integers(len(signal) - _ROWS), f"{n:05}{suffix}"
        truth = signal[top : top + _ROWS]
        data = np.where(rng.random(truth.shape) < 0.1, np.nan, truth)
        if suffix == ".npy":
            np.save(folder / name, data)
        else:
            start = np.datetime64("2024-03-01T00:00") + n
            shmfast.write(shmfast.Recording(data, _RATE, _NAMES, start=start), folder / name)
        truths |= {name: truth} if n < _SCORED else {}
    return truths


def python(checkout: Path, *arguments: object) -> tuple[float, float]:
    """Run it on that checkout's code. Returns the seconds, and the CPU seconds of its processes."""

    def clocks() -> np.ndarray:
        return np.array(
            [time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
        )

    command, before = [sys.executable, *map(str, arguments)], clocks()
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL, check=True)
    seconds, cpu = clocks() - before
    return seconds, cpu


def error_in(source: Path, target: Path, truths: dict[str, Samples]) -> float:
    errors, sizes = [], []
    for name, truth in truths.items():
        lost = np.isnan(shmfast.read(source / name).data)
        errors.append((shmfast.read(target / name).data - truth)[lost])
        sizes.append((truth - truth.mean(axis=0))[lost])
    return float(np.linalg.norm(np.concatenate(errors)) / np.linalg.norm(np.concatenate(sizes)))


def table(checkouts: dict[str, Path], count: int, kinds: list[str], folder: Path) -> Iterator[str]:
    signal = np.load(ROOT / "examples" / "palisaden_truth.npy").astype(np.float64).round(7)
    shmfast.write(shmfast.Recording(signal[:_TRAINING_ROWS], _RATE, _NAMES), folder / "fit.npz")
    models = [folder / f"{n}.safetensors" for n in range(len(checkouts))]
    for checkout, model in zip(checkouts.values(), models, strict=True):
        python(checkout, "-c", _FIT, folder / "fit.npz", model)

    heads = [f"{name} (CPU) | error" for name in checkouts] + ["times as fast"] * (len(models) - 1)
    yield f"| {count:,} files | model | {' | '.join(heads)} |"
    yield "| --- | --- |" + " ---: |" * (3 * len(checkouts) - 1)
    for suffix in (".csv", ".npy"):
        source, target = folder / suffix[1:], folder / "out"
        truths = make_archive(source, signal[_TRAINING_ROWS:], count, suffix)
        for kind in kinds:
            times, cells = [], []
            for checkout, model in zip(checkouts.values(), models, strict=True):
                options = ["--rate", _RATE] + ["--model", model] * (kind == "linear")
                os.sync()
                seconds, cpu = python(
                    checkout, "-m", "shmfast", "repair", source, "-o", target, *options
                )
                times.append(seconds)
                cells += [f"{seconds:.2f} s ({cpu:.2f})", f"{error_in(source, target, truths):.3f}"]
                shutil.rmtree(target)
            cells += [f"{other / times[0]:.1f}" for other in times[1:]]
            yield f"| {suffix} | {kind} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="with its extension built")
    parser.add_argument("--name", default="the other", help="of that checkout, for the table")
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--models", nargs="+", choices=_KINDS, default=_KINDS)
    parser.add_argument("--print-only", action="store_true")
    args = parser.parse_args()
    checkouts = {"now": ROOT} | ({args.name: args.against.resolve()} if args.against else {})
    with tempfile.TemporaryDirectory() as folder:
        text = "\n".join(table(checkouts, args.files, args.models, Path(folder)))
    if args.print_only:
        print(text)
    else:
        command = f"python -m benchmarks.archive --files {args.files}"
        command += " --against CHECKOUT" * bool(args.against)
        save_result("archive", "An archive of small files", command, text)


if __name__ == "__main__":
    main()
