import json

import numpy as np
import pytest
import torch

import shmfast
from shmfast import Recording, cli
from shmfast.evaluation import evaluate, validation_error
from shmfast.evaluation.metrics import Scorer
from shmfast.models.linear import fit_linear
from shmfast.models.provenance import rows_seen, seen

from helpers import DATA
from signals import PALISADEN

RECORDING = Recording(PALISADEN[:6000], 20, list("abcdef"), "g")
NOON = np.datetime64("2024-06-01T12:00:00")


@pytest.fixture(scope="module")
def linear():
    return fit_linear(RECORDING.rows(slice(5000)))


def test_the_metrics_follow_their_definitions():
    truth = 2 * np.tile([[1.0], [-1.0]], (50, 1)) + 7
    hidden = np.arange(100)[:, None] < 20
    values = Scorer([truth], Recording(truth)).measure([truth + hidden * 0.5], [hidden])
    lost = [values[f"lost {name}"] for name in ("mae", "rmse", "re", "r2", "snr")]
    assert lost == pytest.approx([0.5, 0.5, 0.25, 1 - 0.25**2, 20 * np.log10(4)])
    assert values["whole mae"] == pytest.approx(0.1)
    assert values["whole re"] == pytest.approx(0.25 * 0.2**0.5)


def test_a_moved_peak_is_measured():
    def tone(hertz):
        noise = np.random.default_rng(0).normal(0, 0.01, (8192, 1))
        return np.sin(2 * np.pi * hertz * np.arange(8192)[:, None] / 20) + noise

    scorer = Scorer([tone(2.0)], Recording(tone(2.0), 20))
    assert scorer.peaks == pytest.approx([2.0], rel=1e-3)
    moved = scorer.measure([tone(2.04)], [np.ones((8192, 1), bool)])
    assert moved["peak shift"] == pytest.approx(2, abs=0.1)


def test_a_network_stands_beside_the_linear_method_and_interpolation(palisaden, tmp_path):
    shmfast.save(palisaden, tmp_path / "model", trained_on=RECORDING.rows(slice(5000)))
    result = evaluate(RECORDING, tmp_path / "model", seeds=2)
    assert result.samples == 1000
    assert list(result.scores) == ["2 of 6 sensors dead", "30% lost at random", "gaps of 5 s"]
    for methods in result.scores.values():
        assert list(methods) == ["model", "linear", "interpolation"]
        for name, scores in methods.items():
            assert (scores.lost["re"].mean < 0.7) == (name != "interpolation")
            assert scores.whole["re"].mean < scores.lost["re"].mean
    assert 0 < result.scores["30% lost at random"]["linear"].lost["re"].deviation < 0.05


def test_dead_sensors_by_name_and_noise(linear):
    def error(recording, **options):
        result = evaluate(recording, linear, dead=["b"], seeds=1, **options)
        return result.scores["sensor b dead"]["model"].lost["re"].mean

    assert error(RECORDING) == error(RECORDING.select("fedcba"))
    assert error(RECORDING, noise=0.5) > error(RECORDING) + 0.1


def test_training_rows_are_found_when_cut_joined_reordered_or_retyped():
    trained = [seen(Recording(PALISADEN[1000:5000].astype(np.float32)))]
    for rows in (slice(0, 9000), slice(2345, 7000), slice(0, 1500), slice(5000, 9000)):
        found = rows_seen(Recording(PALISADEN[rows, ::-1]), trained)
        places = np.arange(rows.start, rows.stop)
        assert np.array_equal(found, (places >= 1000) & (places < 5000))


def test_training_rows_are_found_by_the_clock_when_their_values_changed():
    trained = [seen(Recording(PALISADEN[:4000], 20, start=NOON))]
    later = Recording(PALISADEN[1200:6000].round(5), 20, start=NOON + np.timedelta64(60, "s"))
    assert np.array_equal(rows_seen(later, trained), np.arange(4800) < 2800)


def test_filled_samples_are_not_taken_for_the_truth(linear):
    data, filled = RECORDING.data.copy(), np.zeros(RECORDING.data.shape, bool)
    filled[5500:5700, 0], data[5500:5700, 0] = True, 1e3
    result = evaluate(Recording(data, filled=filled), linear, scattered=0.3, seeds=1)
    assert result.scores["30% lost at random"]["model"].lost["rmse"].mean < 1e-3


