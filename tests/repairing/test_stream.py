"""What `repair` and `Stream` promise for both kinds of model."""

import math
import pickle

import numpy as np
import pytest

import shmfast
from benchmarks.structures import modes
from shmfast import Recording, repair
from shmfast.base.threads import at_most_threads
from shmfast.models.linear import fit_linear
from shmfast.recordings import loss_patterns
from shmfast.repairing.stream import Stream

from helpers import heap_in_use
from signals import PALISADEN, SPREAD, held, miss, mixed_loss, without
from strategies import given, settings, st
from stream_helpers import streamed

NAMES = list("abcdef")
TRUTH = PALISADEN[:3000]


@settings(max_examples=20)
@given(
    length=st.integers(1, 3000),
    cuts=st.lists(st.integers(0, 3000), max_size=12),
    blackouts=st.lists(st.tuples(st.integers(0, 2500), st.integers(1, 900)), max_size=2),
    dead_until=st.sampled_from([0, 300, 1500, 3000]),
    max_gap=st.sampled_from([None, 0, 1, 60, math.inf]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_a_stream_equals_repair(stored, length, cuts, blackouts, dead_until, max_gap, dtype):
    data = without(TRUTH, mixed_loss(TRUTH.shape)).astype(dtype)
    data[:dead_until, 4] = np.nan
    for start, rows in blackouts:
        data[start : start + rows] = np.nan
    whole = repair(Recording(data[:length]), stored, max_gap, estimate_error=False)
    result, filled = streamed(Stream(stored, max_gap=max_gap), data[:length], cuts)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, whole.data)
    assert np.array_equal(filled, whole.filled)


def test_one_row_at_a_time_and_again_after_finishing(stored):
    data, stream = without(TRUTH, mixed_loss(TRUTH.shape))[:1500] + 9.81, Stream(stored)
    data[700:730] = np.nan
    expected = repair(Recording(data), stored, estimate_error=False).data
    for cuts in (range(len(data)), []):
        np.testing.assert_array_equal(next(streamed(stream, data, cuts)), expected)


def test_a_channel_that_is_dead_at_the_start_and_has_moved_needs_a_preview(stored):
    truth = TRUTH + np.array([0, 9.81, 0, 0, 0, 0])
    data, stream = truth.copy(), Stream(stored)
    data[:2000, 1] = np.nan
    whole = repair(Recording(data), stored, estimate_error=False)
    assert miss(whole.data, truth, whole.filled) < 0.5
    assert miss(next(streamed(stream, data, [])), TRUTH, np.s_[:500, 1]) < 0.5
    stream.preview(data)
    np.testing.assert_array_equal(next(streamed(stream, data, [])), whole.data)


def test_a_dead_channel_is_not_filled_around_a_level_that_the_others_have_left(stored):
    data = TRUTH + 979
    data[:, 1] = data[:2000, 4] = np.nan
    fixed = repair(Recording(data), stored)
    assert np.isnan(fixed.data[:, 1]).all()
    assert np.isnan(fixed.sigma[:, 1]).all()
    assert miss(fixed.data - 979, TRUTH, fixed.filled) < 0.6
    assert "channel 2 stays lost" in fixed.summary()[-1]
    assert "--highpass" in fixed.summary()[-1]
    # A stream cannot know where the fifth channel will be found.
    for cuts in ([], range(0, 3000, 29)):
        result, filled = streamed(Stream(stored), data, cuts)
        np.testing.assert_array_equal(result, data)
        assert not filled.any()


@pytest.mark.parametrize("jumping", [[2], range(6)], ids=["one channel", "all"])
def test_jumps_of_an_offset_cost_nothing(any_model, jumping):
    lost, steps = np.random.default_rng(0).random(TRUTH.shape) < 0.1, np.zeros(TRUTH.shape)
    steps[700:, jumping], steps[2100:, jumping] = 100, -200
    lost[699:701] = lost[2099:2101] = False
    data = without(TRUTH + steps * SPREAD, lost)
    fixed = repair(Recording(data), any_model)
    level = repair(Recording(without(TRUTH, lost)), any_model, estimate_error=False)
    error = miss(fixed.data - steps * SPREAD, TRUTH, lost)
    assert error < 1.05 * miss(level.data, TRUTH, lost)
    assert np.array_equal(fixed.data[~lost], data[~lost])
    assert 0.6 < fixed.expected_error["3"].rms / SPREAD[2] / error < 1.5
    if any_model:
        assert np.array_equal(
            next(streamed(Stream(any_model), data, range(0, 3000, 23))), fixed.data
        )


def test_slow_modes_in_a_stream(tmp_path):
    truth = modes(24_000, 4, [0.002, 0.0035]) + 5
    shmfast.save(fit_linear(Recording(truth[:16_000])), tmp_path / "model")
    truth, lost = truth[16_000:], mixed_loss((8000, 4), seed=1)
    lost[3000:3500, 1] = lost[:900, 2] = lost[6000:6200] = True
    fixed = repair(Recording(without(truth, lost)), tmp_path / "model", estimate_error=False)
    assert "slow modes" in fixed.method
    assert miss(fixed.data, truth, lost, 1) < 0.15
    for cuts in ([], range(0, 8000, 97)):
        result, _ = streamed(Stream(tmp_path / "model"), without(truth, lost), cuts)
        assert np.array_equal(result, fixed.data)


@pytest.mark.parametrize("delay", [None, 20])
def test_a_streams_memory_is_bounded(models, delay):
    stream, held = Stream(models["linear"], delay=delay), []
    block = without(TRUTH, mixed_loss(TRUTH.shape))
    with at_most_threads(1):  # so that the same number of hops is under way each time
        for _ in range(2):
            for part in (block, block * np.nan, TRUTH) * 8:
                stream.push(part)
            held.append(heap_in_use())
    assert held[1] - held[0] < 2 * block.nbytes


def test_named_channels_in_any_order_give_the_same_answer(stored):
    data, order = without(TRUTH, mixed_loss(TRUTH.shape))[:600], [3, 0, 5, 1, 4, 2]
    expected = repair(Recording(data), stored).data[:, order]
    shuffled = Recording(data[:, order], 20, list("DAFBEC"), "g")
    assert np.array_equal(repair(shuffled, stored).data, expected)
    stream = Stream(stored, shuffled.channels, 20, "g")
    assert np.array_equal(next(streamed(stream, shuffled.data, [100])), expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rate": 10}, "at 10 Hz, but the model is for 20 Hz"),
        ({"units": "m/s2"}, "in 'm/s2', but the model has it in 'g'"),
        ({"channels": list("abcdez")}, "no channel 'f'"),
    ],
)
def test_a_wrong_rate_unit_or_channel_is_refused(stored, given, message):
    with pytest.raises(ValueError, match=message):
        repair(Recording(TRUTH, **given), stored)
    with pytest.raises(ValueError, match=message):
        Stream(stored, **given)


