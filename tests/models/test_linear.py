import threading
import tracemalloc

import numpy as np
import pytest
import threadpoolctl
from scipy import signal

from benchmarks.structures import earthquake, modes
from shmfast import Recording, repair
from shmfast.base.threads import one_blas_thread
from shmfast.models.linear import fit_linear
from shmfast.recordings import loss_patterns
from shmfast.recordings.samples import interpolated

from helpers import DATA
from signals import PALISADEN, SPREAD, miss, mixed_loss, without
from strategies import given, settings, st

TRUTH = PALISADEN[:4000]
LOST = mixed_loss(TRUTH.shape)
RAMP = np.linspace(0, 1, len(TRUTH))[:, None]


def alone(truth, lost=LOST):
    return repair(Recording(without(truth, lost)), estimate_error=False).data


def many_sensors(samples, channels):
    """Mixtures of the six channels, with about 4% noise."""
    rng = np.random.default_rng(0)
    mixed = TRUTH[:samples] / SPREAD @ rng.standard_normal((6, channels))
    return mixed + rng.normal(0, 0.1, mixed.shape)


def only(channels):
    return LOST & np.isin(np.arange(6), channels)


@pytest.fixture(scope="module")
def plain():
    return alone(TRUTH)


@pytest.fixture(scope="module")
def linear():
    return fit_linear(Recording(PALISADEN[8000:]))


def test_the_order_comes_from_the_data():
    noise = np.random.default_rng(0).standard_normal((6000, 2))
    echoes = noise.copy()
    for t in range(9, len(echoes)):
        echoes[t] -= 0.8 * echoes[t - 9]
    assert fit_linear(Recording(noise)).order == 1
    assert 9 <= fit_linear(Recording(echoes)).order <= 18


def test_the_example_needs_no_model():
    data = without(PALISADEN, mixed_loss(PALISADEN.shape)).astype(np.float32)
    fixed, lost = repair(Recording(data)), np.isnan(data)
    assert np.array_equal(fixed.filled, lost)
    assert fixed.data[~lost].tobytes() == data[~lost].tobytes()
    assert miss(fixed.data, PALISADEN, lost) < 0.35


@pytest.mark.parametrize("channels", [1, 6])
@pytest.mark.parametrize(("period", "length"), [(7, 1), (400, 20), (60, 20)])
def test_skipped_rows_beat_interpolation(channels, period, length):
    truth = TRUTH[:, :channels]
    lost = np.tile((np.arange(len(truth)) % period >= period - length)[:, None], channels)
    errors = [
        miss(data, truth, lost, SPREAD[:channels])
        for data in (alone(truth, lost), interpolated(without(truth, lost)))
    ]
    assert errors[0] < 0.6 * errors[1]


@pytest.mark.parametrize("length", [1, 2, 3, 5, 17, 40, 100, 255, 257])
def test_a_very_short_recording(length, linear):
    lost = np.random.default_rng(length).random((length, 6)) < 0.2
    lost[0] = [False] * 5 + [length > 2]
    for model in (None, linear):
        fixed = repair(Recording(without(TRUTH[:length], lost)), model)
        assert np.array_equal(fixed.filled, lost)
        assert np.abs(fixed.data / SPREAD).max() < 6


def test_128_channels_with_fewer_samples_than_coefficients():
    truth = many_sensors(300, 128)
    lost = mixed_loss(truth.shape)
    assert miss(alone(truth, lost), truth, lost, truth.std(axis=0)) < 0.1


def test_a_transposed_array_is_refused():
    with pytest.raises(ValueError, match=r"up to 512 channels.*\(samples, channels\)"):
        repair(Recording(without(TRUTH, LOST).T))


def test_offsets_and_units_do_not_matter(plain):
    gains, offsets = np.array([1, 1e-12, 1e12, 9.81, 1, -1]), 1e6 * SPREAD * [1, 0, -1, 0, 1, 0]
    assert miss(alone((TRUTH + offsets) * gains) / gains - offsets, plain, LOST) < 1e-3


