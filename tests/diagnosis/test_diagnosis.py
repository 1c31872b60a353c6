import json
from functools import cache

import numpy as np
import pytest
import torch

import shmfast
from shmfast import FAULTS, Recording
from shmfast.cli import main
from shmfast.diagnosis import Verdict, diagnose, mark_faulty, reason_to_refuse
from shmfast.diagnosis.hours import prepared, stretches
from shmfast.diagnosis.simulation.faults import inject
from shmfast.diagnosis.simulation.structures import healthy
from shmfast.evaluation.hat_scores import HatScores, score_injected, score_labelled

from conformance import CASES
from helpers import EXAMPLES, run_python
from structures import vibration


@cache
def one_of_each(rate):
    """A channel for each of FAULTS."""
    x = np.stack([vibration(rate, seed=n) for n in range(7)])
    time = np.linspace(0, 1, x.shape[1])
    x[1, 100 * rate :] = np.nan
    x[2] = 0.01 * np.random.default_rng(0).standard_normal(len(time))
    x[3, [120 * rate, 420 * rate]] += (30, -40)
    x[4] = np.clip(20 * x[4], -2, 2)
    x[5] += 40 * time
    x[6] += 6 * np.sin(17 * time) + 4 * np.cos(29 * time)
    return Recording(9.81 + 1e-3 * x.T, rate, FAULTS)


def labels(x, rate):
    return [verdict.label for verdict in diagnose(Recording(x, rate))]


@pytest.mark.parametrize("rate", [10, 20, 100, pytest.param(256, marks=pytest.mark.slow)])
def test_each_fault_is_named_at_any_rate(rate):
    recording = one_of_each(rate)
    before = recording.data.copy()
    verdicts = diagnose(recording)
    assert [(v.channel, v.label) for v in verdicts] == list(zip(FAULTS, FAULTS, strict=True))
    assert all(v.start == 0 and 0.5 < v.probability <= 1 for v in verdicts)
    assert np.array_equal(recording.data, before, equal_nan=True)


@pytest.mark.parametrize("name", ["palisaden_truth.npy", "palisaden_damaged.npy"])
def test_a_real_healthy_building_is_normal_even_with_losses(name):
    assert labels(np.load(EXAMPLES / name), 20) == ["normal"] * 6


def test_an_earthquake_and_a_knock_are_not_faults():
    quake, knock = vibration(100), vibration(100, seed=1)
    time = np.arange(3000) / 100
    quake[20000:23000] *= 1 + 100 * time * np.exp(-time / 3)
    knock[30000:33000] += 40 * np.sin(2 * np.pi * 14 * time) * np.exp(-4 * time)
    assert labels(np.stack([quake, knock], axis=1), 100) == ["normal", "normal"]


@pytest.mark.parametrize("seed", range(20))
def test_a_spike_is_found_to_the_sample_at_a_high_rate(seed):
    rng = np.random.default_rng(seed)
    x, width = vibration(100, modes=(2, 13), seed=seed)[:50000], rng.integers(1, 5)
    first = rng.choice((0, len(x) - width, rng.integers(len(x) - width)))
    x[rng.integers(len(x), size=50)] = np.nan
    x[first : first + width] = rng.choice((-1, 1)) * rng.uniform(18, 1000)
    (verdict,) = diagnose(Recording(x, 100))
    assert (verdict.reason, verdict.spans) == ("1 spike", ((first, first + width),))


@pytest.mark.parametrize("said", FAULTS[1:])
def test_hats_verdict_needs_support_from_the_samples(said):
    expected = "minor" if said == "minor" else "normal"
    model = shmfast.HAT()
    with torch.no_grad():
        model.classifier.weight.zero_()
        model.classifier.bias[:] = torch.eye(7)[0] + 9 * torch.eye(7)[FAULTS.index(said)]
    assert diagnose(Recording(vibration(), 20), shmfast.compile(model))[0].label == expected


