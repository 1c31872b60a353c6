"""Builds, tests, times and tunes the GPU back ends in one command: python -m benchmarks.gpu_check

It installs nothing and needs no network. A stage that fails or runs out of time is reported, and
the rest carry on. docs/gpu.md describes the stages.
"""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from benchmarks.gpu.steps import FAILED, PASSED, SKIPPED, Report, Step, slug

ROOT = Path(__file__).resolve().parent.parent

# These share the machine with each other, and with the compiling that `latency` needs.
SIDE_BY_SIDE = ("tests", "sanitizer", "irfft", "repair", "train")
# These then have it alone, in turn. Each has the seconds that it wants, and `tune` takes the rest.
ALONE = {"latency": 75, "profile": 25, "threads": 25, "tune": 100}
STAGES = (*SIDE_BY_SIDE, *ALONE)

KERNEL_TESTS = "kernels/test_triton_kernels.py"
GPU_TESTS = (
    "engines/test_triton_backend.py",
    KERNEL_TESTS,
    "engines/test_triton_on_gpu.py",
    "engines/test_tensorrt_on_gpu.py",
    "engines/test_edited_modules.py",
)
# Failures and skips, how far it got, the totals, and compute-sanitizer's findings.
PYTEST_LINES = r"^(FAILED|ERROR|SKIPPED) |%\]$|^\d+ (passed|failed|skipped|error)|^========= \S"


