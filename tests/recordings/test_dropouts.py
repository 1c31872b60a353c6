import numpy as np
import pytest

from shmfast.base.threads import at_most_threads
from shmfast.extensions._native import DropoutFinder, at_first_movement
from shmfast.recordings import loss_patterns
from shmfast.recordings.dropouts import without_dropouts

from signals import PALISADEN, SPREAD, held, without
from strategies import given, settings, st

TRUTH = PALISADEN[:4000] / SPREAD
ROWS = np.arange(len(TRUTH))[:, None]
NOISE = np.random.default_rng(0).standard_normal(TRUTH.shape)
IMPACT = (ROWS > 999) * np.exp(-(ROWS - 1000).clip(0) / 80) * np.cos(0.3 * (ROWS - 1000))


def found(data):
    return np.isnan(without_dropouts(data)) & ~np.isnan(data)


@pytest.mark.parametrize("length", [10, 200])
@pytest.mark.parametrize(
    "written",
    [
        lambda lost: np.where(lost, 0, TRUTH),
        lambda lost: np.where(lost, 0, TRUTH + 981).astype(np.float32),
        lambda lost: np.where(lost, -9999, TRUTH),
        lambda lost: np.where(lost, -888.8, TRUTH),
        lambda lost: np.where(lost, 9.91e37, TRUTH).astype(np.float32),
        lambda lost: np.where(lost, -32768, np.round(30 * TRUTH)),
        lambda lost: held(TRUTH, lost),
        lambda lost: without(held(TRUTH, lost), lost & (NOISE > 1.5)),
    ],
    ids=["zero", "offset", "marker", "odd marker", "overflow", "counts", "held", "held, and NaN"],
)
def test_runs_are_found(written, length):
    lost = loss_patterns.gaps(np.random.default_rng(1), TRUTH.shape, length, 500)
    lost[:100] = lost[-10:] = False
    data = written(lost)
    assert np.array_equal(found(data), lost & ~np.isnan(data))


@pytest.mark.parametrize(("offset", "value"), [(0, -9999), (981, 0)])
def test_single_samples_far_out_of_reach_are_found(offset, value):
    lost = (NOISE > 2) & (ROWS > 20)
    assert np.array_equal(found(np.where(lost, value, TRUTH + offset)), lost)


def test_a_channel_that_is_zero_throughout_and_one_that_is_held_from_the_start():
    lost = (np.arange(6) == 1) | ((np.arange(6) == 4) & (ROWS < 900))
    assert np.array_equal(found(held(TRUTH * (np.arange(6) != 1), lost)), lost)


@pytest.mark.parametrize(
    "data",
    [
        np.c_[TRUTH, np.round(3 * np.sin(ROWS / 300))],
        np.c_[TRUTH, np.round(2000 * np.sin(ROWS / 150))],
        np.c_[TRUTH, np.repeat(TRUTH[::20, 0], 20)],
        np.c_[TRUTH, 0 * ROWS + 9.81, ROWS // 700 % 2],
        np.round(TRUTH * [0.3, 0.5, 1, 2, 4, 8]),
        np.round(1000 + 3 * TRUTH),
        TRUTH.clip(-1, 1),
        (np.sin(ROWS / 100) + 0.05 * NOISE).clip(-0.7, 0.7),
        (np.round(3 * NOISE) + 1e5 * IMPACT).clip(-32768, 32767),
        np.where(ROWS < 600, 0, TRUTH),
        np.round(TRUTH * (ROWS / 1000) ** 3 * [1, 2, 3, 5, 8, 1]),
        np.round(500 * IMPACT * [1, 0.5, 0.1]),
    ],
    ids=[
        "slow and coarse",
        "smooth peaks",
        "logged at a lower rate",
        "a constant and a switch",
        "a few counts",
        "counts through 999",
        "clipped",
        "slow and clipped",
        "a clipped impact",
        "a silent lead-in",
        "a quiet lead-in",
        "dying away",
    ],
)
def test_measurements_are_left_alone(data):
    assert without_dropouts(data) is data


@settings(max_examples=25)
@given(seed=st.integers(0, 999), cuts=st.lists(st.integers(0, 1500), max_size=30))
def test_blocks_of_any_size_equal_the_whole(seed, cuts):
    rng = np.random.default_rng(seed)
    data = np.round(TRUTH[:1500] * [1, 3, 10, 1e3, 1e3, 1e6]) + np.array([0, 0, 981, 0, 1e6, 0])
    for start, column in rng.integers([-50, 0], [1500, 6], (30, 2)):
        rows = slice(max(start, 0), max(start, 0) + int(300 ** rng.random()))
        data[rows, column] = rng.choice([0, -9999, np.nan, data[rows.start, column]])
    data[rng.random(data.shape) < rng.choice([0, 0.1, 0.7])] = np.nan
    usual = at_first_movement(data)
    finder = DropoutFinder(usual)
    parts, pushed = [], 0
    for block in np.split(data, sorted(cuts) or range(1500)):
        parts.append(finder.push(block))
        pushed += len(block)
        if cuts:
            so_far = np.concatenate([*parts, finder.peek()])
            np.testing.assert_array_equal(so_far, without_dropouts(data[:pushed], usual))
            assert len(finder.peek()) <= finder.delay
    streamed = np.concatenate([*parts, finder.finish()])
    np.testing.assert_array_equal(streamed, without_dropouts(data, usual))


def waiting(data):
    """How many rows a stream holds after each one."""
    finder = DropoutFinder(at_first_movement(data))
    return np.cumsum([1 - len(finder.push(row[None])) for row in data])


@pytest.mark.parametrize(
    "data",
    [TRUTH, without(TRUTH + 981, NOISE > 1), np.round(3 * np.sin(ROWS / 300)), 0 * ROWS + 9.81],
    ids=["vibration", "with losses", "slow and coarse", "constant"],
)
def test_rows_with_nothing_in_doubt_are_not_held(data):
    assert not waiting(data)[100:].any()


def test_a_zero_or_a_repeat_is_held_only_until_another_value_comes():
    x = np.round(20 * TRUTH[:, :1])
    in_doubt = (x[1:, 0] == 0) | (x[1:, 0] == x[:-1, 0])
    is_held = waiting(x)[1:] > 0
    assert is_held.any()
    assert not (is_held & ~in_doubt)[100:].any()


def test_a_long_dropout_passes_once_it_is_certain():
    held_rows = waiting(np.where((ROWS >= 2000) & (ROWS < 3000), 0, TRUTH))
    assert held_rows[2000] == 1
    assert not held_rows[2010:].any()


def test_a_long_recording_on_any_threads():
    data = np.tile(np.r_[TRUTH, TRUTH[::-1][1:-1]].astype(np.float32), (20, 5))
    rows = np.arange(len(data))[:, None]
    lost = (rows - 17 * np.arange(30)) % 1999 // 650 == 1
    for threads in (1, 3):
        with at_most_threads(threads):
            assert np.array_equal(found(np.where(lost, 0, data)), lost)
