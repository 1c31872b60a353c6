"""How long a stream's rows wait."""

import math

import numpy as np
import pytest

from benchmarks.structures import modes
from shmfast import Recording, Stream, fit_linear, repair

from signals import PALISADEN, SPREAD, miss, mixed_loss, without
from strategies import given, settings, st
from stream_helpers import streamed

TRUTH = PALISADEN[:3000]


def test_rows_with_nothing_lost_before_them_go_straight_through(stored):
    stream, data = Stream(stored), np.tile(TRUTH, (2, 1))
    data[100, 2] = np.nan
    assert len(stream.push(data[:2]).data) == 2
    for row in data[2:100]:
        assert np.array_equal(stream.push([row]).data, [row])
    assert not len(stream.push(data[100:110]).data)
    # Once the lost sample is filled, all that queued behind it comes with it.
    assert len(stream.push(data[110:-1]).data) == len(data) - 101
    assert len(stream.push(data[-1:]).data) == 1


def test_two_seconds_cost_little_accuracy(models):
    lost = np.random.default_rng(0).random(TRUTH.shape) < 0.3
    data, stream = without(TRUTH, lost), Stream(models["linear"], delay=2)
    result, filled = streamed(stream, data, range(len(data)))
    assert stream.delay == 40
    assert np.array_equal(filled, lost)
    whole = repair(Recording(data), models["linear"], estimate_error=False)
    assert miss(result, TRUTH, lost) < 1.05 * miss(whole.data, TRUTH, lost)


@settings(max_examples=15)
@given(
    delay=st.sampled_from([0, 0.05, 1, 7.5, 60]),
    cuts=st.lists(st.integers(0, 2600), max_size=12),
    dropout=st.tuples(st.integers(0, 2500), st.integers(0, 300), st.sampled_from([np.nan, -9999])),
)
def test_a_delay_is_kept_and_the_blocks_do_not_matter(models, delay, cuts, dropout):
    data, (start, rows, value) = without(TRUTH, mixed_loss(TRUTH.shape))[:2600], dropout
    data[start : start + rows] = value
    stream = Stream(models["linear"], delay=delay)
    result, filled = streamed(stream, data, cuts)
    assert stream.delay == round(20 * delay)
    np.testing.assert_array_equal(result[~filled], data[~filled])
    np.testing.assert_array_equal(next(streamed(stream, data, [])), result)
    assert miss(result, TRUTH[:2600], filled) < 1.1


def test_a_network_with_a_delay(models):
    lost = np.random.default_rng(0).random((600, 6)) < 0.1
    stream = Stream(models["network"], delay=3)
    result, filled = streamed(stream, without(TRUTH[:600], lost), range(0, 600, 7))
    assert np.array_equal(filled, lost)
    assert miss(result, TRUTH[:600], lost) < 0.5


def test_a_delay_longer_than_the_streams_own_changes_nothing(stored):
    data, plain = without(TRUTH, mixed_loss(TRUTH.shape)), Stream(stored)
    for delay in (plain.delay / 20, math.inf):
        stream = Stream(stored, delay=delay)
        assert stream.delay == plain.delay
        assert np.array_equal(next(streamed(stream, data, [])), next(streamed(plain, data, [])))


def test_a_short_delay_still_sees_jumps_dead_channels_and_liars(models):
    truth = PALISADEN[:6000] + 9.81 * SPREAD * (np.arange(6) == 1)
    truth[1000:, 3] += 100 * SPREAD[3]
    lost = np.random.default_rng(0).random(truth.shape) < 0.05
    lost[998:1002], lost[500:, 1] = False, True
    data = without(truth * [1, 1, 1, 1, -1, 1], lost)
    stream = Stream(models["linear"], delay=2)
    result, _ = streamed(stream, data, range(0, 6000, 20))
    assert [found.channel for found in stream.distrusted] == ["e"]
    whole = repair(Recording(data), models["linear"], estimate_error=False).data
    for part in (np.s_[2000:, 1], np.s_[1002:, 3]):
        errors = [np.mean((fixed - truth)[part] ** 2) ** 0.5 for fixed in (result, whole)]
        assert errors[0] < 1.15 * errors[1]


def test_slow_modes_with_a_delay():
    truth = modes(24_000, 4, [0.002, 0.0035]) + 5
    model, truth = fit_linear(Recording(truth[:16_000], 100)), truth[16_000:]
    lost = np.random.default_rng(0).random(truth.shape) < 0.05
    lost[3000:3500, 1] = True
    stream = Stream(model, delay=1)
    result, filled = streamed(stream, without(truth, lost), range(0, 8000, 97))
    assert model.factor > 1
    assert np.array_equal(filled, lost)
    assert miss(result, truth, lost, 1) < 0.15


def test_a_blackout_is_filled_only_as_far_as_max_gap_when_it_cannot_be_waited_for(models):
    data = TRUTH[:1000].copy()
    data[300:700] = np.nan
    _, filled = streamed(Stream(models["linear"], max_gap=5, delay=1), data, [])
    assert filled[300:380].all()
    assert not filled[400:].any()


@pytest.mark.parametrize("delay", [-1, math.nan])
def test_a_bad_delay(models, delay):
    with pytest.raises(ValueError, match="0 or more seconds"):
        Stream(models["linear"], delay=delay)


def test_a_delay_needs_a_rate():
    with pytest.raises(ValueError, match="needs a rate"):
        Stream(fit_linear(Recording(TRUTH)), delay=1)
