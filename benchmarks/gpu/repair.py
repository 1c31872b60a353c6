"""`shmfast repair` on Triton, beside the CPU: python -m benchmarks.gpu.repair examples"""

from __future__ import annotations

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

import shmfast
from shmfast import cli
from shmfast.base.timing import timed
from shmfast.jobs.bench import random_network
from shmfast.models.self_test import TOLERANCES
from shmfast.networks.architecture import TFGFormerArchitecture
from shmfast.networks.reference import reference

RUNS = [("cpu", "float32"), ("triton", "float16"), ("triton", "float32")]


def compare(recording: Path, model: Path, folder: Path, runs: list[tuple[str, str]]) -> bool:
    damaged, results, right = np.load(recording), [], True
    lost = np.isnan(damaged)
    print(f"{recording.name}: {lost.sum():,} of {lost.size:,} samples are lost.\n")
    print(
        "| back end | precision | fills' difference from the CPU's | measured samples | seconds |"
    )
    print("| --- | --- | ---: | --- | ---: |")
    for backend, precision in runs:
        output = folder / f"{backend}-{precision}.npy"
        command = ["repair", recording, "-o", output, "--rate", 20, "--model", model]
        command += ["--backend", backend, "--precision", precision]
        with contextlib.redirect_stdout(sys.stderr):
            status, seconds = timed(cli.main, list(map(str, command)))
        if status:
            return False
        results.append(np.load(output))
        ours, cpus = results[-1][lost], results[0][lost]
        error = np.linalg.norm(np.nan_to_num(ours - cpus)) / np.linalg.norm(np.nan_to_num(cpus))
        kept = np.array_equal(results[-1][~lost], damaged[~lost])
        right &= kept and float(error) < TOLERANCES[precision]
        right &= np.array_equal(np.isnan(ours), np.isnan(cpus))
        cells = backend, precision, f"{error:.0e}", "kept" if kept else "CHANGED", f"{seconds:.1f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    print("\nThe seconds include compiling the kernels, and say nothing of their speed.")
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path, help="the folder with the Palisaden files")
    parser.add_argument("--tiny", action="store_true", help="a toy job, to test this program")
    args = parser.parse_args()
    recording, model = (
        args.examples / f"palisaden{end}" for end in ("_damaged.npy", ".safetensors")
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.tiny:
            samples = np.load(recording)[1024:1088, :2]
            np.save(recording := folder / "tiny.npy", samples / np.nanstd(samples))
            sizes = TFGFormerArchitecture(2, 64, 1, without=("spectral", "transformer"))
            model = folder / "tiny.safetensors"
            shmfast.save(reference(random_network(sizes)), model, rate=20, scaling="none")
        return 0 if compare(recording, model, folder, RUNS[: 2 if args.tiny else None]) else 1


if __name__ == "__main__":
    sys.exit(main())
