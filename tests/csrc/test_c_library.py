"""libshmfast as it is installed: its packages, the example program, and each call."""

import ctypes
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_void_p
from io import StringIO

import numpy as np
import pytest
from scipy.special import softmax

import shmfast
from shmfast.export import native
from shmfast.jobs.bench import random_network
from shmfast.models.model_file import read_model
from shmfast.networks.architecture import HATArchitecture
from shmfast.networks.reference import reference

from conformance import CASES, TOLERANCES, VARIANT_CASES, relative_error
from helpers import DATA, EXAMPLES
from native_builds import CORE_2, CORTEX_A72, cmake, install, on_x86, stored_export
from strategies import example, given, settings, st

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native")]

ARGUMENT, FILE, FORMAT, VERSION, SELF_TEST = range(1, 6)
TRUTH = np.load(EXAMPLES / "palisaden_truth.npy").astype(np.float64)
SOURCES = {
    "palisaden": EXAMPLES / "palisaden.safetensors",
    "small": DATA / "tfgformer_v1.safetensors",
    "hat": DATA / "hat_v1.safetensors",
}


class Info(ctypes.Structure):
    _fields_ = (
        ("kind", c_int),
        ("channels", c_size_t),
        ("window", c_size_t),
        ("rate", c_double),
        ("channel_names", POINTER(c_char_p)),
        ("units", POINTER(c_char_p)),
        ("instruction_set", c_char_p),
        ("threads", c_int),
        ("classes", c_size_t),
        ("class_names", POINTER(c_char_p)),
    )


class CError(Exception):
    pass


class Library:
    """Calls shmfast_NAME, and raises its code and message."""

    def __init__(self, path):
        self.c = ctypes.CDLL(path)
        self.c.shmfast_model_info.restype = POINTER(Info)
        for name in ("error_message", "version", "fault_name"):
            getattr(self.c, f"shmfast_{name}").restype = c_char_p

    def call(self, name, *arguments):
        kinds = {int: c_size_t, float: c_double, np.ndarray: lambda array: array.ctypes}
        converted = [kinds.get(type(value), lambda same: same)(value) for value in arguments]
        if status := getattr(self.c, f"shmfast_{name}")(*converted):
            raise CError(status, self.c.shmfast_error_message().decode())

    def load(self, contents, threads=1):
        model = c_void_p()
        self.call("load_memory", contents, len(contents), c_int(threads), byref(model))
        return model

    def reconstruct(self, model, signal):
        repaired = np.empty_like(signal)
        self.call("reconstruct", model, signal, *signal.shape, repaired)
        return repaired

    def rows_from(self, name, *arguments, capacity):
        repaired, written = np.empty((capacity, 6)), c_size_t()
        self.call(name, *arguments, repaired, capacity, byref(written))
        return repaired[: written.value]


def refused(status, message):
    return pytest.raises(CError, match=f"^\\({status}, .*{message}")


