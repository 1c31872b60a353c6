"""Every launch compiles for real GPUs, within their limits. Nothing here runs on one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from shmfast.kernels.tiles import MOST_SHARED_MEMORY

from helpers import ROOT

pytestmark = pytest.mark.slow

# `make test-slow` installs the oldest supported Triton here; the environment has the newest.
OLDEST = ROOT / "build" / "triton-3.6"


def compiled(triton, architecture, precision, sizes):
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    if triton == "3.6":
        assert (OLDEST / "triton").is_dir(), "run `make test-slow`"
        environment["PYTHONPATH"] = str(OLDEST)
    command = [
        sys.executable,
        Path(__file__).with_name("compile_launches.py"),
        architecture,
        precision,
        sizes,
    ]
    output = subprocess.check_output(command, env=environment, text=True)
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("architecture", ["87", "89", "90"])
@pytest.mark.parametrize("triton", ["3.6", "newest"])
def test_the_articles_sizes(triton, architecture, precision):
    kernels = compiled(triton, architecture, precision, "articles")
    assert len({kernel["name"] for kernel in kernels}) >= 15
    assert [k for k in kernels if k["shared"] > MOST_SHARED_MEMORY or k["spilled"]] == []
    assert [k for k in kernels if k["matmuls"] != k["tensor_cores"] or k["scalar_matmuls"]] == []
    if (triton, architecture) == ("newest", "89"):
        # Every multiprocessor of an RTX 4090 has work, and no block's launch takes a second wave.
        window = [k for k in kernels if k["shape"] == [1, 1, 20, 1024] and k["name"] != "head"]
        assert len(window) >= 14
        assert [k for k in window if not 128 <= k["programs"] <= k["room"]] == []


@pytest.mark.parametrize(
    ("triton", "architecture", "precision"),
    [
        ("3.6", "90", "float16"),
        pytest.param("newest", "89", "float32", marks=pytest.mark.soak),
        pytest.param("newest", "87", "float16", marks=pytest.mark.soak),
    ],
)
def test_the_variants(triton, architecture, precision):
    kernels = compiled(triton, architecture, precision, "variants")
    assert {"make_runs", "gate_runs", "scaled_skip", "classify"} <= {k["name"] for k in kernels}
    assert max(kernel["shared"] for kernel in kernels) <= MOST_SHARED_MEMORY


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("triton", ["3.6", "newest"])
def test_the_extreme_sizes_fit_an_rtx_4090(triton, precision):
    kernels = compiled(triton, "89", precision, "extremes")
    assert max(kernel["shared"] for kernel in kernels) <= MOST_SHARED_MEMORY
