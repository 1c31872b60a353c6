import numpy as np
import pytest

from shmfast.extensions import _native
from shmfast.recordings.jumps import without_jumps

from signals import PALISADEN, SPREAD, without

TRUTH = PALISADEN[:4000] / SPREAD
ROWS = np.arange(len(TRUTH))[:, None]
STEPS = 100 * (700 + 64 * np.arange(6) <= ROWS) - 300 * (ROWS >= 2048)


def lost_at_random(share):
    return np.random.default_rng(0).random(TRUTH.shape) < share


@pytest.mark.parametrize("share", [0, 0.1, 0.3])
@pytest.mark.parametrize("channels", [1, 2, 3, 6])
def test_jumps_are_taken_out(channels, share):
    data = without(TRUTH + STEPS, lost_at_random(share))[:, :channels].astype(np.float32)
    level, jumps = without_jumps(data)
    assert [jump.column for jump in jumps] == np.repeat(range(channels), 2).tolist()
    for column, before, after, size in jumps:
        assert size == pytest.approx(STEPS[after, column] - STEPS[before, column], abs=2)
    assert level.dtype == data.dtype
    assert np.nanmax(np.abs(level - TRUTH[:, :channels])) < 3


@pytest.mark.parametrize(
    "data",
    [
        TRUTH,
        np.round(0.4 * TRUTH),
        TRUTH + 100 * (ROWS == 900),
        TRUTH * np.where(ROWS < 900, 1, 100),
        np.where(ROWS // 500 % 2, -888.8, TRUTH),
    ],
    ids=["vibration", "a few counts", "a spike", "a sudden event", "onto a constant"],
)
def test_other_changes_are_left_alone(data):
    assert without_jumps(data)[0] is data


def test_any_span_is_levelled_as_the_whole_is():
    data = without(TRUTH + STEPS, (ROWS > 2040) & (ROWS < 2052))
    _, jumps = without_jumps(data)
    offsets = -_native.take_out_jumps(np.zeros(data.shape), jumps)
    np.testing.assert_allclose(np.diff(offsets[2040:2053], axis=0), -300 / 12, atol=0.2)
    for first, stop in ((0, 10), (700, 701), (2045, 2050), (2045, 3000), (3000, 4000)):
        part = _native.take_out_jumps(np.zeros((stop - first, 6)), jumps, first)
        assert np.array_equal(-part, offsets[first:stop])


@pytest.mark.parametrize("gap", [14, 60, 250])
def test_slow_motion_across_a_gap_is_no_jump(gap):
    rows = np.arange(40 * gap)[:, None]
    data = np.sin(np.pi / 2 * rows / gap + np.linspace(0, np.pi, 48))
    assert not without_jumps(without(data, rows // gap == 20))[1]