def damaged(length):
    """Scattered loss, and a channel in another unit that is dead at first and dies again."""
    data = TRUTH[:length] * [1, 1000, 1, 1, 1, 1] + [0, 0, 9.81, 0, 0, 0]
    data[np.random.default_rng(0).random(data.shape) < 0.1] = np.nan
    data[: length // 3, 1] = data[length * 2 // 3 :, 1] = -np.inf
    return data


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return tmp_path_factory.mktemp("prefix")


@pytest.fixture(scope="module")
def installed(prefix):
    return install("release", prefix)


@pytest.fixture(scope="module")
def library(installed):
    return Library(installed)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    for name, source in SOURCES.items():
        native.export_native(read_model(source), folder / name)
    return folder


@pytest.fixture(scope="module")
def models(library, exports):
    loaded = {name: library.load((exports / name).read_bytes()) for name in SOURCES}
    yield loaded
    for model in loaded.values():
        library.c.shmfast_model_free(model)


def test_the_library_is_small_and_stands_alone(installed):
    assert installed.stat().st_size <= 2e6
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", subprocess.getoutput(f"readelf -d {installed}"))
    runtimes = {"libc", "libm", "libpthread", "libstdc++", "libgcc_s"}
    assert {name for name in needed if not name.startswith("ld-linux")} <= runtimes
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", installed], text=True)
    header = next(installed.parents[1].rglob("shmfast.h")).read_text()
    assert set(symbols.split()) == set(re.findall(r"(shmfast_\w+)\(", header))


def check_example(command, exports, tolerance):
    def run(*arguments, samples):
        text = "\n".join(" ".join(map(repr, row)) for row in samples.tolist())
        return StringIO(subprocess.check_output([*command, *arguments], input=text, text=True))

    signal, channel = damaged(96), TRUTH[:1100, :1]
    expected = shmfast.repair(shmfast.Recording(signal), SOURCES["small"])
    repaired = np.loadtxt(run(exports / "small", samples=signal))
    assert np.array_equal(repaired[~expected.filled], signal[~expected.filled])
    assert relative_error(repaired, expected.data, ~expected.filled) <= tolerance

    logits = shmfast.load(SOURCES["hat"])(shmfast.prepare_for_hat(channel.T, 20))
    verdict = dict(map(str.split, run(exports / "hat", "20", samples=channel)))
    assert tuple(verdict) == shmfast.FAULTS
    assert list(map(float, verdict.values())) == pytest.approx(softmax(logits[0]), abs=1e-5)


def compiled_example(compiler, library, folder):
    environment = os.environ | {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "shmfast"], env=environment, text=True
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    source, program = EXAMPLES / "embed" / "embed.c", folder / "embed"
    rpath = f"-Wl,-rpath,{library.parent}"
    subprocess.run([compiler, *strict, source, "-o", program, rpath, *flags.split()], check=True)
    return program


def test_the_example_through_the_cmake_package(installed, prefix, exports, tmp_path):
    program = cmake(EXAMPLES / "embed", tmp_path, "embed", CMAKE_PREFIX_PATH=prefix)
    check_example([program], exports, tolerance=0)


def test_running_out_of_memory_is_an_error_and_not_an_abort(installed, exports, tmp_path):
    program, outcomes = compiled_example("cc", installed, tmp_path), set()
    for megabytes in range(8, 40):
        command = ["prlimit", f"--as={megabytes << 20}", program, exports / "hat", "10"]
        done = subprocess.run(command, input="1 2 " * 250, capture_output=True, text=True)
        assert done.returncode >= 0, done.stderr
        outcomes.add(done.stderr)
    assert "embed: there is not enough memory\n" in outcomes


@on_x86
def test_the_example_on_an_emulated_x86_without_avx(installed, exports, tmp_path):
    program = compiled_example("cc", installed, tmp_path)
    check_example([*CORE_2, program], exports, TOLERANCES["float32"])


@on_x86
def test_the_example_on_an_emulated_cortex_a72(exports, tmp_path):
    program = compiled_example("aarch64-linux-gnu-gcc", install("arm64", tmp_path), tmp_path)
    check_example([*CORTEX_A72, program], exports, TOLERANCES["float32"])


@settings(max_examples=15)
@given(length=st.integers(1, 1200), start=st.integers(0, 900), blackout=st.integers(0, 300))
@example(length=1000, start=255, blackout=128)
@example(length=1000, start=255, blackout=129)
@example(length=256, start=127, blackout=129)
def test_reconstruct_equals_repair(library, models, palisaden, length, start, blackout):
    signal = damaged(length)
    signal[start : start + blackout] = np.nan
    expected = shmfast.repair(shmfast.Recording(signal), palisaden).data
    np.testing.assert_array_equal(library.reconstruct(models["palisaden"], signal), expected)


@pytest.mark.parametrize("name", ["tiled", "channel_gate", "odd", *(c.name for c in VARIANT_CASES)])
@pytest.mark.parametrize("rule", ["none", "standard"])
def test_other_layouts_and_rules(library, tmp_path, name, rule):
    x, mask = (np.tile(array, 3)[..., 11:] for array in CASES[name].inputs())
    signal = np.where(mask, x, np.nan)[0, 0].T.astype(np.float64, order="C")
    stored = [[0.1] * x.shape[2], range(1, x.shape[2] + 1)] * (rule == "standard")
    shmfast.save(CASES[name].model(), tmp_path / "model", scaling=shmfast.Scaling(rule, *stored))
    native.export_native(read_model(tmp_path / "model"), tmp_path / "export")
    repaired = library.reconstruct(library.load((tmp_path / "export").read_bytes()), signal)
    expected = shmfast.repair(shmfast.Recording(signal), tmp_path / "model").data
    assert np.array_equal(repaired, expected)


@pytest.mark.parametrize("count", [2, 7, 64])
def test_a_hat_with_classes_of_its_own(library, tmp_path, count):
    names = tuple(f"Störung {n}" for n in range(count))
    module = reference(random_network(HATArchitecture(names)))
    engine, channel = shmfast.compile(module), TRUTH[:1100, 0].copy()
    native.export_native(engine.stored, tmp_path / "export")
    model = library.load((tmp_path / "export").read_bytes())
    info = library.c.shmfast_model_info(model).contents
    assert tuple(name.decode() for name in info.class_names[: info.classes]) == names

    room = np.full(count + 1, -1.0)
    with refused(ARGUMENT, "classes of its own"):
        library.call("classify", model, channel, len(channel), 20.0, room)
    with refused(ARGUMENT, f"room for {count - 1} classes, and needs {count}"):
        library.call("class_probabilities", model, channel, len(channel), 20.0, room, count - 1)
    assert (room == -1).all()
    library.call("class_probabilities", model, channel, len(channel), 20.0, room, count)
    expected = softmax(engine(shmfast.prepare_for_hat(channel[None], 20))[0])
    assert room == pytest.approx([*expected, -1], abs=1e-6)


def test_classify_gives_the_seven_faults_and_no_more(library, models):
    channel, room = TRUTH[:1100, 0].copy(), np.full(8, -1.0)
    library.call("classify", models["hat"], channel, len(channel), 20.0, room)
    logits = shmfast.load(SOURCES["hat"])(shmfast.prepare_for_hat(channel[None], 20))
    assert room == pytest.approx([*softmax(logits[0]), -1], abs=1e-6)


@settings(max_examples=15)
@given(length=st.integers(1, 400), cuts=st.lists(st.integers(0, 400), max_size=6))
def test_a_stream_equals_the_whole_and_can_be_used_again(library, models, length, cuts):
    signal, stream = damaged(length), c_void_p()
    signal[0], signal[150:200] = 0.5, np.nan
    library.call("stream_open", models["small"], 6, byref(stream))
    for _ in range(2):
        parts = [
            library.rows_from("stream_push", stream, block, len(block), capacity=len(block) + 64)
            for block in np.split(signal, sorted(cuts))
        ]
        parts.append(library.rows_from("stream_finish", stream, capacity=63))
        whole = library.reconstruct(models["small"], signal)
        np.testing.assert_array_equal(np.concatenate(parts), whole)
    library.c.shmfast_stream_free(stream)


def test_a_push_with_too_little_room_loses_nothing(library, models):
    signal, stream = TRUTH[:100], c_void_p()
    library.call("stream_open", models["small"], 6, byref(stream))
    with refused(ARGUMENT, "room for 63 rows, and needs 64"):
        library.rows_from("stream_push", stream, signal, 100, capacity=63)
    sent = library.rows_from("stream_push", stream, signal, 100, capacity=64)
    assert np.array_equal(sent, signal[:64])


def test_threads_may_share_a_model(library, models):
    signals = [damaged(200 + n) for n in range(8)]
    alone = [library.reconstruct(models["small"], signal) for signal in signals]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda signal: library.reconstruct(models["small"], signal), signals)
    assert all(map(np.array_equal, together, alone))


