import functools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import shmfast
from shmfast.cli import main
from shmfast.models.model_file import read_model
from shmfast.networks.architecture import FFT_NORMS
from shmfast.networks.onnx.graph import onnx_graph
from shmfast.networks.onnx.portable import MatmulSpectralGating
from shmfast.networks.reference.tfgformer import SpectralGating

from conformance import CASES, TOLERANCES, HATCase, TFGFormerCase, relative_error
from helpers import DATA, ROOT, exactly


@functools.cache
def exported(name, precision):
    if name == "loud":  # the same network
        return exported("canton", precision)
    return onnx_graph(CASES[name].network(), precision)


def feeds(inputs):
    return dict(zip(("x", "mask"), inputs, strict=False))


def run(graph, *inputs):
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, feeds(inputs))[0]


def exports(float32, float16):
    """Tracing is slow, so the quick suite shares three graphs."""
    quick = {("ragged", "float32"), ("small", "float16"), ("hat_short", "float16")}
    pairs = [(name, "float32") for name in float32] + [(name, "float16") for name in float16]
    params = [pytest.param(*pair, marks=[pytest.mark.slow] * (pair not in quick)) for pair in pairs]
    return pytest.mark.parametrize(("name", "precision"), params)


# In float16: the loudest spectrum, the smallest window, and the norm that scales it.
@exports(
    [name for name in CASES if name not in ("small", "hardanger")],
    ["small", "loud", "ragged", "ortho", "hat_short", "hat_hour"],
)
def test_conformance(name, precision):
    case = CASES[name]
    assert case.error(run(exported(name, precision), *case.inputs())) < TOLERANCES[precision]


@pytest.mark.slow
@torch.no_grad()
def test_the_transforms_as_matmuls_at_every_length():
    torch.manual_seed(0)
    for n, width in enumerate(w for w in range(8, 4097, 2) if 30**12 % w == 0):
        gating = SpectralGating((1 + n % 3, width), FFT_NORMS[n // 3 % 3])
        f = torch.randn(1, 32, 3, width + n % 5)
        error = relative_error(MatmulSpectralGating(gating)(f), gating(f))
        assert error < TOLERANCES["float32"], width


@pytest.mark.slow
def test_options_that_no_case_has():
    options = {"dilations": (8, 8, 5), "layers": 1, "fft_norm": "forward"}
    case = TFGFormerCase("", 7, 180, 1, 0, fft_window=(3, 50), options=options)
    x, mask = case.inputs()
    y = run(onnx_graph(case.network()), x, mask)
    assert relative_error(y, exactly(case.model(), x, mask), mask) < TOLERANCES["float32"]


@pytest.mark.slow
def test_float16_holds_the_loud_case_when_it_is_really_float16():
    """ONNX Runtime computes many float16 ops in float32; this evaluator rounds after each one."""
    case = CASES["loud"]
    (y,) = ReferenceEvaluator(exported("loud", "float16")).run(None, feeds(case.inputs()))
    assert case.error(y) < TOLERANCES["float16"]


def test_float16_holds_the_largest_spike_that_hat_can_meet():
    x = HATCase("spike", 1, 500).inputs()[0]
    x[0, 7] = np.sqrt(1024 * 500)
    (y,) = ReferenceEvaluator(exported("hat_short", "float16")).run(None, {"x": x})
    assert relative_error(y, exactly(CASES["hat_short"].model(), x)) < TOLERANCES["float16"]


@exports(["ragged", "any_length", "tiled", "odd", "channel_gate"], ["small", "ragged"])
def test_tones_at_zero_and_nyquist_in_a_batch_with_nan_under_the_mask(name, precision):
    x, mask = (np.concatenate([np.roll(a, n, 2) for n in range(3)]) for a in CASES[name].inputs())
    x = np.where(mask, x + np.resize(np.float32([3, -1]), x.shape), np.nan)
    y = run(exported(name, precision), x, mask)
    assert y[mask].tobytes() == x[mask].tobytes()
    assert relative_error(y, exactly(CASES[name].model(), x, mask), mask) < TOLERANCES[precision]


@exports(["ragged", "hat_short"], ["small", "hat_short"])
def test_the_graph_is_standard_and_has_the_stated_precision(name, precision):
    model = exported(name, precision)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert not {node.op_type for node in model.graph.node} & {"DFT", "STFT", "Col2Im", "If", "Loop"}
    assert str(ROOT).encode() not in model.SerializeToString()
    largest = max(
        model.graph.initializer,
        key=lambda weight: np.prod(weight.dims) * (weight.dims[:1] != [1024]),
    )
    assert onnx.helper.tensor_dtype_to_np_dtype(largest.data_type) == precision


def test_the_file_carries_the_metadata_and_a_self_test_that_it_passes(tmp_path, capsys):
    source, path = DATA / "tfgformer_v1.safetensors", tmp_path / "model.onnx"
    assert (
        main(["export", str(source), "-o", str(path), "--format", "onnx", "--precision", "float16"])
        == 0
    )
    model = read_model(path)
    assert model.metadata == read_model(source).metadata
    model.self_test.check(
        model.network.architecture, lambda x: run(onnx.load(path), x, x == x), "float16"
    )
    assert main(["info", str(path)]) == 0
    assert "float16" in capsys.readouterr().out

    with pytest.raises(ValueError, match="only backend='tensorrt'"):
        shmfast.load(path)
    with pytest.raises(ValueError, match="is float16, not float32"):
        shmfast.load(path, backend="tensorrt", precision="float32")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(shmfast.ModelFileError, match="truncated"):
        shmfast.load(path, backend="tensorrt")


def test_an_export_of_format_version_3_opens():
    model, graph = read_model(DATA / "tfgformer_v3.onnx"), onnx.load(DATA / "tfgformer_v3.onnx")
    assert (model.network.architecture.without, model.zeros_are_lost) == (
        ("gate", "transformer"),
        True,
    )
    model.self_test.check(model.network.architecture, lambda x: run(graph, x, x == x), "float32")


def test_an_export_of_format_version_1_opens():
    model = read_model(DATA / "hat_v1.onnx")
    assert (model.network.precision, model.metadata.rate) == ("float16", 10)
    model.self_test.check(
        model.network.architecture, lambda x: run(onnx.load(DATA / "hat_v1.onnx"), x), "float16"
    )
