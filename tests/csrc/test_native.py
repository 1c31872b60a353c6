"""The C++ core without Python: under sanitizers, with Clang, and on emulated CPUs."""

import os
import re
import subprocess

import numpy as np
import pytest

from shmfast.engines.backends.cpu import native_sizes
from shmfast.models.linear.solver import parts_of_q
from shmfast.networks.architecture import PARTS
from shmfast.networks.folding import fold

from conformance import CASES, SMALL_CASES, TOLERANCES, HATCase, TFGFormerCase
from helpers import exactly
from native_builds import CORE_2, CORTEX_A72, CORTEX_A76, NEWEST_ARM, build, on_x86
from solver_helpers import dense_solve, inverse_covariance, random_whitening

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native")]

WIDE_SETS = ["avx2", "avx512", "paired512", "bfloat16"]
INT8_SETS = ["avx2_int8", "avxvnni_int8", "avx512_int8", "neon_int8"]

EDGES = [
    TFGFormerCase("least", 2, 64, 1, 0, fft_window=(1, 16)),
    TFGFormerCase("longest", 2, 4096, 1, 0),
    TFGFormerCase("widest", 127, 64, 1, 0),
    HATCase("one_segment", 1, 500),
]
# Each leaves the least room after one of the arrays, or the most padding inside it.
FAMILY = [
    CASES["ragged"],
    TFGFormerCase("odd_radices", 2, 540, 1, 0, options={"without": ["transformer"]}),
    TFGFormerCase("largest_spectrum", 6, 100, 1, 0, "channel", (5, 90), options={"layers": 1}),
    TFGFormerCase("far", 3, 72, 1, 0, options={"dilations": (8, 1, 7), "without": ["spectral"]}),
    TFGFormerCase("near", 2, 324, 1, 0, options={"dilations": (1, 1, 1), "layers": 3}),
    TFGFormerCase("only_skips", 3, 100, 2, 0, options={"without": PARTS}),
]


def write_case(case, path):
    x, *mask = case.inputs()
    arrays = fold(case.network()) | {"x": x, "expected": exactly(case.model(), x, *mask)}
    if mask:
        arrays["x"] = np.where(mask[0], x, np.nan)
        arrays["sizes"] = np.array(native_sizes(case.network().architecture))
    return write_arrays(arrays, path)


def write_linear_case(path):
    """A chain that is eliminated from both ends, and then scattered samples."""
    rng, channels, order, rows = np.random.default_rng(0), 13, 6, 80
    whitening = random_whitening(channels, order, rng)
    lost = rng.random((rows, channels)) < np.repeat([0.9, 0, 0.1], [45, 7, 28])[:, None]
    x = np.where(lost, np.nan, rng.standard_normal(lost.shape))
    filled, variances = x.copy(), np.zeros(x.shape)
    filled[lost], covariance = dense_solve(whitening, x)
    variances[lost] = covariance.diagonal()
    product = inverse_covariance(whitening, channels, rows) @ filled.ravel()
    arrays = dict(zip(["stencil", "head", "tail"], parts_of_q(whitening, channels), strict=True))
    expected = np.concatenate([filled, variances, product], axis=None)
    arrays |= {"shape": np.array([channels, order]), "x": x, "expected": expected}
    return write_arrays(arrays, path)


def write_arrays(arrays, path):
    path.write_bytes(
        b"".join(f"{k} {v.size}\n".encode() + v.astype("f4").tobytes() for k, v in arrays.items())
    )
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    cases = SMALL_CASES + EDGES + FAMILY
    written = {case.name: write_case(case, folder / case.name) for case in cases}
    return written | {"linear": write_linear_case(folder / "linear")}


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
        assert allocations == "0" or path.endswith("linear"), (path, isa)
    return {isa + f" in {precision}" * (precision != "float32") for _, isa, precision, *_ in rows}


def test_address_and_undefined_behaviour_sanitizers(files):
    ran = run([build("address")], files.values())
    assert {"emulated512", "emulated512 in bfloat16", "emulated512 in int8"} <= ran
    assert "emulated_paired512" in ran


def test_thread_sanitizer(files):
    program = build("thread")
    # The sanitizer's memory map does not fit beside a fully randomised one.
    cases = [files["odd"], files["ragged"], files["one_segment"], files["linear"]]
    run(["setarch", "-R", program], cases, RUN_CONCURRENTLY="1")


@on_x86
def test_neon_on_an_emulated_cortex_a72(files):
    small = [files[case.name] for case in SMALL_CASES + FAMILY[:2]] + [files["linear"]]
    assert run([*CORTEX_A72, build("arm64")], small) == {"neon"}


@on_x86
def test_sdot_on_an_emulated_cortex_a76(files):
    cases = [files[name] for name in ("odd", "channel_gate", "ragged", "one_segment")]
    assert run([*CORTEX_A76, build("arm64")], cases) == {"neon", "neon in int8"}


@on_x86
def test_arms_bfloat16_instructions_in_an_emulator(files):
    cases = [files["odd"], files["odd_radices"], files["one_segment"]]
    assert run([*NEWEST_ARM, build("arm64")], cases) == {"neon", "neon in bfloat16", "neon in int8"}


@on_x86
def test_an_emulated_x86_without_avx(files):
    cases = [files["odd"], files["one_segment"], files["linear"]]
    assert run([*CORE_2, build("release")], cases) == {"baseline"}


def about_kernels(isa, tool, *options):
    name, prefix = ("arm64", "aarch64-linux-gnu-") if "neon" in isa else ("release", "")
    kernels = (build(name).parent / "CMakeFiles" / f"shmfast_{isa}.dir").rglob("*.o")
    return subprocess.check_output([prefix + tool, *options, *kernels], text=True)


def innermost_loops(function):
    lines = re.findall(r"(?m)^ *([0-9a-f]+):\t(.*)", function)
    body = {}
    for address, instruction in lines:
        body[address] = instruction
        if jump := re.match(r"(?:j|b\.)\w+\s+([0-9a-f]+) ", instruction):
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
@pytest.mark.parametrize("isa", INT8_SETS)
def test_int8_matmuls_keep_their_sums_in_registers(isa):
    def count(pattern, loop):
        return sum(bool(re.search(pattern, line)) for line in loop)

    matmuls = 0
    for function in about_kernels(isa, "objdump", "-dC", "--no-show-raw-insn").split("\n\n"):
        for loop in innermost_loops(function):
            products, name = count("vpmaddubsw|vpdpbusd|sdot", loop), function.splitlines()[0]
            if products < 8:
                continue
            assert not count(r"mm\d+,[^%]*\(%r[sb]p\)|^st.*\[sp", loop), name
            if not count("cvt", loop):  # attention's logits are finished inside their loop
                matmuls += 1
                assert not count(r"mm\d+,[^%]*\(|^st", loop), name
                assert count(r"^vmov\w+ +%\wmm|^mov\tv", loop) <= products / 4, name
    assert matmuls > 18


@on_x86
@pytest.mark.parametrize("kernels", [*WIDE_SETS, *INT8_SETS, "repair_avx2", "repair_avx512"])
def test_wide_kernels_share_no_function_with_other_sets(kernels):
    symbols = about_kernels(kernels, "nm", "--print-file-name", "--defined-only", "--extern-only")
    isa = kernels.removeprefix("repair_")
    assert symbols
    assert [line for line in symbols.splitlines() if f"{len(isa)}{isa}" not in line] == []
