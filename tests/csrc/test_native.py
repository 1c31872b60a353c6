"""The C++ core without Python: under sanitizers, with Clang, and on emulated CPUs."""

import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import shmfast
from shmfast.export import native
from shmfast.models.metadata import Metadata
from shmfast.models.self_test import SelfTest
from shmfast.networks.folding import fold

from conformance import CASES, SMALL_CASES, TOLERANCES, HATCase, TFGFormerCase
from helpers import exactly
from native_builds import CORE_2, CORTEX_A72, NEWEST_ARM, build, on_x86

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native")]

WIDE_SETS = ["avx2", "avx512", "paired512", "bfloat16"]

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


def run(command, files, **environment):
    """Checks every run, and returns the instruction sets that ran."""
    done = subprocess.run(
        [*command, *files], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    rows = [line.split() for line in done.stdout.splitlines()]
    assert {row[0] for row in rows} == set(map(str, files))
    for path, isa, precision, error, allocations in rows:
        assert float(error) < TOLERANCES[precision], (path, isa, precision)
        assert allocations == "0", (path, isa)
    return {isa + " in bfloat16" * (precision == "bfloat16") for _, isa, precision, *_ in rows}


def test_address_and_undefined_behaviour_sanitizers(files):
    ran = run([build("address")], files.values())
    assert {"emulated512", "emulated512 in bfloat16", "emulated_paired512"} <= ran


def test_thread_sanitizer(files):
    program = build("thread")
    # The sanitizer's memory map does not fit beside a fully randomised one.
    run(["setarch", "-R", program], [files["odd"], files["one_segment"]], RUN_CONCURRENTLY="1")


@on_x86
def test_neon_on_an_emulated_cortex_a72(files):
    small = [files[case.name] for case in SMALL_CASES]
    assert run([*CORTEX_A72, build("arm64")], small) == {"neon"}


@on_x86
def test_arms_bfloat16_instructions_in_an_emulator(files):
    cases = [files["odd"], files["one_segment"]]
    assert run([*NEWEST_ARM, build("arm64")], cases) == {"neon", "neon in bfloat16"}


@on_x86
def test_an_emulated_x86_without_avx(files):
    assert run([*CORE_2, build("release")], [files["odd"], files["one_segment"]]) == {"baseline"}


def about_kernels(isa, *command):
    (kernels,) = (build("release").parent / "CMakeFiles" / f"shmfast_{isa}.dir").rglob("*.o")
    return subprocess.check_output([*command, kernels], text=True)


def innermost_loops(function):
    lines = re.findall(r"(?m)^ *([0-9a-f]+):\t(.*)", function)
    body = {}
    for address, instruction in lines:
        body[address] = instruction
        if jump := re.match(r"j\w+ +([0-9a-f]+) ", instruction):
            if jump[1] in body:
                yield list(body.values())[list(body).index(jump[1]) :]
            body = {}


@on_x86
@pytest.mark.parametrize("isa", WIDE_SETS)
def test_matmuls_keep_their_sums_in_registers(isa):
    # One spilled sum can halve a matmul's speed, and a small edit elsewhere can cause it.
    matmuls = 0
    for function in about_kernels(isa, "objdump", "-dC", "--no-show-raw-insn").split("\n\n"):
        for loop in innermost_loops(function):
            products = sum(bool(re.match("vfmadd|vdpbf16", line)) for line in loop)
            other = "vsub|vmax|vmul" if isa == "paired512" else "vadd|vsub|vmax"
            if products >= 16 and not any(re.match(other, line) for line in loop):
                matmuls += 1
                spills = [line for line in loop if re.search(r"mm\d+,.*\(%rsp\)", line)]
                assert not spills, function.splitlines()[0]
    assert matmuls > 20


@on_x86
@pytest.mark.parametrize("isa", WIDE_SETS)
def test_wide_kernels_share_no_function_with_other_sets(isa):
    symbols = about_kernels(isa, "nm", "--defined-only", "--extern-only")
    assert symbols
    assert [line for line in symbols.splitlines() if f"{len(isa)}{isa}" not in line] == []


def fuzz(folder, limit):
    """Runs tests/csrc/fuzz_loader.cpp from two small seeds, and returns its number of inputs."""
    (folder / "corpus").mkdir()
    for case, metadata in [
        (CASES["small"], Metadata().updated(6, list("abcdef"), "g", 10, "window")),
        (CASES["hat_short"], Metadata()),
    ]:
        engine = shmfast.compile(case.model())
        kind, network = engine.architecture.kind, engine.stored.network
        pattern = np.array([0.5, np.nan if metadata.scaling else 2, -1], "f4")
        y = engine(np.resize(pattern, case.inputs()[0][:1].shape)).ravel()
        model = replace(
            engine.stored, metadata=metadata, self_test=SelfTest(pattern, [1, 4], y[[1, 4]])
        )
        seed = native.packed(native.description_records(model))
        weights = native.packed(native.weight_records(network))
        (folder / "corpus" / kind).write_bytes(native.sealed(seed))
        (folder / f"{kind}.weights").write_bytes(weights)
    options = ["-seed=1", "-max_len=2048", "-entropic_scale_per_exec_time=1", limit]
    command = [build("address", "fuzz_loader"), *options, "corpus"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-5000:]
    print(done.stderr[-300:])
    return int(re.search(r"Done (\d+) runs", done.stderr)[1])


def test_the_loader_under_the_fuzzer_for_a_moment(tmp_path):
    assert fuzz(tmp_path, "-runs=500") == 500


@pytest.mark.soak
def test_the_loader_under_the_fuzzer_for_ten_minutes(tmp_path):
    assert fuzz(tmp_path, "-max_total_time=600") > 10_000