class Check:
    """The stages, run on a copy of the package that is built for this machine."""

    def __init__(self, args: argparse.Namespace, report: Report, on_gpu: bool) -> None:
        self._args, self._report, self._on_gpu = args, report, on_gpu
        self._site, self._tiny = args.work / "site", ["--tiny"] * args.tiny
        self._cpus = len(os.sched_getaffinity(0))

    def _step(self, title: str, command: Sequence[object], until: float, **variables: str) -> Step:
        first = {"PYTHONPATH": str(self._site), "PATH": str(Path(sys.executable).parent)}
        paths = {k: os.pathsep.join(filter(None, [v, os.getenv(k)])) for k, v in first.items()}
        usual = {"OMP_NUM_THREADS": "2", "PYTHONUNBUFFERED": "1"}
        usual["TRITON_INTERPRET"] = "0" if self._on_gpu else "1"
        return Step(title, command, until, self._site, os.environ | paths | usual | variables)

    def _module(self, name: str, *options: object) -> list[object]:
        return [sys.executable, "-m", f"benchmarks.gpu.{name}", *self._tiny, *options]

    def _pytest(self, files: Sequence[str], *options: object) -> list[object]:
        quiet = ["-q", "-rs", "--tb=short", "--show-capture=no", "-p", "benchmarks.gpu.failures"]
        paths = [ROOT / "tests" / file for file in files]
        return [sys.executable, "-m", "pytest", "-m", "", *quiet, *options, *paths]

    def build(self, until: float) -> bool:
        """Whether there is an extension to go on with."""
        shutil.rmtree(self._site, ignore_errors=True)
        ignore = shutil.ignore_patterns("__pycache__", *["*.so"] * (not self._args.no_build))
        for target in ("shmfast", "shmfast/kernels", "benchmarks"):
            shutil.copytree(ROOT / Path(target).name, self._site / target, ignore=ignore)
        extensions, tree = self._site / "shmfast" / "extensions", self._args.work / "ninja"
        if not self._args.no_build:
            import pybind11

            options = {
                "SHMFAST_PYTHON": "ON",
                "CMAKE_LIBRARY_OUTPUT_DIRECTORY": extensions,
                "Python_EXECUTABLE": sys.executable,
                "pybind11_DIR": pybind11.get_cmake_dir(),
            }
            configure = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", tree]
            configure += [f"-D{name}={value}" for name, value in options.items()]
            # With -k 0, a merge that does not compile leaves the other extension whole.
            build = ["cmake", "--build", tree, "-j", self._cpus, "--", "-k", 0]
            for title, command in (("Configure", configure), ("Build", build)):
                self._step(title, command, until).finish(self._report, "identification|error")
        return any(extensions.glob("_native*.so"))

    def tests(self, until: float) -> None:
        options: list[object] = ["-o", f"cache_dir={self._site / 'pytest'}"]
        options += ["-k", "test_dilated_attention or cuda_merge"] * self._args.tiny
        if find_spec("xdist"):
            options += ["-n", max(1, self._cpus * 3 // 4), "--max-worker-restart=100"]
            options += ["-o", "faulthandler_timeout=240", "-o", "faulthandler_exit_on_timeout=true"]
        step = self._step("Tests", self._pytest(GPU_TESTS, *options), until)
        if not step.finish(self._report, PYTEST_LINES) and time.monotonic() < until - 30:
            # On Hopper, this tells a fault of the compiler's wgmma code from one of ours.
            again = self._pytest(GPU_TESTS, *options, "--last-failed", "--lfnf=none")
            step = self._step("The failed tests without wgmma", again, until, DISABLE_MMA_V3="1")
            step.finish(self._report, PYTEST_LINES)

    def sanitizer(self, until: float) -> None:
        if not (self._on_gpu and shutil.which("compute-sanitizer")):
            self._report.add("Sanitizer", SKIPPED, "It needs a GPU and compute-sanitizer.")
            return
        files, steps = [KERNEL_TESTS, "engines/test_triton_on_gpu.py::test_the_cuda_merge"], []
        for tool in ("memcheck", "racecheck"):
            sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
            sanitizer += ["--report-api-errors=no", "--print-limit=20"]
            for precision, choice in (("float16", "float16"), ("float32", "not float16")):
                command = [*sanitizer, *self._pytest(files, "-p", "no:cacheprovider", "-k", choice)]
                # Without PyTorch's pool, each tensor is an allocation whose bounds the tool knows.
                unpooled = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
                steps.append(self._step(f"{tool} in {precision}", command, until, **unpooled))
        for step in steps:
            step.finish(self._report, PYTEST_LINES)

    def irfft(self, until: float) -> None:
        self._step("cuFFT's irfft2", self._module("irfft"), until).finish(self._report)

    def repair(self, until: float) -> None:
        self._step("Repair", self._module("repair", ROOT / "examples"), until).finish(self._report)

    def train(self, until: float) -> None:
        folder, model = self._args.palisaden, self._args.out / "six-blocks.safetensors"
        if not (folder / "training.npy").exists():
            how = "`python examples/palisaden.py prepare build/palisaden`"
            self._report.add("Training", SKIPPED, f"It needs the recording that {how} fetches.")
            return
        minutes = min(5, max(0.5, (until - time.monotonic() - 75) / 60))
        options = f"--blocks 6 --samples 1024 --batch 16 --device cuda --minutes {minutes:.1f}"
        if self._args.tiny:
            options = "--blocks 1 --samples 64 --steps 2"
        train = [sys.executable, "-m", "shmfast", "train", folder / "training.npy", "-o", model]
        step = self._step("Training", [*train, "--rate", 20, *options.split()], until)
        if step.finish(self._report, ".", f"`shmfast train {options}`"):
            score = [sys.executable, ROOT / "examples" / "palisaden.py", "score", folder, model]
            self._step("The trained network's errors", score, until).finish(self._report, ".")

    def latency(self, ready: float, until: float) -> Step:
        """It compiles until `ready`, and times nothing before it is asked to finish."""
        command = self._module("latency", "--wait", "--seconds", ready - time.monotonic() - 10)
        return self._step("Latency", command, until)

    def profile(self, until: float) -> None:
        step = self._step("Each kernel", self._module("kernels"), until, TRITON_INTERPRET="0")
        step.finish(self._report)

    def threads(self, until: float) -> None:
        self._step("The CPU engine", self._module("threads"), until).finish(self._report)

    def tune(self, until: float) -> None:
        options = "--seconds", until - time.monotonic() - 15, "--out", self._args.out / "tiles.py"
        self._step("Tuning", self._module("tune", *options), until).finish(self._report)

    def run(self, stages: Sequence[str], end: float) -> None:
        if not self.build(end):
            self._report.add("Every stage", FAILED, "The extension was not built.")
            return
        wanted = {name: seconds for name, seconds in ALONE.items() if name in stages}
        shared = [name for name in SIDE_BY_SIDE if name in stages]
        left, total = end - time.monotonic(), sum(wanted.values())
        # Nothing is compiled beforehand unless some stage runs first.
        alone = min(total, left / 2) if shared or "latency" in wanted else left
        quiet = end - alone
        deadlines: dict[str, float] = {}
        for name, seconds in wanted.items():
            deadlines[name] = max(deadlines.values(), default=quiet) + alone * seconds / total

        timing = self.latency(quiet, deadlines.pop("latency")) if "latency" in wanted else None
        with ThreadPoolExecutor(len(SIDE_BY_SIDE)) as pool:
            list(pool.map(lambda name: getattr(self, name)(quiet), shared))
        if timing:
            timing.finish(self._report)
        for name, deadline in deadlines.items():
            getattr(self, name)(deadline)


def _commit() -> str:
    done = subprocess.run(
        "git describe --always --dirty", shell=True, cwd=ROOT, capture_output=True
    )
    return done.stdout.decode().strip() or "unknown"


def _stop(*_: object) -> None:
    for step in list(Step.running):
        step.stop()
    os._exit(130)


def main() -> int:
    def folder(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--stages", nargs="+", choices=STAGES, default=STAGES, help="default: all")
    add("--minutes", type=float, default=9.5, help="for everything (default: 9.5)")
    add("--out", type=folder, default=ROOT / "build/gpu/out", help="for the report, log and tiles")
    add("--work", type=folder, default=ROOT / "build/gpu", help="for the build")
    add("--palisaden", type=folder, default=ROOT / "build/palisaden", help="the data to train on")
    add("--commit", help="what to call this code, in a copy without git's history")
    add("--no-build", action="store_true", help="use the extensions in shmfast/extensions")
    add("--tiny", action="store_true", help="toy jobs that need no GPU, to test this program")
    args = parser.parse_args()
    end = time.monotonic() + 60 * args.minutes

    import torch

    on_gpu = torch.cuda.is_available()
    if not (on_gpu or args.tiny):
        parser.exit(1, "this needs an NVIDIA GPU and a CUDA build of PyTorch\n")
    card = torch.cuda.get_device_name() if on_gpu else "No GPU"
    kept = None if args.tiny else ROOT / "benchmarks" / "results" / f"{slug(card)}.md"
    title = f"{card}, with PyTorch {torch.__version__} and Triton {version('triton')}"
    report = Report(
        title, f"commit {args.commit or _commit()}", args.out / f"{slug(card)}.md", kept
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    Check(args, report, on_gpu).run(args.stages, end)

    if kept:
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(report.page.read_text())
    print(*(f"{title}: {verdict}" for title, verdict in report.verdicts.items()), sep="\n")
    print(f"The report and the whole log are in {args.out}")
    return 0 if set(report.verdicts.values()) <= {PASSED, SKIPPED} else 1


if __name__ == "__main__":
    sys.exit(main())