def test_exports_of_every_format_version_open(library):
    info = library.c.shmfast_model_info(library.load(stored_export("tfgformer"), 2)).contents
    assert (info.kind, info.channels, info.window, info.rate, info.threads) == (1, 5, 64, 10, 2)
    assert (info.channel_names[1].decode(), info.units[4].decode()) == ("süd", "m/s²")
    info = library.c.shmfast_model_info(library.load(stored_export("hat"))).contents
    assert (info.kind, info.channels, bool(info.channel_names)) == (2, 0, False)
    assert tuple(name.decode() for name in info.class_names[: info.classes]) == shmfast.FAULTS

    info = library.c.shmfast_model_info(library.load(stored_export("tfgformer", 2))).contents
    assert (info.kind, info.channels, info.window, info.classes) == (1, 5, 100, 0)
    info = library.c.shmfast_model_info(library.load(stored_export("hat", 2))).contents
    assert [name.decode() for name in info.class_names[: info.classes]] == ["gut", "gestört", "aus"]
    assert library.c.shmfast_version().decode() == shmfast.__version__


def test_a_truncated_export(library):
    whole = stored_export("tfgformer")
    for kept in [*range(40), 5000, len(whole) - 1]:
        with refused(FORMAT, "truncated"):
            library.load(whole[:kept])


