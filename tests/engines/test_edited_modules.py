"""A researcher's edit gives the edited module's own result, or a refusal that names it."""

import os
import pickle
import re

import numpy as np
import pytest
import torch
from torch import nn

import shmfast
from shmfast import SelfCheckError
from shmfast.engines.backends import PRECISIONS
from shmfast.engines.backends.cpu import has_precision
from shmfast.engines.modules import snapshot

from conformance import CASES, TOLERANCES, VARIANT_CASES, TFGFormerCase, relative_error
from helpers import DEVICE
from published_stand_in import StandIn

CASE = TFGFormerCase("edited", 10, 64, 1, 21)
TARGETS = [(backend, precision) for backend in PRECISIONS for precision in PRECISIONS[backend]]
TOKENS = "layers.0.MSDF.stages.0.blocks"


def set_all(layer_name, **settings):
    def edit(module):
        for name, layer in list(module.named_modules()):
            if name.rpartition(".")[2] == layer_name:
                for setting, value in settings.items():
                    setattr(layer, setting, value)

    return edit


def set_one(path, value):
    owner, _, name = path.rpartition(".")
    return lambda module: setattr(module.get_submodule(owner), name, value)


def in_blocks(**settings):
    return lambda module: [setattr(b, *item) for b in module.layers for item in settings.items()]


def forward(function):
    return lambda module: setattr(module, "forward", lambda x: function(module, x))


def hook(path, function):
    return lambda m: m.get_submodule(path).register_forward_hook(lambda _, x, y: function(y))


def fm_bias(module):
    biases = {f"complex_bias{n}": nn.Parameter(torch.ones(32, 1, 1)) for n in "12"}
    set_all("FM", bias=True, **biases)(module)


def edited(edit, case=CASE):
    module = StandIn(case).eval()
    edit(module)
    return module


def zero_filled(case=CASE):
    x, mask = map(torch.tensor, case.inputs())
    return torch.cat([x * mask, (x * mask).roll(3, 2)])


@torch.no_grad()
def assert_same(fast, module, x, precision="float32"):
    y, expected = fast(x), module(x)
    assert torch.equal(y[x != 0], expected[x != 0])
    assert relative_error(y, expected, x != 0) < TOLERANCES[precision]