@pytest.mark.parametrize("drift", [300 * RAMP, 30 * np.sin(6 * RAMP + np.arange(6))])
def test_drift_is_carried_across_gaps(plain, drift):
    truth = TRUTH + drift * SPREAD
    assert miss(alone(truth), truth, LOST) < miss(plain, TRUTH, LOST) + 0.15


def test_a_ramp_is_followed_through_a_long_gap():
    truth, lost = TRUTH + 100 * RAMP * SPREAD, np.zeros(TRUTH.shape, bool)
    lost[1000:3000, 0] = True
    assert miss(alone(truth, lost), truth, lost) < 0.5


@pytest.mark.parametrize("odd", [0 * RAMP + 9.81, TRUTH[:, 1:2], RAMP])
def test_a_constant_a_duplicate_or_a_ramp_beside_the_others(plain, odd):
    truth, lost = np.hstack([TRUTH, odd]), np.hstack([LOST, LOST[::-1, :1]])
    fixed = alone(truth, lost)
    assert miss(fixed[:, :6], TRUTH, LOST) < miss(plain, TRUTH, LOST) + 0.05
    assert miss(fixed[:, 6:], odd, lost[:, 6:], 1) <= 0.15 * np.std(odd - odd[0])


def test_spikes_do_not_spread(plain, linear):
    data, in_a_gap = (
        without(TRUTH, LOST),
        np.convolve(LOST[:, 2], np.ones(81), "same").argmax() + 30,
    )
    data[[500, 2500, in_a_gap], 2] = data[3000] = -1234
    for model in (None, linear):
        fixed = repair(Recording(data), model, estimate_error=False)
        assert miss(fixed.data, TRUTH, fixed.filled) < miss(plain, TRUTH, LOST) + 0.05
        assert (fixed.data == -1234).sum() == 9


def test_a_jump_in_one_channel_leaves_the_others_alone(plain):
    fixed = alone(TRUTH + 1000 * SPREAD * (RAMP > 0.5) * (np.arange(6) == 2))
    others = only([0, 1, 3, 4, 5])
    assert miss(fixed, TRUTH, others) < miss(plain, TRUTH, others) + 0.05


def test_modes_far_below_the_rate_are_filled_as_well_as_after_resampling():
    truth = modes(40_000, 8, [0.0007, 0.0014, 0.002, 0.0033])
    lost = loss_patterns.gaps(np.random.default_rng(0), truth.shape, 2000, 40_000)
    resampled = miss(alone(truth[::20], lost[::20]), truth[::20], lost[::20], 1)
    assert miss(alone(truth, lost), truth, lost, 1) < 1.1 * resampled < 0.1


@pytest.mark.slow
def test_a_slow_mode_leaves_no_step_in_a_gap_or_a_blackout():
    truth = modes(30_000, 4, [0.001, 0.002])
    lost = loss_patterns.gaps(np.random.default_rng(0), truth.shape, 2000, 10_000)
    lost[14_000:16_000] = True
    fixed = repair(Recording(without(truth, lost)), max_gap=np.inf, estimate_error=False)
    assert np.abs(np.diff(fixed.data, axis=0)).max() < 1.5 * np.abs(np.diff(truth, axis=0)).max()


@pytest.mark.slow
def test_slow_modes_under_louder_quick_ones():
    slow = modes(30_000, 6, [0.001, 0.002, 0.003])
    truth = slow + 3 * modes(30_000, 6, np.linspace(0.03, 0.45, 8), noise=0.3, seed=1)
    lost = loss_patterns.gaps(np.random.default_rng(0), truth.shape, 1250, 15_000)
    missed = signal.sosfiltfilt(
        signal.butter(4, 0.008, output="sos"), alone(truth, lost) - truth, 0
    )
    assert miss(missed, 0, lost, 1) < 0.25


