import numpy as np
import pytest
import safetensors.torch
import torch
from scipy import signal

import shmfast

from conformance import CASES, EXPECTED, TOLERANCES, relative_error


@pytest.mark.parametrize("name", CASES)
@torch.no_grad()
def test_conformance(name):
    case = CASES[name]
    assert case.error(case.model()(*map(torch.tensor, case.inputs()))) < TOLERANCES["float32"]


@torch.no_grad()
def test_each_stage(model, window):
    x, mask = map(torch.tensor, window)
    f, block = model.stem(x * mask), model.blocks[0]
    g = torch.tensor(EXPECTED["small_global"])[None]
    stages = {
        "stem": f,
        "msdf": block.transformer(f),
        "spectral": block.spectral(f),
        "gate": block.gate(g),
    }
    for name, y in stages.items():
        assert relative_error(y[0], EXPECTED[f"small_{name}"]) < TOLERANCES["float32"], name


@pytest.mark.parametrize(("network", "count"), [("TFGFormer", 1_805_741), ("HAT", 200_519)])
def test_parameter_counts_are_the_articles(network, count):
    assert sum(p.numel() for p in getattr(shmfast, network)().parameters()) == count


@pytest.mark.parametrize("name", ["odd", "channel_gate", "tiled", "hat_short"])
def test_every_weight_gets_a_gradient(name):
    model = CASES[name].model().train()
    torch.manual_seed(0)
    inputs = [torch.tensor(a) for a in CASES[name].inputs()]
    if name == "hat_short":
        inputs = [inputs[0][:1, :1000]]
    else:  # stochastic depth drops a branch from some of them
        inputs = [a.repeat_interleave(4, 0) for a in inputs]
    model(*inputs).square().mean().backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())
    # A ReLU of two units may be off for every input.
    idle = [n for n, p in model.named_parameters() if not p.grad.any()]
    assert all("squeeze" in n or "excite" in n for n in idle)


def test_the_loss_adds_half_of_each_part_of_the_spectrum():
    output, target = np.random.default_rng(0).standard_normal((2, 3, 1, 4, 64))
    difference = np.fft.rfft2(output, norm="ortho") - np.fft.rfft2(target, norm="ortho")
    expected = np.mean((output - target) ** 2) + 0.5 * np.mean(np.abs(difference) ** 2)
    loss = shmfast.time_frequency_loss(torch.tensor(output), torch.tensor(target))
    assert loss.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("gate", "channel"),
        ("fft_window", 8),
        ("dilations", (1, 2, 4)),
        ("layers", 1),
        ("without", ["gate"]),
        ("fft_norm", "ortho"),
    ],
)
def test_a_state_dict_loads_only_into_its_own_variant(option, value):
    variant, default = shmfast.TFGFormer(8, 64, 1, **{option: value}), shmfast.TFGFormer(8, 64, 1)
    state = safetensors.torch.load(safetensors.torch.save(variant.state_dict()))
    restored = shmfast.TFGFormer.from_state_dict(state, 8, 64)
    assert (restored.architecture, restored.training) == (variant.architecture, False)
    before = default.stem.conv.weight.clone()
    for load in (
        lambda: default.load_state_dict(state, strict=False),
        lambda: torch.nn.Sequential(variant).load_state_dict(default.state_dict(prefix="0.")),
        lambda: shmfast.TFGFormer.from_state_dict(default.state_dict(), 8, 64, **{option: value}),
    ):
        with pytest.raises(ValueError, match=f"trained with {option}="):
            load()
    assert torch.equal(default.stem.conv.weight, before)


def test_a_state_dict_serves_another_size_and_survives_averaging(model):
    average = {name: 0.9 * w + 0.1 * w for name, w in model.state_dict().items()}
    assert not any(shmfast.TFGFormer(10, 100, 1).load_state_dict(average))


def test_a_state_dict_that_records_only_its_gate_still_loads():
    channel = shmfast.TFGFormer(4, 64, 1, gate="channel")
    state = channel.state_dict() | {"gate_layout": torch.tensor(1)}
    del state["_extra_state"]
    assert not any(channel.load_state_dict(state))
    assert shmfast.TFGFormer.from_state_dict(state, 4, 64).architecture == channel.architecture
    for other in {}, {"gate": "channel", "fft_norm": "ortho"}:
        with pytest.raises(ValueError, match="trained with"):
            shmfast.TFGFormer(4, 64, 1, **other).load_state_dict(state)