def test_modes_above_5_hz_give_no_verdict_but_still_show_spikes_and_clipping():
    stiff = vibration(200, modes=(17, 31))
    stiff += np.linspace(0, 0.5, len(stiff))  # all that HAT sees, yet small beside the vibration
    spiked = stiff.copy()
    spiked[5000] = 30
    channels = np.stack([stiff, spiked, np.clip(stiff, -1, 1), 0 * stiff], axis=1)
    unknown, *others = diagnose(Recording(channels, 200))
    assert (unknown.label, unknown.probability, unknown.faulty) == ("unknown", None, False)
    assert "above 5 Hz" in unknown.reason
    assert [verdict.label for verdict in others] == ["outlier", "square", "missing"]


def test_odd_channels_get_a_verdict_without_warnings():
    x = np.zeros((6000, 6))
    x[:, 0] = np.nan
    x[::100, 1] = 1
    x[:, 2] = np.arange(6000) % 2
    x[:, 3] = np.arange(6000)
    x[:, 4], x[:, 5] = 1e-200 * vibration(10), 1e25 * vibration(10)
    found = labels(x, 10)
    assert found[0] == "missing"
    assert found[1] in ("minor", "outlier")
    assert found[2:] == ["square", "trend", "normal", "normal"]


def test_locate_shows_where_a_fault_lies():
    where = {v.label: v.where for v in diagnose(one_of_each(20), locate=True)}
    assert where["normal"] is None
    assert np.flatnonzero(np.array(where["outlier"]) > 0.5).tolist() == [2, 8]
    assert np.flatnonzero(np.array(where["missing"]) > 0.5).tolist() == list(range(2, 12))
    assert min(where["minor"]) > 0.5


