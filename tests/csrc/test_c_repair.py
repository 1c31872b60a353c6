"""libshmfast repairs as Python does, whole or in a stream, with both kinds of model."""

import ctypes
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmfast
from shmfast.export import native
from shmfast.models.model_file import read_model

from c_helpers import (
    ARGUMENT,
    MISMATCH,
    TRUTH,
    VERSION,
    Options,
    Stream,
    damaged,
    eventful,
    refused,
    slow_swing,
)
from conformance import CASES, VARIANT_CASES
from strategies import example, given, settings, st

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native")]

both_kinds = pytest.mark.parametrize("name", ["linear", "palisaden"])


def assert_same(found, expected):
    np.testing.assert_array_equal(found.data, expected.data)
    np.testing.assert_array_equal(found.filled, expected.filled)


def in_python(signal, source, **options):
    return shmfast.repair(shmfast.Recording(signal), source, **options)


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


@both_kinds
def test_every_stage_gives_pythons_answer(library, models, sources, name):
    signal = eventful()
    expected, found = in_python(signal, sources[name]), library.repair(models[name], signal)
    assert_same(found, expected)
    assert found.filled[300:340, 0].all()
    assert found.filled[700:705, 1].all()
    assert not found.filled[4200:5400].any()
    assert [(one.channel, one.fault) for one in found.distrusted[:1]] == [(4, b"reversed")]
    spans = [
        (d.start, d.stop, expected.names().index(d.channel), *d[3:]) for d in expected.distrusted
    ]
    assert [one.as_in_python() for one in found.distrusted] == spans
    streamed = Stream(library, models[name], {}).repair(np.array_split(signal, 7))
    assert_same(streamed, expected)
    assert [one.as_in_python() for one in streamed.distrusted] == spans


def test_slow_modes(library, models, sources):
    signal = slow_swing(40_000)
    expected = in_python(signal, sources["slow"])
    assert_same(library.repair(models["slow"], signal), expected)
    assert_same(Stream(library, models["slow"]).repair(np.array_split(signal, 9)), expected)


def test_a_model_of_constant_channels(library, tmp_path):
    signal = np.tile([1.5, -2.0], (400, 1))
    native.export_native(shmfast.fit_linear(shmfast.Recording(signal)), tmp_path / "export")
    model = library.load((tmp_path / "export").read_bytes())
    lost = np.where(np.arange(400)[:, None] % 7 == [3, 5], np.nan, signal)
    np.testing.assert_allclose(library.reconstruct(model, lost), signal)


@both_kinds
def test_keep_flat_and_max_gap(library, models, sources, name):
    signal = eventful()[:900]
    for rows in (9, 10, math.inf):
        found = library.repair(models[name], signal, keep_flat=1, max_gap=rows)
        assert_same(found, in_python(signal, sources[name], keep_flat=True, max_gap=rows / 20))
        assert (found.data[300:340, 0] == 0).all()
        assert found.filled[500:510].all() == (rows > 9)


@pytest.mark.parametrize("fill", ["mean", "draw"])
@pytest.mark.parametrize(("name", "signal"), [("linear", eventful()), ("slow", slow_swing(9000))])
def test_sigma_and_draws_are_pythons(library, models, sources, name, signal, fill):
    expected = in_python(signal, sources[name], fill=fill, seed=7)
    found = library.repair(models[name], signal, sigma=True, draw=fill == "draw", seed=7)
    assert_same(found, expected)
    np.testing.assert_array_equal(found.sigma, expected.sigma)
    assert (found.sigma[found.filled] > 0).all()


def test_what_only_a_whole_signal_and_a_linear_model_give(library, models):
    for asked in ({"sigma": True}, {"draw": 1}):
        with refused(ARGUMENT, "need a linear model"):
            library.repair(models["small"], damaged(100), **asked)
    with refused(ARGUMENT, "a stream gives no draws"):
        Stream(library, models["linear"], {"draw": 1})


