"""How soon the service passes rows on, on a simulated clock."""

import numpy as np
import pytest

import shmfast

from mqtt_helpers import MODEL, NAMES, RATE, TRUTH, Gateway, in_order, packets

PACKET = RATE  # rows, so one comes each second


def seconds_behind(gateway, signal):
    """After each second's packets."""
    behind = []
    for row in range(0, len(signal), PACKET):
        gateway.send(packets(signal[row : row + PACKET], row, PACKET), 1)
        behind.append((row + PACKET - len(in_order(gateway.published))) // PACKET)
    return behind


@pytest.mark.parametrize("top", ["", "delay = 2"])
@pytest.mark.parametrize("model", [MODEL, None], ids=["network", "linear"])
def test_rows_with_nothing_lost_go_out_with_the_batch_that_brought_them(tmp_path, model, top):
    gateway = Gateway(tmp_path, model=model, top=top, output=f"block = {PACKET}")
    assert seconds_behind(gateway, TRUTH[:400])[8:] == [0] * 12


@pytest.mark.parametrize("lost", [np.s_[5::7, 1], np.s_[60:, 1]], ids=["samples", "sensor"])
def test_delay_bounds_the_wait_and_gives_a_streams_fills(tmp_path, lost):
    gateway, signal = Gateway(tmp_path, top="delay = 2"), TRUTH[:600].copy()
    signal[lost] = np.nan
    assert max(seconds_behind(gateway, signal)[12:]) <= 2
    stream = shmfast.Stream(gateway.config.model, delay=2)
    expected = np.concatenate([stream.push(signal).data, stream.finish().data])
    np.testing.assert_allclose(gateway.finish(), expected, atol=1e-6 * np.abs(TRUTH).max())


def test_a_missing_packet_still_has_its_own_wait_and_a_revived_sensor_loses_nothing(tmp_path):
    gateway, signal = Gateway(tmp_path, top="delay = 1"), TRUTH[:900].copy()
    signal[200:220, 1] = signal[400:700, 2] = np.nan
    behind = seconds_behind(gateway, signal)
    assert (max(behind[10:20]), behind[19], max(behind[30:35]), behind[-1]) == (6, 0, 1, 0)
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()
    assert gateway.total("corrected_samples") == 0


@pytest.mark.parametrize("top", ["", "delay = 2"])
def test_restarts_repeat_nothing_and_keep_the_rows_that_fills_rest_on(tmp_path, top):
    signal = TRUTH[:3600].copy()
    signal[1210:1260, 0] = signal[2380:2420, 3] = signal[2400:, 2] = np.nan
    results = []
    for restarts in True, False:
        (folder := tmp_path / str(restarts)).mkdir()
        gateway = Gateway(folder, top=top, output=f"block = {PACKET}").keep_a_spool()
        for row in range(0, 3600, 1200):
            gateway.send(packets(signal[row : row + 1200], row, PACKET))
            gateway.wait(15)
            if restarts:
                gateway.checkpoint()
                gateway.restart()
        results.append(gateway.finish())
        for name in NAMES:
            assert [p.counter for p in gateway.published.packets(name)] == [*range(0, 3600, PACKET)]
        gateway.assert_nothing_is_lost_or_made_up()
    errors = [np.linalg.norm(result - TRUTH[:3600]) for result in results]
    assert errors[0] < 1.02 * errors[1]