def test_a_bad_block_is_refused_and_loses_nothing(stored):
    stream = Stream(stored)
    data = without(TRUTH[:10], np.eye(10, 6, dtype=bool))
    stream.push(data)
    for block, message in ((TRUTH[:9].T, r"\(samples, 6\)"), ([["a"] * 6], "real numbers")):
        with pytest.raises(ValueError, match=message):
            stream.push(block)
    last = stream.finish()
    np.testing.assert_array_equal(without(last.data, last.filled), data)


def test_gap_markers_are_lost_samples(any_model):
    data = without(TRUTH, mixed_loss(TRUTH.shape))[:400]
    expected = repair(Recording(data), any_model).data
    masked = np.ma.array(np.nan_to_num(data, nan=-9999), mask=np.isnan(data))
    for marked in (np.nan_to_num(data, nan=np.inf), masked):
        assert np.array_equal(repair(Recording(marked), any_model).data, expected)
        if any_model:
            assert np.array_equal(next(streamed(Stream(any_model), marked, [99])), expected)


@pytest.mark.parametrize("written", ["zeros", "held", "marker", "zeros on an offset"])
def test_dropouts_are_repaired_as_if_they_were_nan(any_model, written):
    lost = loss_patterns.gaps(np.random.default_rng(0), TRUTH.shape, 200, 1000)
    lost[0], lost[1:200, 0] = False, True
    truth = TRUTH + 981 * SPREAD * (written == "zeros on an offset")
    numbers = {"held": held(truth, lost), "marker": -9999}.get(written, 0)
    data = without(np.where(lost, numbers, truth), ~lost & mixed_loss(lost.shape) & (truth > 0.002))
    fixed = repair(Recording(data), any_model, estimate_error=False)
    marked = repair(Recording(without(data, lost)), any_model, estimate_error=False)
    assert fixed.filled[lost].all()
    assert (fixed.filled != marked.filled).sum() <= 6  # a held value's own sample
    assert miss(fixed.data, truth, lost) < 1.02 * miss(marked.data, truth, lost)
    kept = repair(Recording(data), any_model, keep_flat=True, estimate_error=False)
    assert np.array_equal(kept.data[lost], data[lost])
    for keep_flat, whole in ((False, fixed), (True, kept)) if any_model else ():
        result, filled = streamed(Stream(any_model, keep_flat=keep_flat), data, range(0, 3000, 37))
        assert np.array_equal(result, whole.data)
        assert np.array_equal(filled, whole.filled)