def test_an_altered_export(library):
    whole, rng = stored_export("tfgformer"), np.random.default_rng(0)
    for bit in [*range(8 * 24), *rng.integers(8 * len(whole), size=100)]:
        altered = bytearray(whole)
        altered[bit // 8] ^= 1 << bit % 8
        with refused(f"[{FORMAT}{VERSION}]", ""):
            library.load(bytes(altered))
    with refused(FORMAT, "longer"):
        library.load(whole + b"\0")
    with refused(VERSION, "version 3, .* up to 2; upgrade"):
        library.load(whole[:8] + b"\3" + whole[9:])


@pytest.mark.parametrize(
    ("name", "value", "status", "message"),
    [
        ("kind", b"linear\0", FORMAT, "kind of network"),
        ("sizes", np.int32([6, 112, 1, 1, 6, 112]), FORMAT, "accepted limits"),
        ("sizes", np.int32([6, 64, 1, 1, 6, 64, 1]), FORMAT, "accepted limits"),
        ("sizes", np.int32([6, 64, 1, 1, 6, 64, 1, 2, 9, 2, 1, 1, 1]), FORMAT, "accepted limits"),
        ("sizes", np.int32([6, 64, 1, 1, 6, 64, 1, 2, 3, 3, 1, 1, 1]), FORMAT, "layers.2"),
        ("sizes", np.int32([6, 64, 1, 1, 6, 64, 3, 2, 1, 2, 1, 1, 1]), SELF_TEST, "off by"),
        ("sizes", np.int32([6, 64, 2, 1, 6, 64]), FORMAT, "need 'blocks.1"),
        ("channels", b"a\0b\0", FORMAT, "'channels' has 2 values, not 6"),
        ("scaling.scales", np.full(6, -1.0), FORMAT, "scaling is out of range"),
        ("self_test.pattern", b"", FORMAT, "self-test does not fit"),
        ("weights.head.conv.bias", np.float32([3]), SELF_TEST, "off by"),
        ("weights.head.conv.bias", np.float32([np.nan]), SELF_TEST, "not finite"),
    ],
)
def test_a_wrong_export_with_a_right_checksum(library, name, value, status, message):
    model = read_model(SOURCES["small"])
    records = native.description_records(model)
    records |= native.weight_records(model.network) | {name: bytes(value)}
    with refused(status, message):
        library.load(native.sealed(native.packed(records), 2))


@pytest.mark.parametrize(
    ("count", "message"),
    [(1, "has 1 values"), (3, "does not fit"), (8, "need 'classifier"), (65, "too many values")],
)
def test_class_names_that_do_not_match_the_weights(library, count, message):
    model = read_model(SOURCES["hat"])
    records = native.description_records(model) | native.weight_records(model.network)
    with refused(FORMAT, message):
        library.load(native.sealed(native.packed(records | {"classes": b"name\0" * count}), 2))


def test_files_that_are_not_exports(library, tmp_path):
    for path, status, message in [
        (tmp_path / "absent", FILE, "absent: No such file"),
        (tmp_path, FILE, "Is a directory"),
        (SOURCES["small"], FORMAT, "export --format native"),
    ]:
        model = c_void_p(1)
        with refused(status, message):
            library.call("load", bytes(path), c_int(0), byref(model))
        assert model.value is None


def test_wrong_arguments(library, models):
    small, hat, x, y = models["small"], models["hat"], TRUTH[:600].copy(), np.empty((600, 6))
    for message, *call in [
        ("model is a null", "reconstruct", None, x, 600, 6, y),
        ("signal is a null", "reconstruct", small, None, 600, 6, y),
        ("has 5 channels, but the model has 6", "reconstruct", small, x, 600, 5, y),
        ("needs a TFGFormer", "reconstruct", hat, x, 600, 6, y),
        ("needs a HAT", "classify", small, x, 600, 10.0, y),
        ("50 s to 14 hours, not 30 s", "classify", hat, x, 600, 20.0, y),
        ("from 10 Hz", "classify", hat, x, 600, float("nan"), y),
        ("threads must be", "load_memory", stored_export("hat"), 0, c_int(-1), byref(c_void_p())),
        ("path is a null", "load", None, c_int(0), byref(c_void_p())),
        ("stream is a null", "stream_finish", None, y, 600, byref(c_size_t())),
    ]:
        with refused(ARGUMENT, message):
            library.call(*call)
    library.call("reconstruct", small, None, 0, 6, None)
    assert library.c.shmfast_fault_name(7) is None
