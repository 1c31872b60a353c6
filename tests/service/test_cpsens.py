"""Packets and metadata, as CP-SENS's own programs write and read them."""

import json
import struct

import numpy as np
import pytest

from shmfast.service import cpsens

from mqtt_helpers import NAMES, TRUTH, Gateway, metadata, packets
from strategies import given, st


def packed(signal, order="<", code="f", size=32, first=0):
    for row in range(0, len(signal), size):
        for name, samples in zip(NAMES, signal[row : row + size].T, strict=True):
            layout = f"{order}HHQQQ{len(samples)}{code}"
            yield f"in/{name}/data", struct.pack(layout, 28, 2, 0, 0, first + row, *samples)


def test_a_packet_is_laid_out_as_cp_sens_has_it():
    little, big = (struct.pack(f"{o}HHQQQ2f", 28, 2, 1_700_000_000, 5, 640, 1.5, -2) for o in "<>")
    for payload in little, big:
        packet = cpsens.decode_packet(payload)
        np.testing.assert_equal(tuple(packet), (640, 1_700_000_000 * 10**9 + 5, [1.5, -2]))
        assert cpsens.encode_packet(packet) == little
    longer_header = struct.pack("<HHQQQ6xf", 34, 0, 0, 0, 7, np.inf)
    np.testing.assert_equal(tuple(cpsens.decode_packet(longer_header)), (7, 0, [np.nan]))


@given(st.binary(max_size=60), st.sampled_from([b"", b"\x1c\0", b"\0\x1c"]))
def test_any_bytes_are_a_packet_or_a_value_error(rest, start):
    try:
        packet = cpsens.decode_packet(start + rest)
    except ValueError:
        return
    assert cpsens.decode_packet(cpsens.encode_packet(packet))[:2] == packet[:2]


@pytest.mark.parametrize(
    "payload",
    [b"\xff", b"[]", b"[" * 10**5, b'{"Data": 1, "Analysis chain": [{"Sampling": 1}]}']
    + [metadata(rate) for rate in (0, None, 10**400)],
    ids=range(7),
)
def test_malformed_metadata(payload):
    with pytest.raises(ValueError, match="Analysis chain"):
        cpsens.decode_metadata(payload)


SIGNALS = {
    "full": TRUTH[:128].astype(float) * np.pi,
    "from floats": TRUTH[:128].astype(float),
    "whole": np.round(TRUTH[:128] * 1e6).astype(float),
}


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize(("order", "code"), ["<d", ">d", ">f"])
def test_the_type_is_found_without_metadata(tmp_path, signal, order, code):
    gateway, signal = Gateway(tmp_path), SIGNALS[signal].astype(code)
    gateway.send(packed(signal, order, code))
    result = gateway.finish()
    assert result.dtype == signal.dtype
    assert np.array_equal(result, signal)


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("settings", ["", "type = 'float'"])
def test_doubles_with_the_counters_of_floats_wait_for_their_metadata(tmp_path, signal, settings):
    gateway, signal = Gateway(tmp_path, input=settings), SIGNALS[signal]
    gateway.send([*packed(signal[:32], code="d"), *packed(signal[64:96], code="d", first=64)])
    gateway.wait(20)
    assert not gateway.published
    gateway.send((f"in/{name}/metadata", metadata(kind="double")) for name in NAMES)
    gateway.finish()
    assert np.array_equal(gateway.published.by_counter("c", 64, 32), signal[64:96, 2])


def test_one_packet_of_plain_floats_needs_no_metadata(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.send(packed(TRUTH[:32]))
    assert np.array_equal(gateway.finish(), TRUTH[:32])


def test_the_type_can_be_given(tmp_path):
    gateway = Gateway(tmp_path, input="type = 'double'")
    gateway.send(packed(SIGNALS["full"][:32], code="d"))
    assert np.array_equal(gateway.finish(), SIGNALS["full"][:32])


def test_the_metadata_keeps_the_sensors_fields_and_gains_a_step(tmp_path):
    chain = [{"Name": "acquisition", "Sampling": 100}, {"Name": "decimation", "Sampling": 20}]
    data = {"Type": "double", "Samples": 32, "Unit": "m/s^2", "Range": 2}
    sent = {"Sensor": {"S/N": "12"}, "Data": data, "Analysis chain": chain}
    gateway = Gateway(tmp_path)
    gateway.send([("in/a/metadata", json.dumps(sent).encode())] * 2)
    for step, changed in ("repaired", {}), ("filled", {"Type": "float", "Unit": "1"}):
        (payload,) = gateway.published[f"shmfast/a/{step}/metadata"]
        fields = json.loads(payload)
        assert fields["Sensor"] == sent["Sensor"]
        assert fields["Data"] == data | {"Samples": -1} | changed
        assert fields["Analysis chain"] == [
            *chain,
            {"Name": "shmfast", "Output": step, "Sampling": 20},
        ]


@pytest.mark.parametrize("wrong", [{"rate": 10}, {"kind": "int"}])
def test_what_cannot_be_used_is_passed_on_as_it_came(tmp_path, wrong):
    gateway, unfit = Gateway(tmp_path), list(packets(TRUTH[:64]))
    gateway.send([("in/c/metadata", metadata(**wrong)), *unfit, ("in/c/data", b"garbled")])
    gateway.send([("in/c/metadata", metadata()), *packets(TRUTH[64:128], first=64)])
    gateway.finish()
    assert gateway.published["shmfast/c/rejected/data"] == [unfit[2][1], unfit[8][1], b"garbled"]
    assert gateway.total("output_samples", state="filled") == 64
    assert gateway.total("dropped_samples", channel="c", reason="mismatched") == 64
    assert gateway.total("dropped_messages", reason="malformed") == 1
