"""From process start to a repaired window, in C and in Python: python -m benchmarks.embedded"""

from __future__ import annotations

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np

from benchmarks.results import save_result
from shmfast.export.native import export_native
from shmfast.jobs.bench import model_of, random_network
from shmfast.models.metadata import Metadata, Scaling
from shmfast.models.model_file import write_model
from shmfast.networks.architecture import TFGFormerArchitecture

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build" / "embedded"

PYTHON = """
import sys, numpy
from shmfast.repairing.stream import Stream
stream = Stream(sys.argv[1])
blocks = stream.push(numpy.loadtxt(sys.stdin)), stream.finish()
assert "torch" not in sys.modules
sys.stdout.buffer.write(numpy.concatenate([block.data for block in blocks]).tobytes())
"""


def build_example() -> Path:
    """Installs the library as docs/embedding.md does, and builds the example against it."""
    library, prefix, example = BUILD / "library", BUILD / "prefix", BUILD / "example"
    steps: list[list[str | Path]] = [
        ["-G", "Ninja", "-S", ROOT, "-B", library],
        ["--build", library],
        ["--install", library, "--strip", "--prefix", prefix],
        ["-G", "Ninja", "-S", ROOT / "examples/embed", "-B", example, f"-Dshmfast_ROOT={prefix}"],
        ["--build", example],
    ]
    for step in steps:
        subprocess.run(["cmake", *step], check=True, stdout=DEVNULL)
    return example / "embed"


def write_inputs(folder: Path) -> None:
    network, rng = random_network(TFGFormerArchitecture(20, 1024)), np.random.default_rng(0)
    model = replace(model_of(network), metadata=Metadata(scaling=Scaling("window")))
    write_model(model, folder / "model")
    export_native(model, folder / "export")
    signal = np.where(rng.random((1024, 20)) < 0.3, np.nan, rng.standard_normal((1024, 20)))
    np.savetxt(folder / "signal", signal, "%.7g")


def first_result(command: Sequence[str | Path], signal: Path) -> tuple[float, float, float]:
    """Seconds to the first byte of output, the whole run's CPU seconds, and its peak in MB."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with signal.open() as rows, subprocess.Popen(command, stdin=rows, stdout=PIPE) as child:
        assert child.stdout
        child.stdout.read(1)
        seconds = time.perf_counter() - start
        # The rest does not fit in the pipe, so the child is still there to be measured.
        (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
        child.stdout.read()
    assert child.returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, sum(after[:2]) - sum(before[:2]), int(peak) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    runs, example = parser.parse_args().runs, build_example()
    lines = [
        "| TFGFormer, 20 x 1024 | first result | CPU time | peak memory |",
        "| --- | ---: | ---: | ---: |",
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        commands: dict[str, list[str | Path]] = {
            "the C example": [example, folder / "export"],
            "Python without PyTorch": [sys.executable, "-c", PYTHON, folder / "model"],
        }
        for title, command in commands.items():
            results = [first_result(command, folder / "signal") for _ in range(runs)]
            seconds, cpu, peak = np.median(results, axis=0)
            lines.append(f"| {title} | {seconds:.3f} s | {cpu:.3f} s | {peak:.0f} MB |")
    size = next((BUILD / "prefix").rglob("libshmfast.so")).stat().st_size
    lines.append(
        f"\nEach is the median of {runs} runs. The stripped library is {size / 1e6:.2f} MB."
    )
    save_result("embedded", "Start-up", "python -m benchmarks.embedded", "\n".join(lines))


if __name__ == "__main__":
    main()
