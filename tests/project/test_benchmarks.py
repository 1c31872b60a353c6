"""The benchmarks run and report. No test looks at a time."""

import subprocess
import sys

import pytest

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
