"""Real engines are built with TensorRT-RTX, which needs no GPU. Running one does."""

import lzma
import sys
import threading
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

import shmfast
from shmfast.cli import main
from shmfast.engines.backends.tensorrt import build as tensorrt_build
from shmfast.engines.backends.tensorrt.build import cache_path, limits_for, plan_for
from shmfast.engines.backends.tensorrt.transports import release_with
from shmfast.jobs.bench import random_network
from shmfast.models.model import Limits, Platform
from shmfast.models.model_file import read_model
from shmfast.networks.architecture import HATArchitecture, TFGFormerArchitecture
from shmfast.networks.reference import reference

from conformance import CASES
from helpers import DATA, DEVICE, run_python

trt = pytest.importorskip("tensorrt_rtx")
RTX_4090 = Platform("tensorrt_rtx", trt.__version__, "sm_89")
ONNX = DATA / "hat_v1.onnx"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def export(source, path, *options):
    return main(["export", str(source), "-o", str(path), "--format", "tensorrt", *options])


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", ["canton", "hat_hour"])
def test_the_articles_networks_build_for_an_rtx_4090(name, precision, tmp_path):
    shmfast.save(CASES[name].model(), tmp_path / "model", rate=10)
    assert (
        export(
            tmp_path / "model", tmp_path / "engine", "--target", "sm_89", "--precision", precision
        )
        == 0
    )
    model = read_model(tmp_path / "engine")
    assert (model.network.platform, model.network.precision, model.metadata.rate) == (
        RTX_4090,
        precision,
        10,
    )
    assert len(model.network.data) > 2 * sum(w.size for w in CASES[name].weights().values())


@pytest.mark.slow
@pytest.mark.parametrize(
    "sizes",
    [
        TFGFormerArchitecture(10, 100, 1, fft_window=8, dilations=(8, 1, 2), layers=1),
        pytest.param(TFGFormerArchitecture(6, 300, 1, without="gate"), marks=pytest.mark.soak),
        pytest.param(HATArchitecture(2), marks=pytest.mark.soak),
    ],
    ids=["ragged", "any length", "two classes"],
)
def test_a_variant_builds_for_an_rtx_4090(sizes, tmp_path):
    shmfast.save(reference(random_network(sizes)), tmp_path / "model")
    options = "--target", "sm_89", "--precision", "float16"
    assert export(tmp_path / "model", tmp_path / "engine", *options) == 0
    assert read_model(tmp_path / "engine").network.architecture == sizes


@pytest.mark.slow
@pytest.mark.skipif(bool(find_spec("pycuda")), reason="pycuda would be used")
def test_without_pycuda_a_program_need_not_import_pytorch_itself():
    code = """
import contextlib, shmfast, sys
from shmfast.engines.backends.tensorrt.transports import transport_for
assert "torch" not in sys.modules
with contextlib.suppress(shmfast.BackendUnavailableError):
    transport_for(None)
assert "torch" in sys.modules
"""
    run_python(code)


def test_what_an_engine_holds_is_released_in_its_context():
    events = []

    @contextmanager
    def current():
        events.append("push")
        yield
        events.append("pop")

    owner = threading.Event()
    release_with(owner, current, lambda: events.append("release"))
    assert events == []
    del owner
    assert events == ["push", "release", "pop"]


def test_an_engine_builds_from_onnx_with_no_pytorch(tmp_path):
    code = """
import sys
sys.modules["torch"] = None
from shmfast.cli import main
sys.exit(main(sys.argv[1:]))
"""
    run_python(
        code, "export", ONNX, "-o", tmp_path / "engine", "--format", "tensorrt", "--target", "sm_89"
    )
    model, source = read_model(tmp_path / "engine"), read_model(ONNX)
    assert (model.network.precision, model.network.limits) == ("float16", Limits(1, 72))
    assert model.self_test.expected.tolist() == source.self_test.expected.tolist()


@pytest.mark.parametrize("change", [{"version": "99.0"}, {"gpu": "sm_120"}])
def test_an_engine_from_elsewhere_is_refused_with_both_sides_named(change, tmp_path):
    (tmp_path / "engine").write_bytes(lzma.decompress((DATA / "hat_v1.engine.xz").read_bytes()))
    model = read_model(tmp_path / "engine")
    built = model.network.platform
    assert plan_for(model, "float16", built, Limits(1, 72)) is model.network
    here = built._replace(**change)
    with pytest.raises(
        shmfast.BackendUnavailableError, match=f"built by {built}, but here is {here}"
    ):
        plan_for(model, "float16", here, Limits(1, 72))


def test_the_cache_is_reused_and_a_damaged_entry_is_rebuilt(caplog):
    request = read_model(ONNX), "float16", RTX_4090, Limits(1, 3)
    first = plan_for(*request)
    assert plan_for(*request).data == first.data
    assert caplog.text.count("building") == 1
    cache_path(*request).write_bytes(cache_path(*request).read_bytes()[:-1])
    assert plan_for(*request).limits == first.limits
    assert "truncated" in caplog.text
    assert list(cache_path(*request).parent.iterdir()) == [cache_path(*request)]


def test_everything_that_shapes_an_engine_is_in_its_cache_key():
    model, other = (read_model(DATA / "tfgformer_v1.safetensors") for _ in range(2))
    other.network.weights["head.conv.bias"] += 1e-6
    limits = limits_for(model.network.architecture)
    paths = {
        cache_path(model, "float32", RTX_4090, limits),
        cache_path(other, "float32", RTX_4090, limits),
        cache_path(model, "float16", RTX_4090, limits),
        cache_path(model, "float32", RTX_4090._replace(version="0"), limits),
        cache_path(model, "float32", RTX_4090._replace(gpu="sm_86"), limits),
        cache_path(model, "float32", RTX_4090, limits._replace(batch=1)),
    }
    assert len(paths) == 6


def test_what_is_missing_takes_one_line(tmp_path, capsys, monkeypatch):
    def message(*options):
        assert export(ONNX, tmp_path / "engine", *options) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    assert "not sm_87; use tensorrt on that GPU" in message("--target", "sm_87")
    if DEVICE == "cpu":
        assert "needs an NVIDIA GPU" in message()
        with pytest.raises(shmfast.BackendUnavailableError, match="needs an NVIDIA GPU"):
            shmfast.load(ONNX, backend="tensorrt")
    for name in tensorrt_build.LIBRARIES:
        monkeypatch.setitem(sys.modules, name, None)
    assert "pip install tensorrt or tensorrt-rtx" in message()
