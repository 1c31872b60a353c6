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
        ("repair in.npy -o out.npy", "--model"),
        ("train in.npy -o m --samples 100", "power of two"),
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
