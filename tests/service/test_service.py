"""What the service publishes for one logger's packets, without a broker."""

import json

import numpy as np
import pytest

import shmfast
from shmfast.engines.backends.cpu import has_precision
from shmfast.service.broker import Publisher
from shmfast.service.config import Broker
from shmfast.service.metrics import Tally
from shmfast.service.pacing import Batching, Stopwatch

from helpers import DATA
from mqtt_helpers import MODEL, NAMES, TRUTH, Gateway, in_order, metadata, packets

NAMED = DATA / "tfgformer_v1.safetensors"  # channels a to f, in g, at 10 Hz


@pytest.mark.parametrize("model", [MODEL, None], ids=["network", "linear"])
def test_the_output_is_what_repair_gives(tmp_path, model):
    signal = TRUTH[:1000].copy()
    signal[300:, 1] = signal[96:128, 4] = signal[500, 0] = np.nan
    signal[600:700, 3] = 0
    gateway = Gateway(tmp_path, model=model, output="block = 50")
    gateway.send(packets(signal, first=7, time=10**18))
    expected = shmfast.repair(shmfast.Recording(signal), gateway.config.model)
    result = gateway.finish()
    assert np.array_equal(result[~expected.filled], signal[~expected.filled])
    np.testing.assert_allclose(result, expected.data, atol=1e-6 * np.abs(TRUTH).max())
    assert np.array_equal(in_order(gateway.published, "filled"), expected.filled)
    rows = range(0, 1000, 50)
    blocks = gateway.published.packets("b")
    assert [b[:2] for b in blocks] == [(7 + row, 10**18 + row * 10**9 // 20) for row in rows]
    assert gateway.total("output_samples", channel="b", state="filled") == 700
    assert gateway.total("output_samples", channel="d", state="filled") == 100


@pytest.mark.skipif(not has_precision("int8"), reason="this CPU has no int8")
def test_a_network_runs_at_the_precision_that_is_set(tmp_path):
    gateway, signal = Gateway(tmp_path, model=MODEL, top="precision = 'int8'"), TRUTH[:512].copy()
    signal[96:, 1] = np.nan
    gateway.send(packets(signal))
    coarse, fine = (
        shmfast.repair(shmfast.Recording(signal), shmfast.load(MODEL, precision=precision)).data
        for precision in ("int8", "float32")
    )
    assert np.abs(gateway.finish() - coarse).max() < 0.1 * np.abs(fine - coarse).max()


def test_flat_stretches_can_be_kept(tmp_path):
    gateway, signal = Gateway(tmp_path, top="keep_flat = true"), TRUTH[:640].copy()
    signal[300:400, 3] = 0
    gateway.send(packets(signal))
    assert np.array_equal(gateway.finish(), signal)


@pytest.mark.parametrize(("size", "block"), [(8, 32), (100, 100)])
def test_blocks_are_as_long_as_the_sensors_packets(tmp_path, size, block):
    gateway, signal = Gateway(tmp_path), TRUTH[:800].copy()
    signal[:, 2] = np.nan
    gateway.send(packets(signal, size=size))
    gateway.finish()
    assert {len(p.samples) for name in NAMES for p in gateway.published.packets(name)} == {block}


def test_a_long_blackout_is_a_gap_in_the_output(tmp_path):
    gateway, signal = Gateway(tmp_path, top="max_gap = 5"), TRUTH[:1024].copy()
    signal[320:640] = np.nan
    gateway.send(packets(signal))
    assert np.array_equal(gateway.finish(), np.delete(signal, slice(320, 640), axis=0))
    assert gateway.total("output_samples", channel="a", state="lost") == 320


def test_channels_are_matched_by_name(tmp_path):
    signal, results = TRUTH[:128].copy(), []
    signal[40:, 2] = np.nan
    for order in "abcdef", "dafbec":
        channels = "\n".join(f"{name} = 'in/{name}/data'" for name in order)
        gateway = Gateway(tmp_path, model=NAMED, channels=channels)
        gateway.send(packets(signal))
        results.append(gateway.finish())
    assert np.array_equal(*results, equal_nan=True)


def test_a_channel_in_another_unit_is_left_out(tmp_path):
    gateway = Gateway(tmp_path, model=NAMED)
    gateway.send([("in/c/metadata", metadata(10, "m/s^2")), *packets(TRUTH[:64])])
    assert gateway.total("dropped_samples", channel="c", reason="mismatched") == 64


def test_a_reversed_sensor_is_reported_and_goes_out_unchanged(tmp_path):
    gateway, signal = Gateway(tmp_path), TRUTH[:6000] * np.float32([1, 1, 1, -1, 1, 1])
    gateway.send(packets(signal, size=500))
    gateway.wait(6)
    value = gateway.tally.registry.get_sample_value
    assert [value("shmfast_distrusted", {"channel": name}) for name in NAMES] == [0, 0, 0, 1, 0, 0]
    assert np.array_equal(gateway.finish(), signal)


def test_a_model_that_does_not_fit_passes_the_measured_samples_on(tmp_path):
    gateway, signal = Gateway(tmp_path), TRUTH[:6000, [3, 5, 0, 1, 2, 4]]
    signal[3000:3100, 2] = np.nan
    gateway.send(packets(signal, size=500))
    gateway.wait(15)
    assert gateway.tally.registry.get_sample_value("shmfast_model_mismatch") == 1
    assert np.array_equal(gateway.finish(), signal, equal_nan=True)


def test_values_that_overflow_the_model_still_go_out(tmp_path, model):
    shmfast.save(model, tmp_path / "raw", rate=20, scaling="none")
    gateway = Gateway(tmp_path, model=tmp_path / "raw", top="keep_flat = true")
    signal = TRUTH[:640].copy()
    signal[::10, 1], signal[100, 0] = np.nan, 3e38
    for row in range(0, 640, 64):
        gateway.send(packets(signal[row : row + 64], row), 5)
    result, measured = gateway.finish(), np.isfinite(signal)
    assert np.array_equal(result[measured], signal[measured])
    assert gateway.total("failures", step="repair") >= 1
    assert np.isfinite(result[450:]).all()


def test_the_shipped_hat_diagnoses_each_period_before_repair(tmp_path):
    gateway, signal = Gateway(tmp_path, diagnosis="period = 600"), TRUTH[:12_500].copy()
    signal[2000:12_000, 3] = np.nan
    gateway.send(packets(signal, first=40, size=500))
    gateway.finish()
    expected = shmfast.diagnose(
        shmfast.Recording(signal[:12_000], 20, NAMES), reference=gateway.config.model
    )
    for verdict in expected:
        (payload,) = gateway.published[f"shmfast/{verdict.channel}/diagnosis"]
        assert json.loads(payload) == verdict.as_json() | {"start": 2, "rows": [40, 12_040]}
    assert [verdict.label for verdict in expected] == ["normal"] * 3 + ["missing"] + ["normal"] * 2


@pytest.mark.parametrize(("window", "most_writes"), [(1000, 70), (20, 1300)])
def test_writes_are_batched_as_far_as_the_brokers_window_allows(window, most_writes):
    """A minute of 400 messages a second."""
    batching, stored, writes = Batching(1), 0, 0
    for step in range(6000):
        waiting = min(4 * step - stored, window)
        if batching.is_due(waiting, False, step / 100):
            stored, writes = stored + waiting, writes + 1
    assert stored > 23_500
    assert writes < most_writes


def test_a_broker_that_hangs_up_on_the_output_again_and_again_is_logged(caplog):
    publisher = Publisher(Broker(host="127.0.0.1"), "id", Tally())  # it never connects
    publisher.add("out/data", b"", False)
    publisher._in_flight[1] = publisher._outbox.pop()
    for _ in range(3):
        assert not caplog.text
        publisher._lost()
    assert "the broker refuses messages on out/data (it hangs up)" in caplog.text


def test_a_frozen_broker_stops_the_clock_and_for_as_long_again():
    stopwatch = Stopwatch(1)
    assert [stopwatch.lap(now) for now in (0, 1, 2)] == [0, 1, 1]
    assert [stopwatch.lap(now) for now in range(42, 85)] == [0] * 41 + [1, 1]
