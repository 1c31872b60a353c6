import os
import re

import numpy as np
import pytest

import shmfast
from shmfast.cli import main

from conformance import relative_error
from helpers import DATA, EXAMPLES

MODEL = EXAMPLES / "palisaden.safetensors"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.load(EXAMPLES / "palisaden_damaged.npy")[1000:1600])
    (tmp_path / "model").symlink_to(MODEL)
    return tmp_path


def test_repair_gives_what_python_gives(capsys):
    assert main(["repair", "in.npy", "-o", "out.csv", "--model", "model"]) == 0
    expected = shmfast.repair(shmfast.read("in.npy"), MODEL)
    assert np.array_equal(shmfast.read("out.csv").data, expected.data)
    assert f"filled {expected.filled.sum():,} of 3,600" in capsys.readouterr().out


def test_repair_with_no_model_says_how_good_it_is_and_what_stays_lost(capsys):
    truth = np.load(EXAMPLES / "palisaden_truth.npy")[:4000, :4].astype(float)
    data = np.where(np.random.default_rng(0).random(truth.shape) < 0.1, -9999, truth)
    data[2000:2040], data[:, 3] = -9999, -9999
    shmfast.write(shmfast.Recording(data, 20, list("abcd"), "g", 0.0), "in.csv")
    assert (
        main(["repair", "in.csv", "-o", "out.parquet", "--missing", "-9999", "--max-gap", "1"]) == 0
    )
    out, fixed = capsys.readouterr().out, shmfast.read("out.parquet")

    expected = data == -9999
    np.testing.assert_array_equal(fixed.data[~expected], truth[~expected])
    expected[np.isnan(fixed.data)] = False
    np.testing.assert_array_equal(fixed.filled, expected)
    assert np.isnan(fixed.data).sum() == 4000 + 3 * 40
    assert relative_error(fixed.data[expected], truth[expected]) < 0.4
    assert re.findall(r"(?m)^  (\w) +0\.\d+ .*g RMS", out) == list("abc")
    assert "channel d stays lost" in out
    assert "rows 2,001 to 2,040 stay lost: every channel is lost for 2 s" in out


def test_the_mask_never_replaces_an_input(capsys):
    os.rename("in.npy", "out.filled-mask.npy")
    assert main(["repair", "out.filled-mask.npy", "-o", "out.npy"]) == 1
    assert "also an input" in capsys.readouterr().err


def test_only_the_chosen_faults_are_replaced(capsys):
    truth = np.load(EXAMPLES / "palisaden_truth.npy")[:12000].astype(float)
    data, size = truth.copy(), truth.std(axis=0)
    data[[3000, 8000], 0] += 60 * size[0]
    data[:, 1] = np.clip(50 * data[:, 1], -size[1], size[1])
    np.save("in.npy", data)

    def repaired(*options):
        assert main(["repair", "in.npy", "--rate", "20", "-o", "out.npz", *options]) == 0
        return shmfast.read("out.npz"), capsys.readouterr().out

    np.testing.assert_array_equal(repaired()[0].data, data)
    fixed, out = repaired("--replace-faulty", "outlier")
    assert "replaced as faulty: outlier in 1" in out
    assert fixed.filled[[3000, 8000], 0].all()
    assert np.abs(fixed.data[:, 0] - truth[:, 0]).max() < 2 * size[0]
    np.testing.assert_array_equal(fixed.data[~fixed.filled], data[~fixed.filled])
    assert not fixed.filled[:, 1:].any()

    fixed, out = repaired("--replace-faulty", "square")
    assert "only a model can rebuild a channel that is faulty throughout: 2" in out
    np.testing.assert_array_equal(fixed.data, data)
    fixed, _ = repaired("--replace-faulty", "square", "--model", "model")
    assert fixed.filled[:, 1].all()
    assert relative_error(fixed.data[:, 1], truth[:, 1]) < 0.8


def test_train_then_repair_a_damaged_file_with_offsets_and_tiny_swings():
    rng = np.random.default_rng(0)
    mode = np.convolve(rng.standard_normal(4000), np.sin(0.5 * np.arange(60)), "same") / 5
    gains, offsets = np.array([1e-6, -0.02, 300]), np.array([0, 9.81, -5000])
    lost = rng.random((4000, 3)) < 0.1
    data = np.where(lost, np.nan, mode[:, None] * gains + offsets)
    shmfast.write(shmfast.Recording(data, channels=["x", "y", "z"]), "in.csv")

    options = ["--rate", "50", "--samples", "64", "--steps", "200"]
    assert main(["train", "in.csv", "-o", "m", *options]) == 0
    assert main(["repair", "in.csv", "-o", "out.npy", "--model", "m"]) == 0
    engine = shmfast.load("m")
    assert (engine.channels, engine.rate, engine.scaling.rule) == (("x", "y", "z"), 50, "window")
    for channel, measured in zip(((np.load("out.npy") - offsets) / gains).T, ~lost.T, strict=True):
        assert relative_error(channel, mode, measured) < 0.3


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("repair absent.npy -o out.npy --model model", "absent.npy: No such file"),
        ("repair in.npy -o ./in.npy --model model", "also an input"),
        ("repair in.npy -o nowhere/out.npy --model model", "no such folder"),
        ("repair in.npy -o out.xlsx --model model", "writes only"),
        ("repair in.npy -o out.npy --model in.npy", "not a safetensors file"),
        ("repair in.npy -o out.npy --model model --rate 100", "model is for 20 Hz"),
        ("repair in.npy -o out.npy --model model --rate -1", "positive"),
        ("repair . -o in.npy", "also an input"),
        ("repair in.npy -o out.npy --max-gap -1", "0 or more"),
        ("repair in.npy -o out.npy --max-gap 2", "needs a rate"),
        ("repair in.npy -o out.npy --highpass 1", "give --rate"),
        ("repair in.npy -o out.npy --resample 0", "positive"),
        ("repair in.npy -o out.npy --channels 7", "no channel '7'"),
        ("repair in.npy -o out.npy --replace-faulty normal", "all, or any of missing"),
        ("repair in.npy -o out.npy --report in.npy", "must end in .html"),
        ("repair in.npy -o out.npy --report nowhere/r.html", "no such folder"),
        ("repair in.npy -o out.npy --format csv", "a folder out"),
        ("repair in.npy -o out.npy --backend triton", "--model"),
        ("repair . -o .", "holds the inputs"),
        ("repair . -o out --model in.npy", "not a safetensors file"),
        ("train in.npy -o m --samples 700", "no prime factor above 5"),
        ("train in.npy -o m --samples 512", "at least 1024"),
        ("train in.npy -o m --steps 0", "steps must be"),
        ("bench --threads 0", "threads must be"),
        ("info .", "Is a directory"),
    ],
)
def test_a_mistake_is_one_line_and_loses_nothing(capsys, folder, command, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(command.split()) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_wrong_option_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["repair", "in.npy"])
    assert capsys.readouterr().err.count("\n") == 1


def test_info(capsys):
    assert main(["info"]) == main(["info", str(DATA / "tfgformer_v1.safetensors")]) == 0
    out = capsys.readouterr().out
    assert "instruction sets" in out
    assert "a, b, c, d, e, f" in out


def test_bench_reports_the_users_model(capsys):
    assert main(["bench", "model", "--profile", "--batch", "2"]) == 0
    out = capsys.readouterr().out
    assert all(text in out for text in ("6 x 256", "latency", "times real time", "| dense block |"))