def test_an_earthquake_in_quiet_data_is_filled_as_well_as_when_cut_out():
    event, rows = earthquake(2000, 6), slice(6000, 8000)
    truth = 0.05 * np.random.default_rng(0).standard_normal((14_000, 6))
    truth[rows] += event
    lost = np.random.default_rng(1).random(truth.shape) < 0.1
    fixed, cut_out = alone(truth, lost), alone(truth[rows], lost[rows])
    errors = [miss(data, truth[rows], lost[rows], 1) for data in (fixed[rows], cut_out)]
    assert errors[0] < 1.1 * errors[1]
    assert miss(fixed[:6000], truth[:6000], lost[:6000], 0.05) < 1.05


def test_a_model_of_quiet_noise_falls_back_to_a_line_in_an_earthquake():
    model = fit_linear(Recording(0.05 * np.random.default_rng(0).standard_normal((2000, 6))))
    truth = earthquake(2000, 6)
    data = without(truth, lost := np.random.default_rng(1).random(truth.shape) < 0.1)
    fixed = repair(Recording(data), model, estimate_error=False)
    assert miss(fixed.data, truth, lost, 1) < 1.02 * miss(interpolated(data), truth, lost, 1)


def test_a_model_that_has_it_backwards_falls_back_to_the_mean(linear):
    truth, lost = 10 * TRUTH * [-1, 1, 1, 1, 1, 1], np.zeros(TRUTH.shape, bool)
    lost[:, :1] = loss_patterns.gaps(np.random.default_rng(0), (len(TRUTH), 1), 60, 500)
    fixed = repair(Recording(without(truth, lost)), linear, estimate_error=False)
    assert miss(fixed.data, truth, lost) < 1.02 * miss(0, truth, lost)


@pytest.mark.parametrize(
    "dead",
    [[np.s_[:3700, 2]], [np.s_[:2000, 0], np.s_[2000:, 2]], [np.s_[1::2, 0]]],
    ids=["mostly", "in turns", "at half the rate"],
)
def test_channels_that_are_dead_for_much_of_the_file(dead):
    truth, lost = many_sensors(len(TRUTH), 12), np.zeros((len(TRUTH), 12), bool)
    for part in dead:
        lost[part] = True
    assert miss(alone(truth, lost), truth, lost, truth.std(axis=0)) < 0.15


def test_a_channel_that_was_never_seen_stays_lost_without_a_model(linear):
    dead = np.arange(6) == 2
    recording = Recording(without(TRUTH, LOST | dead), channels=list("abcdef"))
    fixed = repair(recording)
    assert np.array_equal(np.isnan(fixed.data).any(axis=0), dead)
    assert not fixed.filled[:, 2].any()
    assert [part[:3] for part in fixed.unfilled] == [(0, len(TRUTH), "c")]
    assert "channel c stays lost: it was never measured" in fixed.summary()[-1]
    assert miss(repair(recording, linear).data, TRUTH, LOST | dead) < 0.45
    with pytest.raises(ValueError, match="channel 'c' has no measured samples"):
        fit_linear(recording)


@pytest.mark.parametrize(("gain", "offset"), [(1, 9.81), (9.81, 0), (1e-6, -50)])
@pytest.mark.parametrize("dead", [slice(0, 2000), slice(1500, 4000)])
def test_a_stored_model_follows_a_channel_that_moved(linear, gain, offset, dead):
    lost, second = LOST.copy(), np.arange(6) == 1
    lost[dead, 1], gains, offsets = True, np.where(second, gain, 1), offset * second
    moved, still = (
        repair(Recording(without(truth, lost)), linear, estimate_error=False).data
        for truth in (TRUTH * gains + offsets, TRUTH)
    )
    assert miss((moved - offsets) / gains, TRUTH, lost) < miss(still, TRUTH, lost) + 0.1


def test_a_stuck_channel_is_no_worse_for_the_others_than_a_dead_one(linear):
    errors = []
    for value in (0.25, np.nan):
        data = without(np.where(np.arange(6) == 2, value, TRUTH), LOST)
        fixed = repair(Recording(data), linear, estimate_error=False).data
        errors.append(miss(fixed, TRUTH, only([0, 1, 3, 4, 5])))
    assert errors[0] == pytest.approx(errors[1], abs=0.01)


