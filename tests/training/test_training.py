import json
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import io, signal

import shmfast
from shmfast import Recording
from shmfast.cli import main
from shmfast.diagnosis.simulation.structures import healthy
from shmfast.networks.reference.hat import HAT
from shmfast.training import loop, simulated
from shmfast.training.checkpoint import checkpoint_path
from shmfast.training.hat import untrained_hat
from shmfast.training.loop import Budget, Task, fit
from shmfast.training.settings import Settings
from shmfast.training.splits import split_by_time
from shmfast.training.tfgformer import train_tfgformer

from helpers import DATA, EXAMPLES


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.load(EXAMPLES / "palisaden_damaged.npy")[1024:3000, :4])
    return tmp_path


def train(options):
    return main(["train", "in.npy", "-o", "m", *options.split()])


def toy_task(errors=None, fails_at=None):
    """A small regression with dropout. `errors` stands in for its validation errors."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 1))
    steps, validated = [], []

    def losses(rng):
        steps.append(None)
        if len(steps) == fails_at:
            raise KeyboardInterrupt
        x = torch.from_numpy(rng.standard_normal((16, 8), np.float32))
        yield (model(x) - x[:, :1]).square().mean()

    def error():
        validated.append(model[0].weight.clone())
        return next(errors) if errors else float((model(torch.eye(8))[0] - 1).abs())

    return Task(model, losses, error, 0.05, 0.01), steps, validated


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(folder, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", (0, 0))
    whole, broken, (resumed, steps, _) = toy_task()[0], toy_task(fails_at=18)[0], toy_task()
    expected = fit(whole, Budget(40, None), 1)
    with pytest.raises(KeyboardInterrupt):
        fit(broken, Budget(40, None), 1, folder / "checkpoint")
    assert fit(resumed, Budget(40, None), 1, folder / "checkpoint") == expected
    assert len(steps) == 23
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_a_damaged_checkpoint_is_named(folder):
    (folder / "checkpoint").write_bytes(b"half")
    with pytest.raises(ValueError, match="checkpoint is damaged"):
        fit(toy_task()[0], Budget(1, None), 0, folder / "checkpoint")


def test_other_settings_or_data_have_another_checkpoint():
    def path(data=1.0, **options):
        return checkpoint_path("m", Settings(**options), [np.full(3, data)])

    assert path() == path(device="cpu")
    assert len({path(), path(2.0), path(steps=5), path(frequency_weight=1)}) == 4


@pytest.mark.parametrize("last", [0.4, float("nan")])
def test_the_best_weights_are_kept_when_training_gets_worse_or_diverges(last):
    task, _, validated = toy_task(iter([0.9, 0.2, 0.5, last]))
    assert fit(task, Budget(4, None), 0) == 0.2
    assert torch.equal(task.model[0].weight, validated[1])
    assert not task.model.training


def test_a_time_budget_ends_training_with_a_validation():
    task, steps, validated = toy_task()
    with mock.patch.object(loop, "time", monotonic=lambda: len(steps)):  # a second a step
        fit(task, Budget(10**6, 0.5), 0)
    assert len(steps) == 30
    assert len(validated) == loop.VALIDATIONS


@pytest.mark.parametrize("length", [128, 129, 150, 700, 5001])
def test_splits_follow_time_and_align_channels(length):
    data = np.arange(length)[:, None] * [1.0, -1.0]
    swapped = Recording(data[:, ::-1], channels=["b", "a"])
    split = split_by_time([Recording(data, channels=["a", "b"]), swapped], 64)
    for training, validation, used in zip(*split, strict=True):
        assert min(len(training.data), len(validation.data)) >= 64
        assert np.array_equal(np.concatenate([training.data, validation.data]), used.data)
        assert np.array_equal(used.data, data[: max(128, length - length // 10)])


def test_dropouts_are_not_learnt():
    data = np.random.default_rng(0).standard_normal((1000, 2))
    data[300:400, 1] = -9999
    (training,) = split_by_time([Recording(data)], 64).training
    assert np.array_equal(np.isnan(training.data), data[:800] == -9999)


def test_a_blackout_at_the_end_leaves_something_to_validate_on():
    data = np.where(np.arange(2000) < 1000, 1.0, np.nan)
    (validation,) = split_by_time([Recording(data)], 64).validation
    assert validation.data.tolist() == [[1]] * 100


def test_the_frequency_weight_changes_what_is_learnt():
    split = split_by_time([shmfast.read("in.npy")], 64)

    def learnt(weight):
        settings = Settings(steps=3, samples=64, batch=1, frequency_weight=weight)
        return train_tfgformer(split, settings)[0].stem.conv.weight

    assert torch.equal(learnt(0), learnt(0))
    assert not torch.equal(learnt(0), learnt(100))


def test_fine_tuning_starts_from_the_file_and_remembers_both_trainings(capsys):
    np.save("in.npy", np.load(EXAMPLES / "palisaden_truth.npy")[:3000])
    start = shmfast.load(EXAMPLES / "palisaden.safetensors")
    assert train(f"--from {EXAMPLES / 'palisaden.safetensors'} --steps 2 --batch 1") == 0
    assert float(capsys.readouterr().out.splitlines()[1].split()[-1]) < 0.6  # from scratch, 1
    tuned = shmfast.load("m")
    assert tuned.architecture == start.architecture
    assert tuned.metadata.trained_on[:-1] == (start.metadata.trained_on or ())


def test_fine_tuning_keeps_the_starting_weights_if_no_others_do_better():
    task, _, validated = toy_task(iter([0.2, 0.5, 0.4]))
    assert fit(task._replace(trained=True), Budget(2, None), 0) == 0.2
    assert torch.equal(task.model[0].weight, validated[0])


def test_training_ends_with_the_linear_methods_error_and_advice(folder, capsys):
    (folder / "m.0123abcd.checkpoint").touch()
    assert train("--samples 64 --steps 3") == 0
    _, network, linear, advice = capsys.readouterr().out.splitlines()
    assert float(linear.split()[-1]) < float(network.split()[-1])
    assert advice.startswith("Use the linear method")
    assert sorted(path.name for path in folder.iterdir()) == ["in.npy", "m"]


def test_the_linear_method_is_the_default_and_repairs(capsys):
    assert train("--rate 20") == 0
    assert shmfast.load("m").kind == "linear"
    assert 0 < float(capsys.readouterr().out.split()[2]) < 0.9
    assert shmfast.repair(shmfast.read("in.npy"), "m").filled.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--method hat", "--labels"),
        ("--method linear --labels in.npy", "--method hat"),
        (f"--from {EXAMPLES / 'palisaden.safetensors'} --blocks 2", "--blocks cannot change"),
        (f"--from {EXAMPLES / 'palisaden.safetensors'} --method linear", "--method tfgformer"),
        (f"--from {DATA / 'linear_v2.safetensors'}", "this needs a network"),
        ("--method linear --blocks 2", "--blocks does not apply"),
        ("--minutes nan", "minutes must be"),
        ("--frequency-weight -1", "0 or more"),
        ("--device tpu", "device must be"),
    ],
)
def test_a_wrong_option_is_one_line(capsys, options, cause):
    assert train(options) == 1
    error = capsys.readouterr().err
    assert cause in error
    assert error.count("\n") == 1


def test_an_untrained_hat_already_reads_each_samples_neighbours():
    model, x = untrained_hat(), torch.randn(1, 500)
    maps = model.eval().explain(x, whole_local_maps=True).local_attention[0, 0, 0]
    offsets = maps.argmax(-1)[:, 5:-5] - torch.arange(5, 495)
    assert offsets.unique(dim=1).flatten().tolist() == [-1, 1, -2, 3]


def test_a_simulated_segment_has_its_examples_class_or_is_sound_or_lost():
    batch = simulated.simulated_batch((0,), 400)
    assert batch.x.shape == (len(batch.classes), 500 * batch.segment_classes.shape[1])
    for label, segments in zip(batch.classes, batch.segment_classes, strict=True):
        assert label in segments
        assert set(segments) <= {label, 0, 1}


@pytest.mark.slow
def test_the_shipped_hats_command_makes_a_model():
    command = "-m shmfast.training.shipped_hat -o m --minutes 0.01"
    subprocess.run([sys.executable, *command.split()], check=True)
    assert shmfast.load("m")(np.zeros((1, 500), np.float32)).shape == (1, 7)


@pytest.mark.slow
def test_training_goes_on_after_a_kill(folder, capsys):
    options = "--samples 64 --minutes 0.07"
    command = f"-m shmfast train in.npy -o m --threads 1 {options}"
    with subprocess.Popen([sys.executable, *command.split()]) as process:
        while not list(folder.glob("m.*.checkpoint")) and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert not (folder / "m").exists()
    assert train(options) == 0
    assert "resuming at step" in capsys.readouterr().err
    assert shmfast.load("m").architecture.samples == 64


@pytest.mark.slow
def test_hat_trains_on_files_and_labels_in_ipc_shms_layout(folder, capsys):
    (folder / "2012-01-01").mkdir()
    channel = healthy(np.random.default_rng(0), 72000, 20).astype(np.float32)
    for hour in range(2):
        data = {"data": np.tile(channel[:, None], 38)}
        io.savemat(folder / "2012-01-01" / f"2012-01-01 {hour:02}-VIB.mat", data)
    io.savemat("labels.mat", {"label": np.eye(1, 38, 5).repeat(2, axis=0)})
    command = "train 2012-01-01 -o m --method hat --labels labels.mat --steps 1 --batch 1"
    assert main(command.split()) == 0
    assert "shipped HAT  0.000" in capsys.readouterr().out
    assert isinstance(shmfast.load("m").module(), HAT)


@pytest.mark.slow
def test_hat_learns_classes_of_ones_own_and_is_not_scored_on_those_hours(folder, capsys):
    """Both classes are healthy channels to the shipped HAT, and differ in their frequencies."""
    rng, bands = np.random.default_rng(0), {"deck": (0.3, 1), "cable": (3, 4.5)}
    (folder / "hours").mkdir()
    for hour in range(4):
        filters = [signal.butter(2, band, "bandpass", fs=10) for band in bands.values()]
        channels = [signal.lfilter(*f, rng.standard_normal(6000)) for f in filters]
        np.save(folder / "hours" / f"{hour}.npy", np.transpose(channels))
    (folder / "labels.csv").write_text("deck,cable\n" * 4)
    (folder / "first.csv").write_text("deck,cable\n" * 3)
    first = " ".join(f"hours/{hour}.npy" for hour in range(3))
    command = f"train {first} --rate 10 -o m --labels first.csv --steps 12 --batch 2"
    assert main(command.split()) == 0
    assert "this HAT     0.000" in capsys.readouterr().out
    command = "evaluate hours --rate 10 --model m --labels labels.csv --json"
    assert main(command.split()) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["confusion"], scores["hours_left_out"]) == ([[1, 0, 0], [0, 1, 0]], 3)
    verdicts = shmfast.diagnose(shmfast.read("hours/3.npy", rate=10), "m")
    assert min(verdict.probability for verdict in verdicts) > 0.8
