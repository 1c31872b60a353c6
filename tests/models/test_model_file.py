import lzma
import pickle
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch

import shmfast
from shmfast import cli
from shmfast.models.linear import LinearModel, fit_linear
from shmfast.models.model_file import read_model, write_model
from shmfast.networks.architecture import TFGFormerArchitecture

from conformance import CASES, TOLERANCES
from helpers import DATA, EXAMPLES
from published_stand_in import StandIn


@pytest.fixture
def path(model, tmp_path):
    shmfast.save(model, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("name", ["tiled", "channel_gate", "odd", "hat_short"])
def test_a_loaded_engine_equals_a_compiled_one(name, path):
    model, inputs = CASES[name].model(), CASES[name].inputs()
    shmfast.save(model, path)
    assert np.array_equal(shmfast.load(path)(*inputs), shmfast.compile(model)(*inputs))


def test_the_file_holds_the_trainable_weights(model, path):
    restored = shmfast.load(path).module()
    assert all(torch.equal(v, model.state_dict()[k]) for k, v in restored.state_dict().items())


def test_the_training_rows_give_the_spectra_that_check_channels(engine, path):
    rows = shmfast.Recording(np.load(EXAMPLES / "palisaden_truth.npy"), 20)
    shmfast.save(engine, path, trained_on=rows)
    shmfast.save(shmfast.load(path), path, rate=20)
    assert len(shmfast.load(path).metadata.spectra.scales) == 6


def test_a_module_keeps_the_metadata(path):
    first = shmfast.load(DATA / "tfgformer_v1.safetensors")
    shmfast.save(pickle.loads(pickle.dumps(first.module())), path, rate=20)
    assert shmfast.load(path).metadata == replace(first.metadata, rate=20)
    assert shmfast.compile(first.module()).metadata == first.metadata


@pytest.mark.parametrize(
    ("make", "version"),
    [
        (lambda: CASES["tiled"].model(), "1"),
        (lambda: CASES["ragged"].model(), "3"),
        (lambda: CASES["dilations"].model(), "3"),
        (lambda: StandIn(CASES["small"]), "3"),  # an older release would leave its zeros unfilled
        (lambda: shmfast.HAT(["tight", "loose"]), "3"),
    ],
)
def test_a_file_carries_the_oldest_version_that_holds_it(make, version, tmp_path):
    engine = shmfast.compile(make())
    shmfast.save(engine, tmp_path / "model")
    with safetensors.safe_open(tmp_path / "model", "numpy") as file:
        assert file.metadata()["version"] == version
    assert read_model(tmp_path / "model").network.architecture == engine.architecture


def unpacked(name, folder):
    (folder / name).write_bytes(lzma.decompress((DATA / f"{name}.xz").read_bytes()))
    return folder / name


def test_files_of_format_version_3_open(tmp_path, capsys):
    """Loading runs each file's self-test, whose answer came from the module that was saved."""
    path = unpacked("tfgformer_v3.safetensors", tmp_path)
    engine = shmfast.load(path)
    options = (8, 8), (4, 1, 2), 1, ("gate",), "ortho"
    assert engine.architecture == TFGFormerArchitecture(10, 100, 1, "time", *options)
    assert (engine.rate, engine.scaling.rule) == (10, "none")
    assert engine(np.zeros((1, 1, 10, 100))).all()
    assert cli.main(["info", str(path)]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "dilations 4, 1, 2 layers 1 without gate fft_norm ortho" in printed
    assert "lost samples zeros" in printed

    hat = shmfast.load(unpacked("hat_v3.safetensors", tmp_path))
    assert hat.architecture.classes == ("sound", "loose", "détaché")
    assert hat(np.ones((1, 500))).shape == (1, 3)


def test_an_engine_can_be_saved_with_more_metadata(model, path):
    shmfast.save(model, path, channels=list("abcdef"), rate=np.float32(20))
    shmfast.save(shmfast.load(path), path, units="g", scaling="none")
    engine = shmfast.load(path)
    assert (engine.channels, engine.units, engine.rate) == (tuple("abcdef"), ("g",) * 6, 20)
    assert engine.scaling == shmfast.Scaling("none")


def test_the_step_from_the_authors_pickle(tmp_path, path, window):
    torch.save(StandIn(CASES["small"]), tmp_path / "best.pth")
    module = torch.load(tmp_path / "best.pth", map_location="cpu", weights_only=False)
    shmfast.save(module, path, rate=10.0, scaling="none")
    assert CASES["small"].error(shmfast.load(path)(*window)) < TOLERANCES["float32"]


@pytest.mark.parametrize(("file", "case"), [("tfgformer_v1", "small"), ("hat_v1", "hat_short")])
def test_files_of_every_format_version_open(file, case):
    engine = shmfast.load(DATA / f"{file}.safetensors")
    assert CASES[case].error(engine(*CASES[case].inputs())) < TOLERANCES["float32"]
    assert engine.rate == 10
    if case == "small":
        assert (engine.channels, engine.units) == (tuple("abcdef"), ("g",) * 6)
        assert engine.scaling == shmfast.Scaling("window", range(6), [2] * 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": ["a"]}, "each of 6 channels"),
        ({"channels": list("aabcde")}, "more than one channel is named 'a'"),
        ({"rate": -1}, "positive"),
        ({"scaling": "minmax"}, "'none', 'standard' or 'window'"),
        ({"scaling": "standard"}, "offsets, scales"),
        ({"scaling": shmfast.Scaling("standard", [0], [1])}, "each of 6 channels"),
    ],
)
def test_a_refused_save_keeps_the_old_file(model, path, options, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        shmfast.save(model, path, **options)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("kept", [0, 5, 100, 20_000, -1])
def test_a_truncated_file(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(shmfast.ModelFileError, match="truncated"):
        shmfast.load(path)


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda b: b[:-9999] + bytes([b[-9999] ^ 1]) + b[-9998:], "checksum"),
        (lambda b: b.replace(b'sensors\\": 6', b'sensors\\": 8'), "checksum"),
        (lambda b: b.replace(b'"version":"1"', b'"version":"9"'), "version 9.*upgrade"),
    ],
)
def test_an_altered_file(path, alter, message):
    path.write_bytes(alter(path.read_bytes()))
    with pytest.raises(shmfast.ModelFileError, match=message):
        shmfast.load(path)


