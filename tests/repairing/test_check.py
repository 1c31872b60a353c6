"""The native check as a filler, and its arithmetic against NumPy's."""

import pickle
from functools import cache

import numpy as np
import pytest

from shmfast import ModelMismatchError, Recording, fit_linear
from shmfast.extensions import _native
from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.segments import SEGMENT, TAPER, segment_sums
from shmfast.repairing.check import Check

from signals import PALISADEN
from strategies import given, settings, st
from structures import structure

TRUTH = PALISADEN[16000:20300].astype(np.float64)
HOP = 512


@cache
def model():
    return fit_linear(Recording(PALISADEN[:16000], 20))


def check(strict=True, keep=None):
    return Check(model().filler().native, model().metadata.spectra, "abcdef", 20, strict, keep)


def through(filler, blocks):
    filler.restart()
    return np.concatenate([*map(filler.push, blocks), filler.finish()])


def found(spectra, x):
    return [(e.channel, e.fault) for e in _native.Watch(spectra.native, x, []).episodes]


def losing(x, share, run=1, seed=0):
    lost = np.random.default_rng(seed).random((len(x) // run + 1, x.shape[1])) < share
    return np.where(lost.repeat(run, axis=0)[: len(x)], np.nan, x)


def reversed_from(row):
    x = TRUTH.copy()
    x[row:, 2] *= -1
    return x


def test_a_healthy_signal_is_filled_as_with_no_check():
    x = losing(TRUTH, 0.1)
    assert np.array_equal(through(check().native, [x]), through(model().filler().native, [x]))


@settings(max_examples=10)
@given(st.lists(st.integers(0, len(TRUTH)), max_size=40))
def test_blocks_change_nothing_and_the_delay_is_two_hops_more(cuts):
    x, filler = losing(reversed_from(1300), 0.05, 3), check().native
    assert filler.delay == model().filler().delay + 2 * HOP
    parts, pushed = [], 0
    for block in np.split(x, sorted([*cuts, *range(HOP - 1, len(x), HOP)])):
        parts.append(filler.push(block))
        pushed += len(block)
        assert pushed - sum(map(len, parts)) <= filler.delay
    result = np.concatenate([*parts, filler.finish()])
    assert np.array_equal(result, through(filler.fresh(), [x]))
    assert np.array_equal(result[~np.isnan(x)], x[~np.isnan(x)])


@pytest.mark.parametrize("count", [20, 1200])
def test_a_peek_leaves_out_the_liar_and_changes_nothing(count):
    truth = reversed_from(0)
    x, filler = losing(truth, 0.1), check().native
    x[:, 0] = np.nan
    early = filler.push(x[:3000])
    peeked, rows = filler.peek(x[3000:3100], count), slice(3100 - count, 3100)
    assert np.array_equal(peeked[~np.isnan(x[rows])], x[rows][~np.isnan(x[rows])])
    assert (peeked - truth[rows])[:, 2].std() < 0.3 * truth[rows, 2].std()
    inner, without = model().filler().native, x * [1, 1, np.nan, 1, 1, 1]
    final = inner.push(without[: 4 * HOP])
    expected = inner.peek(without[4 * HOP : 3100], min(max(count, 128), 3100 - len(final)))[-count:]
    assert np.array_equal(np.delete(peeked, 2, 1)[-len(expected) :], np.delete(expected, 2, 1))
    result = np.concatenate([early, filler.push(x[3000:]), filler.finish()])
    assert np.array_equal(result, through(filler, [x]))


def test_a_peek_fills_nothing_while_the_model_does_not_fit():
    x, filler = losing(TRUTH[:3000, ::-1], 0.02), check(strict=False).native
    filler.push(x)
    assert np.array_equal(filler.peek(x[:0], 300), x[-300:], equal_nan=True)


def test_findings_stand_until_the_next_signal_begins():
    checked = check()
    through(checked.native, [reversed_from(0)])
    checked.native.restart()
    assert [(d.channel, d.label) for d in checked.distrusted] == [("c", "reversed")]
    assert checked.own_sums[0].tolist() == pytest.approx([0, 0, len(TRUTH), 0, 0, 0], abs=15)
    # They are not held against the next signal.
    x = losing(TRUTH[:200], 0.1)
    assert np.array_equal(checked.native.peek(x, 200), model().filler().native.peek(x, 200))
    checked.native.push(x)
    assert not checked.distrusted


def test_only_the_latest_findings_are_kept():
    x = np.concatenate([reversed_from(0)[:2048], TRUTH[:3072]] * 3)
    everything, latest = check(), check(keep=1)
    through(everything.native, [x]), through(latest.native, [x])
    assert len(everything.distrusted) == 3
    assert latest.distrusted == everything.distrusted[-1:]


@pytest.mark.parametrize("start", range(2100, 4100, HOP))
def test_hops_that_were_put_off_do_not_make_a_weak_fault_late(start):
    x, checked = PALISADEN[:6700].astype(np.float64), check()
    x[start:, 2] *= 1.6
    through(checked.native, [x])
    (distrusted,) = checked.distrusted
    (every_hop,) = _native.Watch(model().metadata.spectra.native, x, []).episodes
    assert distrusted[:4] == (every_hop.start, len(x), "c", "gain")


def test_a_lasting_fault_is_followed_when_it_changes_and_ends():
    x, checked = PALISADEN.astype(np.float64), check()
    x[:9000, 2] *= 2
    x[9000:18000, 2] *= -1
    through(checked.native, [x])
    gain, upside_down = checked.distrusted
    assert [(d.channel, d.label) for d in checked.distrusted] == [("c", "gain"), ("c", "reversed")]
    assert gain.start == 0
    assert gain.stop == upside_down.start == pytest.approx(9000, abs=2 * HOP)
    assert 18000 <= upside_down.stop <= 18000 + 3 * HOP


def test_a_short_signal_that_does_not_fit_is_refused_at_its_end():
    filler = check().native
    filler.push(TRUTH[:900, ::-1])
    with pytest.raises(ModelMismatchError, match="Taken as f, e, d, c, b, a, they fit"):
        filler.finish()


@pytest.mark.parametrize(("share", "run"), [(0, 1), (0.3, 1), (0.05, 100), (0.1, 10)])
def test_a_gain_is_sized_rightly_whatever_is_lost(share, run):
    x = losing(TRUTH * [1, 1, 2, 1, 1, 1], share, run)
    ((channel, fault),) = found(model().metadata.spectra, x)
    assert (channel, fault.label, fault.gain) == (2, "gain", pytest.approx(2, rel=0.1))


@pytest.mark.parametrize("gain", [1e-4, 1e6])
def test_a_channel_in_another_unit_gets_no_other_blamed(gain):
    ((channel, fault),) = found(model().metadata.spectra, TRUTH * [1, 1, gain, 1, 1, 1])
    assert (channel, fault.gain) == (2, pytest.approx(gain, rel=0.1))


@pytest.mark.parametrize("isa", _native.supported_isas())
def test_every_instruction_set_finds_the_same(isa, monkeypatch):
    x = losing(TRUTH, 0.03, 50)
    x[:, 4] = np.roll(x[:, 4], 3)
    ((_, expected),) = found(model().metadata.spectra, x)
    monkeypatch.setenv("SHMFAST_ISA", isa)
    ((channel, fault),) = found(CrossSpectra.learn([PALISADEN[:16000]]), x)
    assert (channel, fault.label, fault.lag) == (4, "clock", 3)
    assert fault.gain == pytest.approx(expected.gain, rel=1e-3)


def test_offsets_units_and_spikes_cost_no_digits():
    x = reversed_from(2000) + 1e6 * TRUTH.std()
    x[0, 1] = x[700, 4] = 1e300
    assert [(c, f.label) for c, f in found(model().metadata.spectra, x)] == [(2, "reversed")]
    for unit in (1e-40, 1e40):
        spectra = CrossSpectra.learn([PALISADEN[:16000].astype(float) * unit])
        assert [c for c, _ in found(spectra, reversed_from(2000) * unit)] == [2]


def test_a_channel_that_comes_back_lying_is_found_at_once():
    x = losing(reversed_from(0), 0.01)
    x[:2100, 2] = np.nan
    (episode,) = _native.Watch(model().metadata.spectra.native, x, []).episodes
    assert episode.channel == 2
    assert episode.start <= 2100


def test_half_lost_in_a_wide_array_blames_only_the_liar():
    spectra = CrossSpectra.learn([structure(8192, channels=48)])
    x = structure(12 * HOP * spectra.step, seed=1, channels=48)
    x[:, 7] *= -1
    assert [(c, f.label) for c, f in found(spectra, losing(x, 0.5))] == [(7, "reversed")]


@pytest.mark.parametrize(("channels", "step", "rows"), [(1, 1, 64), (3, 1, 333), (17, 4, 1001)])
def test_segments_are_numpys(channels, step, rows):
    x = losing(np.random.default_rng(0).standard_normal((rows, channels)), 0.1) + 1000
    padded = np.pad(x, [(0, -rows % step), (0, 0)], constant_values=np.nan)
    means = np.ma.masked_invalid(padded).reshape(-1, step, channels).mean(axis=1).filled(np.nan)
    np.testing.assert_allclose(_native.block_means(x, step), means)

    cut = np.lib.stride_tricks.sliding_window_view(means, SEGMENT, axis=0)[:: SEGMENT // 2]
    centred = np.nan_to_num(cut - np.nanmean(cut, axis=2, keepdims=True))
    turn = np.exp(1j * np.pi * np.arange(SEGMENT // 2) * (SEGMENT - 1) / SEGMENT)
    expected = (np.fft.rfft(centred * TAPER)[..., :-1] * turn).transpose(2, 0, 1)
    spectra, shared, scraps = _native.segment_spectra(x, step)
    weights = np.linalg.norm(spectra, axis=(0, 2)) / np.linalg.norm(expected, axis=(0, 2))
    assert (weights > 0.5).all()
    np.testing.assert_allclose(spectra, expected * np.minimum(weights, 1)[:, None], atol=1e-4)
    marks = ~np.isnan(cut) * TAPER
    both = np.einsum("sit,sjt->ij", marks, marks) / (len(cut) * TAPER @ TAPER)
    np.testing.assert_allclose(shared + scraps, both, atol=1e-5)


def test_scattered_losses_are_scraps_and_gaps_are_not():
    x = np.random.default_rng(0).standard_normal((8192, 2))
    x[:, :1], x[2048:4096, 1] = losing(x[:, :1], 0.25), np.nan
    sums, count = segment_sums(x, 1), 255
    assert sums.shared.diagonal() / count == pytest.approx([0.75**2, 0.75], abs=0.02)
    assert sums.scraps.diagonal() / count == pytest.approx([0.75 * 0.25, 0], abs=0.02)


def test_what_dead_channels_leave_unexplained_is_numpys():
    spectra, dead = model().metadata.spectra, np.array([1, 0, 0, 1, 0, 0], bool)
    *matrices, overall = spectra.matrices[0]
    floored = np.array(matrices) * (1 + _native.NOISE_FLOOR * np.eye(6))
    left = np.linalg.inv(np.linalg.inv(floored)[:, dead][:, :, dead]).sum(axis=0).diagonal()
    share = left / np.sum(matrices, axis=0).diagonal()[dead]
    powers = spectra.unexplained(dead)
    expected = (share * overall.diagonal()[dead]).real * spectra.scales[dead] ** 2
    assert powers[dead] == pytest.approx(expected, rel=1e-3)
    assert np.isnan(powers[~dead]).all()


@pytest.mark.parametrize(
    "change",
    [
        {"step": 0},
        {"step": 65},
        {"bins": [2] * 15},
        {"bins": [32] * 16},
        {"scales": []},
        {"scales": [1, 1, 1]},
        {"scales": [1, -1]},
        {"scales": [1, np.nan]},
        {"matrices": np.full(68, np.inf)},
    ],
)
def test_spectra_that_do_not_fit_together_are_refused(change):
    parts = {"step": 1, "bins": [2] * 16, "scales": [1, 1], "matrices": np.ones(68)}
    _native.CrossSpectra(*parts.values())
    with pytest.raises(ValueError, match="the model's spectra"):
        _native.CrossSpectra(*(parts | change).values())


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 7), st.sampled_from([0, 1, 30]))
def test_spectra_of_any_numbers_never_change_a_measured_sample(seed, step, spread):
    rng = np.random.default_rng(seed)
    wild = rng.standard_normal(17 * 36 + 6) * 10 ** rng.uniform(-spread, spread, 17 * 36 + 6)
    spectra = _native.CrossSpectra(step, rng.integers(2, 32, 16), np.abs(wild[:6]), wild[6:])
    filler = _native.CheckedFiller(model().filler().native, spectra, [], 0, False, None)
    x = losing(TRUTH / TRUTH.std(), 0.01)
    assert np.array_equal(through(filler, [x])[~np.isnan(x)], x[~np.isnan(x)])


def test_spectra_that_have_been_used_can_be_pickled():
    spectra = model().metadata.spectra
    assert spectra.native
    assert pickle.loads(pickle.dumps(spectra)) == spectra
