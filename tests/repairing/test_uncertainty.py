"""The expected error, sigma and draws."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from scipy import signal

from benchmarks.structures import earthquake, fatigue_damage, modal_damping, modes
from shmfast import Recording, fit_linear, repair
from shmfast.base.threads import at_most_threads
from shmfast.extensions import _native
from shmfast.recordings import loss_patterns

from signals import PALISADEN, SPREAD, miss, mixed_loss, without

NAMES = list("abcdef")
TRUTH = PALISADEN[:4000]


def over_sigma(fixed, truth, where):
    return np.sqrt(np.mean(((fixed.data - truth)[where] / fixed.sigma[where]) ** 2))


@pytest.mark.parametrize("kind", ["scattered", "dead", "one gap"])
def test_the_expected_error_is_near_the_real_one(any_model, kind):
    # Random phases keep the spectra and spread the gusts evenly, so every stretch is as hard.
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random((4001, 1)))
    truth = np.fft.irfft(np.fft.rfft(PALISADEN[:8000], axis=0) * phases, axis=0)
    lost = np.random.default_rng(0).random(truth.shape) < 0.2 * (kind == "scattered")
    lost[5000 : {"dead": 8000, "one gap": 5400}.get(kind, 0), 3] = True
    fixed = repair(Recording(without(truth, lost), channels=NAMES), any_model)
    assert list(fixed.expected_error) == [NAMES[n] for n in np.flatnonzero(lost.any(axis=0))]
    for name, expected in fixed.expected_error.items():
        real = miss(fixed.data, truth, lost & (np.array(NAMES) == name))
        assert 1 / 1.5 < expected.rms / SPREAD[NAMES.index(name)] / real < 1.5


def test_the_expected_error_admits_that_noise_cannot_be_filled():
    noise = np.random.default_rng(0).standard_normal((1500, 20))
    fixed = repair(Recording(without(noise, mixed_loss(noise.shape))))
    assert np.median([error.relative for error in fixed.expected_error.values()]) > 0.97


def test_the_expected_error_grows_where_the_shaking_does():
    truth, sizes = PALISADEN[:8000].copy(), []
    truth[3000:4000] *= 30
    for gap in (np.s_[1000:1200, 3], np.s_[3400:3600, 3]):
        data = truth.copy()
        data[gap] = np.nan
        sizes.append(repair(Recording(data)).expected_error["4"].rms)
    assert 10 < sizes[1] / sizes[0] < 90


def test_sigma_is_the_real_error_of_each_kind_of_loss(any_model):
    kinds = np.zeros((3, *TRUTH.shape), bool)
    kinds[0] = np.random.default_rng(0).random(TRUTH.shape) < 0.1
    kinds[1] = loss_patterns.gaps(np.random.default_rng(0), TRUTH.shape, 60, 800)
    kinds[2] = loss_patterns.blackouts(np.random.default_rng(1), TRUTH.shape, 20, 400)
    lost = kinds.any(axis=0)
    fixed = repair(Recording(without(TRUTH, lost)), any_model)
    for kind in (kinds[0] & ~kinds[1:].any(axis=0), *kinds[1:]):
        assert 0.7 < over_sigma(fixed, TRUTH, kind) < 1.4
    assert np.array_equal(fixed.sigma > 0, lost)
    for column, error in enumerate(fixed.expected_error.values()):
        assert error.rms == pytest.approx(
            np.sqrt(np.mean(fixed.sigma[lost[:, column], column] ** 2))
        )


@pytest.mark.parametrize("dead", [0, 4])
def test_a_wholly_dead_channel_has_an_expected_error(models, dead):
    lost = np.tile(np.arange(6) == dead, (len(TRUTH), 1))
    fixed = repair(Recording(without(TRUTH, lost)), models["linear"])
    assert 0.7 < over_sigma(fixed, TRUTH, lost) < 1.4
    (error,) = fixed.expected_error.values()
    assert 0.7 < miss(fixed.data, TRUTH, lost, error.rms) < 1.4
    fixed = repair(Recording(without(TRUTH, lost)), models["network"])
    assert 0.7 < over_sigma(fixed, TRUTH, lost) < 1.4


def test_drift_widens_a_dead_channels_sigma_and_not_its_draw(models):
    truth, lost = TRUTH + 2 * SPREAD, np.tile(np.arange(6) == 0, (len(TRUTH), 1))
    fixed = repair(Recording(without(truth, lost)), models["linear"], fill="draw")
    assert 0.5 < over_sigma(fixed, truth, lost) < 1.4
    assert fixed.data[:, 0].std() == pytest.approx(truth[:, 0].std(), rel=0.05)


def test_a_dead_sensor_that_drifts_more_than_its_neighbours():
    truth, ratios = modes(12_000, 3, [0.1, 0.23]), []
    lost = np.tile(np.arange(3) == 2, (6000, 1))
    for seed in range(6):
        walk = np.random.default_rng(seed).normal(0, 0.03, (12_000, 1)).cumsum(axis=0)
        earlier, later = np.split(truth + walk * lost[0], 2)
        fixed = repair(Recording(without(later, lost)), fit_linear(Recording(earlier)))
        ratios.append(over_sigma(fixed, later, lost))
    assert 0.5 < np.sqrt(np.mean(np.square(ratios))) < 2


def test_a_dead_channel_in_slow_strong_motion_that_its_model_never_saw():
    earlier, truth = np.split(modes(24_000, 6, [0.1, 0.23]), 2)
    truth[9000:11_000] += (
        10 * np.hanning(2000)[:, None] * modes(2000, 6, [0.004, 0.006], 0.01, 0, 1)
    )
    lost = np.tile(np.arange(6) == 2, (len(truth), 1))
    fixed = repair(Recording(without(truth, lost)), fit_linear(Recording(earlier)))
    assert 1 / 3 < miss(fixed.data, truth, lost, fixed.expected_error["3"].rms) < 3


def test_sigma_has_the_shape_of_the_models_own_errors(models):
    model, order = models["linear"], [3, 0, 5, 1, 4, 2]
    truth = np.resize(TRUTH[:16], (12_000, 6))  # the loudness never changes
    lost = loss_patterns.gaps(np.random.default_rng(0), (len(truth) // 16, 1), 3, 11).repeat(16, 0)
    lost = lost & (np.arange(6) == 1)
    lost[:300] = lost[-300:] = False
    names = [NAMES[n] for n in order]
    sigma = repair(Recording(without(truth, lost)[:, order], channels=names), model).sigma
    gains = sigma[lost[:, 1], 3] ** 2 / model.solver.variances(lost)[lost]
    assert np.ptp(gains) < 0.1 * gains.mean()


def test_slow_modes_have_their_sigma_and_their_draw():
    truth = modes(30_000, 2, [0.002], 0.03)
    lost = loss_patterns.blackouts(np.random.default_rng(0), truth.shape, 600, 3000)
    mean, drawn = (
        repair(Recording(without(truth, lost)), max_gap=np.inf, fill=f) for f in ("mean", "draw")
    )
    assert "slow modes" in mean.method
    assert 0.7 < over_sigma(mean, truth, lost) < 1.4
    added = drawn.data - mean.data
    assert 0.7 < np.sqrt(np.mean((added[lost] / mean.sigma[lost]) ** 2)) < 1.4
    # It is as slow as what the fill misses, and joins the measured samples without a step.
    steps = np.diff(added, axis=0)
    assert steps[lost[1:] != lost[:-1]].std() < 1.5 * steps[lost[1:]].std()
    assert steps[lost[1:]].std() < added[lost].std() / 3


@pytest.mark.parametrize("model", ["linear", "none"])
def test_the_threads_change_nothing(models, model):
    recording, results = Recording(without(PALISADEN[:12_000], mixed_loss((12_000, 6)))), []
    for threads in (1, 3):
        with at_most_threads(threads):
            fixed = repair(recording, models[model], fill="draw")
            results.append((fixed.data.tobytes(), fixed.sigma.tobytes(), fixed.expected_error))
    assert results[0] == results[1]


def test_sigma_follows_an_earthquake():
    truth = earthquake(3000)
    peak, column = np.unravel_index(np.abs(truth).argmax(), truth.shape)
    gaps = np.s_[peak - 50 : peak + 50, column], np.s_[2700:2800, column]
    data = truth.copy()
    data[gaps[0]] = data[gaps[1]] = np.nan
    fixed = repair(Recording(data))
    assert fixed.sigma[gaps[0]].mean() > 10 * fixed.sigma[gaps[1]].mean()
    assert 0.5 < over_sigma(fixed, truth, gaps[0]) < 2


@pytest.mark.parametrize("size", [4, 6, 20])  # from 6, the burst gets a fit of its own
def test_sigma_grows_where_the_channels_stop_following_each_other(size):
    rng, burst, gap = np.random.default_rng(0), np.s_[3000:3064], np.s_[2990:3074, 0]
    truth = rng.standard_normal((6000, 1)) + rng.normal(0, 0.25, (6000, 6))
    truth[burst] += rng.normal(0, size, (64, 6))
    data = truth.copy()
    data[gap] = np.nan
    assert 0.5 < over_sigma(repair(Recording(data)), truth, gap) < 2


def test_a_channel_that_has_only_an_events_coda_is_still_filled_by_its_fit():
    truth, gap = np.random.default_rng(0).normal(0, 0.05, (12_000, 14)), np.s_[5200:5700, 3]
    truth[5000:7000] += earthquake(2000)
    data = truth.copy()
    data[gap] = np.nan
    fixed = repair(Recording(data))
    assert miss(fixed.data, truth, gap, truth[gap].std()) < 0.2
    assert 0.3 < over_sigma(fixed, truth, gap) < 2


def test_a_channel_that_misses_a_smooth_event_in_noise():
    truth, gap = np.random.default_rng(0).normal(0, 0.05, (8000, 4)), np.s_[3900:5100, 3]
    truth[4000:5000] += 10 * np.hanning(1000)[:, None] * modes(1000, 4, [0.02, 0.05], noise=0)
    data = truth.copy()
    data[gap] = np.nan
    fixed = repair(Recording(data))
    assert 0.5 < miss(fixed.data, truth, gap, fixed.expected_error["4"].rms) < 2


def test_an_event_does_not_widen_sigma_in_the_quiet_around_it():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 0.05, (16_000, 4))
    truth[7000:9000] += earthquake(2000, 4)
    lost = rng.random(truth.shape) < 0.1
    fixed = repair(Recording(without(truth, lost)))
    lost[6500:9500] = False
    assert 0.7 < over_sigma(fixed, truth, lost) < 1.4


def test_one_pulse_in_a_smooth_signal_does_not_upset_every_sigma():
    rng = np.random.default_rng(0)
    truth = signal.resample_poly(TRUTH[:2000] / SPREAD, 5, 1) + rng.normal(0, 0.002, (10_000, 6))
    truth[3040:3045, 1] += [5, 20, 40, 20, 5]
    truth[3000:3100] *= 2
    lost = rng.random(truth.shape) < 0.2
    fixed = repair(Recording(without(truth, lost)))
    assert 0.2 < np.median(np.abs(fixed.data - truth)[lost] / fixed.sigma[lost]) < 1.5


def test_a_sample_lost_at_a_jump_may_be_on_either_side():
    data = without(
        TRUTH + 100 * SPREAD * (np.arange(4000) > 2000)[:, None], mixed_loss(TRUTH.shape)
    )
    data[1999:2002, 3] = TRUTH[1999, 3], np.nan, TRUTH[2001, 3] + 100 * SPREAD[3]
    assert repair(Recording(data)).sigma[2000, 3] / SPREAD[3] == pytest.approx(50, rel=0.05)


def test_a_channel_that_comes_back_with_a_new_offset(any_model):
    truth, gap = TRUTH.copy(), np.s_[1950:2030, 3]
    truth[2000:, 3] += 100 * SPREAD[3]
    data = truth.copy()
    data[gap] = np.nan
    fixed = repair(Recording(data), any_model)
    assert 0.5 < miss(fixed.data, truth, gap, fixed.expected_error["4"].rms) < 2


def test_sigma_costs_nothing_until_it_is_asked_for():
    data = without(TRUTH, mixed_loss(TRUTH.shape))[:1000].astype(np.float32)
    data[200:900], data[:, 2] = np.nan, 0
    with mock.patch.object(_native, "find_sigma", side_effect=AssertionError):
        fixed, quick = (repair(Recording(data), estimate_error=flag) for flag in (True, False))
    still_lost = np.isnan(fixed.data) | (np.arange(6) == 2)
    data[:] = 1  # the caller may use its array again
    assert fixed.sigma.dtype == np.float32
    assert np.array_equal(np.isnan(fixed.sigma), still_lost)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(quick)).sigma, fixed.sigma, rtol=1e-4)
    part = fixed.rows(slice(50, 150)).select(["5", "1"])
    assert np.array_equal(part.sigma, fixed.sigma[50:150, [4, 0]])
    assert np.array_equal(repair(fixed, max_gap=0).sigma[:200, :2], fixed.sigma[:200, :2])


def test_dropouts_a_liar_a_draw_and_sigma_need_no_array_of_the_recordings_size(models):
    data = np.tile(TRUTH, (25, 1)).astype(np.float32)
    data[:, 2] *= -1
    data[5000:5100, 1], data[9000:20_000], data[::50, 2] = 0, -9999, np.nan
    recording = Recording(data)
    tracemalloc.start()
    fixed = repair(recording, models["linear"], fill="draw")
    results = fixed.data.nbytes + fixed.filled.nbytes + fixed.sigma.nbytes
    beyond = tracemalloc.get_traced_memory()[1] - results
    tracemalloc.stop()
    assert beyond < data.size / 2
    assert fixed.distrusted
    assert fixed.dropouts["2"] == 11_100
    assert np.array_equal(fixed.data[9000:20_000], data[9000:20_000], equal_nan=True)
    assert np.array_equal(np.isnan(fixed.sigma).all(axis=1).nonzero()[0], np.arange(9000, 20_000))
    assert np.array_equal(fixed.sigma > 0, fixed.filled)


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble])
def test_a_float_type_that_the_native_code_lacks(dtype):
    truth = (TRUTH[:600] / SPREAD).astype(dtype) / 3
    fixed = repair(Recording(without(truth, lost := mixed_loss(truth.shape))), fill="draw")
    assert fixed.data.dtype == fixed.sigma.dtype == dtype
    assert np.array_equal(fixed.data[~lost], truth[~lost])
    assert np.array_equal(np.isfinite(fixed.data) & (fixed.sigma > 0), lost)


def test_a_draw_is_seeded_and_leaves_the_measurements(any_model):
    truth = TRUTH[:2000]
    recording = Recording(without(truth, lost := mixed_loss(truth.shape)))
    one, same, other = (repair(recording, any_model, fill="draw", seed=n) for n in (1, 1, 2))
    assert np.array_equal(one.data, same.data)
    assert np.array_equal(one.data == other.data, ~lost)
    assert np.array_equal(one.data[~lost], truth[~lost])
    assert 0.7 < over_sigma(one, truth, lost) < 1.4
    with pytest.raises(ValueError, match="'mean' or 'draw'"):
        repair(recording, fill="random")


@pytest.mark.slow
def test_draws_restore_the_energy_that_blackouts_take():
    truth = PALISADEN / SPREAD
    lost = loss_patterns.blackouts(np.random.default_rng(0), truth.shape, 200, 667)
    mean, drawn = (repair(Recording(without(truth, lost), 20), fill=f) for f in ("mean", "draw"))
    assert fatigue_damage(mean.data) / fatigue_damage(truth) < 0.8
    assert "use --fill draw" in mean.summary()[0]
    assert np.mean(list(mean.power_kept.values())) == pytest.approx(mean.data[lost].var(), abs=0.07)
    assert drawn.data.std() == pytest.approx(1, abs=0.02)
    assert fatigue_damage(drawn.data) / fatigue_damage(truth) == pytest.approx(1, abs=0.05)
    damping = [modal_damping(x, np.array([1.9, 2.44, 2.69]) / 20) for x in (drawn.data, truth)]
    assert np.mean(damping[0] / damping[1]) == pytest.approx(1, abs=0.1)
