"""The C library beside Python, at start-up and once running: python -m benchmarks.embedded"""

from __future__ import annotations

import argparse
import ctypes
import re
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_void_p
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np

import shmfast
from benchmarks.results import save_result
from shmfast.export.native import export_native
from shmfast.jobs.bench import model_of, random_network
from shmfast.models.metadata import Metadata, Scaling
from shmfast.models.model_file import write_model
from shmfast.networks.architecture import TFGFormerArchitecture

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build" / "embedded"
EXAMPLES = ROOT / "examples"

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


def write_network(folder: Path) -> None:
    network, rng = random_network(TFGFormerArchitecture(20, 1024)), np.random.default_rng(0)
    model = replace(model_of(network), metadata=Metadata(scaling=Scaling("window")))
    write_model(model, folder / "model")
    export_native(model, folder / "export")
    signal = np.where(rng.random((1024, 20)) < 0.3, np.nan, rng.standard_normal((1024, 20)))
    np.savetxt(folder / "signal", signal, "%.7g")


def write_linear(folder: Path) -> None:
    model = shmfast.fit_linear(shmfast.Recording(np.load(EXAMPLES / "palisaden_truth.npy"), 20))
    shmfast.save(model, folder / "model")
    export_native(model, folder / "export")
    np.savetxt(folder / "signal", np.load(EXAMPLES / "palisaden_damaged.npy"), "%.7g")


def first_result(command: Sequence[str | Path], signal: Path) -> tuple[float, float, float]:
    """Seconds to the first byte of output, the whole run's CPU seconds, and its peak in MB."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with signal.open() as rows, subprocess.Popen(command, stdin=rows, stdout=PIPE) as child:
        assert child.stdout
        child.stdout.read(1)
        seconds = time.perf_counter() - start
        # The child is there to be measured until the rest of its output fits in the pipe.
        status, peaks = Path(f"/proc/{child.pid}/status"), []
        while child.stdout.read(1 << 15):
            peaks += re.findall(r"VmHWM:\s*(\d+)", status.read_text())
    assert child.returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, sum(after[:2]) - sum(before[:2]), int(peaks[-1]) * 1024 / 1e6


def start_up(title: str, example: Path, folder: Path, runs: int) -> list[str]:
    lines = [f"| {title} | first result | CPU time | peak memory |", "| --- | ---: | ---: | ---: |"]
    commands: dict[str, list[str | Path]] = {
        "the C example": [example, folder / "export"],
        "Python without PyTorch": [sys.executable, "-c", PYTHON, folder / "model"],
    }
    for name, command in commands.items():
        results = [first_result(command, folder / "signal") for _ in range(runs)]
        seconds, cpu, peak = np.median(results, axis=0)
        lines.append(f"| {name} | {seconds:.3f} s | {cpu:.3f} s | {peak:.0f} MB |")
    return [*lines, ""]


def running(library: Path, folder: Path, runs: int) -> list[str]:
    """With the model loaded and the samples in memory. ctypes adds a little to each call in C."""
    c, loaded, stream, written = ctypes.CDLL(str(library)), c_void_p(), c_void_p(), c_size_t()
    signal, model = np.loadtxt(folder / "signal"), shmfast.load(folder / "model")
    recording, repaired = shmfast.Recording(signal), np.empty_like(signal)
    out, (count, channels) = repaired.ctypes.data_as(c_void_p), map(c_size_t, signal.shape)
    assert not c.shmfast_load(bytes(folder / "export"), 0, byref(loaded))
    assert not c.shmfast_stream_open(loaded, channels, byref(stream))
    blocks = np.array_split(signal, len(signal) // 20)
    pointers = [(block.ctypes.data_as(c_void_p), c_size_t(len(block))) for block in blocks]
    in_python = shmfast.Stream(model)

    def whole_in_c() -> None:
        assert not c.shmfast_reconstruct(loaded, signal.ctypes, count, channels, out)

    def stream_in_c() -> None:
        for block in pointers:
            assert not c.shmfast_stream_push(stream, *block, out, count, byref(written))
        assert not c.shmfast_stream_finish(stream, out, count, byref(written))

    def time_of(call: Callable[[], object]) -> str:
        return f"{1e3 * np.median(timeit.repeat(call, number=1, repeat=runs)):.1f} ms"

    whole = (
        time_of(whole_in_c),
        time_of(lambda: shmfast.repair(recording, model, estimate_error=False)),
    )
    streamed = (
        time_of(stream_in_c),
        time_of(lambda: [*map(in_python.push, blocks), in_python.finish()]),
    )
    return [
        "| the same linear model, once loaded | C | Python |",
        "| --- | ---: | ---: |",
        f"| the whole signal, with no error estimate | {' | '.join(whole)} |",
        f"| a stream, in blocks of 20 rows | {' | '.join(streamed)} |",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    runs, example = parser.parse_args().runs, build_example()
    library = next((BUILD / "prefix").rglob("libshmfast.so"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_network(folder)
        lines = start_up("TFGFormer, 20 x 1024", example, folder, runs)
        write_linear(folder)
        lines += start_up("linear, Palisaden's 21,504 x 6", example, folder, runs)
        lines += running(library, folder, runs)
    size = library.stat().st_size
    lines.append(
        f"\nEach is the median of {runs} runs. The stripped library is {size / 1e6:.2f} MB."
    )
    save_result("embedded", "The C library", "python -m benchmarks.embedded", "\n".join(lines))


if __name__ == "__main__":
    main()