def test_the_validation_error_compares_models(palisaden, linear):
    rows = RECORDING.rows(slice(5000, 6000))
    ignorant = fit_linear(Recording(np.random.default_rng(0).normal(0, 1e-3, (2000, 6))))
    assert max(validation_error(model, rows) for model in (palisaden, linear)) < 0.55
    assert validation_error(ignorant, rows) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("recording", "options", "message"),
    [
        (RECORDING.rows(slice(5000)), {}, "trained on all of this"),
        (RECORDING, {"dead": 6}, "from 1 to 5"),
        (RECORDING, {"dead": ["z"]}, "no channel 'z'"),
        (RECORDING, {"scattered": 30}, "between 0 and 1"),
        (RECORDING, {"gaps": 600}, "from one sample to 25 s"),
        (RECORDING, {"noise": -1}, "0 or more"),
        (Recording(PALISADEN[9000:9100]), {}, "needs 214 samples"),
        (Recording(np.ones((900, 6))), {}, "no varying samples"),
    ],
)
def test_what_cannot_be_evaluated(linear, recording, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(recording, linear, **options)


def test_the_command(tmp_path, capsys):
    np.save(tmp_path / "one.npy", PALISADEN[:3000, 0])
    command = ["evaluate", str(tmp_path / "one.npy"), "--rate", "20", "--seeds", "2"]
    assert cli.main([*command, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)["scores"]
    assert list(scores) == ["30% lost at random", "gaps of 5 s"]
    error = scores["30% lost at random"]["linear"]["lost"]["re"]
    assert cli.main(command) == 0
    assert f"{error['mean']:.3f} ± {error['deviation']:.3f}" in capsys.readouterr().out


def test_the_command_scores_a_hat(tmp_path, capsys):
    np.save(tmp_path / "rows.npy", np.column_stack([PALISADEN[:12000, 0], np.zeros(12000)]))
    (tmp_path / "labels.csv").write_text("normal,missing\n")
    command = ["evaluate", str(tmp_path / "rows.npy"), "--rate", "20"]
    command += ["--labels", str(tmp_path / "labels.csv"), "--json", "--model"]
    assert cli.main([*command, str(DATA / "hat_v1.safetensors")]) == 0
    assert np.sum(json.loads(capsys.readouterr().out)["confusion"], axis=1)[:2].tolist() == [1, 1]
    assert cli.main([*command, str(DATA / "linear_v2.safetensors")]) == 1
    assert "score a HAT" in capsys.readouterr().err


def test_several_models_meet_the_same_losses(linear):
    class Zeros(torch.nn.Module):
        def forward(self, x):  # x alone, as the authors' module takes it
            assert not self.training
            return x

    def held(x, mask):
        assert x.shape[1:] == mask.shape[1:] == (1, 6, 128)
        assert not x[~mask].any()
        return x.gather(-1, (mask * torch.arange(128)).cummax(-1).values)

    module, reordered = Zeros(), fit_linear(RECORDING.rows(slice(5000)).select("fedcba"))
    models = {"linear": linear, "reordered": reordered, "zeros": module, "held": held}
    result = evaluate(RECORDING, models, scattered=0.1, seeds=1, window=128)
    errors = {name: s.lost["re"].mean for name, s in result.scores["10% lost at random"].items()}
    assert list(errors) == [*models, "linear (built in)", "interpolation"]
    assert errors["linear"] == pytest.approx(errors["linear (built in)"])
    assert errors["linear"] == pytest.approx(errors["reordered"], rel=0.02)
    assert errors["zeros"] == pytest.approx(1, abs=0.01)
    assert errors["held"] > errors["interpolation"]
    assert (result.samples, module.training) == (1000, True)
    assert "'zeros', 'held' is unknown" in result.note


def test_a_module_and_its_engine_score_alike(model, engine):
    data = Recording(PALISADEN[:1000] / PALISADEN.std())
    result = evaluate(data, {"module": model, "engine": engine}, dead=1, seeds=1)
    module, compiled, *_ = result.scores["1 of 6 sensors dead"].values()
    assert module.lost["re"].mean == pytest.approx(compiled.lost["re"].mean, rel=1e-4)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x, mask: x[0], "must return the shape"), (lambda x, mask: x / mask, "not finite")],
)
def test_a_function_that_gives_no_fill_is_named(function, message):
    with pytest.raises(ValueError, match=f"'mine' .*{message}"):
        evaluate(RECORDING.rows(slice(1000)), {"mine": function}, seeds=1, window=64)


def test_a_dropout_is_not_taken_for_the_truth(linear):
    data, errors = RECORDING.data.copy(), []
    for value in (-9999, np.nan):
        data[5500:5700, 0] = value
        errors.append(evaluate(Recording(data), linear, scattered=0.3, seeds=1).as_json())
    assert errors[0] == errors[1]