SUPPORTED = {
    "nothing": lambda module: None,
    "dilations": set_all("attn", dilation=[4, 1, 2]),
    "one token layer": lambda module: module.get_submodule(TOKENS).pop(1),
    "ragged FFT windows": set_all("FM", window_size=8),
    "FFT norm": set_all("FM", norm="ortho"),
    "FM removed": in_blocks(FM=None),
    "MSDF removed": in_blocks(MSDF=None),
    "GM skipped": in_blocks(skipped=("GM",)),
    "MSDF and FM skipped": in_blocks(skipped=("MSDF", "FM")),
    "dropout": lambda module: module.shallow_feature.append(nn.Dropout().eval()),
    "a hook that only looks": hook("layers.0.GM", lambda y: None),
    "merge by arithmetic": forward(lambda m, x: x + m.predict(x) * (x == 0)),
}
REFUSED = {
    "six heads": (set_all("attn", num_heads=6), f"{TOKENS}.0.attn.num_heads is 6, .* only 3"),
    "kernel of 5": (set_all("attn", kernel_size=5), "attn.kernel_size is 5, .* only 3"),
    "dilation of 9": (set_all("attn", dilation=[1, 2, 9]), "attn.dilation is .* 1 to 8"),
    "unlike layers": (
        set_one(f"{TOKENS}.1.attn.dilation", [2, 2, 2]),
        rf"{TOKENS}.1.attn.dilation is \(2, 2, 2\), but {TOKENS}.0",
    ),
    "FFT window of 4": (set_all("FM", window_size=4), "layers.0.FM.window_size is 4, .* from 8"),
    "FM bias": (fm_bias, "layers.0.FM.bias is True"),
    "tanh GELU": (set_all("act", approximate="tanh"), "mlp.act.approximate is 'tanh'"),
    "LayerNorm's eps": (set_all("norm2", eps=1e-5), "norm2.eps is 1e-05, .* only 1e-06"),
    "ReLU": (set_one("out_layer.1", nn.ReLU()), r"out_layer.2 .* after out_layer.1 \(ReLU"),
    "ReLU in the gate": (set_one("layers.0.GM.mlp.act", nn.ReLU()), r"layers.0.GM.mlp.act \(ReLU"),
    "reflected padding": (
        set_one("shallow_feature.0.padding_mode", "reflect"),
        r"shallow_feature.0 \(Conv2d.*reflect",
    ),
    "a wider MLP": (
        set_one("layers.0.GM.mlp.fc1", nn.Linear(32, 128)),
        r"'layers.0.GM.mlp.fc1.weight' has the shape \(128, 32\), not \(64, 32\)",
    ),
    "no bias": (set_all("qkv", bias=None), f"lack '{TOKENS}.0.attn.qkv.bias' and 1 more"),
    "a new layer": (set_one("layers.0.GM.extra", nn.Linear(2, 2)), "unknown 'layers.0.GM.extra"),
    "GM as the identity": (in_blocks(GM=nn.Identity()), r"layers.0.GM \(Identity.* adds its term"),
    "a hook of 1.1": (hook("layers.0.FM", lambda y: 1.1 * y), "layers.0.FM .*FM has a hook"),
    "a hook of 1.0001": (hook("out_layer", lambda y: 1.0001 * y), "out_layer has a hook"),
    "no merge": (forward(StandIn.predict), "does not return the measured samples"),
    "a threshold": (
        forward(lambda m, x: torch.where(x.abs() < 1e-8, m.predict(x), x)),
        "does not return the measured samples",
    ),
    "a clamp": (
        forward(lambda m, x: StandIn.forward(m, x).clamp(-20, 20)),
        "does not return the measured samples",
    ),
    "a mean over the batch": (
        hook("layers.0.GM.ca.cab.attention.0", lambda y: y.mean(0, keepdim=True)),
        "layers.0.GM.ca.cab.attention.0",
    ),
    "two results": (forward(lambda m, x: (x, x)), "returns a tuple"),
    "a fixed batch": (forward(lambda m, x: x.view(16, 1, 10, 64)), "forward fails.*RuntimeError"),
}


def runs_here(backend, precision):
    if backend == "cpu":
        return has_precision(precision)
    interpreted = backend == "triton" and os.environ.get("SHMFAST_TEST_FULL_SIZE")
    return DEVICE == "cuda" or interpreted


@pytest.mark.parametrize(("backend", "precision"), [t for t in TARGETS if runs_here(*t)])
@pytest.mark.parametrize("name", SUPPORTED)
def test_a_supported_edit_gives_the_modules_result(name, backend, precision):
    if backend == "tensorrt":
        pytest.importorskip("tensorrt")
    module = edited(SUPPORTED[name])
    assert_same(shmfast.compile(module, backend, precision), module, zero_filled(), precision)


