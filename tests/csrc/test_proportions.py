"""The test for a changed unit, through the window rule that uses it."""

import numpy as np
import pytest

from shmfast.extensions import _native


def gains(window):
    """Of (channels, samples), whose stored scales are 1."""
    scaler = _native.WindowScaler("window", [0] * len(window), [1] * len(window))
    _, scales, levels = scaler.measure(window[None])
    return scales[0] / levels[0]


def noise(channels, loss=0.0):
    rng = np.random.default_rng(channels)
    shape = (channels, 1024)
    return np.where(rng.random(shape) < loss, np.nan, 9.81 + rng.standard_normal(shape))


@pytest.mark.parametrize("channels", [9, 128])
@pytest.mark.parametrize("loss", [0, 0.5, 0.8])
def test_only_channels_far_out_of_proportion_get_a_gain(channels, loss):
    window = noise(channels, loss)
    window[:4] *= [[9.81], [1e-3], [3], [1 / 3]]
    found = gains(window)
    assert found[:2] == pytest.approx([9.81, 1e-3], rel=0.3)
    assert (found[2:] == 1).all()


def test_a_sensor_that_died_before_an_earthquake_is_not_a_quiet_one():
    window = noise(6) - 9.81
    window[:, 300:] *= 100
    window[:, 300:] -= window[:, 300:].mean(axis=1, keepdims=True)
    window[0, 300:] = np.nan
    assert (gains(window) == 1).all()


def test_a_mode_in_step_with_the_rows_hides_no_gain():
    for period in range(2, 33):
        phases = np.array([[0], [0.5], [1], [1.5], [2]])
        window = np.cos(2 * np.pi * np.arange(768) / period + phases * (period > 2))
        window[3] *= 10
        assert gains(window) == pytest.approx([1, 1, 1, 10, 1], rel=0.25)