def test_a_model_that_does_not_fit(library, models):
    signal = np.random.default_rng(0).standard_normal((4000, 6)) * TRUTH.std()
    signal[::50, 0] = np.nan
    with refused(MISMATCH, ""):
        library.reconstruct(models["linear"], signal)
    strict = Stream(library, models["linear"])
    with refused(MISMATCH, ""):
        strict.push(signal)
    assert_same(
        strict.repair([damaged(3)[:0], TRUTH[:500]]), library.repair(models["linear"], TRUTH[:500])
    )

    lenient = Stream(library, models["linear"], {"lenient": 1})
    library.call("stream_fits", lenient.handle)
    assert not lenient.push(signal).filled[1000:].any()
    with refused(MISMATCH, ""):
        library.call("stream_fits", lenient.handle)


@both_kinds
@pytest.mark.parametrize("delay", [0, 40])
def test_a_delay_bounds_the_wait_as_in_python(library, models, sources, name, delay):
    signal, stream = eventful()[: 100 + 20 * delay], Stream(library, models[name], {"delay": delay})
    blocks = np.array_split(signal, 11)
    parts = [stream.push(block) for block in blocks]
    assert (
        np.cumsum([len(b) - len(p.data) for b, p in zip(blocks, parts, strict=True)]).max() <= delay
    )
    other = shmfast.Stream(sources[name], delay=delay / 20)
    expected = np.concatenate([other.push(signal).data, other.finish().data])
    found = np.concatenate([part.data for part in (*parts, stream.finish())])
    np.testing.assert_array_equal(found, expected)


@both_kinds
def test_count_plus_window_always_suffice(library, models, name):
    window = library.c.shmfast_model_info(models[name]).contents.window
    stream, signal, held = Stream(library, models[name]), eventful()[:2500], 0
    for block in np.array_split(signal, 40):
        held += len(block) - len(stream.push(block, len(block) + window).data)
        assert held < window
    assert len(stream.finish(window - 1).data) == held


@settings(max_examples=15)
@given(length=st.integers(1, 400), cuts=st.lists(st.integers(0, 400), max_size=6))
def test_a_stream_equals_the_whole_and_can_be_used_again(library, models, length, cuts):
    signal, stream = damaged(length), Stream(library, models["small"], {})
    signal[150:200] = np.nan
    for _ in range(2):
        library.call("stream_preview", stream.handle, signal, length)
        found = stream.repair(np.split(signal, sorted(cuts)))
        assert_same(found, library.repair(models["small"], signal))


def test_a_push_with_little_room_loses_nothing(library, models):
    signal, stream = TRUTH[:100], Stream(library, models["small"])
    with refused(ARGUMENT, "room for 36 rows, and needs 37"):
        stream.push(signal, capacity=36)
    parts = [stream.push(signal, capacity=37), stream.push(signal[:0], capacity=10)]
    with refused(ARGUMENT, "room for 52 rows, and needs 53"):
        stream.finish(capacity=52)
    parts.append(stream.finish(capacity=53))
    assert np.array_equal(np.concatenate([part.data for part in parts]), signal)


def test_wrong_options(library, models):
    for options in ({"size": 0}, {"max_gap": math.nan}, {"delay": math.nan}):
        with refused(ARGUMENT, "DEFAULT_OPTIONS|NaN"):
            Stream(library, models["small"], options)
    signal, size = damaged(100), ctypes.sizeof(Options)
    later = np.frombuffer(bytes(Options(size=size + 8)) + bytes(8), np.uint8).copy()
    library.call("repair", models["small"], signal, 100, 6, later, signal, None)
    later[size] = 1
    with refused(VERSION, "later libshmfast"):
        library.call("repair", models["small"], signal, 100, 6, later, signal, None)


@pytest.mark.parametrize("name", ["small", "linear"])
def test_threads_may_share_a_model(library, models, name):
    signals = [damaged((3000 if name == "linear" else 200) + n) for n in range(8)]
    alone = [library.reconstruct(models[name], signal) for signal in signals]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda signal: library.reconstruct(models[name], signal), signals)
    assert all(map(np.array_equal, together, alone))
