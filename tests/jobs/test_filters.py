from dataclasses import replace

import numpy as np
import pytest

import shmfast
from shmfast.jobs.filters import filtered

START = np.datetime64("2024-03-05T10:00")


def tones(rate, *hertz):
    times = np.arange(60 * rate)[:, None] / rate
    return sum(np.sin(2 * np.pi * f * times + np.array([0, 1])) for f in hertz)


def test_drift_and_what_would_alias_go_and_the_mode_stays(tmp_path):
    drift = 9.81 + np.linspace(0, 5, 6000)[:, None]
    raw = shmfast.Recording(tones(100, 2, 23) + drift, 100, ["a", "b"], "g", START)
    shmfast.write(raw, tmp_path / "in.csv")
    recording = shmfast.read(tmp_path / "in.csv", highpass=0.5, resample=20)
    assert (recording.rate, recording.start, recording.units) == (20, START, ("g", "g"))
    np.testing.assert_allclose(recording.data[100:-100], tones(20, 2)[100:-100], atol=0.01)
    shmfast.write(recording, tmp_path / "out.csv")
    assert shmfast.read(tmp_path / "out.csv").rate == 20


@pytest.mark.parametrize(("highpass", "rate"), [(0.5, None), (None, 20), (0.5, 30), (None, 125)])
def test_gaps_stay_lost_and_do_not_spoil_their_neighbours(highpass, rate):
    noise = 1e-3 * np.random.default_rng(0).standard_normal((3000, 2))
    whole = shmfast.Recording(tones(50, 2, 3.3) + noise + 100, 50)
    damaged = whole.data.copy()
    damaged[1000:1100, 0] = np.nan
    expected = filtered(whole, highpass, rate)
    result = filtered(replace(whole, data=damaged), highpass, rate)
    lost = np.isnan(result.data)
    seconds = np.flatnonzero(lost[:, 0]) / result.rate
    assert not lost[:, 1].any()
    assert (seconds[0], seconds[-1], len(seconds) / result.rate) == pytest.approx(
        (20, 22, 2), abs=0.06
    )
    np.testing.assert_allclose(result.data[~lost], expected.data[~lost], atol=0.03)


def test_an_offset_makes_no_tone_and_a_dead_channel_stays_dead():
    data = np.full((500, 2), [9.81, np.nan])
    result = filtered(shmfast.Recording(data, 100), resample=64)
    np.testing.assert_allclose(result.data, data[:320], rtol=1e-12)


@pytest.mark.parametrize(
    ("rate", "options", "message"),
    [
        (None, {"highpass": 1}, "give --rate"),
        (100, {"highpass": 50}, "half the rate, 50 Hz"),
        (100, {"highpass": 6, "resample": 10}, "half the rate, 5 Hz"),
        (100, {"resample": 1e6}, "1000 times at most"),
    ],
)
def test_a_request_that_makes_no_sense(rate, options, message):
    with pytest.raises(ValueError, match=message):
        filtered(shmfast.Recording(tones(1, 0.1), rate), **options)


@pytest.mark.parametrize("marker", [0, -9999])
def test_a_dropout_is_not_smeared_into_the_measured_samples(marker):
    data = np.random.default_rng(0).standard_normal((2000, 2)) + 981
    results = []
    for value in (marker, np.nan):
        data[900:1000, 0] = value
        results.append(filtered(shmfast.Recording(data, 100), 1, 20).data)
    np.testing.assert_array_equal(*results)
