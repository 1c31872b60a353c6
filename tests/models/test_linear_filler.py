"""The native filler against its definition: a least-squares baseline, and one solve of it all."""

import numpy as np
import pytest

from benchmarks.structures import modes
from shmfast import Recording, fit_linear, repair
from shmfast.base.threads import at_most_threads
from shmfast.extensions import _native
from shmfast.models.linear.filler import filler_of
from shmfast.models.linear.parameters import Level, Parameters
from shmfast.recordings import loss_patterns
from shmfast.repairing.blocks import filled_copy

from helpers import run_python
from signals import PALISADEN, miss, mixed_loss, without
from strategies import given, settings, st

TRUTH = PALISADEN[:6000]


@pytest.fixture(scope="module")
def model():
    return fit_linear(Recording(PALISADEN[8000:]))


def least_squares_baseline(channel, spacing):
    knots = np.arange(0, len(channel) + spacing, spacing)
    hats = np.maximum(1 - np.abs(np.arange(len(channel))[:, None] - knots) / spacing, 0)
    measured, changes = ~np.isnan(channel), np.diff(np.eye(len(knots)), axis=0)
    design = np.vstack([hats[measured], (spacing / 16) ** 0.5 * changes])
    wanted = np.r_[channel[measured], np.zeros(len(changes))]
    return hats @ np.linalg.lstsq(design, wanted, rcond=None)[0]


@settings(max_examples=15)
@given(
    channels=st.integers(1, 21),
    rows=st.integers(2, 1500) | st.just(7000),
    spacing=st.sampled_from([45, 256]),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 99),
)
def test_the_baseline_is_the_least_squares_line(channels, rows, spacing, dtype, seed):
    rng = np.random.default_rng(seed)
    truth = np.sin(np.arange(rows)[:, None] * rng.uniform(0.5, 2, channels)) + 3
    lost = rng.random(truth.shape) < 0.3
    lost[rng.integers(rows) :][: rng.integers(rows), -1], lost[0] = True, False
    data = without(truth + np.arange(rows)[:, None] / 500, lost).astype(dtype)
    # With no vibration to model, the fill is the baseline.
    still = Parameters(np.empty((0, 0)), np.full(channels, 3.0), np.zeros(channels), spacing, 1024)
    result, _ = filled_copy(filler_of([Level(still)], np.inf, data).native, data)
    expected = np.column_stack([least_squares_baseline(x, spacing) for x in data.T])
    np.testing.assert_allclose(result[lost], expected[lost], atol=1e-5)


@pytest.mark.parametrize("loss", ["scattered", "heavy", "gaps", "dead", "blackouts"])
def test_hops_with_margins_fill_as_one_solve_does(model, loss):
    rng = np.random.default_rng(0)
    lost = {
        "scattered": rng.random(TRUTH.shape) < 0.1,
        "heavy": rng.random(TRUTH.shape) < 0.7,
        "gaps": loss_patterns.gaps(rng, TRUTH.shape, 200, 700),
        "dead": np.tile(np.arange(6) < 2, (len(TRUTH), 1)),
        "blackouts": loss_patterns.blackouts(rng, TRUTH.shape, 150, 500),
    }[loss]
    data = without(TRUTH, lost)
    result, _ = filled_copy(model.filler().native, data)
    whole = model.solver.fill((data - model.offsets) / model.scales) * model.scales + model.offsets
    assert miss(result, TRUTH, lost) < 1.015 * miss(whole, TRUTH, lost)


@pytest.mark.parametrize("stored", [True, False], ids=["model", "no model"])
def test_threads_do_not_change_a_repair(stored):
    truth = modes(24_000, 4, [0.002, 0.0035, 0.1])
    model = fit_linear(Recording(truth[:16_000])) if stored else None
    lost = mixed_loss(truth.shape)
    lost[3000:3500, 1] = lost[6000:6100] = lost[9000:9040] = True
    found = []
    for threads in (1, 2, 5):
        with at_most_threads(threads):
            fixed = repair(Recording(without(truth, lost)), model, fill="draw")
            found.append(fixed.data.tobytes() + fixed.sigma.tobytes())
    assert found[0] == found[1] == found[2]


def test_every_instruction_set_repairs_alike(tmp_path, monkeypatch):
    data = without(TRUTH, mixed_loss(TRUTH.shape)).astype(np.float32)
    np.save(tmp_path / "data.npy", data)
    expected = repair(Recording(data), estimate_error=False).data
    for isa in _native.supported_isas()[1:]:
        monkeypatch.setenv("SHMFAST_ISA", isa)
        run_python(f"""
import numpy as np, shmfast
fixed = shmfast.repair(shmfast.Recording(np.load({str(tmp_path / "data.npy")!r})))
np.save({str(tmp_path / "fixed.npy")!r}, fixed.data)
""")
        assert miss(np.load(tmp_path / "fixed.npy"), expected, np.isnan(data)) < 1e-3


def test_a_repair_that_is_interrupted_leaves_the_next_one_unharmed(model):
    data = without(np.tile(TRUTH, (4, 1)), mixed_loss((4 * len(TRUTH), 6)))
    filler = model.filler().native
    expected = filled_copy(filler, data)[0]
    filler.push(data[:5000])
    assert np.array_equal(filled_copy(filler, data)[0], expected)


def test_a_channel_that_one_mode_makes_loud_is_not_taken_for_a_changed_one():
    quiet, mode = (
        modes(9000, 8, [0.03, 0.07, 0.12], noise=0.002),
        modes(9000, 1, [0.05], noise=0, seed=1),
    )
    shape = np.r_[1, np.full(7, 0.03)]
    model = fit_linear(Recording((quiet + mode * shape)[:6000]))
    truth = (0.02 * quiet + mode * shape)[6000:]
    lost = np.random.default_rng(0).random(truth.shape) < 0.3
    result, _ = filled_copy(model.filler().native, without(truth, lost))
    whole = model.solver.fill((without(truth, lost) - model.offsets) / model.scales)
    assert miss(result, truth, lost, 1) < 1.2 * miss(
        whole * model.scales + model.offsets, truth, lost, 1
    )
