"""Builds, tests and times the GPU back ends in one command: python -m benchmarks.gpu_check

It installs nothing and needs no network, only PyTorch with CUDA, Triton, NumPy, safetensors,
pybind11, CMake and pytest. It stops within 8 minutes, reports each failure and carries on.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "gpu"
SITE = WORK / "site"


class Step:
    """A command that runs in the background, on the copy of the package in SITE."""

    def __init__(self, title: str, command: Sequence[object]) -> None:
        self.title, self._log = title, WORK / f"{_slug(title)}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=SITE,
                env=os.environ | {"PYTHONPATH": str(SITE), "OMP_NUM_THREADS": "2"},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def finish(self, deadline: float) -> tuple[bool, str]:
        """Whether it passed, and its section of the report."""
        try:
            self.process.communicate(timeout=max(1, deadline - time.monotonic()))
            verdict = "FAILED" if self.process.returncode else "passed"
        except subprocess.TimeoutExpired:
            verdict = "RAN OUT OF TIME"
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        lines = self._log.read_text(errors="replace").splitlines()
        shown = (
            lines[-80:] if verdict != "passed" or not any(x[:1] == "|" for x in lines) else lines
        )
        text = f"## {self.title}: {verdict}\n\n" + "\n".join(shown) + "\n"
        print(text, flush=True)
        return verdict == "passed", text


def _slug(text: str) -> str:
    return re.sub(r"\W+", "-", text.lower()).strip("-")


def _copy_sources() -> None:
    ignore = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.rmtree(SITE, ignore_errors=True)
    for source, target in (
        ("shmfast", "shmfast"),
        ("kernels", "shmfast/kernels"),
        ("benchmarks", "benchmarks"),
    ):
        shutil.copytree(ROOT / source, SITE / target, ignore=ignore)


def _pytest(file: str, selection: str) -> list[object]:
    options = ["-q", "--tb=short", "-m", "", "-p", "no:cacheprovider", "-k", selection]
    return [sys.executable, "-m", "pytest", *options, ROOT / "tests" / file]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WORK, help="the folder for the report")
    parser.add_argument("--minutes", type=float, default=7.8)
    parser.add_argument("--tiny", action="store_true", help="toy jobs, to test this program")
    args = parser.parse_args()
    end = time.monotonic() + 60 * args.minutes

    import pybind11
    import torch
    import triton

    if not (torch.cuda.is_available() or args.tiny):
        parser.exit(1, "this needs an NVIDIA GPU and a CUDA build of PyTorch\n")
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    _copy_sources()
    configure = ["cmake", "-S", ROOT, "-B", WORK / "cmake", "-DSHMFAST_PYTHON=ON"]
    configure += [
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
    ]
    configure += [f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={SITE / 'shmfast'}"]
    results = [Step("Configure", configure).finish(end)]
    results.append(
        Step("Build", ["cmake", "--build", WORK / "cmake", "-j", os.cpu_count()]).finish(end)
    )

    # Tests and compiles share the machine. Timing has it alone, for the last 90 seconds.
    quiet_from = end - 90
    latency = [
        sys.executable,
        "-m",
        "benchmarks.gpu",
        "--wait",
        "--seconds",
        quiet_from - time.monotonic() - 10,
    ]
    timing = Step("Latency", latency + ["--tiny", "--peers", "eager", "tensorrt"] * args.tiny)
    tests = {
        "Kernels": _pytest("test_triton_kernels.py", ""),
        "Back end": _pytest("test_triton_backend.py", "not conformance and not too_large"),
        "Large sizes": _pytest("test_triton_backend.py", "too_large"),
        "Conformance in float32": _pytest("test_triton_backend.py", "conformance and float32"),
        "Conformance in float16": _pytest("test_triton_backend.py", "conformance and float16"),
    }
    if shutil.which("compute-sanitizer"):
        # Without PyTorch's pooling, each tensor is an allocation whose bounds the tool knows.
        sanitizer = [
            "env",
            "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
            "compute-sanitizer",
            "--error-exitcode=1",
        ]
        tests["compute-sanitizer"] = [*sanitizer, *_pytest("test_triton_kernels.py", "float16")]
    if find_spec("tensorrt") or find_spec("tensorrt_rtx"):
        tests["TensorRT"] = _pytest("test_tensorrt_on_gpu.py", "")
    if args.tiny:
        tests = {"Kernels": _pytest("test_triton_kernels.py", "dilated_attention")}
    results += [step.finish(quiet_from) for step in [Step(*test) for test in tests.items()]]
    results.append(timing.finish(end - 25))
    results.append(
        Step("Each kernel", [sys.executable, "-m", "benchmarks.gpu_kernels"]).finish(end)
    )

    args.out.mkdir(parents=True, exist_ok=True)
    report = args.out / f"{_slug(device)}.md"
    title = f"# {device}, PyTorch {torch.__version__}, Triton {triton.__version__}\n"
    report.write_text("\n".join([title, *(text for _, text in results)]))
    print(f"wrote {report}")
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
