import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from shmfast import Recording, fit_linear, repair
from shmfast.base.threads import one_blas_thread
from shmfast.extensions import _native
from shmfast.models.linear.solver import Factors, Solver

from helpers import run_python
from signals import PALISADEN, mixed_loss, without
from solver_helpers import dense_solve, inverse_covariance, random_whitening
from strategies import example, given, settings, st

on_each_isa = pytest.mark.parametrize("isa", _native.supported_isas())
WHITENING = random_whitening(12, 6, np.random.default_rng(0))


def solver_for(isa, whitening, channels):
    with mock.patch.dict(os.environ, SHMFAST_ISA=isa):
        return Solver(whitening, channels)


def damaged(rows, channels, share, rng, clear=0):
    """With nothing lost in `clear` rows from the middle on."""
    lost = rng.random((rows, channels)) < share
    lost[rows // 2 :][:clear] = False
    return without(rng.standard_normal(lost.shape), lost)


def windows():
    """For WHITENING: chains, clusters, and blackouts that come again and that touch either end."""
    rng = np.random.default_rng(0)
    made = [damaged(400, 12, share, rng) for share in (0.02, 0.3, 0.6, 0.3)]
    for starts in ([50, 200], [0, 120], [], [7, 360], [3, 357], [90]):
        made.append(damaged(400, 12, 0, rng))
        made[-1][np.add.outer(starts, np.arange(40)).astype(int)] = np.nan
    for rows in (33, 57, 29):  # a blackout's factor serves shorter ones
        made.append(damaged(400, 12, 0, rng))
        made[-1][100 : 100 + rows] = np.nan
    return [*made, made[1], made[1] * 2, made[1][:-1], made[-1]]


@on_each_isa
@settings(max_examples=30)
@given(
    channels=st.integers(1, 9),
    order=st.integers(1, 12),
    rows=st.integers(0, 70),
    share=st.floats(0, 1),
    clear=st.integers(0, 14),
    seed=st.integers(0, 99),
)
# Large clusters, alone or in pairs.
@example(channels=9, order=7, rows=70, share=0.8, clear=0, seed=0)
@example(channels=35, order=2, rows=19, share=0.9, clear=0, seed=0)
@example(channels=1, order=40, rows=700, share=0.9, clear=39, seed=0)
@example(channels=13, order=9, rows=32, share=1, clear=1, seed=0)
@example(channels=13, order=6, rows=60, share=0.9, clear=6, seed=0)
@example(channels=13, order=6, rows=60, share=0.9, clear=5, seed=0)
@one_blas_thread()
def test_fills_and_variances_equal_a_dense_solve(isa, channels, order, rows, share, clear, seed):
    rng = np.random.default_rng(seed)
    whitening = random_whitening(channels, order, rng)
    window, solver = (
        damaged(rows, channels, share, rng, clear),
        solver_for(isa, whitening, channels),
    )
    lost, (expected, covariance) = np.isnan(window), dense_solve(whitening, window)
    filled, variances = solver.fill(window), solver.variances(lost)
    np.testing.assert_allclose(filled[lost], expected, atol=1e-9)
    np.testing.assert_allclose(variances[lost], covariance.diagonal(), rtol=1e-9)
    assert np.array_equal(filled[~lost], window[~lost])
    assert not variances[~lost].any()


@on_each_isa
@pytest.mark.parametrize(("rows", "clear"), [(2, 0), (20, 0), (40, 0), (50, 6)])
@one_blas_thread()
def test_draws_have_the_dense_solutions_mean_and_covariance(isa, rows, clear):
    window = damaged(rows, 12, 0.8, np.random.default_rng(0), clear)
    solver, lost, recent = solver_for(isa, WHITENING, 12), np.isnan(window), Factors()
    expected, covariance = dense_solve(WHITENING, window)

    def response(n):
        impulse = SimpleNamespace(standard_normal=lambda size: np.arange(size) == n)
        return solver.fill(window, recent, impulse)[lost] - expected

    responses = np.array([response(n) for n in range(lost.sum() + len(WHITENING))])
    np.testing.assert_allclose(responses.T @ responses, covariance, atol=1e-9)


@on_each_isa
@pytest.mark.parametrize(("channels", "order", "rows"), [(1, 3, 120), (4, 5, 5), (35, 2, 12)])
def test_errors_if_hidden(isa, channels, order, rows):
    rng = np.random.default_rng(0)
    whitening, x = random_whitening(channels, order, rng), rng.standard_normal((rows, channels))
    solver, chosen = solver_for(isa, whitening, channels), rng.permutation(rows)[1:]
    missed, variances = solver.errors_if_hidden(x, chosen)
    product = (inverse_covariance(whitening, channels, rows) @ x.ravel()).reshape(x.shape)
    np.testing.assert_allclose(missed, product[chosen] * variances, atol=1e-12)
    inner = inverse_covariance(whitening, channels, 2 * order + 1).diagonal().reshape(-1, channels)
    np.testing.assert_allclose(variances, 1 / inner[order])


def answers(solver, window, recent=None):
    drawn = solver.fill(window, recent, np.random.default_rng(0))
    return np.stack(
        [solver.fill(window, recent), drawn, solver.variances(np.isnan(window), recent)]
    )


@pytest.fixture(scope="module")
def alone():
    return np.hstack([answers(Solver(WHITENING, 12), window) for window in windows()])


def test_kept_factors_do_not_change_a_result(alone):
    solver, recent = Solver(WHITENING, 12), Factors()
    Solver(2 * WHITENING, 12).fill(windows()[0], recent)
    assert np.array_equal(np.hstack([answers(solver, x, recent) for x in windows()]), alone)


@pytest.mark.parametrize("recent", [None, Factors()])
def test_python_threads_may_share_a_solver(alone, recent):
    solver = Solver(WHITENING, 12)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda window: answers(solver, window, recent), windows()))
    assert np.array_equal(np.hstack(together), alone)


