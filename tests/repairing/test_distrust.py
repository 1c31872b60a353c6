"""A sensor that lies is named, and kept out of the others' fills."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import signal

import shmfast
from shmfast import ModelMismatchError, Recording, Stream, diagnose, repair
from shmfast.models.cross_spectra import CrossSpectra

from helpers import DATA
from signals import PALISADEN
from structures import structure

TRUTH = PALISADEN[16000:20096]
NOISE = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal(len(TRUTH)))
LIES = {
    "reversed": lambda x: {2: -x[:, 2]},
    "gain": lambda x: {2: 2 * x[:, 2]},
    "clock": lambda x: {2: np.roll(x[:, 2], 2)},
    "swapped": lambda x: {2: x[:, 3], 3: x[:, 2]},
    "detached": lambda x: {2: NOISE * x[:, 2].std() / NOISE.std()},
}


@cache
def linear():
    return shmfast.fit_linear(Recording(PALISADEN[:16000], 20))


def lying(label, start=0, dead=True):
    x = TRUTH.copy()
    for column, values in LIES[label](TRUTH).items():
        x[start:, column] = values[start:]
    x[:, [0] * dead] = np.nan
    return x


def fixed(x, model=None):
    return repair(Recording(x, 20), model or linear(), estimate_error=False)


def error(result, column=0):
    return np.std(result.data[:, column] - TRUTH[:, column]) / TRUTH[:, column].std()


@pytest.mark.parametrize("start", [0, pytest.param(2700, marks=pytest.mark.slow)])
@pytest.mark.parametrize("label", LIES)
def test_a_liar_is_listed_and_does_not_spoil_a_dead_neighbour(label, start):
    x, liars = lying(label, start), list(LIES[label](TRUTH))
    result = fixed(x)
    assert [(d.channel, d.label, d.stop) for d in result.distrusted] == [
        (str(column + 1), label, len(x)) for column in liars
    ]
    assert all(start - 1024 <= d.start <= start for d in result.distrusted)
    assert np.array_equal(result.data[:, 1:], x[:, 1:])
    assert f"channel 3 is distrusted ({label})" in "\n".join(result.summary())
    x[start:, liars] = np.nan
    assert error(result) < 1.25 * error(fixed(x))


def test_the_expected_error_allows_for_the_channel_that_was_left_out():
    result = repair(Recording(lying("reversed"), 20), linear())
    assert error(result) / result.expected_error["1"].relative == pytest.approx(1, abs=0.3)
    assert error(result) * TRUTH[:, 0].std() / result.sigma[:, 0].mean() == pytest.approx(
        1, abs=0.4
    )


def test_a_network_checks_its_channels_if_it_knows_the_spectra(palisaden, tmp_path):
    shmfast.save(palisaden, tmp_path / "n.safetensors", trained_on=Recording(PALISADEN[:16000], 20))
    network, x = shmfast.load(tmp_path / "n.safetensors"), lying("reversed")[:2048]
    result = fixed(x, network)
    assert [(d.channel, d.label) for d in result.distrusted] == [("3", "reversed")]
    x[:, 2] = np.nan
    np.testing.assert_allclose(result.data[:, 0], fixed(x, network).data[:, 0], atol=1e-7)


def test_an_older_network_repairs_unchecked_and_says_so():
    network = shmfast.load(DATA / "tfgformer_v1.safetensors")
    x = structure(300, channels=network.architecture.sensors)
    x[100, 0] = np.nan
    assert "were not checked" in "\n".join(repair(Recording(x), network).summary())


def test_a_linear_model_without_spectra_derives_them(tmp_path):
    bare = replace(linear(), metadata=replace(linear().metadata, spectra=None))
    shmfast.save(bare, tmp_path / "old.safetensors")
    (found,) = fixed(lying("clock"), shmfast.load(tmp_path / "old.safetensors")).distrusted
    assert (found.channel, found.label) == ("3", "clock")


def test_spectra_survive_the_file(tmp_path):
    shmfast.save(linear(), tmp_path / "m.safetensors")
    assert shmfast.load(tmp_path / "m.safetensors").metadata.spectra == linear().metadata.spectra
    damaged = linear().metadata.spectra.description() | {"scales": [1.0]}
    with pytest.raises(ValueError, match="reshape"):
        CrossSpectra.described(damaged, 6)


@pytest.mark.parametrize("label", ["reversed", "gain", "clock", "swapped"])
def test_a_liars_own_gaps_get_what_it_would_have_read(label):
    whole = lying(label, dead=False) + 0.01
    lost = np.zeros(whole.shape, bool)
    lost[900:1000, 2] = lost[2000:3000:7, 2] = True
    result = repair(Recording(np.where(lost, np.nan, whole), 20), linear())
    miss = np.sqrt(np.mean((result.data - whole)[lost] ** 2))
    # A swap takes two channels from those that predict.
    assert miss < (0.65 if label == "swapped" else 0.35) * whole[:, 2].std()
    assert 0.5 < miss / result.expected_error["3"].rms < 2


def test_a_channel_is_trusted_again_once_it_is_mended():
    x = TRUTH.copy()
    x[:1500, 4] *= -1
    (found,) = fixed(x).distrusted
    assert (found.start, found.channel) == (0, "5")
    assert 1500 <= found.stop <= 3072


def test_a_fault_is_dated_rightly_where_nothing_is_lost():
    x = PALISADEN[:8000].copy()
    x[2700:, 2] *= -1
    (found,) = fixed(x).distrusted
    assert 2700 - 1024 < found.start <= 2700


def test_two_liars_get_no_healthy_channel_blamed():
    x = lying("reversed", dead=False)
    x[:, 0] *= -1  # the two that agree best with each other
    assert [(d.channel, d.label) for d in fixed(x).distrusted] == [
        ("1", "reversed"),
        ("3", "reversed"),
    ]


@pytest.mark.parametrize("change", ["louder", "stiffer", "hushed", "scattered", "spike"])
def test_a_change_in_the_structure_is_not_blamed_on_a_sensor(change):
    rng, x = np.random.default_rng(0), TRUTH.copy()
    if change == "spike":
        x[2000, 1] = 1.0
    x = {
        "louder": 50 * x,
        "stiffer": signal.resample_poly(x, 97, 100),
        "hushed": 1e-5 * rng.standard_normal(x.shape),
        "scattered": np.where(rng.random(x.shape) < 0.3, np.nan, x),
    }.get(change, x)
    assert not fixed(x).distrusted


def test_a_model_that_does_not_fit_is_refused_with_the_cause():
    x = np.roll(lying("gain") / [1, 1, 2, 1, 1, 1], 1, axis=1)
    with pytest.raises(ModelMismatchError, match=r"another order.+Taken as 2, 3, 4, 5, 6, 1, they"):
        fixed(x)
    with pytest.raises(ModelMismatchError, match="another structure"):
        fixed(structure(3000) * TRUTH.std() * 3)
    stream = Stream(linear())
    with pytest.raises(ModelMismatchError):
        stream.push(x)


def test_a_lenient_stream_passes_the_measured_samples_on_until_the_model_fits():
    x, stream = np.concatenate([TRUTH[:, ::-1], TRUTH]), Stream(linear(), strict=False)
    x[::50, 0] = np.nan
    blocks = [stream.push(x[:4000])]
    assert "another order" in stream.mismatch
    blocks += [stream.push(x[4000:]), stream.finish()]
    assert stream.mismatch is None
    data, filled = (np.concatenate([block[n] for block in blocks]) for n in (0, 1))
    assert np.array_equal(data[:3500], x[:3500], equal_nan=True)
    assert not filled[:3500].any()
    assert not np.isnan(data[5200:]).any()


def test_rows_that_stop_fitting_late_stay_lost():
    x = np.concatenate([PALISADEN[12000:16000], TRUTH[:2048, ::-1]])
    x[::50, 0] = np.nan
    result = fixed(x)
    (part,) = result.unfilled
    assert "another order" in part.reason
    assert np.isnan(result.data[part.start : part.stop]).sum() == np.isnan(result.data).sum() > 30


def test_a_stream_of_any_blocks_equals_repair():
    x, rng = lying("swapped", 1300), np.random.default_rng(0)
    x[rng.random(x.shape) < 0.05] = np.nan
    stream, blocks, pushed = Stream(linear()), [], 0
    for block in np.split(x, np.sort(rng.integers(len(x), size=30))):
        blocks.append(stream.push(block).data)
        pushed += len(block)
        assert pushed - sum(map(len, blocks)) <= stream.delay
    blocks.append(stream.finish().data)
    whole = fixed(x)
    np.testing.assert_allclose(np.concatenate(blocks), whole.data, rtol=1e-9)
    assert stream.distrusted == list(whole.distrusted) != []


@pytest.mark.slow
def test_a_wide_array_is_checked_in_groups():
    spectra = CrossSpectra.learn([structure(8192, channels=60)])
    assert [matrix.shape for matrix in spectra.matrices] == [(17, 30, 30)] * 2
    model = shmfast.fit_linear(Recording(structure(4096, channels=60), 20))
    x = structure(1024 * model.metadata.spectra.step, seed=1, channels=60)
    x[:, 40] *= -1
    assert [d.channel for d in fixed(x, model).distrusted] == ["41"]


@pytest.mark.parametrize(
    ("label", "size"),
    [("reversed", {"gain": -1}), ("gain", {"gain": 2}), ("clock", {"lag": 0.1}), ("detached", {})],
)
def test_diagnose_names_the_fault_with_its_size_and_beginning(label, size):
    verdicts = diagnose(Recording(lying(label, 1200, dead=False), 20), reference=linear())
    (found,) = [verdict for verdict in verdicts if verdict.faulty]
    assert (found.channel, found.label) == ("3", label)
    assert {name: found.as_json()[name] for name in size} == pytest.approx(size, rel=0.1)
    assert found.began == pytest.approx(60, abs=26)


def test_diagnose_follows_the_recordings_own_order_and_names():
    model = shmfast.fit_linear(Recording(PALISADEN[:8000], 20, list("abcdef")))
    recording = Recording(lying("swapped", dead=False), 20, list("abcdef")).select("dfeabc")
    found = [(v.channel, v.partner) for v in diagnose(recording, reference=model) if v.faulty]
    assert found == [("d", "c"), ("c", "d")]


def test_with_no_reference_a_fault_that_begins_inside_is_found():
    x = PALISADEN[:11000].copy()
    x[7000:, 3] *= 0.5
    (found,) = [verdict for verdict in diagnose(Recording(x, 20)) if verdict.faulty]
    assert (found.channel, found.label, round(found.gain, 1)) == ("4", "gain", 0.5)
    assert found.began == pytest.approx(350, abs=26)
