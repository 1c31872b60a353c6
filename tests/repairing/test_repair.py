import copy
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import shmfast
from benchmarks.structures import earthquake
from shmfast import Recording
from shmfast.recordings import loss_patterns
from shmfast.recordings.samples import interpolated

from conformance import relative_error
from helpers import DATA, EXAMPLES
from strategies import given, settings, st

TRUTH = np.load(EXAMPLES / "palisaden_truth.npy").astype(np.float64)


def damaged(length, seed=0):
    """Scattered loss, and a gap in one channel."""
    data = np.where(np.random.default_rng(seed).random((length, 6)) < 0.2, np.nan, TRUTH[:length])
    data[length // 3 : length // 3 + 80, 1] = np.nan
    return data


def error(data, truth, lost):
    spread = truth.std(axis=0)
    return relative_error((data - truth.mean(0)) / spread, (truth - truth.mean(0)) / spread, ~lost)


@pytest.fixture(scope="module")
def named():
    """Channels a to f, in g, at 10 Hz."""
    return shmfast.load(DATA / "tfgformer_v1.safetensors")


def test_the_example_is_repaired(palisaden):
    data = np.load(EXAMPLES / "palisaden_damaged.npy")
    fixed, lost = shmfast.repair(Recording(data, rate=20), palisaden), np.isnan(data)
    assert np.array_equal(fixed.filled, lost)
    assert fixed.data[~lost].tobytes() == data[~lost].tobytes()
    assert np.isnan(data).any()
    assert error(fixed.data, TRUTH, lost) < 0.47


@pytest.mark.parametrize("length", [1, 2, 127, 128, 129, 255, 256, 257, 384, 385, 1000])
def test_any_length(palisaden, length):
    data = damaged(length)
    fixed = shmfast.repair(Recording(data), palisaden)
    assert np.isfinite(fixed.data).all()
    assert np.array_equal(fixed.data[~fixed.filled], data[~np.isnan(data)])
    if length > 100:
        assert error(fixed.data, TRUTH[:length], fixed.filled) < 0.8


@settings(max_examples=20)
@given(length=st.integers(1, 900), cuts=st.lists(st.integers(0, 900), max_size=6))
def test_blocks_of_any_size_equal_the_whole(palisaden, length, cuts):
    data, filler = damaged(length) + 9.81, palisaden.filler().native
    data[0], data[300:800, 4] = TRUTH[0] + 9.81, np.nan
    parts = [filler.push(block) for block in np.split(data, sorted(cuts))] + [filler.finish()]
    assert np.array_equal(np.concatenate(parts), shmfast.repair(Recording(data), palisaden).data)


def test_windows_with_nothing_lost_are_skipped(palisaden):
    data, counted = TRUTH[:5000].copy(), copy.copy(palisaden)
    data[3000, 2] = np.nan
    counted.runner = mock.Mock(wraps=counted.runner)
    assert shmfast.repair(Recording(data), counted, estimate_error=False).filled.sum() == 1
    assert sum(len(call.args[0]) for call in counted.runner.call_args_list) == 2


@pytest.mark.parametrize("gain", [1, 1e-6, 1e6])
def test_offsets_and_a_common_scale_are_taken_out_and_put_back(palisaden, gain):
    data, offsets = damaged(1000), np.array([0, 0, 9.81, 0, -300, 0])
    moved = shmfast.repair(Recording(data * gain + offsets * gain), palisaden).data
    expected = shmfast.repair(Recording(data), palisaden).data
    assert relative_error(moved / gain - offsets, expected) < 1e-4


@pytest.mark.parametrize("gain", [1e-6, 1 / 9.81, 100, 1e6])
def test_one_channel_in_another_unit(palisaden, gain):
    data, gains = damaged(2000), np.array([1, gain, 1, 1, 1, 1])
    fixed = shmfast.repair(Recording(data * gains), palisaden)
    plain = shmfast.repair(Recording(data), palisaden)
    truth = TRUTH[:2000]
    assert (
        error(fixed.data / gains, truth, fixed.filled)
        < error(plain.data, truth, plain.filled) + 0.1
    )


@pytest.mark.parametrize(("gain", "offset"), [(1, 9.81), (1e-6, 0), (1000, -50)])
@pytest.mark.parametrize("dead", [slice(0, 700), slice(700, 1500), slice(1300, 2000)])
def test_a_dead_channel_stays_where_it_was_seen(palisaden, dead, gain, offset):
    data, gains, offsets = TRUTH[:2000].copy(), np.ones(6), np.zeros(6)
    data[dead, 1], gains[1], offsets[1] = np.nan, gain, offset
    fixed = shmfast.repair(Recording(data * gains + offsets), palisaden)
    plain = shmfast.repair(Recording(data), palisaden)
    errors = [
        error(y, TRUTH[:2000], fixed.filled) for y in ((fixed.data - offsets) / gains, plain.data)
    ]
    assert errors[0] < errors[1] + 0.15


def test_a_sensor_that_dies_as_an_earthquake_starts(palisaden):
    truth = TRUTH[:256] * np.where(np.arange(256) < 128, 1, 100)[:, None]
    data = truth.copy()
    data[128:, 1] = np.nan
    fixed = shmfast.repair(Recording(data), palisaden)
    assert error(fixed.data, truth, fixed.filled) < 0.8


@pytest.mark.parametrize("length", [1, 40])
def test_a_network_falls_back_in_an_earthquake_that_it_cannot_follow(palisaden, length):
    truth = earthquake(2000, 6)
    lost = loss_patterns.gaps(np.random.default_rng(0), truth.shape, length, 7 * length)
    data = np.where(lost, np.nan, truth)
    unchecked = copy.copy(palisaden)  # its spectra would show that this is another structure
    unchecked.metadata = replace(palisaden.metadata, spectra=None)
    fixed = shmfast.repair(Recording(data), unchecked, estimate_error=False)
    assert error(fixed.data, truth, lost) < 1.1 * min(error(interpolated(data), truth, lost), 1)


def test_a_constant_channel_is_filled_with_its_constant(palisaden):
    data = damaged(600)
    data[:, 3] = 0 * data[:, 3] + 9.81
    assert (shmfast.repair(Recording(data), palisaden).data[:, 3] == 9.81).all()


def test_a_dropped_packet_is_filled_and_a_long_blackout_stays_lost(palisaden):
    data = TRUTH[:3000].copy()
    data[200:202] = data[1000:2000] = np.nan
    fixed = shmfast.repair(Recording(data), palisaden)
    assert relative_error(fixed.data[200:202], TRUTH[200:202]) < 0.8
    assert np.isnan(fixed.data[1000:2000]).all()
    assert fixed.filled.sum() == 2 * 6


@pytest.mark.parametrize(
    "scaling", [shmfast.Scaling("none"), shmfast.Scaling("standard", range(6), range(1, 7))]
)
def test_stored_rules_wrap_the_engine(model, window, tmp_path, scaling):
    shmfast.save(model, tmp_path / "model", scaling=scaling)
    x, mask = window
    offsets, scales = np.array(scaling.offsets or 0), np.array(scaling.scales or 1)
    data = np.where(mask, x, np.nan)[0, 0].T * scales + offsets
    expected = shmfast.compile(model)(x, mask)[0, 0].T * scales + offsets
    assert relative_error(shmfast.repair(Recording(data), tmp_path / "model").data, expected) < 1e-5


def test_a_pytorch_module_takes_the_recordings_own_units(model, window):
    x, mask = window
    fixed = shmfast.repair(Recording(np.where(mask, x, np.nan)[0, 0].T), model)
    assert relative_error(fixed.data, shmfast.compile(model)(x, mask)[0, 0].T) < 1e-5


def test_infinities_and_masked_entries_are_lost(palisaden):
    data = damaged(300)
    expected = shmfast.repair(Recording(data), palisaden).data
    for marked in (
        np.nan_to_num(data, nan=-np.inf),
        np.ma.array(np.nan_to_num(data), mask=np.isnan(data)),
    ):
        assert np.array_equal(shmfast.repair(Recording(marked), palisaden).data, expected)


def test_named_channels_in_any_order_give_the_same_answer(named):
    data, order = damaged(200), [3, 0, 5, 1, 4, 2]
    straight = shmfast.repair(Recording(data, channels=list("abcdef")), named)
    shuffled = shmfast.repair(Recording(data[:, order], channels=list("DAFBEC")), named)
    assert np.array_equal(shuffled.data, straight.data[:, order])


@pytest.mark.parametrize(
    ("recording", "message"),
    [
        (Recording(damaged(99), rate=20), "at 20 Hz, but the model is for 10 Hz"),
        (Recording(damaged(99), units="m/s2"), "in 'm/s2', but the model has it in 'g'"),
        (Recording(damaged(99), channels=list("abcdez")), "no channel 'f'"),
        (Recording(damaged(99)[:, :5]), "has 5 channels, but the model has 6"),
        (Recording(damaged(99).T), r"must be \(samples, channels\)"),
    ],
)
def test_a_recording_that_does_not_fit_the_model(named, recording, message):
    with pytest.raises(ValueError, match=message):
        shmfast.repair(recording, named)


def test_a_model_that_cannot_repair(engine, hat_engine):
    with pytest.raises(ValueError, match=r"shmfast\.save\(model, path, scaling="):
        shmfast.repair(Recording(damaged(99)), engine)
    with pytest.raises(ValueError, match="needs a TFGFormer"):
        shmfast.repair(Recording(damaged(99)), hat_engine)