def test_a_model_that_has_solved_can_be_copied():
    model = fit_linear(Recording(PALISADEN[:1500]))
    data = without(PALISADEN[:1500], mixed_loss((1500, 6)))
    expected = repair(Recording(data), model).data
    assert np.array_equal(repair(Recording(data), pickle.loads(pickle.dumps(model))).data, expected)


def test_a_forked_child_solves_even_if_the_parent_was_solving():
    run_python("""
import os, signal, threading
import numpy as np
from shmfast.models.linear.solver import Solver

rng = np.random.default_rng(0)
solver = Solver(np.eye(84) + np.tril(rng.normal(0, 0.05, (84, 84))), 12)
window = np.where(rng.random((2000, 12)) < 0.5, np.nan, 1.0)
expected, done = solver.fill(window), threading.Event()

def keep_solving():
    while not done.is_set():
        solver.fill(window)

threading.Thread(target=keep_solving).start()
try:
    for _ in range(3):
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(not np.array_equal(solver.fill(window), expected))
        assert os.waitpid(child, 0)[1] == 0
finally:
    done.set()
""")


def test_a_failed_factorisation_is_an_error_and_is_not_kept():
    with np.errstate(all="ignore"):
        solver, recent = Solver(WHITENING * 1e200, 12), Factors()
    for _ in range(2):
        with pytest.raises(ValueError, match="too ill-conditioned"):
            solver.fill(windows()[1], recent)


def test_arrays_that_do_not_fit_are_refused():
    solver, x = Solver(WHITENING, 12), np.zeros((20, 12))
    with pytest.raises(ValueError, match="expected shapes"):
        solver.fill(x[:, :11])
    for window, row in [(x, 20), (x, -1), (x[:5], 0)]:
        with pytest.raises(ValueError, match="does not have these rows"):
            solver.errors_if_hidden(window, np.array([row]))
    with pytest.raises(ValueError, match="a value for each lost sample"):
        solver.fill(x, rng=SimpleNamespace(standard_normal=lambda _: np.ones(3)))


@on_each_isa
def test_variances_stay_right_along_a_long_gap_in_a_smooth_signal(isa):
    """Rounding errors grow from tile to tile where neighbouring samples are nearly the same."""
    spectrum = np.fft.rfft(PALISADEN[:2000, :1] / PALISADEN[:, 0].std(), axis=0)
    smooth = 5 * np.fft.irfft(spectrum, 10_000, axis=0)
    lagged = np.lib.stride_tricks.sliding_window_view(smooth[:, 0], 41)
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(lagged.T) + 1e-5 * np.eye(41)))
    window = smooth[:700].copy()
    window[50:650] = np.nan
    variances = solver_for(isa, whitening, 1).variances(np.isnan(window))
    expected = dense_solve(whitening, window)[1].diagonal()
    np.testing.assert_allclose(variances[50:650, 0], expected, rtol=1e-6)
