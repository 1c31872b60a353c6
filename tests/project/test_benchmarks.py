"""The benchmarks run and report. No test looks at a time."""

import subprocess
import sys

import pytest

from shmfast.engines.backends.cpu import has_precision

from helpers import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.soak
def test_the_scaling_benchmark_reports():
    command = [sys.executable, "-m", "benchmarks.scaling", "--rounds", "1", "--print-only"]
    text = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "| 128 x 4096 |" in text
    assert "us for arrays" in text


@pytest.mark.soak
def test_the_variants_benchmark_reports():
    options = ["--short", "--peers", "onnxruntime", "--print-only"]
    command = [sys.executable, "-m", "benchmarks.variants", *options]
    text = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "| TFGFormer, 20 x 1500, 2 blocks |" in text
    assert "without gate |" in text


def test_the_cpu_benchmark_reports():
    options = ["--networks", "hat", "--peers", "onnxruntime", "--rounds", "1", "--print-only"]
    text = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.cpu", *options], cwd=ROOT, text=True
    )
    assert "| onnxruntime" in text
    assert "| first attention |" in text


@pytest.mark.soak
@pytest.mark.skipif(not has_precision("int8"), reason="needs 8-bit dot products")
def test_the_cpu_benchmark_reports_quantised_peers(tmp_path):
    options = ["--networks", "hat", "--peers", "onnxruntime", "--rounds", "1", "--print-only"]
    options += ["--precision", "int8", "--cache", tmp_path]
    text = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.cpu", *options], cwd=ROOT, text=True
    )
    rows = [line.split(" | ") for line in text.splitlines() if line.startswith("| onnxruntime")]
    plain, *quantised = (float(row[-1].rstrip(" |")) for row in rows)
    # A recipe that matched no layer would have float32's error.
    assert len(quantised) == 2
    assert plain < 1e-5 < min(quantised)
