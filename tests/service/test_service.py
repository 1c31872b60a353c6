"""The service without a broker: its file, its packets, and what it publishes for them."""

import json
import struct

import numpy as np
import pytest

import shmfast
from shmfast.cli import main
from shmfast.diagnosis import diagnose
from shmfast.models.linear import fit_linear
from shmfast.service import cpsens
from shmfast.service.config import Broker, read_config
from shmfast.service.metrics import Tally
from shmfast.service.pipeline import Pipeline

from helpers import DATA, EXAMPLES
from mqtt_helpers import MODEL, NAMES, TRUTH, Published, packets, write_config
from strategies import given, st

NAMED = DATA / "tfgformer_v1.safetensors"  # channels a to f, in g, at 10 Hz


def metadata(rate=10, unit="g", kind="float"):
    data = {"Type": kind, "Samples": 32, "Unit": unit}
    return json.dumps({"Analysis chain": [{"Sampling": rate}], "Data": data}).encode()


class Gateway:
    def __init__(self, folder, **tables):
        self.published, self.tally = Published(), Tally()
        config = read_config(write_config(folder, **tables))
        self.pipeline = Pipeline(config, self.published.add, self.tally)
        self.now = 0

    def send(self, messages):
        for message in messages:
            self.now += 0.1
            self.pipeline.take(*message, self.now)

    def finish(self):
        self.pipeline.finish(self.now)
        return self.published.signal()

    def total(self, name, **labels):
        return self.tally.registry.get_sample_value(f"shmfast_{name}_total", labels)


def test_a_packet_is_laid_out_as_cp_sens_has_it():
    payload = struct.pack("<HHQQQ2f", 28, 2, 1_700_000_000, 5, 640, 1.5, -2)
    packet = cpsens.decode_packet(payload)
    assert (packet.counter, packet.time) == (640, 1_700_000_000 * 10**9 + 5)
    assert packet.samples.tolist() == [1.5, -2]
    assert cpsens.encode_packet(packet) == payload
    longer_header = struct.pack("<HHQQQ6xf", 34, 3, 0, 0, 7, np.inf)
    np.testing.assert_equal(tuple(cpsens.decode_packet(longer_header)), (7, 0, [np.nan]))


@given(st.binary(max_size=60), st.sampled_from([b"", b"\x1c\0"]))
def test_any_bytes_are_a_packet_or_a_value_error(rest, start):
    try:
        packet = cpsens.decode_packet(start + rest)
    except ValueError:
        return
    assert cpsens.decode_packet(cpsens.encode_packet(packet))[:2] == packet[:2]


@pytest.mark.parametrize(
    "payload", [b"\xff", b"[]", b"[" * 10**5, metadata(0), metadata(None), metadata(10**400)]
)
def test_malformed_metadata(payload):
    with pytest.raises(ValueError, match="Analysis chain"):
        cpsens.decode_metadata(payload)


