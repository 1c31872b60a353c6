"""The C++ core without Python: under sanitizers, with Clang, and on emulated CPUs."""

import os
import platform
import subprocess

import numpy as np
import pytest

from shmfast.folding import fold

from conformance import SMALL_CASES, TOLERANCES, HATCase, TFGFormerCase
from helpers import ROOT, exactly

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native")]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")

EDGES = [
    TFGFormerCase("least", 2, 64, 1, 0, fft_window=(1, 16)),
    TFGFormerCase("longest", 2, 4096, 1, 0),
    TFGFormerCase("widest", 127, 64, 1, 0),
    HATCase("one_segment", 1, 500),
]


def write_case(case, path):
    x, *mask = case.inputs()
    arrays = fold(case.network()) | {"x": x, "expected": exactly(case.model(), x, *mask)}
    if mask:
        a = case.network().architecture
        arrays["x"] = np.where(mask[0], x, np.nan)
        arrays["sizes"] = np.array([a.sensors, a.samples, a.blocks, a.gate == "time", *a.window])
    path.write_bytes(
        b"".join(f"{k} {v.size}\n".encode() + v.astype("f4").tobytes() for k, v in arrays.items())
    )
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    return {case.name: write_case(case, folder / case.name) for case in SMALL_CASES + EDGES}


def build(name, **options):
    folder = ROOT / "build" / "native" / name
    definitions = [f"-D{key}={value}" for key, value in ({"SHMFAST_TESTS": "ON"} | options).items()]
    subprocess.run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", folder, *definitions], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(os.cpu_count())], check=True)
    return folder / "run_cases"


def run(command, files, **environment):
    """Checks every run, and returns the instruction sets that ran."""
    done = subprocess.run(
        [*command, *files], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    rows = [line.split() for line in done.stdout.splitlines()]
    assert {row[0] for row in rows} == set(map(str, files))
    for path, isa, error, allocations in rows:
        assert float(error) < TOLERANCES["float32"], (path, isa)
        assert allocations == "0", (path, isa)
    return {row[1] for row in rows}


def test_address_and_undefined_behaviour_sanitizers(files):
    flags = "-O1 -DSHMFAST_SANITIZED -fsanitize=address,undefined -fno-sanitize-recover=all"
    program = build(
        "address",
        CMAKE_CXX_COMPILER="clang++",
        CMAKE_BUILD_TYPE="None",
        CMAKE_CXX_FLAGS=flags,
        SHMFAST_EMULATE_AVX512="ON",
    )
    assert "emulated512" in run([program], files.values())


def test_thread_sanitizer(files):
    flags = "-O1 -DSHMFAST_SANITIZED -fsanitize=thread"
    program = build(
        "thread", CMAKE_CXX_COMPILER="clang++", CMAKE_BUILD_TYPE="None", CMAKE_CXX_FLAGS=flags
    )
    # The sanitizer's memory map does not fit beside a fully randomised one.
    run(["setarch", "-R", program], [files["odd"], files["one_segment"]], RUN_CONCURRENTLY="1")


@on_x86
def test_neon_on_an_emulated_cortex_a72(files):
    program = build(
        "arm64",
        CMAKE_SYSTEM_NAME="Linux",
        CMAKE_SYSTEM_PROCESSOR="aarch64",
        CMAKE_CXX_COMPILER="aarch64-linux-gnu-g++",
    )
    emulator = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu"]
    assert run([*emulator, program], [files[case.name] for case in SMALL_CASES]) == {"neon"}


@on_x86
def test_an_emulated_x86_without_avx(files):
    emulator = ["qemu-x86_64", "-cpu", "core2duo"]
    assert run([*emulator, build("release")], [files["odd"], files["one_segment"]]) == {"baseline"}


@on_x86
@pytest.mark.parametrize("isa", ["avx2", "avx512"])
def test_wide_kernels_share_no_function_with_other_sets(isa):
    (kernels,) = (build("release").parent / "CMakeFiles" / f"shmfast_{isa}.dir").rglob("*.o")
    symbols = subprocess.check_output(["nm", "--defined-only", "--extern-only", kernels], text=True)
    assert symbols
    assert [line for line in symbols.splitlines() if f"{len(isa)}{isa}" not in line] == []