@settings(max_examples=25)
@given(seed=st.integers(0, 10_000))
def test_odd_recordings_are_repaired_without_an_error(seed):
    rng = np.random.default_rng(seed)
    samples, channels = int(900 ** rng.random()) + 1, rng.integers(1, 7)
    rows, noise = np.arange(samples), rng.standard_normal(samples)
    kinds = [noise, 0 * noise, rows, rows % 2, noise.cumsum(), noise > 2, np.sin(rows), noise**9]
    truth = np.column_stack([kinds[n] for n in rng.integers(len(kinds), size=channels)])
    truth = truth * 10.0 ** rng.integers(-9, 9, channels) + rng.choice([0, 9.81, -1e6], channels)
    lost = rng.random(truth.shape) < rng.choice([0, 0.1, 0.9], channels)
    for start, length in rng.integers(samples, size=(rng.integers(4), 2)):
        lost[start : start + length, rng.integers(channels) :] = True
    fixed = repair(Recording(without(truth, lost)), max_gap=rng.choice([None, np.inf]))
    assert np.array_equal(fixed.data[~lost & ~fixed.filled], truth[~lost & ~fixed.filled])
    assert np.array_equal(np.isfinite(fixed.data), ~lost | fixed.filled)
    assert bool(fixed.unfilled) >= np.isnan(fixed.data).any()
    assert np.isfinite(list(fixed.expected_error.values())).all()
    assert np.isfinite(fixed.sigma[fixed.filled]).all()


def test_several_recordings_are_matched_by_name():
    first, order = Recording(TRUTH[:2000], 20, list("abcdef")), [3, 0, 5, 1, 4, 2]
    straight = fit_linear([first, Recording(TRUTH[2000:], 20, list("abcdef"))])
    shuffled = fit_linear([first, Recording(TRUTH[2000:, order], 20, list("dafbec"))])
    np.testing.assert_allclose(shuffled.whitening, straight.whitening, atol=1e-6)
    with pytest.raises(ValueError, match="at 10 Hz, but the first recording is for 20 Hz"):
        fit_linear([first, Recording(TRUTH, 10)])


def test_blas_gets_its_threads_back_when_the_last_caller_leaves():
    def threads():
        return {
            p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"
        }

    with threadpoolctl.threadpool_limits(2, "blas"):
        with one_blas_thread():
            other = threading.Thread(target=alone, args=(TRUTH[:200], LOST[:200]))
            other.start()
            other.join()
            assert threads() == {1}
        assert threads() == {2}


@pytest.mark.slow
@pytest.mark.parametrize("jump", [0, 1000])
def test_memory_beyond_the_recording_and_its_result_is_flat(jump):
    beyond = []
    for copies in (7, 70):
        truth = np.tile(PALISADEN.astype(np.float32), (copies, 1))
        truth[5000:, 2] += jump * SPREAD[2]
        recording = Recording(without(truth, np.random.default_rng(0).random(truth.shape) < 0.02))
        tracemalloc.start()
        fixed = repair(recording)
        beyond.append(tracemalloc.get_traced_memory()[1] - fixed.data.nbytes - fixed.filled.nbytes)
        tracemalloc.stop()
    assert beyond[1] < beyond[0] + 5e6


def test_a_stored_model_with_slow_modes_still_opens_and_repairs():
    truth, lost = modes(16_000, 2, [0.002])[:4000], np.zeros((4000, 2), bool)
    lost[2000:2600, 0] = True
    fixed = repair(Recording(without(truth, lost), 100), DATA / "linear_slow_v3.safetensors")
    assert "slow modes" in fixed.method
    assert miss(fixed.data, truth, lost, 1) < 0.07


def test_a_fit_on_whole_data_finds_the_order_and_ridge_that_belong_together():
    model, truth = fit_linear(Recording(PALISADEN[:12_000])), PALISADEN[12_000:]
    lost = np.random.default_rng(0).random(truth.shape) < 0.1
    fixed = repair(Recording(without(truth, lost)), model, estimate_error=False)
    assert np.linalg.norm((fixed.data - truth)[lost]) < 0.226 * np.linalg.norm(truth[lost])
