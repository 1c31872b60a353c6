import numpy as np
import pytest
from scipy import signal

from benchmarks.structures import modes
from shmfast import Recording, fit_linear, repair
from shmfast.base.threads import at_most_threads, runtime
from shmfast.extensions import _native
from shmfast.models.linear import fitting
from shmfast.models.linear.parallel import in_parallel
from shmfast.models.linear.products import lagged_products
from shmfast.models.linear.source import Source
from shmfast.models.linear.survey import Gaps, Moments
from shmfast.recordings import loss_patterns
from shmfast.recordings.samples import interpolated, mean, run_lengths, runs
from shmfast.repairing import events

from helpers import run_python
from signals import PALISADEN, SPREAD, miss, without
from strategies import given, settings, st

SEEDS = st.integers(0, 10_000)


def ragged(rng):
    """Of any shape, with scattered loss, gaps and blackouts."""
    data = rng.standard_normal((int(3000 ** rng.random()), int(50 ** rng.random())))
    data[rng.random(data.shape) < rng.choice([0, 0.2, 0.8], data.shape[1])] = np.nan
    for start, length in rng.integers([len(data), 60], size=(rng.integers(6), 2)):
        data[start : start + length, rng.choice([0, rng.integers(data.shape[1])]) :] = np.nan
    return data.astype(rng.choice([np.float32, np.float64]))


def in_blocks(data, length):
    rest = np.full((-len(data) % length, data.shape[1]), np.nan)
    return np.vstack([data, rest]).reshape(-1, length, data.shape[1])


@settings(max_examples=40)
@given(seed=SEEDS)
def test_moments_equal_their_definition(seed):
    rng = np.random.default_rng(seed)
    data, length, steps = ragged(rng) + 1000, int(200 ** rng.random()), bool(seed % 2)
    blocks = np.diff(in_blocks(data, length), axis=1) if steps else in_blocks(data, length)
    found, means = Moments.of(data, length, steps), mean(blocks, axis=1)
    assert np.array_equal(found.counts, np.isfinite(blocks).sum(axis=1))
    np.testing.assert_allclose(found.means, means, atol=1e-10)
    np.testing.assert_allclose(found.variances, mean((blocks - means[:, None]) ** 2, 1), atol=1e-10)


def test_a_constant_has_exactly_its_value_and_no_variance():
    found = Moments.of(np.full((100, 3), 9.81), 37)
    assert (found.means == 9.81).all()
    assert not found.variances.any()


@settings(max_examples=40)
@given(seed=SEEDS)
def test_every_long_gap_and_blackout_is_found(seed):
    rng = np.random.default_rng(seed)
    data, longer_than = ragged(rng), rng.integers(30)
    lost = np.column_stack([np.isnan(data).all(axis=1), np.isnan(data)])
    assert list(zip(*Gaps.of(data, longer_than), strict=True)) == [
        (start, stop, channel)
        for channel, column in enumerate(lost.T, -1)
        for start, stop in zip(*runs(column), strict=True)
        if stop - start > longer_than
    ]


@settings(max_examples=40)
@given(seed=SEEDS)
def test_only_short_gaps_are_joined(seed):
    data = ragged(np.random.default_rng(seed)).astype(np.float64)
    joined = np.nan_to_num(interpolated(data)) * (run_lengths(np.isnan(data)) <= 4)
    np.testing.assert_allclose(_native.join_short_gaps(data, 4, runtime()), joined, atol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-6)])
@pytest.mark.parametrize(
    ("count", "channels", "lags"), [(1, 1, 1), (50, 3, 4), (777, 2, 63), (2500, 70, 2)]
)
def test_lagged_products_equal_their_definition(count, channels, lags, dtype, tolerance):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((count + lags, channels))
    weights = np.resize(np.repeat(rng.random(5) * [1, 0, 1, 1, 1], 10), count) / count
    lagged = np.stack([x[t : t + lags + 1].ravel() for t in range(count)])
    expected = lagged.T * weights @ lagged + 0.5 * np.tile(np.eye(channels), (lags + 1, lags + 1))
    np.testing.assert_allclose(lagged_products(x, weights, 0.5, dtype), expected, 0, tolerance)


@pytest.mark.parametrize("size", [1, 7, 8, 65, 300])
def test_the_cholesky_factor_equals_lapacks(size):
    rng = np.random.default_rng(size)
    matrix = np.cov(rng.standard_normal((size + 5, 400)))
    rows, added = rng.permutation(size + 5)[:size], rng.random(size)
    expected = np.linalg.cholesky(matrix[rows][:, rows] + np.diag(added))
    factor = _native.Cholesky(matrix, rows, added)
    np.testing.assert_allclose(factor.diagonal(), expected.diagonal())
    np.testing.assert_allclose(factor.last_rows(size), expected, atol=1e-12)
    np.testing.assert_allclose(factor.inverse(runtime()) @ expected, np.eye(size), atol=1e-12)
    assert not _native.Cholesky(matrix, rows, added - 2).is_positive


