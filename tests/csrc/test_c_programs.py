"""Programs in C that use libshmfast: installed, under the sanitizers, and on emulated CPUs."""

import os
import re
import subprocess
from io import StringIO
from pathlib import Path

import numpy as np
import pytest

import shmfast

from c_helpers import TRUTH, Stream, damaged, eventful, slow_swing
from conformance import TOLERANCES, relative_error
from helpers import EXAMPLES, ROOT
from native_builds import CORE_2, CORTEX_A72, build, cmake, install, on_x86

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native")]

EXAMPLE, RUN_REPAIRS = EXAMPLES / "embed" / "embed.c", Path(__file__).with_name("run_repairs.c")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def compiled(compiler, library, folder, source=EXAMPLE):
    environment = os.environ | {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "shmfast"], env=environment, text=True
    )
    program, rpath = folder / source.stem, f"-Wl,-rpath,{library.parent}"
    command = [compiler, *STRICT, "-pthread", source, "-o", program, rpath, *flags.split()]
    subprocess.run(command, check=True)
    return program


def sanitized(name, checks, folder, source):
    """Clang's C++ driver links the parts of the sanitizers that the library needs."""
    api, program = build(name, "shmfast").parent / "csrc" / "api", folder / source.stem
    flags = [f"-fsanitize={checks}", "-fno-sanitize-recover=all", "-I", ROOT / "csrc" / "api"]
    linked = ["-L", api, "-lshmfast", f"-Wl,-rpath,{api}"]
    command = ["clang++", "-x", "c", *STRICT, *flags, source, "-o", program, *linked]
    subprocess.run(command, check=True)
    return program


def as_text(samples):
    return "\n".join(" ".join(map(repr, row)) for row in samples.tolist())


@pytest.fixture
def check_example(library, models, exports, sources):
    def check(command, tolerance):
        def run(*arguments, samples):
            given = {"input": as_text(samples), "capture_output": True, "text": True}
            done = subprocess.run([*command, *arguments], **given)
            assert done.returncode == 0, done.stderr[-5000:]
            return StringIO(done.stdout), done.stderr

        for name, signal in [("small", damaged(96)), ("linear", eventful())]:
            expected = shmfast.repair(shmfast.Recording(signal), sources[name])
            output, warnings = run(exports / name, samples=signal)
            repaired, kept = np.loadtxt(output), ~expected.filled
            np.testing.assert_array_equal(repaired[kept], expected.data[kept])
            assert relative_error(repaired, expected.data, kept) <= tolerance
        assert re.match("embed: column 5 was not trusted from row", warnings)

        channel, expected = TRUTH[:1100, :1].copy(), np.empty(7)
        library.call("classify", models["hat"], channel, len(channel), 20.0, expected)
        verdict = dict(map(str.split, run(exports / "hat", "20", samples=channel)[0]))
        assert tuple(verdict) == shmfast.FAULTS
        assert list(map(float, verdict.values())) == pytest.approx(expected, abs=1e-5)

    return check


@pytest.fixture
def check_repairs(library, models, exports, tmp_path):
    """tests/csrc/run_repairs.c must get what the installed library gets on this CPU."""

    def check(command, names=("linear", "slow", "small")):
        signals = {"linear": eventful(), "slow": slow_swing(9000), "small": eventful()[280:400]}
        for name in names:
            signal, model, is_linear = signals[name], models[name], name != "small"
            signal.tofile(tmp_path / "signal")
            files = [exports / name, tmp_path / "signal", tmp_path / "results"]
            subprocess.run([*command, *files], check=True)
            found = np.fromfile(tmp_path / "results").reshape(5, *signal.shape)
            whole = library.repair(model, signal, sigma=is_linear)
            expected = [
                whole.data,
                whole.sigma if is_linear else 0,
                library.repair(model, signal, draw=1).data if is_linear else 0,
                Stream(library, model, {}).repair([signal]).data,
                Stream(library, model, {"delay": 40}).repair([signal]).data,
            ]
            limit = TOLERANCES["float32"] * np.nanstd(np.where(whole.filled, whole.data, np.nan), 0)
            for one, other in zip(found, expected, strict=True):
                np.testing.assert_allclose(one, other, rtol=1e-4, atol=np.nanmin(limit))

    return check


def test_the_example_through_the_cmake_package(installed, prefix, check_example, tmp_path):
    program = cmake(EXAMPLES / "embed", tmp_path, "embed", CMAKE_PREFIX_PATH=prefix)
    check_example([program], tolerance=0)


def test_the_example_repairs_any_length_in_under_20_mb(installed, exports, tmp_path):
    signal = np.tile(np.load(EXAMPLES / "palisaden_damaged.npy"), (20, 1))
    assert signal.size * 8 > 20e6
    text = "\n".join([as_text(signal[: len(signal) // 20])] * 20)
    command = [compiled("cc", installed, tmp_path), exports / "linear"]
    with (
        (tmp_path / "repaired").open("w") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, text=True) as child,
    ):
        child.stdin.write(text)
        (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
    assert child.returncode == 0
    assert int(peak) * 1024 < 20e6
    assert (tmp_path / "repaired").read_text().count("\n") == len(signal)


@pytest.mark.parametrize(
    ("name", "text"),
    [("hat", "1 2 " * 250), ("linear", as_text(eventful()[:600]))],
    ids=["hat", "linear"],
)
def test_running_out_of_memory_is_an_error_and_not_an_abort(
    installed, exports, tmp_path, name, text
):
    program, outcomes = compiled("cc", installed, tmp_path), set()
    for half_megabytes in range(14, 80):
        command = ["prlimit", f"--as={half_megabytes << 19}", program, exports / name, "10"]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        assert done.returncode >= 0, done.stderr
        outcomes.add(done.stderr)
    assert "embed: there is not enough memory\n" in outcomes


@pytest.mark.parametrize(
    ("name", "checks"), [("address", "address,undefined"), ("thread", "thread")]
)
def test_under_the_sanitizers(check_example, check_repairs, tmp_path, name, checks):
    check_example([sanitized(name, checks, tmp_path, EXAMPLE)], TOLERANCES["float32"])
    check_repairs([sanitized(name, checks, tmp_path, RUN_REPAIRS)])


@on_x86
def test_on_an_emulated_x86_without_avx(installed, check_example, tmp_path):
    check_example([*CORE_2, compiled("cc", installed, tmp_path)], TOLERANCES["float32"])


@on_x86
def test_on_an_emulated_cortex_a72(check_example, check_repairs, tmp_path):
    built = "aarch64-linux-gnu-gcc", install("arm64", tmp_path), tmp_path
    check_example([*CORTEX_A72, compiled(*built)], TOLERANCES["float32"])
    check_repairs([*CORTEX_A72, compiled(*built, RUN_REPAIRS)], ["slow"])