def test_foreign_files(model, path):
    safetensors.numpy.save_file({"weight": np.zeros(3)}, path)
    with pytest.raises(shmfast.ModelFileError, match=r"not one that shmfast\.save wrote"):
        shmfast.load(path)
    torch.save(model.state_dict(), path)
    with pytest.raises(shmfast.ModelFileError, match="PyTorch checkpoint"):
        shmfast.load(path)


def test_a_linear_model_is_saved_whole(path):
    rows = shmfast.Recording(np.load(EXAMPLES / "palisaden_damaged.npy")[:3000], 20, list("abcdef"))
    fitted = fit_linear(rows)
    shmfast.save(fitted, path, units="g")
    loaded = pickle.loads(pickle.dumps(shmfast.load(path)))
    assert (loaded.channels, loaded.units, loaded.rate) == (tuple("abcdef"), ("g",) * 6, 20)
    assert loaded.trained_on == fitted.trained_on
    assert np.array_equal(shmfast.repair(rows, loaded).data, shmfast.repair(rows, fitted).data)


def test_a_linear_file_of_format_version_2_opens(capsys):
    # It learned two tones and their sum.
    tones = np.sin(np.arange(600)[:, None] * [0.5, 1.3])
    truth = np.column_stack([tones, tones.sum(axis=1)]) + np.array([0, 0, 9.81])
    recording = shmfast.Recording(truth * [np.nan, 1, 1], 10, list("xyz"), "g")
    fixed = shmfast.repair(recording, DATA / "linear_v2.safetensors")
    assert np.abs(fixed.data - truth).max() < 0.1
    assert cli.main(["info", str(DATA / "linear_v2.safetensors")]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "kind linear sensors 3" in printed
    assert "trained on 2,000 samples self-test passed" in printed


def test_info_gives_the_longest_gap_of_all_a_linear_models_levels(capsys):
    path = DATA / "linear_slow_v3.safetensors"
    assert cli.main(["info", str(path)]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert f"longest_gap {shmfast.load(path).longest_blackout} " in printed
    assert "coarser" not in printed


def test_what_a_linear_model_cannot_do(path):
    linear = DATA / "linear_v2.safetensors"
    with pytest.raises(shmfast.ModelFileError, match="is a linear model"):
        read_model(linear)
    with pytest.raises(ValueError, match="runs on the CPU"):
        shmfast.load(linear, backend="triton")
    with pytest.raises(ValueError, match="takes no scaling"):
        shmfast.save(shmfast.load(linear), path, scaling="none")


def test_load_runs_a_linear_models_self_test(path):
    linear = shmfast.load(DATA / "linear_v2.safetensors")
    answer = linear.self_test
    with mock.patch.object(LinearModel, "self_test", answer):
        shmfast.save(replace(linear, whitening=np.eye(len(linear.whitening))), path)
    with pytest.raises(shmfast.SelfCheckError):
        shmfast.load(path)


def test_load_and_export_run_the_self_test_in_float32(path, tmp_path, capsys):
    stored = read_model(path)
    stored.network.weights["head.conv.bias"] += 0.002  # less than 16 bits would show
    write_model(stored, path)
    for options in (), ("cpu", "bfloat16"), ("triton", "float16"):
        with pytest.raises(shmfast.SelfCheckError, match="the float32 engine"):
            shmfast.load(path, *options)
    for name in "onnx", "tensorrt", "native":
        assert cli.main(["export", str(path), "-o", str(tmp_path / name), "--format", name]) == 1
        assert "the float32 engine" in capsys.readouterr().err