def test_hats_state_dict_records_its_classes():
    state = shmfast.HAT(["sound", "détaché"]).state_dict()
    assert shmfast.HAT.from_state_dict(state).architecture.classes == ("sound", "détaché")
    with pytest.raises(ValueError, match="trained with classes="):
        shmfast.HAT(["détaché", "sound"]).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("out_layer.2.bias"), "lack 'out_layer.2.bias'"),
        (lambda w: w.update(extra=np.zeros(1)), "unknown 'extra'"),
        (lambda w: w.update({"out_layer.0.bias": np.zeros(31)}), r"\(31,\), not \(32,\)"),
        (lambda w: w["out_layer.2.bias"].fill(np.nan), "not finite"),
    ],
)
def test_wrong_weights_are_named(change, message):
    weights = CASES["small"].weights()
    change(weights)
    with pytest.raises(ValueError, match=message):
        shmfast.TFGFormer.from_state_dict(weights, 6, 64)


@pytest.mark.parametrize(
    ("sizes", "limit"),
    [
        ({"sensors": 1}, "2 to 128"),
        ({"sensors": 129}, "2 to 128"),
        ({"sensors": 6.5}, "whole number"),
        ({"samples": 700}, "no prime factor above 5, such as 648 or 720"),
        ({"samples": 8192}, "64 to 4096"),
        ({"blocks": 25}, "1 to 24"),
        ({"gate": "both"}, "'time' or 'channel'"),
        ({"fft_window": (21, 16)}, "1 to 20"),
        ({"fft_window": (4, 4)}, "8 to 1024"),
        ({"fft_window": (16,)}, r"\(height, width\)"),
        ({"dilations": (1, 2, 9)}, "1 to 8"),
        ({"dilations": (1, 2)}, "3 numbers"),
        ({"layers": 5}, "1 to 4"),
        ({"without": ["stem"]}, "'spectral' or 'gate' or 'transformer'"),
        ({"fft_norm": "none"}, "'backward' or 'ortho' or 'forward'"),
    ],
)
def test_a_size_outside_the_limits_names_the_limit(sizes, limit):
    with pytest.raises(ValueError, match=limit):
        shmfast.TFGFormer(**sizes)


@pytest.mark.parametrize(
    ("rate", "up", "down"), [(20, 1, 2), (100, 1, 10), (25, 2, 5), (256, 5, 128)]
)
def test_preparation_matches_a_polyphase_resampler(rate, up, down):
    x = 9.81 + 1e-3 * np.random.default_rng(0).standard_normal((2, 110 * rate))
    x[0, 100:150] = np.nan
    centred = np.nan_to_num(x - np.nanmean(x, axis=1, keepdims=True))
    expected = signal.resample_poly(centred, up, down, axis=1)[:, :1000]
    expected = (expected - expected.mean(1, keepdims=True)) / expected.std(1, keepdims=True)
    assert relative_error(shmfast.prepare_for_hat(x, rate), expected) < 1e-5


def test_a_constant_or_empty_channel_prepares_to_zeros():
    prepared = shmfast.prepare_for_hat(torch.tensor([[9.81] * 1000, [torch.nan] * 1000]), 20)
    assert torch.equal(prepared, torch.zeros(2, 500))


@pytest.mark.parametrize(
    ("shape", "rate", "message"), [((1, 9000), 5, "10 Hz"), ((9000, 2), 20, "50 s")]
)
def test_preparation_refuses_what_hat_cannot_read(shape, rate, message):
    with pytest.raises(ValueError, match=message):
        shmfast.prepare_for_hat(np.ones(shape), rate)


@pytest.mark.parametrize("name", ["small", "ragged"])
def test_the_inverse_fft_is_given_only_hermitian_spectra(name, monkeypatch):
    """cuFFT's result on any other is undefined."""
    edges, irfft = [], torch.fft.irfft

    def watched(spectrum, n, dim, norm):
        edges.append(spectrum.movedim(dim, 0)[[0, -1]].imag.abs().max())
        return irfft(spectrum, n, dim, norm)

    monkeypatch.setattr(torch.fft, "irfft", watched)
    monkeypatch.delattr(torch.fft, "irfft2")
    CASES[name].model()(*map(torch.tensor, CASES[name].inputs()))
    assert len(edges) == 2
    assert max(edges) == 0