def test_dropouts_that_cannot_be_filled_keep_their_recorded_value(any_model):
    data = TRUTH.copy()
    data[:, 2], data[1000:2400] = 0, -9999
    fixed = repair(Recording(data), any_model, estimate_error=False)
    assert (fixed.data[1000:2400] == -9999).all()
    assert not fixed.filled[1000:2400].any()
    assert fixed.unfilled[-1][:3] == (1000, 2400, None)
    if any_model:
        assert miss(fixed.data, TRUTH, fixed.filled) < 0.6
        assert fixed.filled[:, 2].sum() == 1600
        assert np.array_equal(next(streamed(Stream(any_model), data, [500, 1500])), fixed.data)
    else:
        assert np.array_equal(fixed.data, data)
        assert fixed.unfilled[0].channel == "3"


def test_a_long_blackout_stays_lost_unless_max_gap_allows_it(any_model):
    data = TRUTH + 9.81
    data[200:205] = data[1000:2400] = np.nan
    recording = Recording(data, 20)
    fixed = repair(recording, any_model, estimate_error=False)
    assert miss(fixed.data, TRUTH + 9.81, np.s_[200:205]) < 0.6
    assert np.isnan(fixed.data).sum() == 1400 * 6
    assert [part[:3] for part in fixed.unfilled] == [(1000, 2400, None)]
    assert "rows 1,001 to 2,400 stay lost: every channel is lost for 70 s" in fixed.summary()[-1]

    for max_gap, left in ((0, 2), (0.2, 2), (0.25, 1), (69.9, 1), (70, 0), (math.inf, 0)):
        fixed = repair(recording, any_model, max_gap, estimate_error=False)
        assert len(fixed.unfilled) == left
    assert miss(fixed.data - 9.81, TRUTH, fixed.filled, TRUTH[1000:2400].std(axis=0)) < 1.05


@pytest.mark.parametrize(
    ("rate", "max_gap", "message"),
    [(None, 5, "needs a rate"), (20, -1, "0 or more"), (20, math.nan, "0 or more")],
)
def test_a_bad_max_gap(rate, max_gap, message):
    with pytest.raises(ValueError, match=message):
        repair(Recording(TRUTH, rate), max_gap=max_gap)


def test_nothing_is_made_up_from_nothing(any_model):
    fixed = repair(Recording(np.full((10, 6), np.nan)), any_model)
    assert np.isnan(fixed.data).all()
    assert fixed.unfilled


def test_an_earlier_repair_stays_marked():
    data = without(TRUTH, mixed_loss(TRUTH.shape))[:500]
    data[100:110] = np.nan
    once = pickle.loads(pickle.dumps(repair(Recording(data), max_gap=0)))
    assert np.array_equal(repair(once).filled, np.isnan(data))
    assert not once.filled[100:110].any()


def test_denormal_samples_come_back_as_they_were(models):
    data = without(np.tile(TRUTH, (3, 1)), mixed_loss((9000, 6)))
    data[::500, 2] = 1e-320
    fixed = repair(Recording(data), models["linear"])
    assert (fixed.data[::500, 2] == 1e-320).all()
    for cuts in ([], range(0, 9000, 100)):
        assert np.array_equal(next(streamed(Stream(models["linear"]), data, cuts)), fixed.data)