@pytest.mark.parametrize("method", ["network", "linear"])
def test_the_output_is_what_repair_gives(tmp_path, method):
    model = MODEL
    if method == "linear":
        model = tmp_path / "linear.safetensors"
        shmfast.save(fit_linear(shmfast.Recording(TRUTH[-3000:], rate=20)), model)
    signal = TRUTH[:1000].copy()
    signal[300:, 1] = signal[96:128, 4] = signal[500, 0] = np.nan
    gateway = Gateway(tmp_path, model=model, output="block = 50")
    gateway.send(packets(signal, first=7, time=10**18))
    expected = shmfast.repair(shmfast.Recording(signal), model)
    result, measured = gateway.finish(), np.isfinite(signal)
    assert np.array_equal(result[measured], signal[measured])
    np.testing.assert_allclose(result, expected.data, atol=1e-6 * np.abs(TRUTH).max())
    assert np.array_equal(gateway.published.signal("filled"), expected.filled)
    blocks = map(cpsens.decode_packet, gateway.published["shmfast/b/repaired/data"])
    rows = range(0, 1000, 50)
    assert [b[:2] for b in blocks] == [(7 + row, 10**18 + row * 10**9 // 20) for row in rows]
    assert gateway.total("output_samples", channel="b", state="filled") == 700


def test_a_long_blackout_is_a_gap_in_the_output(tmp_path):
    gateway, signal = Gateway(tmp_path), TRUTH[:1024].copy()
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
    assert np.array_equal(*results)


@pytest.mark.parametrize("wrong", [{"rate": 20}, {"unit": "m/s^2"}, {"kind": "double"}])
def test_a_channel_that_does_not_fit_the_model_is_left_out_until_it_does(tmp_path, wrong):
    gateway = Gateway(tmp_path, model=NAMED)
    gateway.send([("in/c/metadata", metadata(**wrong)), *packets(TRUTH[:64])])
    gateway.send([("in/c/metadata", metadata()), *packets(TRUTH[64:128], first=64)])
    gateway.finish()
    assert gateway.published.signal("filled").sum(axis=0).tolist() == [0, 0, 64, 0, 0, 0]
    assert gateway.total("dropped_samples", channel="c", reason="mismatched") == 64


def test_the_output_has_metadata_with_the_sensors_unit(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.send([("in/a/metadata", metadata(20, "m/s^2"))] * 2)
    (payload,) = gateway.published["shmfast/a/repaired/metadata"]
    assert cpsens.decode_metadata(payload) == (20, "m/s^2", "float")


def test_values_that_overflow_the_model_still_go_out(tmp_path, model):
    shmfast.save(model, tmp_path / "raw", rate=20, scaling="none")
    gateway, signal = Gateway(tmp_path, model=tmp_path / "raw"), TRUTH[:640].copy()
    signal[::10, 1], signal[100, 0] = np.nan, 3e38
    gateway.send(packets(signal))
    result, measured = gateway.finish(), np.isfinite(signal)
    assert np.array_equal(result[measured], signal[measured])
    assert gateway.total("failures", step="repair") >= 1
    assert np.isfinite(result[300:]).all()


def test_each_period_is_diagnosed_before_repair(tmp_path):
    hat = DATA / "hat_v1.safetensors"
    gateway = Gateway(tmp_path, diagnosis=f"period = 600\nmodel = '{hat}'", output="block = 4000")
    signal = TRUTH[:12_500].copy()
    signal[2000:12_000, 3] = np.nan
    gateway.send(packets(signal, first=40, size=500))
    gateway.finish()
    expected = diagnose(shmfast.Recording(signal[:12_000], 20, NAMES), hat)
    for verdict in expected:
        (payload,) = gateway.published[f"shmfast/{verdict.channel}/diagnosis"]
        assert json.loads(payload) == verdict.as_json() | {"start": 2, "rows": [40, 12_040]}
    assert expected[3].label == "missing"


def test_the_sample_file_is_accepted():
    config = read_config(EXAMPLES / "service" / "gateway.toml")
    assert config.model.samefile(MODEL)
    assert config.metrics.address == "127.0.0.1"


def test_only_loopback_is_unencrypted_by_default():
    assert Broker("broker.example").encrypted
    assert not Broker("broker.example", tls=False).encrypted
    assert not Broker("localhost").encrypted
    assert "sesame" not in repr(Broker("localhost", username="u", password="sesame"))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"broker": ""}, "broker.host is missing"),
        ({"broker": "host = 'localhost:1883'"}, "the port has its own key"),
        ({"broker": "host = localhost"}, "line 4"),
        ({"broker": "host = 'localhost'\nport = '1883'"}, "broker.port must be a whole number"),
        ({"broker": "host = 'localhost'\nuser_name = 'u'"}, "did you mean username"),
        ({"broker": "host = 'localhost'\nca_file = 'absent'"}, "absent: No such file"),
        ({"input": "wait = nan"}, "input.wait must be from 0.01 to 3600"),
        ({"input": "rate = 50"}, "the configuration is at 50 Hz, but the model is for 20 Hz"),
        ({"channels": "a = 'in/+'"}, "no + or #"),
        ({"channels": "a = 'in'\nb = 'in/data'"}, "more than once"),
        ({"channels": "a = 'shmfast/a/repaired'"}, "more than once"),
        ({"channels": "a = 'in'"}, "but the model has 6"),
        ({"output": "topic = 'out'"}, "must contain {channel}"),
        ({"model": DATA / "hat_v1.safetensors"}, "needs a TFGFormer"),
        ({"diagnosis": f"model = '{MODEL}'"}, "needs a HAT"),
    ],
)
def test_a_mistake_in_the_file_is_one_line(tmp_path, capsys, monkeypatch, tables, message):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("shmfast.service.broker.Connection.open", lambda _: pytest.fail("it ran"))
    assert main(["serve", str(write_config(tmp_path, **tables))]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