def test_work_on_other_threads_keeps_its_order_and_its_errors():
    with at_most_threads(3):
        assert in_parallel(lambda n: in_parallel(abs, [n, -n]), range(50)) == [
            [n, n] for n in range(50)
        ]
        with pytest.raises(ZeroDivisionError):
            in_parallel(lambda n: 1 / (n - 30), range(50))


def test_the_fit_does_not_depend_on_the_threads():
    truth, rng = modes(9000, 24, np.linspace(0.02, 0.3, 8)), np.random.default_rng(0)
    lost = loss_patterns.scattered(rng, truth.shape, 0.05)
    lost |= loss_patterns.dead_sensors(rng, truth.shape, 2, 3000)
    models = []
    for threads in (1, 3):
        with at_most_threads(threads):
            models.append(fit_linear(Recording(without(truth, lost))))
    assert models[0].whitening.tobytes() == models[1].whitening.tobytes()
    assert models[0].longest_gap == models[1].longest_gap


def test_rounding_does_not_limit_a_signal_without_noise():
    truth = modes(3000, 8, [0.02, 0.05, 0.09], noise=1e-5)
    lost = np.random.default_rng(0).random(truth.shape) < 0.05
    assert miss(repair(Recording(without(truth, lost))).data, truth, lost, 1) < 1e-4


@pytest.mark.filterwarnings("error")
def test_a_burst_beyond_the_range_of_float32_is_fitted():
    data = modes(20_000, 3, [0.03, 0.07, 0.2])
    data += np.random.default_rng(0).normal(0, 0.05, data.shape).cumsum(axis=0)
    data[1000:1300] *= 1e60
    assert fit_linear(Recording(data)).order


def test_an_event_is_found_from_some_of_a_long_recordings_blocks(monkeypatch):
    data = PALISADEN[:8000].copy()
    data[3000:3600] *= 30
    found = [events._events(Source.of(data)).rows]
    monkeypatch.setattr(events, "_QUIET_BLOCKS", 40)
    found.append(events._events(Source.of(data)).rows)
    assert all(np.isin(np.arange(3000, 3600), rows).all() and len(rows) < 2000 for rows in found)


def test_rows_that_are_left_out_no_longer_shape_the_model():
    data, rows = PALISADEN[:4000].astype(np.float64), slice(1000, 2000)
    odd = data.copy()
    odd[rows, 0] *= -1

    def change(fit, other):
        weights = [m.whitening[-6:, -6:].T @ m.whitening[-6:, -6:] for m in (fit, other)]
        return np.abs(weights[0][0, 0] / weights[1][0, 0] - 1)

    sound, spoilt = (fitting.Fit([Source.of(x)], None, 32) for x in (data, odd))
    assert change(spoilt.without(rows), sound.without(rows)) < 0.1
    assert change(spoilt.model, sound.model) > 0.3


@pytest.mark.parametrize("length", [20, 33, 60, 150, 400, 900])
def test_a_blackout_is_filled_if_a_stored_model_would_fill_it(length):
    data = PALISADEN[:8000].copy()
    data[4000 : 4000 + length] = np.nan
    limit = fit_linear(Recording(data)).longest_gap
    assert repair(Recording(data), estimate_error=False).filled.any() == (length <= limit)


def test_dead_channels_alone_need_no_fit():
    data = without(PALISADEN[:2000], np.arange(6) == 4)
    fixed = repair(Recording(data))
    assert np.array_equal(fixed.data, data, equal_nan=True)
    assert fixed.method == "nothing could be filled"
    assert [part[:3] for part in fixed.unfilled] == [(0, 2000, fixed.names()[4])]


def test_a_source_reads_any_rows_without_their_jumps():
    data = PALISADEN[:3000] + 500 * SPREAD * (np.arange(3000)[:, None] > [700, 2000] * 3)
    source = Source.of(data, columns := [2, 0, 1, 5, 4, 3])
    level = _native.take_out_jumps(data, source.jumps)
    assert len(source.jumps) == 6
    for start, stop in [(0, 500), (600, 800), (1000, 9000)]:
        assert np.array_equal(source.rows(start, stop), level[start:stop, columns])


def test_an_oversampled_signal_gets_the_rounds_that_it_needs(monkeypatch):
    truth = signal.resample_poly(PALISADEN[:1500], 4, 1)
    lost = np.random.default_rng(0).random(truth.shape) < 0.15
    errors = []
    for rounds in (fitting._FEW_ROUNDS, fitting._MOST_ROUNDS):
        monkeypatch.setattr(fitting, "_FEW_ROUNDS", rounds)
        fixed = repair(Recording(without(truth, lost)), estimate_error=False)
        errors.append(miss(fixed.data, truth, lost))
    assert errors[0] < 1.05 * errors[1]


def test_a_repair_with_no_model_needs_no_scipy():
    code = """
import sys, numpy, shmfast
data = numpy.random.default_rng(0).standard_normal((600, 3))
data[100:200, 0] = data[300:340] = numpy.nan
shmfast.repair(shmfast.Recording(data)).sigma
shmfast.fit_linear(shmfast.Recording(data))
assert "scipy" not in sys.modules
"""
    run_python(code)
