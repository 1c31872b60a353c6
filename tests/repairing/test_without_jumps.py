import numpy as np
import pytest

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.recordings.jumps import without_jumps

from signals import PALISADEN, SPREAD, miss, without

TRUTH = PALISADEN[:3000].astype(np.float64)
ROWS = np.arange(len(TRUTH))[:, None]
LOST = np.random.default_rng(0).random(TRUTH.shape) < 0.1


@pytest.fixture(scope="module")
def inner(models):
    levels = [level.native for level in models["linear"].levels]
    return _native.linear_filler(levels, 100, None, runtime())


@pytest.fixture
def eager():
    """A filler that holds back fewer rows than a gap may have."""

    def network(windows):
        return np.nan_to_num(windows)

    return _native.NetworkFiller(_native.WindowScaler("none", [0] * 6, [1] * 6), 32, network, None)


def run(filler, data, cuts=()):
    filler.restart()
    filler.preview(data, range(6))
    parts, pushed = [], 0
    for block in np.split(data, cuts):
        parts.append(filler.push(block))
        pushed += len(block)
        assert pushed - sum(map(len, parts)) <= filler.delay
    return np.concatenate([*parts, filler.finish()])


def jumping(gap):
    """With a jump in a gap of the second channel. The truth ramps there, as the best guess does."""
    ramp = np.clip((ROWS - 1499) / (gap + 1), 0, 1) * (np.arange(6) == 1)
    lost = LOST.copy()
    lost[1499 : 1501 + gap, 1] = [False, *[True] * gap, False]
    return 100 * SPREAD * ramp, lost


@pytest.mark.parametrize("gap", [0, 10, 20, 100, 255])
def test_a_jump_in_a_gap_costs_nothing(inner, gap):
    steps, lost = jumping(gap)
    filler = _native.WithoutJumps(inner.fresh(), remembers=True)
    filled = run(filler, without(TRUTH + steps, lost))
    level = run(inner, without(TRUTH, lost))
    assert miss(filled - steps, TRUTH, lost) < 1.05 * miss(level, TRUTH, lost)
    assert filler.found == without_jumps(without(TRUTH + steps, lost))[1]
    assert [jump[:3] for jump in filler.found] == [(1, 1499, 1500 + gap)]


@pytest.mark.parametrize("kind", ["inner", "eager"])
def test_blocks_and_peeks_change_nothing(request, kind):
    steps, lost = jumping(200)
    data = without(TRUTH + steps - 50 * SPREAD * (ROWS > 600), lost)
    filler = _native.WithoutJumps(request.getfixturevalue(kind).fresh())
    whole = run(filler, data)
    assert np.array_equal(run(filler, data, range(0, 3000, 7)), whole)
    filler.restart()
    first = filler.push(data[:1810])
    count = 1830 - max(len(first), 1480)
    peeked = filler.peek(data[1810:1830], count)
    assert np.abs((peeked - whole[1830 - count : 1830]) / SPREAD).max() < 3
    rest = [filler.push(data[1810:]), filler.finish()]
    assert np.array_equal(np.concatenate([first, *rest]), whole)


def test_with_no_jump_it_changes_nothing(inner):
    data = without(TRUTH, LOST | ((ROWS < 1500) & (np.arange(6) == 2)))
    assert np.array_equal(run(_native.WithoutJumps(inner.fresh()), data), run(inner, data))


def test_a_preview_does_not_see_jumps(inner):
    """The third channel comes alive in another unit, which only the others' sizes can show."""
    truth = TRUTH * [1, 1, 100, 1, 1, 1]
    data = without(truth, (ROWS < 2600) & (np.arange(6) == 2))
    steps = 1000 * SPREAD * (ROWS > 2700) * (np.arange(6) != 2)
    filled = run(_native.WithoutJumps(inner.fresh()), data + steps)
    assert miss(filled - steps, truth, np.isnan(data)) < 1.05 * miss(
        run(inner, data), truth, np.isnan(data)
    )
