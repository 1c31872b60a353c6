import numpy as np
import pytest
import torch
from scipy import io

import shmfast
from shmfast import FAULTS, Recording
from shmfast.diagnosis.labels import classes_in, labelled_hours, read_labels
from shmfast.evaluation.hat_scores import score_injected, score_labelled


@pytest.mark.parametrize(
    "text",
    [
        "Title,\n,\na,b\n1,7\n0,3\n",
        "Title\n1,7\n0,3\n",
        "Title\na,b,\n1,7,\n,3,\n",
        "\ufeffa;b\r\nNormal; drift\r\n\r\n;minor\r\n",
        "# x\n1e0 7.0\nnan 3",
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    assert read_labels(tmp_path / "labels.csv").classes.tolist() == [[0, 6], [-1, 2]]


@pytest.mark.parametrize("shape", [(2, 38), (744, 38), (24, 1)])
def test_labels_as_a_matrix_keep_their_axes(tmp_path, shape):
    matrix = np.random.default_rng(0).integers(1, 8, shape, np.uint8)
    io.savemat(tmp_path / "labels.mat", {"label": matrix})
    np.save(tmp_path / "labels.npy", matrix)
    for name in ("labels.mat", "labels.npy"):
        assert np.array_equal(read_labels(tmp_path / name).classes + 1, matrix)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no labels"),
        ("1,8\n", "'8', in hour 1"),
        ("1,1\n1\n", "hour 2 has 1 labels"),
        ("1,1,1\n", "has 2 channels"),
        ("1,1\n", "inputs have more"),
        ("1,1\n" * 3, "inputs have 2"),
    ],
)
def test_labels_that_do_not_fit_say_why(tmp_path, text, cause):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        list(labelled_hours([Recording(np.zeros((6000, 2)), 10)] * 2, tmp_path / "labels.csv"))


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("a,b\nNormal,7\n", FAULTS),
        ("1,9\n0,2\n", tuple(f"class {n}" for n in range(1, 10))),
        ("Title\na,b\nHum,ok\ncable,\nok,hum\nok,Hum\n", ("ok", "cable", "Hum")),
        ("wet;Normal\nDrift;unknown\n", ("normal", "drift", "wet")),
    ],
)
def test_a_file_gives_its_own_classes(tmp_path, text, classes):
    (tmp_path / "labels.csv").write_text(text)
    assert classes_in(tmp_path / "labels.csv") == classes
    assert read_labels(tmp_path / "labels.csv", classes).classes.shape[1] == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1,hum\n", "names throughout"), ("normal,normal\n" * 5 + "nromal,drift\n", "misspelt")],
)
def test_a_slip_does_not_become_a_class(tmp_path, text, cause):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        classes_in(tmp_path / "labels.csv")


def always(label, classes):
    model = shmfast.HAT(classes=classes)
    with torch.no_grad():
        model.classifier.weight.zero_()
        model.classifier.bias[:] = 9 * torch.eye(len(classes))[classes.index(label)]
    return model


def noise(seed):
    return Recording(np.random.default_rng(seed).standard_normal((6000, 2)), 10)


def test_a_hat_with_its_own_classes_is_diagnosed_and_scored_by_their_names(tmp_path):
    model = always("hum", ["ok", "missing", "hum", "b", "c", "d", "e"])
    hat = shmfast.compile(model)
    recording = noise(0)
    recording.data[:, 1] = np.nan
    hum, missing = shmfast.diagnose(recording, hat, locate=True)
    assert (hum.label, hum.faulty, missing.label) == ("hum", True, "missing")
    assert min(hum.where) > 0.9
    (tmp_path / "labels.csv").write_text("OK,missing\n")
    scores = score_labelled([recording], tmp_path / "labels.csv", hat)
    assert np.argwhere(scores.confusion).tolist() == [[0, 2], [1, 1]]
    assert scores.as_json()["f1"]["missing"] == 1
    with pytest.raises(ValueError, match="--labels"):
        score_injected([recording], hat)


def test_hours_that_a_hat_was_trained_on_are_not_scored(tmp_path):
    hours, labels = [noise(0), noise(1)], tmp_path / "labels.csv"
    shmfast.save(always("minor", FAULTS), tmp_path / "hat.safetensors", trained_on=hours[0])
    labels.write_text("minor,minor\nminor,drift\n")
    scores = score_labelled(hours, labels, tmp_path / "hat.safetensors")
    assert (scores.cases.sum(), scores.accuracy) == (2, 0.5)
    assert "left out: 1 labelled hour" in str(scores)
    with pytest.raises(ValueError, match="trained on every labelled hour"):
        score_labelled([hours[0]] * 2, labels, tmp_path / "hat.safetensors")
