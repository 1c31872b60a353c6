"""libshmfast as it is installed: what it loads and refuses, and how it names faults."""

import re
import subprocess
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
import pytest
from scipy.special import softmax

import shmfast
from shmfast.diagnosis import SHIPPED_HAT
from shmfast.engines.backends.cpu import has_precision
from shmfast.export import native
from shmfast.jobs.bench import random_network
from shmfast.models.model_file import read_model
from shmfast.networks.architecture import HATArchitecture
from shmfast.networks.reference import reference

from c_helpers import (
    ARGUMENT,
    FILE,
    FORMAT,
    SELF_TEST,
    SOURCES,
    TRUTH,
    VERSION,
    damaged,
    refused,
    slow_swing,
)
from conformance import TOLERANCES, relative_error
from native_builds import stored_export
from structures import structure

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native")]


def test_the_library_is_small_and_stands_alone(installed):
    assert installed.stat().st_size <= 2e6
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", subprocess.getoutput(f"readelf -d {installed}"))
    runtimes = {"libc", "libm", "libpthread", "libstdc++", "libgcc_s"}
    assert {name for name in needed if not name.startswith("ld-linux")} <= runtimes
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", installed], text=True)
    header = next(installed.parents[1].rglob("shmfast.h")).read_text()
    assert set(symbols.split()) == set(re.findall(r"(shmfast_\w+)\(", header))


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


def test_class_probabilities_are_hats_own(library, models):
    channel, room = TRUTH[:1100, 0].copy(), np.full(8, -1.0)
    library.call("class_probabilities", models["hat"], channel, len(channel), 20.0, room, 8)
    logits = shmfast.load(SOURCES["hat"])(shmfast.prepare_for_hat(channel[None], 20))
    assert room == pytest.approx([*softmax(logits[0]), -1], abs=1e-6)


def test_classify_gives_the_verdict_of_diagnose(library, tmp_path):
    native.export_native(read_model(SHIPPED_HAT), tmp_path / "export")
    model = library.load((tmp_path / "export").read_bytes())
    x, rng = structure(12000), np.random.default_rng(0)
    size = x.std(axis=0)
    x[3000:7800, 0], x[rng.random(len(x)) < 0.01, 1] = x[3000, 0], -9999
    x[:, 2] = x[:, 2].clip(-2 * size[2], 2 * size[2])
    x[7000:, 3], x[500, 4] = size[3] * rng.standard_normal(5000), 60 * size[4]
    labels = ["missing", "missing", "square", "minor", "outlier", "normal"]
    for channel, label in zip(x.T, labels, strict=True):
        (verdict,), room = shmfast.diagnose(shmfast.Recording(channel, 20)), np.full(8, -1.0)
        library.call("classify", model, channel.copy(), len(channel), 20.0, room)
        assert shmfast.FAULTS[room.argmax()] == verdict.label == label
        assert (room.max(), room[7]) == (pytest.approx(verdict.probability, abs=1e-4), -1)


@pytest.mark.parametrize(("number", "precision"), [(1, "bfloat16"), (2, "int8")])
def test_a_precision_at_load(library, exports, models, number, precision):
    export, signal = (exports / "palisaden").read_bytes(), damaged(600)
    with refused(ARGUMENT, "linear model works in doubles" if has_precision(precision) else ""):
        library.load((exports / "linear").read_bytes(), precision=number)
    if not has_precision(precision):
        with refused(ARGUMENT, precision):
            library.load(export, precision=number)
        return
    repaired = library.reconstruct(library.load(export, precision=number), signal)
    engine = shmfast.load(SOURCES["palisaden"], precision=precision)
    assert np.array_equal(repaired, shmfast.repair(shmfast.Recording(signal), engine).data)
    exact = library.reconstruct(models["palisaden"], signal)
    assert 0 < relative_error(repaired, exact, np.isfinite(signal)) <= TOLERANCES[precision]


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

    model = library.load(stored_export("linear", 3))
    info = library.c.shmfast_model_info(model).contents
    assert (info.kind, info.channels, info.rate, info.channel_names[1]) == (3, 2, 100, b"b")
    signal = slow_swing(4000)
    expected = shmfast.repair(shmfast.Recording(signal), SOURCES["slow"]).data
    np.testing.assert_allclose(library.reconstruct(model, signal), expected, atol=1e-6)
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
    with refused(VERSION, "version 4, .* up to 3; upgrade"):
        library.load(whole[:8] + b"\4" + whole[9:])


@pytest.mark.parametrize(
    ("name", "value", "status", "message"),
    [
        ("kind", b"other\0", FORMAT, "kind of model"),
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
    ("name", "value", "status", "message"),
    [
        ("levels", b"", FORMAT, "no levels"),
        ("levels", np.int32([35, 1024, 1024]), FORMAT, "ends within a value"),
        ("levels", np.int32([35, 1024, 1024, 32]), FORMAT, "levels do not fit"),
        ("levels", np.int32([35, 1024, 1024, 1, 5, 32, 128, 1]), FORMAT, "levels do not fit"),
        ("levels", np.int32([35, 0, 1024, 1]), FORMAT, "numbers do not fit"),
        ("levels", np.int32([34, 1024, 1024, 1]), FORMAT, "'level.0.stencil' has 284 values"),
        ("levels", np.int32([2**31 - 1, 1024, 1024, 1]), FORMAT, "order is out of range"),
        ("level.1.scales", np.ones(3), FORMAT, "has 3 values, not 2"),
        ("level.0.offsets", np.full(2, np.nan), FORMAT, "numbers do not fit"),
        ("level.1.offsets", np.full(2, 1e200), FORMAT, "offsets or scales are out of range"),
        ("level.1.head", np.full(100, np.nan), FORMAT, "not finite"),
        ("level.0.head", np.eye(70), SELF_TEST, ""),
        ("level.0.stencil", np.zeros(284), SELF_TEST, ""),
        ("spectra.step", np.int32([0]), FORMAT, "spectra"),
        ("spectra.matrices", bytes(8), FORMAT, "spectra"),
    ],
)
def test_a_wrong_linear_export_with_a_right_checksum(library, name, value, status, message):
    records = {**native.linear_records(shmfast.load(SOURCES["slow"])), name: bytes(value)}
    with refused(status, message):
        library.load(native.sealed(native.packed(records), 3))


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