@pytest.mark.parametrize(
    ("backend", "precision"),
    [
        ("cpu", "bfloat16"),
        pytest.param("cpu", "float32", marks=pytest.mark.slow),
        pytest.param("triton", "float16", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", REFUSED)
def test_any_other_edit_is_refused_by_name(name, backend, precision):
    """The proof comes before the back end, so it is tested even for those that cannot run here."""
    edit, message = REFUSED[name]
    with pytest.raises((SelfCheckError, TypeError, ValueError), match=message):
        shmfast.compile(edited(edit), backend, precision)


def test_save_needs_the_same_proof(tmp_path):
    with pytest.raises(SelfCheckError, match="measured samples"):
        shmfast.save(edited(REFUSED["no merge"][0]), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("case", [CASES["small"], *VARIANT_CASES], ids=lambda case: case.name)
@torch.no_grad()
def test_the_stand_in_gives_the_published_networks_results(case):
    names = {"spectral": "FM", "gate": "GM", "transformer": "MSDF"}
    module = edited(in_blocks(skipped=[names[p] for p in case.options.get("without", ())]), case)
    set_all("attn", dilation=case.options.get("dilations", [1, 2, 3]))(module)
    window = case.fft_window and case.fft_window[0]
    set_all("FM", window_size=window, norm=case.options.get("fft_norm"))(module)
    assert case.error(module(zero_filled(case)[:1])) < TOLERANCES["float32"]


def test_other_lengths_depths_and_blocks():
    case = TFGFormerCase("", 4, 100, 2, 22, options={"layers": 3})
    module = StandIn(case).eval()
    assert_same(shmfast.compile(module), module, zero_filled(case))
    module.layers[1].FM = None
    with pytest.raises(TypeError, match=r"lack 'layers\.1\.FM\.complex_weight1_imag'"):
        shmfast.compile(module)
    with pytest.raises(ValueError, match=r"img_size\) is \(4, 700\), .* such as 648 or 720"):
        shmfast.compile(StandIn(TFGFormerCase("", 4, 700, 1, 0)))


def test_with_no_transformer_it_takes_any_size_and_needs_one_to_be_saved(tmp_path):
    module = edited(in_blocks(MSDF=None))
    fast = shmfast.compile(module)
    assert_same(fast, module, zero_filled(CASES["any_length"]))
    with pytest.raises(ValueError, match="even number of sensors"):
        fast(zero_filled(CASES["odd"]))
    with pytest.raises(ValueError, match=r"set module\.img_size"):
        shmfast.save(module, tmp_path / "model")
    module.img_size = 10, 64
    shmfast.save(module, tmp_path / "model")
    assert_same(shmfast.load(tmp_path / "model"), module, zero_filled())


def test_zeros_stay_lost_through_every_conversion(tmp_path):
    published, x = edited(SUPPORTED["dilations"]), zero_filled()
    shmfast.save(nn.DataParallel(published), tmp_path / "first")
    loaded = shmfast.load(tmp_path / "first")
    shmfast.save(loaded.module(), tmp_path / "second")
    for fast in (
        pickle.loads(pickle.dumps(shmfast.compile(published))),
        loaded,
        loaded.module(),
        shmfast.compile(loaded.module()),
        shmfast.load(tmp_path / "second"),
    ):
        assert_same(fast, published, x)
        assert torch.equal(fast(x.masked_fill(x == 0, torch.nan)), fast(x))
        assert torch.equal(fast(x, torch.ones_like(x, dtype=bool)), x)


@pytest.mark.slow  # importing the compiler takes seconds
def test_torch_compile_is_unwrapped_and_never_runs():
    def compiler(*_):
        pytest.fail("the wrapper ran")

    plain, module = StandIn(CASE).eval(), StandIn(CASE)
    module.layers[0].GM = torch.compile(module.layers[0].GM, backend=compiler)
    module.layers[0].FM.compile(backend=compiler)
    wrapped = torch.compile(nn.DataParallel(module), backend=compiler)
    assert_same(shmfast.compile(wrapped), plain, zero_filled())
    assert_same(shmfast.compile(nn.Sequential(wrapped)), plain, zero_filled())


def test_a_hook_on_data_parallel_is_not_dropped():
    wrapped = nn.DataParallel(StandIn(CASE))
    hook("", lambda y: 2 * y)(wrapped)
    with pytest.raises(SelfCheckError, match="DataParallel around the module has a hook"):
        shmfast.compile(wrapped)


@pytest.mark.parametrize("device", sorted({"cpu", DEVICE}))
def test_the_probe_runs_on_the_cpu_in_float32_and_leaves_no_trace(device):
    module, seen = StandIn(CASE).to(device, torch.float64), []
    module.one = torch.ones(1, device=device, dtype=torch.float64)  # not a buffer

    def look(layer, inputs, y):
        layer.last = y * module.one
        seen.append((layer.last.device.type, layer.last.dtype, layer.training))

    module.layers[0].FM.register_forward_hook(look)
    before = [(id(w), w.clone()) for w in (*module.parameters(), *module.buffers(), module.one)]
    shmfast.compile(module, "cpu")
    assert set(seen) == {("cpu", torch.float32, False)}
    after = *module.parameters(), *module.buffers(), module.one
    assert all(id(w) == i and torch.equal(w, v) for w, (i, v) in zip(after, before, strict=True))
    assert all(layer.training and not hasattr(layer, "last") for layer in module.modules())


def test_rounding_that_the_weights_magnify_is_not_taken_for_an_edit(monkeypatch):
    monkeypatch.setattr(snapshot, "_SAME_NETWORK", 1e-9)  # below float32's own error
    assert shmfast.compile(StandIn(CASE)).architecture == CASE.network().architecture


def test_a_network_that_overflows_on_the_loud_probe_is_proved_on_the_other():
    case = TFGFormerCase("", 2, 64, 6, 23, options={"without": ["transformer", "spectral"]})
    model, results = case.model(), []
    for block in model.blocks:
        block.global_skip.data.fill_(3)
    model.head.register_forward_hook(lambda _, x, y: results.append(y))
    shmfast.compile(model)
    assert [bool(y.isfinite().all()) for y in results[0]] == [True, False]


def test_our_own_network_is_read_from_its_layers(model, window):
    model.blocks[0].gate = None
    set_all("attention", dilations=(2, 2, 5))(model)
    expected = model(*map(torch.tensor, window)).detach()
    assert relative_error(shmfast.compile(model)(*window), expected) < TOLERANCES["float32"]
    model.head.activation = nn.ReLU()
    with pytest.raises(SelfCheckError, match=r"modified: head\.activation \(ReLU"):
        shmfast.compile(model)


@pytest.mark.parametrize(
    "change",
    [
        lambda ours, x, mask=None: ours(x),
        lambda ours, x, mask=None: ours(x, x.abs() > 0 if mask is None else mask),
    ],
    ids=["ignores the mask", "loses zeros"],
)
def test_our_own_network_is_proved_with_and_without_a_mask(model, change):
    ours = model.forward
    model.forward = lambda x, mask=None: change(ours, x, mask)
    with pytest.raises(SelfCheckError, match="modified"):
        shmfast.compile(model)


class TorchHAT(nn.Module):
    def __init__(self, heads=4, **options):
        super().__init__()
        layer = nn.TransformerEncoderLayer(64, heads, 256, batch_first=True, **options)
        self.embedding, self.classifier = nn.Linear(1, 64), nn.Linear(64, 3)
        self.local_encoder, self.global_encoder = (nn.TransformerEncoder(layer, 2) for _ in "12")
        self.positions = shmfast.HAT().positions

    def forward(self, x):
        samples = self.embedding(x.reshape(-1, 500, 1)) + self.positions[:500]
        vectors = self.local_encoder(samples).mean(1).reshape(len(x), -1, 64)
        tokens = vectors + self.positions[: vectors.shape[1]]
        return self.classifier(self.global_encoder(tokens).mean(1))


@torch.no_grad()
def test_a_hat_of_pytorchs_layers_or_with_a_new_classifier():
    torch.manual_seed(0)
    ours, x = CASES["hat_short"].model(), torch.tensor(CASES["hat_short"].inputs()[0][:1, :500])
    ours.classifier = nn.Linear(64, 3)
    for hat in ours, TorchHAT().eval():
        engine = shmfast.compile(hat)
        assert engine.architecture.classes == ("class 1", "class 2", "class 3")
        np.testing.assert_allclose(engine(x), hat(x), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": 8}, "local_encoder.layers.0.self_attn.num_heads is 8"),
        ({"activation": "gelu"}, "after local_encoder.layers.0.linear1"),
    ],
)
def test_an_edited_hat_is_refused_by_name(options, message):
    with pytest.raises(SelfCheckError, match=re.escape(message)):
        shmfast.compile(TorchHAT(**options))