def test_hours_have_their_own_verdicts_and_times():
    x = vibration(10, 3600 + 900)
    x[36000:] = 0.25
    start = np.datetime64("2024-03-01T10:00:00")
    verdicts = diagnose(Recording(x, 10, start=start))
    assert [(v.start, v.label, v.rows) for v in verdicts] == [
        (start, "normal", slice(0, 36000)),
        (start + 3600, "missing", slice(36000, 45000)),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_stretches_cover_every_row_and_are_long_enough_for_hat(seed):
    rng = np.random.default_rng(seed)
    rate = rng.choice((9.99, 10, 12.5, 30.003))
    seconds = rng.choice((599, 600, 3600, 4190, 4199, rng.uniform(600, 12000)))
    recording = Recording(np.zeros(round(seconds * rate)), rate)
    rows = stretches(recording)
    assert [r.start for r in rows] + [len(recording.data)] == [0] + [r.stop for r in rows]
    assert all(6000 <= len(prepared(recording.data[r, 0], rate)) <= 42000 for r in rows)


@pytest.mark.parametrize(
    ("shape", "rate", "cause"),
    [
        ((12000, 1), None, "sample rate"),
        ((3, 12000), 20, r"\(samples, channels\)"),
    ],
)
def test_what_cannot_be_diagnosed_says_why(shape, rate, cause):
    recording = Recording(np.zeros(shape), rate)
    assert reason_to_refuse(recording)
    with pytest.raises(ValueError, match=cause):
        diagnose(recording)


def test_a_repair_model_is_refused():
    with pytest.raises(ValueError, match="needs a HAT"):
        diagnose(one_of_each(10), EXAMPLES / "palisaden.safetensors")


def test_the_command_needs_no_pytorch_and_prints_json(tmp_path, capsys):
    shmfast.write(one_of_each(10), tmp_path / "in.npz")
    code = "import sys; sys.modules['torch'] = None; from shmfast.cli import main; main()"
    rows = json.loads(run_python(code, "diagnose", tmp_path / "in.npz", "--json"))
    assert [(row["channel"], row["label"]) for row in rows] == [(f, f) for f in FAULTS]
    assert main(["diagnose", str(tmp_path / "in.npz"), "--channels", "outlier"]) == 0
    assert " ".join(capsys.readouterr().out.split()[5:]) == "0 s outlier outlier 1.00 2 spikes"


def verdicts_of(*hours):
    return [
        Verdict(str(c + 1), 0, label, 1, "", slice(10 * h, 10 * h + 10))
        for h, hour in enumerate(hours)
        for c, label in enumerate(hour.split())
    ]


def test_only_chosen_faults_are_marked_and_only_beside_enough_healthy_channels():
    recording = Recording(np.ones((20, 4)))
    verdicts = verdicts_of("normal square drift unknown", "normal square square minor")
    marked = mark_faulty(recording, verdicts, ["square"])
    assert (marked.removed, marked.spared) == ([verdicts[1]], verdicts[5:7])
    assert np.argwhere(np.isnan(marked.recording.data)).tolist() == [[r, 1] for r in range(10)]
    assert not np.isnan(recording.data).any()
    with pytest.raises(ValueError, match="'normal' is not a fault"):
        mark_faulty(recording, verdicts, ["normal"])


def test_of_an_outlier_only_the_spikes_are_marked():
    recording = one_of_each(20).select(["outlier"])
    marked = mark_faulty(recording, diagnose(recording), ["outlier"])
    assert np.flatnonzero(np.isnan(marked.recording.data)).tolist() == [2400, 8400]


def test_scores_match_a_worked_example():
    pairs = [("normal", "normal")] * 3 + [("normal", "drift"), ("drift", "drift")]
    scores = HatScores.of([*pairs, ("drift", "unknown")])
    assert scores.accuracy == pytest.approx(4 / 6)
    assert scores.precision[[0, 6]].tolist() == [1, 0.5]
    assert scores.recall[[0, 6]].tolist() == [0.75, 0.5]
    assert scores.macro_f1 == pytest.approx((6 / 7 + 1 / 2) / 2)
    assert json.loads(json.dumps(scores.as_json()))["confusion"][6] == [0] * 6 + [1, 1]
    assert "accuracy 0.667 on 6 cases" in str(scores)


def test_labels_are_matched_by_name(tmp_path):
    (tmp_path / "labels.csv").write_text("G,C,E\ndrift,,1\n")
    recording = Recording(one_of_each(10).data, 10, list("abcdefg"))
    confusion = score_labelled([recording], tmp_path / "labels.csv").confusion
    assert np.argwhere(confusion).tolist() == [[0, 4], [6, 6]]


@pytest.mark.parametrize("seed", range(10))
def test_simulation_is_seeded_and_injection_keeps_lost_samples_lost(seed):
    rate = (10, 25.6, 100)[seed % 3]
    x, again = (healthy(np.random.default_rng(seed), int(600 * rate), rate) for _ in range(2))
    assert np.array_equal(x, again)
    # Too short for HAT, so only the checks speak.
    assert labels(x[: int(590 * rate)], rate) == ["unknown"]
    x[100:200] = np.nan
    for fault in FAULTS[1:]:
        faulty = inject(fault, x, rate, np.random.default_rng(seed))
        assert np.isnan(faulty[100:200]).all()
        assert not np.array_equal(faulty, x, equal_nan=True)
        assert fault == "missing" or np.isfinite(faulty[200:]).all()


@pytest.mark.slow
def test_faults_injected_into_a_real_building_are_named():
    scores = score_injected([shmfast.read(EXAMPLES / "palisaden_truth.npy", 20)], seeds=2)
    assert scores.cases.tolist() == [12] * 7
    assert scores.macro_f1 >= 0.9


def test_explain_gives_the_maps_and_embeddings_behind_the_logits():
    model = CASES["hat_short"].model()
    x = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0))
    brief, whole = model.explain(x), model.explain(x, whole_local_maps=True)
    torch.testing.assert_close(brief.logits, model(x))
    torch.testing.assert_close(brief.segment_embeddings, model.segment_vectors(x))
    torch.testing.assert_close(brief.local_attention, whole.local_attention.mean(-2, keepdim=True))
    assert whole.local_attention.shape == (2, 2, 2, 4, 500, 500)

    layer = model.global_encoder[0]
    qkv = layer.qkv(brief.segment_embeddings + model.positions[:2])
    values = qkv[..., 128:].unflatten(-1, (4, 16)).transpose(1, 2)
    heads = (brief.global_attention[:, 0] @ values).transpose(1, 2).flatten(2)
    torch.testing.assert_close(heads, layer.attention(qkv))
